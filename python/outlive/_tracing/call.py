"""A traced call, with what the function does to its caller's arrays and containers.

The plan updates in place each input that the function writes, and each donated one that a result
fits into. An array that the function puts into a container of its arguments is a further output,
and goes there once the plan has been submitted.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .. import _core
from .._base import trees
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array
from .._device.job import refuse_in_block
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer, form_of
from .plan import Arguments, Plan, Traced

Given = tuple[tuple[Any, ...], dict[str, Any]]  # Positional and keyword arguments.


class Donated(Array):
    """What an array becomes once it has been donated."""

    __slots__ = ()

    def _usable(self, *_: Any) -> NoReturn:
        raise InvalidArgumentError(
            f"this {self._type()} was donated to a jitted function; use what that returned"
        )

    def _window(self, *_: Any, **__: Any) -> NoReturn:
        self._usable()

    def __repr__(self) -> str:
        return f"Donated({self._type()})"


class Call:
    """Its inputs are the leaves of the arguments, and then the arrays that the function reaches."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        trace: Trace | None = None,
        donated: Sequence[int] = (),
    ) -> None:
        self.trace = trace or Trace(effects=True)
        self._donated = [i for i in donated if arguments.types[i][2] == "array"]
        self._updated: dict[
            int, int
        ] = {}  # For each output that the plan leaves in an input, that.
        self.traced = Traced(
            self.trace,
            lambda *args, **kwargs: self._record(function, (args, kwargs)),
            arguments,
            self._entries,
        )

    def _record(self, function: Callable[..., Any], given: Given) -> tuple[Any, ...]:
        watch, inputs = trees.Watch(given), trees.tree_leaves(given)
        result = function(*given[0], **given[1])
        inputs += [tracer for _, tracer in self.trace.captured.values()]
        memories = [each._alias.memory for each in inputs]
        self._written = [i for i, memory in enumerate(memories) if memory.writes]
        self._contiguous = [i for i, x in enumerate(memories) if x.reshaped and x.touched]
        self._edits, self._new = watch.edits()
        stored = [each for each in self._new if _is_output(each)]
        self._results = len(trees.tree_leaves(result))
        return result, [inputs[i] for i in self._written], stored

    def _entries(self, outputs: list[_core.Value]) -> list[_core.Entry]:
        inputs = self.trace.inputs
        for i in self._donated:
            fits = (
                place
                for place, y in enumerate(outputs[: self._results])
                if place not in self._updated
                and (y.dtype, y.shape) == (inputs[i].dtype, inputs[i].shape)
            )
            if (place := next(fits, None)) is not None:
                self._updated[place] = i
        for place, i in enumerate(self._written, self._results):
            if i not in self._updated.values():
                self._updated[place] = i
        self.whole_entry = _core.Entry(inputs, outputs, [])
        new = [y for place, y in enumerate(outputs) if place not in self._updated]
        updates = [_core.Update(inputs[i], outputs[place]) for place, i in self._updated.items()]
        return [_core.Entry(inputs, new, updates)]

    def holds(self) -> bool:
        """Whether the arrays that Python read while tracing still have those elements."""
        return all(x.numpy().tobytes() == seen.tobytes() for x, seen in self.trace.reads.values())

    def run(self, plan: Plan, state: _core.State, arguments: Arguments, given: Given) -> Any:
        if not (self._written or self._donated or self._contiguous or self._edits.places):
            return plan._run(state, arguments)[0]
        inputs, parts = self._checked(given)
        if any(not isinstance(inputs[i], Array) for i in self._written):
            refuse_in_block(plan.device, "a jitted function's write to a NumPy array")
        result, values, stored = plan._run(state, arguments, self._updated)
        for i, value in zip(self._written, values, strict=True):
            if not isinstance(inputs[i], Array):
                np.copyto(inputs[i], value.numpy())
        for i in self._donated:
            if isinstance(inputs[i], Array):
                inputs[i].__class__ = Donated
        outputs, numbers = iter(stored), self.trace.numbers.evaluate(arguments.leaves)
        new = (
            next(outputs) if _is_output(x) else numbers[x._place] if isinstance(x, Tracer) else x
            for x in self._new
        )
        if any(
            isinstance(x, Tracer) and not _is_output(x) and numbers[x._place] is None
            for x in self._new
        ):
            raise UnsupportedError(
                "a traced function stores a number that a loop or a branch computed; store "
                "asarray() of it"
            )
        self._edits.apply(parts, new)
        return result

    def interpret(self, arguments: Arguments, given: Given, numerics: str) -> Any:
        self._checked(given)
        traced = self.traced
        return traced.results(
            traced.network.interpret(self.whole_entry, traced.tensors(arguments), numerics)
        )[0]

    def _checked(self, given: Given) -> tuple[list[Any], list[Any]]:
        """The inputs and the parts of the arguments, if the trace is right for these."""
        inputs, parts = [*trees.tree_leaves(given), *self.traced.captured], trees.parts_of(given)
        self._edits.check(parts)
        for each in (inputs[i] for i in self._written):
            _require_writable(each)
        donated = {i for i in self._donated if isinstance(inputs[i], Array)}
        if any(_why_read_only(inputs[i]) for i in donated) or (
            donated and _overlap(inputs, donated)
        ):
            raise InvalidArgumentError(
                "a donated array is sealed, is broadcast, or shares memory with another argument "
                "or a reached array; donate a copy() of it"
            )
        for each in (inputs[i] for i in self._contiguous):
            if not (each._view.contiguous if isinstance(each, Array) else _is_contiguous(each)):
                raise UnsupportedError(
                    "a traced function reshapes an array that is not contiguous, and writes to "
                    "one of the two, which may or may not share memory; pass a copy() of it"
                )
        read = [x for x, _ in self.trace.reads.values()]
        if self._written and _overlap([*inputs, *read], set(self._written)):
            raise UnsupportedError(
                "a traced function writes to memory that it also has as another argument or "
                "reached array, or reads with Python; pass it once, or pass a copy()"
            )
        return inputs, parts


def _is_output(leaf: Any) -> bool:
    """Python's numbers, and whatever else is no array, go into a container as they are."""
    return isinstance(leaf, Array | np.ndarray) and form_of(leaf) != "number"


def _is_contiguous(host: Any) -> bool:
    return bool(np.asarray(host).flags.c_contiguous)


def _why_read_only(x: Any) -> str:
    if isinstance(x, Array):
        repeats = any(n > 1 and step == 0 for n, step in zip(x.shape, x.strides, strict=True))
        return "a sealed array" if x.sealed else "a broadcast array" if repeats and x.size else ""
    if isinstance(x, np.ndarray):
        return "" if x.flags.writeable else "a read-only NumPy array"
    return f"a {type(x).__name__}"


def _require_writable(x: Any) -> None:
    if what := _why_read_only(x):
        raise InvalidArgumentError(
            f"a traced function cannot write to {what}; write to a copy() of it, or use "
            "`x = x + v` or `x.at[key].set(v)`"
        )


def _overlap(arrays: Sequence[Any], written: set[int]) -> bool:
    """Whether one of the written arrays reaches into the range of addresses of any other."""
    spans: dict[Hashable, list[tuple[int, int, bool]]] = collections.defaultdict(list)
    for i, x in enumerate(arrays):
        if isinstance(x, Array) and x.size:
            reaches = [(n - 1) * step for n, step in zip(x.shape, x._view.strides, strict=True)]
            low = x._offset + sum(each for each in reaches if each < 0)
            spans[id(x._base)].append((low, low + sum(map(abs, reaches)) + 1, i in written))
        elif isinstance(x, np.ndarray) and x.size:
            spans["host"].append((*byte_bounds(x), i in written))
    for in_one_buffer in spans.values():
        any_end = written_end = 0
        for low, high, is_written in sorted(in_one_buffer):
            if low < (any_end if is_written else written_end):
                return True
            any_end = max(any_end, high)
            written_end = max(written_end, high) if is_written else written_end
    return False
