"""Reductions, with NumPy's axes and dtypes."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import called, invalid, normalize_axis_index, normalize_axis_tuple
from .._base.dtypes import CODE, KIND, DType, DTypeLike, Shape
from .._base.errors import UnsupportedError
from .._base.strides import without
from .._device.array import Array, Axes, Operand
from .._spaces import reducers
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.loops import reduction_loop
from .._spaces.space import Reduction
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


# For the reductions of whole arrays, as `elementwise.shortcuts` are for operators.
_SHORTCUTS = {name: _core.Shortcut() for name in ("sum", "prod", "max", "min")}


def _axes(x: Array, axis: Axes) -> Shape:
    return tuple(range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim)))


def _with_ones(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))


def _require_arithmetic(operation: str, dtype: DType) -> None:
    if dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{called(operation)} does not take {dtype}; use astype")


def _reduce(reduction: Reduction, x: Array, axis: Axes, dtype: DType, keepdims: bool) -> Array:
    space, axes = space_of(x), _axes(x, axis)
    _require_arithmetic(reduction, dtype)
    picks_one = reduction in ("max", "min", "argmax", "argmin")
    if picks_one and builtins.any(x.shape[i] == 0 for i in axes):
        raise invalid(f"an axis of the shape {x.shape} has no elements")
    made = space.reduce(reduction, x, axes, dtype)
    return space.reshape(made, _with_ones(x.shape, axes)) if keepdims else made


def widest(dtype: DType) -> DType:
    if KIND[dtype] == "u":
        return dtypes.uint64
    return dtypes.int64 if KIND[dtype] in "bi" else dtype


def _plain(
    reduction: Reduction, x: Operand, axis: Axes, dtype: DTypeLike | None, keepdims: bool
) -> Array:
    """A sum, a product or an extreme."""
    usual = axis is None and dtype is None and not keepdims
    made: Array | None = _SHORTCUTS[reduction].run(x) if usual else None
    if made is not None:
        return made
    space, extreme = space_of(x), reduction in ("max", "min")
    own = _ordered(reduction, x) if extreme else space.array(x)
    if dtype is not None:
        chosen = dtypes.checked(dtype)
    else:
        chosen = own.dtype if extreme else widest(own.dtype)
    if KIND[chosen] == "b" and not extreme:
        return (any if reduction == "sum" else all)(own, axis, keepdims=keepdims)
    made = _reduce(reduction, own, axis, chosen, keepdims)
    if usual and isinstance(space, Eager):
        loop = reduction_loop(reducers.plain(reduction, chosen), (own.dtype,), ())
        _SHORTCUTS[reduction].learn(loop, CODE[chosen], (x,))
    return made


def sum(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """Returns the sum over `axis`, or over all axes."""
    return _plain("sum", x, axis, dtype, keepdims)


def prod(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """Returns the product over `axis`, or over all axes."""
    return _plain("prod", x, axis, dtype, keepdims)


def _inexact(dtype: DType) -> DType:
    return dtype if KIND[dtype] in "fc" else dtypes.float64


def mean(
    x: Operand, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """Returns the mean over `axis`, or over all axes."""
    own = space_of(x).array(x)
    chosen = own.dtype if dtype is None else dtypes.checked(dtype)
    if KIND[chosen] not in "fc":
        own = space_of(own).array(own, chosen)
    return _reduce("mean", own, axis, _inexact(chosen), keepdims)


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
    return space_of(root).reshape(root, without(x.shape, axes))


def _spread(
    name: Literal["var", "std"], x: Operand, axis: Axes, ddof: float, keepdims: bool
) -> Array:
    space = space_of(x)
    own = space.array(x)
    axes, dtype = _axes(own, axis), _inexact(own.dtype)
    _require_arithmetic(name, dtype)
    count = builtins.max(math.prod(own.shape[i] for i in axes) - ddof, 0)
    if isinstance(space, Eager):
        spread = space.spread(name, own, axes, dtype, count)
    else:
        wide = _widened(space.array(own, dtype))
        gaps = wide - mean(wide, axes, keepdims=True)
        spread = (_mean_square if name == "var" else _root_mean_square)(gaps, axes, count)
    shaped = space.reshape(spread, (_with_ones if keepdims else without)(own.shape, axes))
    return space.array(shaped, dtypes.real_part(dtype))


def _either(ddof: float, correction: float) -> float:
    """The array API's name for `ddof` is `correction`."""
    if ddof and correction:
        raise invalid("ddof and correction are two names for one number, so give only one")
    return ddof or correction


def var(
    x: Operand, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False
) -> Array:
    """Returns the variance over `axis`. Its divisor is the count less `ddof` or `correction`."""
    return _spread("var", x, axis, _either(ddof, correction), keepdims)


def std(
    x: Operand, axis: Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False
) -> Array:
    """Returns the square root of `var`. Where that is 0, so is its derivative."""
    return _spread("std", x, axis, _either(ddof, correction), keepdims)


def max(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Returns the greatest element over `axis`, or over all axes. A NaN wins."""
    return _plain("max", x, axis, None, keepdims)


def min(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Returns the least element over `axis`, or over all axes. A NaN wins."""
    return _plain("min", x, axis, None, keepdims)


def _ordered(operation: str, x: Operand) -> Array:
    own = space_of(x).array(x)
    if KIND[own.dtype] == "c":
        raise UnsupportedError(f"{operation} does not take {own.dtype}")
    return own


def argmax(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the index of the first NaN, or else of the first of the greatest elements."""
    own = _ordered("argmax", x)
    return _reduce("argmax", own, axis, own.dtype, keepdims)


def argmin(x: Operand, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Returns the index of the first NaN, or else of the first of the least elements."""
    own = _ordered("argmin", x)
    return _reduce("argmin", own, axis, own.dtype, keepdims)


def _test(reduction: Reduction, x: Operand, axis: Axes, keepdims: bool) -> Array:
    space = space_of(x)
    own = space.array(x)
    if own.size:
        return _reduce(reduction, own, axis, dtypes.bool_, keepdims)
    shape = (_with_ones if keepdims else without)(own.shape, _axes(own, axis))
    return space.full(shape, np.asarray(reduction == "min"))


def any(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Tells whether any element over `axis`, or over all axes, is true."""
    return _test("max", x, axis, keepdims)


def all(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Tells whether every element over `axis`, or over all axes, is true."""
    return _test("min", x, axis, keepdims)


def logsumexp(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Returns `log(sum(exp(x)))` over `axis`, with no overflow on the way."""
    own = _ordered("logsumexp", x)
    return _reduce("logsumexp", own, axis, _inexact(own.dtype), keepdims)


def _softmax(name: str, x: Operand, axis: int) -> Array:
    space, own = space_of(x), _ordered(name, x)
    _require_arithmetic(name, own.dtype)
    own = space.array(own, _inexact(own.dtype))
    return space.softmax(own, normalize_axis_index(axis, own.ndim), name == "log_softmax")


def softmax(x: Operand, axis: int = -1) -> Array:
    """Returns `exp(x)` divided by its sum along `axis`, with no overflow on the way."""
    return _softmax("softmax", x, axis)


def log_softmax(x: Operand, axis: int = -1) -> Array:
    """Returns the logarithm of `softmax`, with no overflow on the way."""
    return _softmax("log_softmax", x, axis)
