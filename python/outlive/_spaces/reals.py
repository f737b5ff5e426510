"""Functions of single real numbers, of which both real and complex functions are made."""

from __future__ import annotations

import math

import numpy as np

from .._base import dtypes
from .._base.dtypes import DType
from .._device.array import Array
from .scalars import number, primitive, where
from .tracer import Tracer


def is_nan(x: Array) -> Array:
    return primitive("not_equal", x, x)


def is_infinite(x: Array) -> Array:
    return abs(x) == math.inf


def is_finite(x: Array) -> Array:
    return abs(x) < math.inf


def of_bits(x: Array, dtype: DType) -> Array:
    assert isinstance(x, Tracer)
    return x._trace.wrap(x._value.bitcast(dtypes.CODE[dtype]))


def bits_of(x: Array) -> Array:
    """As a signed integer. A 16-bit float is the low half of an int32."""
    return of_bits(x, dtypes.int64 if x.itemsize == 8 else dtypes.int32)


def _below_sign(x: Array) -> int:
    """The mask of all bits but the sign."""
    return (1 << (8 * x.itemsize - 1)) - 1


def signbit(x: Array) -> Array:
    return (bits_of(x) & ~_below_sign(x)) != 0


def copysign(x: Array, sign: Array) -> Array:
    """It works on bits, so it gives a NaN its sign too, and has no derivative."""
    return of_bits((bits_of(x) & _below_sign(x)) | (bits_of(sign) & ~_below_sign(x)), x.dtype)


def times_sign(x: Array, sign: Array) -> Array:
    return where(signbit(sign), -x, x)


def size(x: Array) -> Array:
    """Like `abs`, but its derivative at a zero is the sign of that zero. So an odd or even function
    that is computed from it keeps its derivatives there.
    """
    return times_sign(x, x)


def hypot(a: Array, b: Array) -> Array:
    """In float64, scaled by a power of two so that the squares neither overflow nor vanish."""
    x, y = a.astype(dtypes.float64), b.astype(dtypes.float64)
    if a.dtype == dtypes.float32:
        root = primitive("sqrt", x * x + y * y).astype(dtypes.float32)
    else:
        larger = primitive("maximum", abs(x), abs(y))
        raised = where(larger < 2.0**-400, 2.0**600, number(1, x))
        scale = where(larger > 2.0**400, 2.0**-600, raised)
        root = primitive("sqrt", (x * scale) ** 2 + (y * scale) ** 2) / scale
    return where(is_infinite(a) | is_infinite(b), math.inf, root)


def direction(a: Array, b: Array) -> tuple[Array, Array]:
    """The vector (a, b) with a length of 1. Two zeros stay as they are."""
    limits, larger = np.finfo(a.dtype), primitive("maximum", abs(a), abs(b))
    # The length must be finite, and have all its digits.
    raised = where(larger < float(limits.smallest_normal), 2.0**limits.nmant, number(1, a))
    scale = where(larger > float(limits.max) / 2, 0.5, raised)
    length = where(larger == 0, 1, hypot(a * scale, b * scale))
    return a * scale / length, b * scale / length


def hyperbolic(x: Array) -> tuple[Array, Array, Array]:
    """sinh(x) and cosh(x), each divided by the third result.

    That is 1 unless exp(x) would overflow, which it does before they or their products do.
    """
    in_halves = abs(x) > math.floor(math.log(np.finfo(x.dtype).max))
    grown = primitive("expm1", where(in_halves, size(x) / 2, size(x)))
    ratio = grown / (grown + 1)
    odd = where(in_halves, grown, grown + ratio) / 2
    even = where(in_halves, grown / 2, 1 + grown * ratio / 2)
    return times_sign(odd, x), even, where(in_halves, grown, 1)


def asinh(x: Array) -> Array:
    is_large = abs(x) > 1 / float(np.finfo(x.dtype).eps)  # Then it is log(2 x).
    excess = abs(x) + x * x / (1 + primitive("sqrt", 1 + x * x))
    logarithm = primitive("log1p", where(is_large, abs(x), excess))
    return times_sign(where(is_large, logarithm + math.log(2), logarithm), x)
