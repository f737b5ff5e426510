"""Transforms that are called outside a trace open one of their own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._base import trees
from .._base.context import current
from .._device.array import Array
from .._device.device import device_of
from .._spaces.trace import Trace
from .call import Call
from .plan import Arguments, Plan

R = TypeVar("R")


def in_a_trace(function: Callable[..., R], *given: Any, near: Any = ()) -> R:
    """`function(trace, *given)`, in the open trace or else in a new one that is compiled and run.

    There `given` are inputs, so that other values of them find the same kernels in the cache.
    """
    if (open_trace := current.get()) is not None:
        return function(open_trace, *given)
    result: R = Once(function, given, near).run()
    return result


class Once:
    """`function(trace, *given)`, compiled for one run."""

    def __init__(
        self, function: Callable[..., Any], given: tuple[Any, ...], near: Any = ()
    ) -> None:
        trace = Trace(effects=True)
        self._given = given
        self._arguments = Arguments.of(given, {})
        self.call = Call(functools.partial(function, trace), self._arguments, trace)
        arrays = [*trees.tree_leaves((given, near)), *self.call.traced.captured]
        placed = any(isinstance(each, Array) for each in arrays)
        device = device_of(None if placed else trace.device, arrays)
        self._plan = Plan(self.call.traced, device, "repeatable", False)
        self._state = self._plan._plan.load({}, False)

    def run(self) -> Any:
        return self.call.run(self._plan, self._state, self._arguments, (self._given, {}))
