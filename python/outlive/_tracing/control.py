"""Branches and loops that run on the device, with JAX's signatures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _core
from .._base import dtypes, trees
from .._base.dtypes import DType
from .._base.errors import InvalidArgumentError
from .._device.array import Operand
from .._spaces.trace import Trace
from . import regions
from .once import in_a_trace
from .regions import Values

__all__ = ["cond", "scan", "while_loop"]


def cond(
    pred: Operand, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """Returns `true_fun(*operands)` if `pred` is not zero, and else `false_fun(*operands)`.

    Both are traced, and give the same containers, shapes and dtypes. The device reads `pred`, and
    computes only that branch.
    """
    return in_a_trace(
        lambda trace, flag, given: _cond(trace, flag, given, true_fun, false_fun), pred, operands
    )


def _cond(trace: Trace, pred: Operand, operands: Any, *functions: Callable[..., Any]) -> Any:
    structures: list[trees.Node | None] = []
    found: list[list[Any]] = []

    def branch(function: Callable[..., Any], like: list[DType | None]) -> Callable[[], Values]:
        def record() -> Values:
            result = regions.call(trace, "cond", function, *operands)
            structures.append(trees.flatten(result)[1])
            found.append(trees.leaves_like(structures[0], result, "cond"))
            return regions.values_of(trace, "cond", found[-1], like)

        return record

    def record(like: list[DType | None]) -> Values:
        return _core.cond(_flag(trace, pred), *(branch(each, like) for each in functions))

    try:
        values = record([])
    except InvalidArgumentError:
        # Where one branch gives a number, it takes the dtype of the other's array.
        if len(found) < 2 or not any(map(regions.is_number, found[0] + found[1])):
            raise
        values = record([_promoted(trace, *pair) for pair in zip(*found, strict=True)])
    numbers = [all(map(regions.is_number, pair)) for pair in zip(*found, strict=True)]
    return regions.tree_of(trace, structures[0], values, numbers)


def while_loop(
    cond_fun: Callable[[Any], Operand],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    max_turns: int = 1_000_000,
) -> Any:
    """Replaces a value by `body_fun` of it for as long as `cond_fun` of it holds, on the device.

    The value keeps its containers, shapes and dtypes. If the condition still holds after
    `max_turns`, the result fails with NumericalError. `jvp` goes through it; `grad` needs `scan`.
    """

    def record(trace: Trace, initial: Any) -> Any:
        carry = _Carry(trace, "while_loop", initial, body_fun)

        def test(now: Values) -> _core.Value:
            return _flag(trace, regions.call(trace, "while_loop", cond_fun, carry.tree(now)))

        def turn(now: Values) -> Values:
            return carry.values(regions.call(trace, "while_loop", body_fun, carry.tree(now)))

        return carry.tree(_core.while_loop(test, turn, carry.initial, max_turns))

    return in_a_trace(record, init_val)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Loops along the first axis of `xs`, on the device.

    `f(carry, x)` gives the next carry and an output. The result is the last carry, and the outputs
    of all turns, stacked. Its gradient keeps the carry of each turn, and computes the rest again.
    """

    def record(trace: Trace, initial: Any, given: Any) -> tuple[Any, Any]:
        leaves, structure = trees.flatten(given)
        sequences = regions.values_of(trace, "scan", leaves)
        if any(not each.shape for each in sequences) or (length is None and not sequences):
            raise InvalidArgumentError("scan needs a length, or sequences that each have an axis")
        outputs: list[trees.Node | None] = []

        def step(now: Any, each: Values) -> tuple[Any, Any]:
            result = regions.call(trace, "scan", f, now, regions.tree_of(trace, structure, each))
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise InvalidArgumentError("scan: the function must return a carry and an output")
            return result[0], result[1]

        def try_once(now: Any) -> Any:
            zero = trace.tape.value_of(0)
            each = [zero.cast(x.dtype).broadcast(x.shape[1:]) for x in sequences]
            return step(now, each)[0]

        carry = _Carry(trace, "scan", initial, try_once)

        def turn(now: Values, each: Values) -> tuple[Values, Values]:
            following, output = step(carry.tree(now), each)
            made, structure = trees.flatten(output)
            outputs.append(structure)
            return carry.values(following), regions.values_of(trace, "scan", made)

        turns = sequences[0].shape[0] if length is None else length
        # With nothing else to say which tape it is on, the loop runs along its own turns.
        if not carry.initial and not sequences:
            sequences, structure = [trace.tape.arange(turns)], trees.flatten(None)[1]
        last, stacked = _core.scan(turn, carry.initial, sequences, turns, reverse)
        return carry.tree(last), regions.tree_of(trace, outputs[0], stacked)

    result: tuple[Any, Any] = in_a_trace(record, init, xs)
    return result


class _Carry:
    """What a loop carries from turn to turn.

    One of Python's numbers takes the dtype that a turn gives it, as it would in Python's own loop.
    To find that, `turn` is traced beforehand, and what it records there is never computed.
    """

    def __init__(
        self, trace: Trace, operation: str, initial: Any, turn: Callable[[Any], Any]
    ) -> None:
        self._trace, self._operation = trace, operation
        leaves, self._structure = trees.flatten(initial)
        self._numbers = [regions.is_number(each) for each in leaves]
        self.initial = regions.values_of(trace, operation, leaves)
        while any(self._numbers):
            with trace.region(operation):
                later = trees.leaves_like(self._structure, turn(self.tree(self.initial)), operation)
            now = trees.tree_leaves(self.tree(self.initial))
            like = [_promoted(trace, *pair) for pair in zip(now, later, strict=True)]
            numbers = [
                was and regions.is_number(x) for was, x in zip(self._numbers, later, strict=True)
            ]
            before = self._numbers, regions.dtypes_of(self.initial)
            self._numbers, self.initial = numbers, regions.values_of(trace, operation, now, like)
            if before == (self._numbers, regions.dtypes_of(self.initial)):
                break

    def tree(self, values: Values) -> Any:
        return regions.tree_of(self._trace, self._structure, values, self._numbers)

    def values(self, tree: Any) -> Values:
        leaves = trees.leaves_like(self._structure, tree, self._operation)
        like = regions.dtypes_of(self.initial)
        own = [
            _promoted(self._trace, x, dtype) if regions.is_number(x) else None
            for x, dtype in zip(leaves, like, strict=True)
        ]
        return regions.values_of(self._trace, self._operation, leaves, own)


def _promoted(trace: Trace, *leaves: Any) -> DType:
    """The dtype in which NumPy would combine these arrays, numbers and dtypes."""
    weak = [trace.array(x).dtype for x in leaves if regions.is_number(x)]
    return dtypes.common((getattr(x, "dtype", x) for x in leaves if not regions.is_number(x)), weak)


def _flag(trace: Trace, condition: Operand) -> _core.Value:
    return trace.value(trace.array(trace.array(condition), dtypes.bool_))
