"""Comparisons, and the functions that choose among their operands."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..._base import dtypes
from ..._base.dtypes import KIND, DType
from ..._device.array import Array, Operand
from ..._spaces.dispatch import space_of
from ..._spaces.loops import primitive_function
from ..._spaces.scalars import with_derivative_of
from ..._spaces.space import Space
from ..._spaces.trace import Trace
from ..._spaces.tracer import Tracer
from .applying import apply, composite, dividing, require_kind, run, same, shortcuts, unify

__all__ = [
    "clip", "equal", "greater", "greater_equal", "isclose", "less", "less_equal", "maximum",
    "minimum", "not_equal", "where",
]  # fmt: skip

_RELATIONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
}


def _compare(operation: str, kinds: str, a: Operand, b: Operand) -> Array:
    if not (type(a) is Array is type(b) and a._view.dtype is b._view.dtype):
        space = space_of(a, b)
        a, b = (
            x if isinstance(x, Array | np.generic) or type(x) in dtypes.WEAK else space.array(x)
            for x in (a, b)
        )
        if _is_whole(a) and _is_whole(b):
            return _compare_integers(space, operation, a, b)
    return apply(operation, kinds, a, b, comparing=True)


def _is_whole(x: Operand) -> bool:
    if isinstance(x, Array):
        return KIND[x.dtype] in "biu"
    return isinstance(x, int | np.integer | np.bool_)


def _compare_integers(space: Space, operation: str, a: Any, b: Any) -> Array:
    """By their values, also where no dtype holds both."""
    holds = _RELATIONS[operation]
    sides: list[Any] = [space.array(x) if isinstance(x, Array) else int(x) for x in (a, b)]
    arrays = [x for x in sides if isinstance(x, Array)]
    if not arrays:
        return space.full((), np.asarray(holds(*sides)))
    dtype = dtypes.common(x.dtype for x in arrays)

    def compare(operation: str, dtype: DType, *operands: Operand) -> Array:
        return apply(operation, "biu", *operands, rule=lambda _: dtype, comparing=True)

    if KIND[dtype] == "f":  # One side is uint64, and the other has a sign.
        signed = next(x for x in arrays if KIND[x.dtype] == "i")
        if_negative = holds(*(-1 if x is signed else 0 for x in sides))
        return where(less(signed, 0), if_negative, compare(operation, dtypes.uint64, *sides))
    least, most = (0, 1) if KIND[dtype] == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if all(isinstance(x, Array) or least <= x <= most for x in sides):
        return compare(operation, dtype, *sides)
    # All elements give one answer. It still comes from the array, so that it fails if that has.
    answer = holds(*(0 if isinstance(x, Array) else x for x in sides))
    return compare("equal" if answer else "not_equal", dtype, *arrays, *arrays)


def equal(a: Operand, b: Operand, /) -> Array:
    """Returns `a == b` for each element."""
    return _compare("equal", "biufc", a, b)


def not_equal(a: Operand, b: Operand, /) -> Array:
    """Returns `a != b` for each element."""
    return _compare("not_equal", "biufc", a, b)


def less(a: Operand, b: Operand, /) -> Array:
    """Returns `a < b` for each element."""
    return _compare("less", "biuf", a, b)


def less_equal(a: Operand, b: Operand, /) -> Array:
    """Returns `a <= b` for each element."""
    return _compare("less_equal", "biuf", a, b)


def greater(a: Operand, b: Operand, /) -> Array:
    """Returns `a > b` for each element."""
    return less(b, a)


def greater_equal(a: Operand, b: Operand, /) -> Array:
    """Returns `a >= b` for each element."""
    return less_equal(b, a)


def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Array:
    """Tells where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    close = _isclose(a, b, rtol, atol)
    return close | (not_equal(a, a) & not_equal(b, b)) if equal_nan else close


@composite("fc", dividing)
def _isclose(a: Array, b: Array, rtol: Array, atol: Array) -> Array:
    return (a == b) | ((abs(a - b) <= atol.real + rtol.real * abs(b)) & (abs(b) < math.inf))


def where(condition: Operand, a: Operand, b: Operand, /) -> Array:
    """Returns the elements of `a` where `condition` holds, and those of `b` elsewhere."""
    made: Array | None = shortcuts["where"].run(a, b, condition)
    if made is not None:
        return made
    space = space_of(condition, a, b)
    unified = unify(space, (a, b), same)
    require_kind("where", "biufc", unified[0].dtype)
    unified.append(space.array(condition, dtypes.bool_))
    return run(space, primitive_function("where"), (a, b, condition), unified, shortcuts["where"])


def maximum(a: Operand, b: Operand, /) -> Array:
    """Returns the greater of each pair of elements, or NaN if either is NaN."""
    return apply("maximum", "biuf", a, b)


def minimum(a: Operand, b: Operand, /) -> Array:
    """Returns the lesser of each pair of elements, or NaN if either is NaN."""
    return apply("minimum", "biuf", a, b)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Limits each element to the range from `min` to `max`.

    A Python int past the range of the dtype of `x` is no bound. At a bound, the derivative is
    that of `x`.
    """
    space = space_of(x, min, max)
    result = space.array(x)
    if min is None and max is None:
        return result.copy()
    if KIND[result.dtype] in "iu":
        limits = np.iinfo(result.dtype)
        min, max = _bounded(min, "maximum", limits.min), _bounded(max, "minimum", limits.max)
    given = [each for each in (min, max) if each is not None]
    unified = unify(space, [result, *given], same)
    result = smooth = space.array(unified.pop(0))
    differentiable = isinstance(space, Trace) and KIND[result.dtype] == "f"
    for present, limit, beyond in ((min, maximum, less), (max, minimum, greater)):
        if present is not None:
            bound = unified.pop(0)
            bound = bound if isinstance(bound, Array) else bound[()]
            result = limit(result, bound)
            if differentiable:  # `maximum` would share the derivative with the bound at a tie.
                smooth = where(beyond(smooth, bound), bound, smooth)
    return with_derivative_of(result, smooth) if differentiable else result


def _bounded(bound: Any, operation: str, limit: int) -> Any:
    if type(bound) is int:
        return (max if operation == "maximum" else min)(bound, limit)
    if isinstance(bound, Tracer) and bound._form == "number" and KIND[bound.dtype] == "i":
        return bound._operate(operation, bound, limit)
    return bound
