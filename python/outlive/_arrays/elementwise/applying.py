"""Broadcasts and promotes operands, and applies a primitive or a composite function to them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import cast

import numpy as np

from ... import _core
from ..._base import dtypes
from ..._base.calls import called, rename
from ..._base.context import current
from ..._base.dtypes import CODE, KIND, DType, HostArray, Shape
from ..._base.errors import InvalidArgumentError, UnsupportedError
from ..._base.extents import as_number
from ..._device.array import Array, Operand
from ..._device.job import blocks
from ..._spaces.dispatch import space_of
from ..._spaces.eager import Eager
from ..._spaces.loops import ElementTrace, map_loop, primitive_function
from ..._spaces.scalars import Complex
from ..._spaces.space import ElementFunction, Space
from ..._spaces.trace import Trace
from ..._spaces.tracer import refuse_widening

Rule = Callable[[DType], DType]  # From the operands' common dtype to the one to compute in.
Slopes = Callable[..., Sequence[Array]]  # From the operands to the derivative by each of them.

# For each primitive, the loops that its calls so far have needed, by the types of their operands.
# Another such call goes straight to its loop, in C++.
shortcuts: dict[str, _core.Shortcut] = collections.defaultdict(_core.Shortcut)
_core.prepare_shortcuts(Array, current.get, blocks.get)


def same(dtype: DType) -> DType:
    return dtype


def counting(dtype: DType) -> DType:
    return dtypes.int8 if KIND[dtype] == "b" else dtype


def dividing(dtype: DType) -> DType:
    return dtype if KIND[dtype] in "fc" else dtypes.float64


def broadcast_shapes(operation: str, *shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    result = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, extent in enumerate(shape, -len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise InvalidArgumentError(
                    f"{called(operation)}: the shapes {listed} do not broadcast"
                )
    return tuple(result)


def unify(
    space: Space, operands: Sequence[Operand], rule: Rule, comparing: bool = False
) -> list[Array | HostArray]:
    """The operands in one dtype, with numbers left on the host."""
    given: list[Operand] = []
    strong: list[DType] = []
    weak: list[DType] = []
    for each in map(as_number, operands):
        if type(each) in dtypes.WEAK:
            given.append(each)
            weak.append(dtypes.WEAK[type(each)])
        elif isinstance(each, Array) and each._form == "number":
            given.append(each)
            weak.append(each.dtype)
        else:
            x = dtypes.on_host(each) if isinstance(each, np.generic) else space.array(each)
            given.append(x)
            strong.append(x.dtype)
    dtype = rule(dtypes.common(strong, weak))
    if dtype == dtypes.float64 and isinstance(space, Trace) and not comparing:
        refuse_widening(operands)
    with np.errstate(over="ignore"):
        return [
            space.array(x, dtype) if isinstance(x, Array) else np.asarray(x, dtype) for x in given
        ]


def require_kind(operation: str, kinds: str, dtype: DType) -> None:
    if KIND[dtype] not in kinds or dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{called(operation)} does not take {dtype}; use astype")


def run(
    space: Space,
    function: ElementFunction,
    operands: Sequence[Operand],
    unified: Sequence[Array | HostArray],
    shortcut: _core.Shortcut,
) -> Array:
    """Runs `function` on the `unified` operands. If no array had to be converted for that, the
    shortcut can serve the next such call.
    """
    shape = broadcast_shapes(function.__name__, *(x.shape for x in unified))
    result = space.map(function, unified, shape)
    pairs = zip(operands, unified, strict=True)
    if isinstance(space, Eager) and all(own is x or not isinstance(own, Array) for x, own in pairs):
        loop = map_loop(function, *(x.dtype for x in unified))
        shortcut.learn(loop, CODE[unified[0].dtype], tuple(operands))
    return result


def apply(
    operation: str,
    kinds: str,
    *operands: Operand,
    rule: Rule = same,
    comparing: bool = False,
    for_masks: str | None = None,
) -> Array:
    """The tape's operation of this name. All calls with one name promote by one rule."""
    shortcut = shortcuts[operation]
    made: Array | None = shortcut.run(*operands)
    if made is not None:
        return made
    space = space_of(*operands)
    unified = unify(space, operands, rule, comparing)
    if for_masks and KIND[unified[0].dtype] == "b":
        operation = for_masks
    else:
        require_kind(operation, kinds, unified[0].dtype)
    return run(space, primitive_function(operation), operands, unified, shortcut)


def primitive_of_floats(
    name: str, kinds: str = "f", about: str | None = None
) -> Callable[[Operand], Array]:
    """The tape's function of this name, which turns integers into floats."""

    def function(x: Operand, /) -> Array:
        return apply(name, kinds, x, rule=dtypes.inexact)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = about
    return function


def composite(kinds: str, rule: Rule = same) -> Callable[[ElementFunction], ElementFunction]:
    """Makes a function of arrays from one of single elements.

        @composite("iufc", counting)
        def square(x: Array, /) -> Array:
            return x * x

    The operands are broadcast, and promoted as NumPy would to one dtype, which `rule` may change.
    A dtype whose letter in `KIND` is not among `kinds` is refused. The function gets them all as
    traced arrays of that dtype, and may use the operators and any elementwise function, composite
    ones too. It may branch on a dtype, but not on a value or a shape.

    In a trace it runs inline, so it has derivatives. Otherwise it is traced once for each dtype,
    and becomes one kernel that makes one pass and has the bits of the trace in `exact`. Each step
    rounds to its dtype; `elementary` rounds only once. A complex operand has `real` and `imag`, and
    `scalars.Complex(real, imag)` makes a complex result.

    For operands that must keep their own dtypes, call `Space.map`.
    """

    def decorate(function: ElementFunction) -> ElementFunction:
        shortcut = _core.Shortcut()

        @functools.wraps(function)
        def of_arrays(*operands: Operand) -> Array:
            made: Array | None = shortcut.run(*operands)
            if made is not None:
                return made
            space = space_of(*operands)
            unified = unify(space, operands, rule)
            require_kind(function.__name__, kinds, unified[0].dtype)
            return run(space, function, operands, unified, shortcut)

        rename(cast(FunctionType, of_arrays), function.__name__)
        return of_arrays

    return decorate


def elementary(
    slopes: Slopes | None = None, of_complex: Callable[[Complex], Complex] | None = None
) -> Callable[[ElementFunction], ElementFunction]:
    """A `composite` that is written for float32 and float64. Integers become floats, and 16-bit
    floats are computed in float32 and rounded once.

    With `slopes` its steps are not differentiated. So they may work on bits, and may compute
    infinities that `where` then drops, which would make a derivative NaN.
    """

    def decorate(function: ElementFunction) -> ElementFunction:
        @functools.wraps(function)
        def of_elements(*operands: Array) -> Array:
            first = operands[0]
            if of_complex is not None and isinstance(first, Complex):
                return of_complex(first)
            working = dtypes.promote(first.dtype, dtypes.float32)
            wide = [x.astype(working, copy=False) for x in operands]
            result = _with_slopes(function, slopes, wide) if slopes else function(*wide)
            return result.astype(first.dtype, copy=False)

        return composite("fc" if of_complex else "f", dtypes.inexact)(of_elements)

    return decorate


def _with_slopes(function: ElementFunction, slopes: Slopes, operands: Sequence[Array]) -> Array:
    trace = current.get()
    assert trace is not None
    if isinstance(trace, ElementTrace):  # It is never differentiated.
        return function(*operands)
    shape = broadcast_shapes(function.__name__, *(x.shape for x in operands))
    (result,) = _core.custom_vjp(
        lambda given: [trace.value(function(*map(trace.wrap, given)))],
        lambda given: [trace.value(slope) for slope in slopes(*map(trace.wrap, given))],
        lambda kept: [kept[-1].multiply(slope) for slope in kept[:-1]],  # The cotangent is last.
        [trace.value(x).broadcast(shape) for x in operands],
    )
    return trace.wrap(result)
