"""Jobs and graphs: `with` blocks that take down commands in place of submitting each."""

from __future__ import annotations

import collections
import contextvars
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from .. import _core
from .._base.context import refuse_in_trace
from .._base.dtypes import HostArray
from .._base.errors import CancelledError, InvalidArgumentError, WouldDeadlockError
from .future import Future

if TYPE_CHECKING:
    from .array import Array
    from .device import Device

__all__ = ["Graph", "Job"]

Numerics: TypeAlias = Literal["exact", "exact_tensor_core", "repeatable", "fast"]
Priority: TypeAlias = Literal["normal", "high"]

# The innermost comes first. Each thread and each task has its own.
blocks: contextvars.ContextVar[tuple[Block, ...]] = contextvars.ContextVar("blocks", default=())


class Generator(Protocol):
    """A source of random numbers, of which each launch of a graph takes the next positions."""

    def _reserve(self, count: int) -> None: ...


class Block:
    """While it is entered, the commands for its device go to its draft."""

    def __init__(self, device: Device, job: Job | None) -> None:
        self.device = device
        self.draft = _core.Draft(job is None)
        self.job = job
        self.state: Literal["new", "open", "ended"] = "new"
        # In a recording, the most numbers that one launch draws from each generator.
        self.draws: collections.Counter[Generator] = collections.Counter()
        # Values that some arrays may have, by each array's id, to try a supervised call with.
        self.samples: dict[int, HostArray] = {}

    def enter(self) -> None:
        refuse_in_trace("a job or a recording")
        if self.state != "new":
            raise InvalidArgumentError("a job or a recording can be entered only once")
        self.state = "open"
        blocks.set((self, *blocks.get()))

    def leave(self) -> None:
        self.state = "ended"
        self.job = None
        blocks.set(tuple(each for each in blocks.get() if each is not self))


def block_of(device: Device) -> Block | None:
    # A task that was started in a block has it in its context for good.
    for block in blocks.get():
        if block.device is device and block.state == "open":
            return block
    return None


def refuse_in_block(device: Device, what: str) -> None:
    """For what can be part of no job, no recording and no trace."""
    refuse_in_trace(what)
    if block_of(device) is not None:
        raise WouldDeadlockError(
            f"{what} needs the work so far, which does not start until this job or recording "
            "ends; in a job, download() gives a future"
        )


class Job(Future[None]):
    """A Job, from `Device.job`, holds commands that are submitted, retried and failed as one.

    It is submitted when its `with` block ends, and is then the future of that work. If the block
    raises, nothing runs, and the arrays made in it cannot be used.
    """

    __slots__ = ("_abandoned", "_block", "_options", "_why_not")

    def __init__(self, device: Device, options: _core.SubmitOptions, label: str = "") -> None:
        self._device = device
        self._convert = lambda _: None
        self._job = None
        self._options = options
        self._block = Block(device, self)
        self._abandoned = False
        self._why_not: str | None = None
        if label:
            self._block.draft.label(label)

    @property
    def replayable(self) -> bool:
        """Tells whether it reads only sealed arrays, its own uploads and its own results.

        Such a job is run again if another's fault takes the worker.
        """
        return not self.why_not_replayable

    @property
    def why_not_replayable(self) -> str:
        """Says what keeps it from being run again after a fault."""
        return self._block.draft.why_not_replayable() if self._why_not is None else self._why_not

    def __enter__(self) -> Job:
        if block_of(self._device) is not None:
            raise InvalidArgumentError("a job cannot start inside another job or a recording")
        self._block.enter()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        draft = self._block.draft
        try:
            if kind is None:
                self._why_not = draft.why_not_replayable()
                self._pending = draft.submit(self._device._session, self._options)
        finally:
            self._abandoned = not hasattr(self, "_pending")
            draft.abandon()
            self._block.leave()

    def done(self) -> bool:
        """Tells whether it has been submitted and has ended."""
        return self._abandoned or super().done()

    def _unsent(self) -> bool:
        return self._block.state != "ended"

    def _sent(self) -> _core.Pending:
        if self._unsent():
            raise WouldDeadlockError("this job is not submitted until its `with` block ends")
        if self._abandoned:
            raise CancelledError("this job was never submitted, since its `with` block raised")
        return self._pending


class Graph:
    """A Graph holds the commands that `Device.record` took down, to be launched many times.

    Arrays that are made in its `with` block start as zeros, and each launch writes them again. It
    keeps all its arrays alive, and outlives faults.
    """

    def __init__(self, device: Device, recorded: _core.Graph | None = None) -> None:
        self.device = device
        self._block = Block(device, None)
        self._recorded = recorded
        if recorded is not None:
            self._block.leave()

    def __enter__(self) -> Graph:
        self._block.enter()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._block.leave()
        if kind is None:
            self._recorded = _core.record(self.device._session, self._block.draft)
        self._block.draft.abandon()

    def __len__(self) -> int:
        """The number of commands."""
        return self._graph.size()

    def launch(self) -> Future[None]:
        """Runs it as a job of its own, or as part of the job or the recording that is open."""
        return self._launch(self._block.draws, lambda draft: _core.launch_graph(draft, self._graph))

    def launch_if(self, condition: Array, otherwise: Graph | None = None) -> Future[None]:
        """Runs if the device finds the one element of `condition` true, and else `otherwise`."""
        other = None if otherwise is None else otherwise._graph
        draws = dict(self._block.draws)
        for each, count in ({} if otherwise is None else otherwise._block.draws).items():
            draws[each] = max(count, draws.get(each, 0))
        return self._launch_command(
            draws, "If", condition=condition, then=self._graph, otherwise=other
        )

    def launch_while(self, condition: Array, max_turns: int = 1_000_000) -> Future[None]:
        """Runs for as long as the device finds `condition` true. Past `max_turns` it fails."""
        if condition._form == "element":
            raise InvalidArgumentError(
                "launch_while: `a[i]` is a copy, which the graph cannot change; pass `a[i, ...]`"
            )
        draws = {each: count * max(max_turns, 0) for each, count in self._block.draws.items()}
        return self._launch_command(
            draws, "While", condition=condition, body=self._graph, max_turns=max_turns
        )

    def rebind(self, pairs: Iterable[tuple[Array, Array]]) -> Graph:
        """Returns the same commands, with the second array of each pair in place of the first."""
        views = [(old._usable(), new._usable()) for old, new in pairs]
        rebound = Graph(self.device, self._graph.rebind(views))
        rebound._block.draws = self._block.draws
        return rebound

    def dot(self) -> str:
        """Returns the commands and the order between them, as text for Graphviz."""
        return self._graph.dot()

    def _launch(
        self, draws: Mapping[Generator, int], add: Callable[[_core.Draft], object]
    ) -> Future[None]:
        def add_after_positions(draft: _core.Draft) -> None:
            for generator, count in draws.items():
                generator._reserve(count)
            add(draft)

        return self.device._launch(add_after_positions)

    def _launch_command(
        self, draws: Mapping[Generator, int], name: str, **fields: object
    ) -> Future[None]:
        return self._launch(draws, lambda _: self.device._launch_command(name, **fields))

    @property
    def _graph(self) -> _core.Graph:
        if self._recorded is None:
            raise InvalidArgumentError("a graph is ready only once its `with` block has succeeded")
        return self._recorded
