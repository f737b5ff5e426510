"""Reductions, with NumPy's axes and dtypes."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable

import numpy as np

from .._base import dtypes
from .._base.calls import called, invalid, normalize_axis_index, normalize_axis_tuple
from .._base.dtypes import KIND, DType, DTypeLike, Shape
from .._base.errors import UnsupportedError
from .._device.array import Array, Axes, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Reduction, Space
from .._spaces.trace import Trace
from . import elementwise

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "softmax",
    "std",
    "sum",
    "var",
]


def _axes(x: Array, axis: Axes) -> Shape:
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduce(reduction: Reduction, x: Array, axis: Axes, keepdims: bool) -> Array:
    space, axes = space_of(x), _axes(x, axis)
    if x.dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{called()} does not take {x.dtype}; use astype")
    if reduction in ("max", "min", "argmax") and builtins.any(x.shape[i] == 0 for i in axes):
        raise invalid(f"an axis of the shape {x.shape} has no elements")
    made = space.reduce(reduction, x, axes)
    kept = tuple(1 if i in axes else extent for i, extent in enumerate(x.shape))
    return space.reshape(made, kept) if keepdims else made


def widest(space: Space, dtype: DType) -> DType:
    if KIND[dtype] == "u" and not isinstance(space, Trace):
        return dtypes.uint64
    return dtypes.int64 if KIND[dtype] in "biu" else dtype


def _accumulate(
    reduction: Reduction, x: Operand, axis: Axes, dtype: DTypeLike | None, keepdims: bool
) -> Array:
    space = space_of(x)
    own = space.array(x)
    chosen = widest(space, own.dtype) if dtype is None else dtypes.checked(dtype)
    if KIND[chosen] == "b":
        return (any if reduction == "sum" else all)(own, axis, keepdims=keepdims)
    return _reduce(reduction, space.array(own, chosen), axis, keepdims)


def sum(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    return _accumulate("sum", x, axis, dtype, keepdims)


def prod(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    return _accumulate("prod", x, axis, dtype, keepdims)


def _inexact(x: Operand, dtype: DTypeLike | None = None) -> Array:
    space = space_of(x)
    own = space.array(x, None if dtype is None else dtypes.checked(dtype))
    return own if KIND[own.dtype] in "fc" else space.cast(own, dtypes.float64)


def mean(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    return _reduce("mean", _inexact(x, dtype), axis, keepdims)


def _widened(x: Array) -> Array:
    """So that a function of several steps rounds to a 16-bit dtype only at its end."""
    return space_of(x).array(x, dtypes.promote(x.dtype, dtypes.float32))


def _mean_square(x: Array, axes: Shape, count: float) -> Array:
    """The sum of the squared magnitudes over `count`. It keeps the axes."""
    squares = (x * x.conj()).real if KIND[x.dtype] == "c" else x * x
    total = sum(squares, axes, keepdims=True)
    return total if count == 1 else total / count


def _power_flat_at_zero(x: Array, power: Callable[[Array], Array]) -> Array:
    """`power(x)`, which is 0 at 0. There it gets a derivative of 0, in place of an infinite one."""
    zero = x == 0
    return elementwise.where(zero, 0, power(elementwise.where(zero, 1, x)))


def _root_mean_square(x: Array, axes: Shape, count: float = 1) -> Array:
    """The root of `_mean_square`, without the axes.

    Where the squares overflow or vanish, the elements are first scaled by a power of two.
    """
    plain = _mean_square(x, axes, count)
    number, exponent = plain.dtype.type, np.finfo(plain.dtype).maxexp
    up, least = number(2.0 ** (exponent * 5 // 8)), number(2.0 ** (-exponent * 7 // 8))
    scale = elementwise.where(plain == math.inf, 1 / up, elementwise.where(plain < least, up, 1))
    root = _power_flat_at_zero(_mean_square(x * scale, axes, count), elementwise.sqrt) / scale
    return space_of(root).reshape(root, _without(x.shape, axes))


def _without(shape: Shape, axes: Shape) -> Shape:
    return tuple(extent for i, extent in enumerate(shape) if i not in axes)


def _spread(x: Operand, axis: Axes, ddof: float, keepdims: bool, root: bool) -> Array:
    own = _inexact(x)
    space, axes, wide = space_of(own), _axes(own, axis), _widened(own)
    gaps = wide - mean(wide, axes, keepdims=True)
    count = builtins.max(math.prod(own.shape[i] for i in axes) - ddof, 0)
    spread = (_root_mean_square if root else _mean_square)(gaps, axes, count)
    kept = tuple(1 if i in axes else extent for i, extent in enumerate(own.shape))
    shaped = space.reshape(spread, kept if keepdims else _without(own.shape, axes))
    return space.array(shaped, dtypes.real_part(own.dtype))


def _either(ddof: float, correction: float) -> float:
    """The array API's name for `ddof` is `correction`."""
    if ddof and correction:
        raise invalid("ddof and correction are two names for one number, so give only one")
    return ddof or correction


def var(
    x: Operand, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False
) -> Array:
    return _spread(x, axis, _either(ddof, correction), keepdims, root=False)


def std(
    x: Operand, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False
) -> Array:
    """Where it is 0, so is its derivative."""
    return _spread(x, axis, _either(ddof, correction), keepdims, root=True)


def max(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _reduce("max", space_of(x).array(x), axis, keepdims)


def min(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _reduce("min", space_of(x).array(x), axis, keepdims)


def _ordered(operation: str, x: Operand) -> Array:
    own = space_of(x).array(x)
    if KIND[own.dtype] == "c":
        raise UnsupportedError(f"{operation} does not take {own.dtype}")
    return own


def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The first NaN, or else the first of the greatest."""
    return _reduce("argmax", _ordered("argmax", x), axis, keepdims)


def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    own = _ordered("argmin", x)
    if KIND[own.dtype] in "iu":  # The complement reverses their order, and never overflows.
        reverse = elementwise.subtract(np.invert(np.zeros((), own.dtype)), own)
    else:
        reverse = ~own if KIND[own.dtype] == "b" else -own
    return argmax(reverse, axis, keepdims=keepdims)


def _test(reduction: Reduction, x: Operand, axis: Axes, keepdims: bool) -> Array:
    space = space_of(x)
    masks = space.array(x, dtypes.bool_)
    if masks.size:
        return _reduce(reduction, masks, axis, keepdims)
    shape = _reduce("sum", space.cast(masks, dtypes.int32), axis, keepdims).shape
    return space.full(shape, np.asarray(reduction == "min"))


def any(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _test("max", x, axis, keepdims)


def all(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _test("min", x, axis, keepdims)


def logsumexp(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _reduce("logsumexp", _inexact(_ordered("logsumexp", x)), axis, keepdims)


def softmax(x: Operand, axis: int = -1) -> Array:
    own = _inexact(x)
    return space_of(own).softmax(own, normalize_axis_index(axis, own.ndim), logarithm=False)


def log_softmax(x: Operand, axis: int = -1) -> Array:
    own = _inexact(x)
    return space_of(own).softmax(own, normalize_axis_index(axis, own.ndim), logarithm=True)
