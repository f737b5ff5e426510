"""Training that outlives faults."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.dtypes import DTypeLike, HostArray
from .._base.errors import AbortedError, ClosedError, InvalidArgumentError
from .._device.array import Array
from .._device.device import Device, device_of
from .._device.job import Numerics, refuse_in_block
from .._distributed.world import World
from .._tracing.call import Given
from .._tracing.plan import Arguments, Plan
from .._tracing.signatures import DynamicShapes
from ._batches import BatchSource
from ._checkpoints import from_tensors, require_writable, save_checkpoint
from ._optimizers import Optimizer
from ._reached import Mirror, sealed_on
from ._recipe import Recipe, layout_of_buckets
from ._starting import starting_point

# Seconds between the moments at which Python hears of steps and of signals.
_INTERVAL = 0.05

# In a checkpoint, the count of batches that were refused or that failed their step, if any did.
_SKIPPED = "optimizer.skipped"


class _InputWrittenError(Exception):
    """Ends a run at the step whose observer wrote to an array that the loss reaches."""


class Trainer:
    """Runs a compiled step again and again, far ahead of Python.

    `loss` takes each batch that `run` is given as its arguments, or else has none and picks its
    batch with `draw_batch`. As in `jit`, an Array that it reaches is read anew by each `run`, and
    all else is fixed once it is traced. When a worker is lost, the Trainer restores its last
    snapshot and replays, so unless `numerics` is "fast" it ends on the bits of an undisturbed run.
    One thread at a time.

    A loss with arguments is compiled for its first batch, and `dynamic_shapes` names the axes that
    may differ from that. The batches since the last snapshot are kept, within `max_kept_bytes`.

    To resume, give it the `parameters` of a checkpoint. They must be complete, or be weights with
    no optimizer's state at all. The parts that `fresh` names, such as "head" or "optimizer", start
    from `seed` instead, or for an imported model from its own values.

    With a `world`, the ranks average their gradients at each step, in buckets of `bucket_bytes`
    that travel while the backward pass goes on. All make the same calls, each from a thread or
    process of its own, and after a lost worker all go back to one snapshot.
    """

    def __init__(
        self,
        loss: Callable[..., Array],
        optimizer: Optimizer,
        parameters: Mapping[str, npt.ArrayLike] | None = None,
        *,
        fresh: str | Sequence[str] = (),
        device: Device | None = None,
        world: World | None = None,
        seed: int = 0,
        dtype: DTypeLike = dtypes.float32,
        numerics: Numerics = "repeatable",
        allow_tf32: bool = False,
        snapshot_interval: int = 1024,
        snapshot_period: float = 10.0,
        max_attempts: int = 5,
        run_limit: float | None = None,
        dynamic_shapes: Sequence[Any] | dict[str, Any] | None = None,
        max_kept_bytes: int = 1 << 30,
        bucket_bytes: int = 25 << 20,
    ) -> None:
        self.device = device_of(device or (world.device if world else None))
        if world is not None and world.device is not self.device:
            raise InvalidArgumentError("a Trainer runs on the device of its World")
        share = (world.rank, world.size) if world else None
        self._recipe = Recipe(seed, dtypes.checked(dtype), share, bucket_bytes)
        self._options = numerics, allow_tf32
        self._world = world
        self._plans: dict[Hashable, tuple[Plan, list[Mirror[HostArray]]]] = {}
        self._busy = threading.Lock()
        self._source = BatchSource()
        self._held: _core.Trainer | None = None
        self._build: Callable[[Given], None] | None  # Until its step has been compiled.
        resumed = {} if parameters is None or _starts_afresh(fresh) else parameters
        self._steps_before, self._skipped_before = _counts_in(resumed)
        dynamic = None if dynamic_shapes is None else DynamicShapes(loss, dynamic_shapes)
        settings = snapshot_interval, max_attempts, run_limit, snapshot_period, max_kept_bytes

        def build(given: Given) -> None:
            arguments = Arguments.of(*given)
            self._arguments = arguments if dynamic is None else dynamic.apply(arguments, given)
            self._arguments = self._arguments._replace(leaves=[])
            traced = self._recipe.trace(loss, self._arguments, "training", optimizer)
            if world is not None and len(set(world.gather(layout_of_buckets(traced)).result())) > 1:
                # The ranks use their parameters in different orders, so one bucket takes all.
                whole = dataclasses.replace(self._recipe, bucket_bytes=sys.maxsize)
                traced = whole.trace(loss, self._arguments, "training", optimizer)
            start = starting_point(traced, parameters, fresh)
            sealed = functools.partial(sealed_on, self.device)
            self._reached = [Mirror(each, sealed) for each in traced.captured]
            self._inputs = [each.latest() for each in self._reached]
            self._plan = Plan(traced, self.device, *self._options)
            plans = [self._plan._plan, *self._plan._later_plans]
            self._held = _core.trainer(
                world._open() if world else None, plans, start, self._inputs, *settings
            )
            self._build = None

        self._build = build
        self._takes_batches = _needs_arguments(loss)
        if self._takes_batches is False:
            build(((), {}))
        if world is not None:
            world._trainers.add(self)

    def run(
        self,
        count: int,
        observer: Callable[[int, float], object] | None = None,
        *,
        batches: Iterable[Any] | None = None,
        progress: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_interval: int = 1000,
    ) -> HostArray:
        """Takes `count` more steps, and returns their losses.

        `observer` hears of each step's index and loss exactly once, in order; if it raises, that
        step is the last. After any error, or Ctrl-C, it holds the parameters of `steps` steps.
        What it writes to an Array that the loss reaches counts from the next step on.

        `batches` is any iterable, such as a DataLoader. It is gone through as often as is needed,
        and another run with the same one goes on where this one ended. If it gives no more, the
        run ends early. `progress` shows a bar. The file `checkpoint` is replaced after each
        `checkpoint_interval` steps, and at the end.
        """
        if self._takes_batches is None:
            self._takes_batches = batches is not None
        if (batches is not None) != self._takes_batches:
            raise InvalidArgumentError(
                "the loss has arguments, so `run` needs batches"
                if batches is None
                else "`run` was given batches, but the loss needs no arguments"
            )
        if checkpoint_interval < 1:
            raise InvalidArgumentError(f"the checkpoint_interval cannot be {checkpoint_interval}")
        from tqdm.auto import tqdm  # It loads asyncio, which `import outlive` does without.

        is_first_rank = self._world is None or self._world.rank == 0
        losses: list[float] = []
        with (
            self._alone(),
            tqdm(total=count, unit="step", disable=not (progress and is_first_rank)) as bar,
        ):
            self._prepare(batches, checkpoint if is_first_rank else None)
            while True:
                left = count - len(losses)
                part = left if checkpoint is None else min(left, checkpoint_interval)
                losses += (taken := self._take(part, observer, bar))
                if checkpoint is not None:
                    self._save(checkpoint, is_first_rank)
                if len(taken) < part or len(losses) == count:
                    return np.array(losses)

    def _prepare(
        self, batches: Iterable[Any] | None, checkpoint: str | os.PathLike[str] | None
    ) -> None:
        first = None
        with self._together():
            if checkpoint is not None:
                require_writable(checkpoint)  # So that a bad path costs no work.
            if batches is not None:
                self._source.take_from(batches)
                first = None if self._build is None else self._source.peek()
        if self._build is not None and first is not None:
            self._build(first)

    def _save(self, path: str | os.PathLike[str], writes: bool) -> None:
        parameters = self._checkpoint()
        with self._together():
            if writes:
                save_checkpoint(path, parameters)

    @contextlib.contextmanager
    def _together(self) -> Iterator[None]:
        """If its block raises on one rank, it raises on all, so that none waits for that one."""
        failed = True
        try:
            yield
            failed = False
        finally:
            ranks = [] if self._world is None else self._world.gather(int(failed)).result()
        if any(ranks):
            raise AbortedError(f"Trainer: rank {ranks.index(1)} has stopped")

    def _take(
        self, count: int, observer: Callable[[int, float], object] | None, bar: Any
    ) -> list[float]:
        first = self._loop.steps()
        losses: list[float] = []

        def hear(news: Sequence[float]) -> None:
            if news:
                bar.set_postfix(loss=news[-1], refresh=False)
                bar.update(len(news))
            for each in news:
                losses.append(each)
                if observer is not None:
                    observer(first + len(losses) - 1, each)
                    if len(losses) < count and any(x.outdated() for x in self._reached):
                        raise _InputWrittenError if self._world is None else _written_by_rank()

        next_batch = functools.partial(self._source.next_tensors, self._arguments.structure)
        source = next_batch if self._takes_batches else None
        while True:
            self._refresh_inputs()
            with contextlib.suppress(_InputWrittenError):
                if self._loop.run(count - len(losses), hear, 0 if observer else _INTERVAL, source):
                    return losses
                self._source.refuse()

    def _refresh_inputs(self) -> None:
        latest = [each.latest() for each in self._reached]
        if any(new is not old for new, old in zip(latest, self._inputs, strict=True)):
            self._loop.set_inputs(latest)
            self._inputs = latest

    def evaluate(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls a function of the same layers on the trained parameters, and gives NumPy's arrays.

        Each signature is traced once. An Array that the function reaches is read anew by each call.
        """
        arguments = Arguments.of(args, {})
        key = function, arguments.structure, arguments.types
        with self._alone():
            if key not in self._plans:
                traced = self._recipe.trace(function, arguments, "evaluation")
                reached = [Mirror(each, Array.numpy) for each in traced.captured]
                self._plans[key] = Plan(traced, self.device, *self._options), reached
            # The latest are kept, since a lambda is another function each time.
            plan, reached = self._plans[key] = self._plans.pop(key)
            self._plans = dict(list(self._plans.items())[-8:])
            inputs = plan._traced.tensors(arguments, [each.latest() for each in reached])
            tensors = self._loop.evaluate(plan._plan, inputs)
        return plan._traced.results(tensors)

    def parameters(self) -> dict[str, HostArray]:
        """Downloads the parameters and all states, as for a checkpoint."""
        with self._alone():
            return self._checkpoint()

    def _checkpoint(self) -> dict[str, HostArray]:
        parameters = from_tensors(self._loop.parameters())
        if skipped := self._skipped():
            parameters[_SKIPPED] = np.array(skipped, np.int64)
        return parameters

    def _skipped(self) -> int:
        if not self._takes_batches:
            return self._skipped_before
        kept = 0 if self._build else self._loop.steps() + self._loop.batches_ahead()
        return self._skipped_before + self._source.given - kept

    @property
    def plan(self) -> Plan:
        """This is the compiled plan of its step."""
        self._require_step()
        return self._plan

    @property
    def steps(self) -> int:
        """This counts the steps that it has taken."""
        with self._alone():
            return 0 if self._build else self._loop.steps()

    @property
    def batches_taken(self) -> int:
        """This is its place in the batches, counting those before a checkpoint that it resumed.

        That is one for each step, and one for each batch that was refused or that failed its step.
        """
        return self._steps_before + self.steps + self._skipped()

    @property
    def restarts(self) -> int:
        """This counts how often a lost worker has sent it back to a snapshot."""
        with self._alone():
            return 0 if self._build else self._loop.restarts()

    @property
    def _loop(self) -> _core.Trainer:
        self._require_step()
        if (loop := self._held) is None:
            raise ClosedError("this Trainer's World was closed")
        return loop

    def _require_step(self) -> None:
        if self._build is not None and not self._takes_batches:
            self._build(((), {}))
            self._takes_batches = False
        if self._build is not None:
            raise InvalidArgumentError(
                "this Trainer has no parameters before its first `run`, which may be of 0 steps"
            )

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        refuse_in_block(self.device, "a Trainer")
        if not self._busy.acquire(blocking=False):
            raise InvalidArgumentError(
                "this Trainer is running, for its observer or another thread"
            )
        try:
            yield
        finally:
            self._busy.release()


def _needs_arguments(loss: Callable[..., Array]) -> bool | None:
    """None if it has only `*args` or `**kwargs`, which leave that to the Trainer's first use."""
    needed = [
        each for each in inspect.signature(loss).parameters.values() if each.default is each.empty
    ]
    is_open = all(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in needed)
    return None if needed and is_open else bool(needed)


def _starts_afresh(fresh: str | Sequence[str]) -> bool:
    return "optimizer" in ([fresh] if isinstance(fresh, str) else fresh)


def _counts_in(parameters: Mapping[str, Any]) -> tuple[int, int]:
    """Of the steps that were taken, and of the batches that were skipped."""
    steps = parameters.get("optimizer.batches", parameters.get("optimizer.step", 0))
    return int(steps), int(parameters.get(_SKIPPED, 0))


def _written_by_rank() -> InvalidArgumentError:
    return InvalidArgumentError(
        "the observer wrote to an array that the loss reaches, but the other ranks are already "
        "ahead of its step; write it between two calls of `run`"
    )
