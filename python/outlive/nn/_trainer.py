"""Training that outlives faults."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.dtypes import DTypeLike, HostArray
from .._base.errors import ClosedError, InvalidArgumentError
from .._device.array import Array
from .._device.device import Device, device_of
from .._device.job import Numerics, refuse_in_block
from .._distributed.world import World
from .._tracing.plan import Arguments, Plan
from ._checkpoints import from_tensors
from ._optimizers import Optimizer
from ._reached import Mirror, sealed_on
from ._recipe import Recipe
from ._starting import starting_point

# Seconds between the moments at which Python hears of steps and of signals.
_INTERVAL = 0.05


class _InputWrittenError(Exception):
    """Ends a run at the step whose observer wrote to an array that the loss reaches."""


class Trainer:
    """Runs a compiled step again and again, far ahead of Python.

    `loss` takes no arguments, since a replay could not feed them again: it picks its batch with
    `draw_batch`. As in `jit`, an Array that it reaches is read anew by each `run`, and all else is
    fixed now. When a worker is lost, the Trainer restores its last snapshot and replays, so unless
    `numerics` is "fast" it ends on the bits of an undisturbed run. One thread at a time.

    To resume, give it the `parameters` of a checkpoint. They must be complete, or be weights with
    no optimizer's state at all. The parts that `fresh` names, such as "head" or "optimizer", start
    from `seed` instead.

    With a `world`, the ranks average their gradients at each step. All make the same calls, each
    from a thread or process of its own, and after a lost worker all go back to one snapshot.
    """

    def __init__(
        self,
        loss: Callable[[], Array],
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
    ) -> None:
        self.device = device_of(device or (world.device if world else None))
        if world is not None and world.device is not self.device:
            raise InvalidArgumentError("a Trainer runs on the device of its World")
        share = (world.rank, world.size) if world else None
        self._recipe = Recipe(seed, dtypes.checked(dtype), share=share)
        self._options = numerics, allow_tf32
        traced = self._recipe.trace(loss, Arguments.of((), {}), "training", optimizer)
        start = starting_point(traced, parameters, fresh)
        sealed = functools.partial(sealed_on, self.device)
        self._reached = [Mirror(each, sealed) for each in traced.captured]
        self._inputs = [each.latest() for each in self._reached]
        self.plan = Plan(traced, self.device, *self._options)
        self._held: _core.Trainer | None = _core.trainer(
            world._open() if world else None,
            [self.plan._plan, *self.plan._later_plans],
            start,
            self._inputs,
            snapshot_interval,
            max_attempts,
            run_limit,
            snapshot_period,
        )
        self._world = world
        if world is not None:
            world._trainers.add(self)
        self._plans: dict[Hashable, tuple[Plan, list[Mirror[HostArray]]]] = {}
        self._busy = threading.Lock()

    def run(self, count: int, observer: Callable[[int, float], object] | None = None) -> HostArray:
        """Takes `count` more steps, and returns their losses.

        `observer` hears of each step's index and loss exactly once, in order; if it raises, that
        step is the last. After any error, or Ctrl-C, it holds the parameters of `steps` steps.
        What it writes to an Array that the loss reaches counts from the next step on.
        """
        losses: list[float] = []

        def hear(news: Sequence[float]) -> None:
            for each in news:
                losses.append(each)
                if observer is not None:
                    observer(first + len(losses) - 1, each)
                    if len(losses) < count and any(x.outdated() for x in self._reached):
                        raise _InputWrittenError if self._world is None else _written_by_rank()

        with self._alone():
            first = self._loop.steps()
            while True:
                self._refresh_inputs()
                with contextlib.suppress(_InputWrittenError):
                    self._loop.run(count - len(losses), hear, 0 if observer else _INTERVAL)
                    return np.array(losses)

    def _refresh_inputs(self) -> None:
        latest = [each.latest() for each in self._reached]
        if any(new is not old for new, old in zip(latest, self._inputs, strict=True)):
            self._loop.set_inputs(latest)
            self._inputs = latest

    def evaluate(self, function: Callable[..., Any], *args: Any) -> Any:
        """NumPy's arrays, of a function of the same layers.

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
        """With all states, as for a checkpoint."""
        with self._alone():
            return from_tensors(self._loop.parameters())

    @property
    def steps(self) -> int:
        with self._alone():
            return self._loop.steps()

    @property
    def restarts(self) -> int:
        """How often a lost worker has sent it back to a snapshot."""
        with self._alone():
            return self._loop.restarts()

    @property
    def _loop(self) -> _core.Trainer:
        if (loop := self._held) is None:
            raise ClosedError("this Trainer's World was closed")
        return loop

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


def _written_by_rank() -> InvalidArgumentError:
    return InvalidArgumentError(
        "the observer wrote to an array that the loss reaches, but the other ranks are already "
        "ahead of its step; write it between two calls of `run`"
    )
