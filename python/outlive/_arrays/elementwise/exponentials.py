"""Roots, exponentials and logarithms."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..._device.array import Array
from ..._spaces import complex_functions, reals
from ..._spaces.scalars import number, where
from .activations import sigmoid
from .applying import elementary, primitive_of_floats
from .comparisons import maximum, minimum

__all__ = [
    "cbrt", "exp", "exp2", "expm1", "hypot", "log", "log10", "log1p", "log2", "logaddexp", "rsqrt",
    "sqrt",
]  # fmt: skip

_LOG10_OF_2 = Fraction("0.301029995663981195213738894724493")

sqrt = primitive_of_floats("sqrt", "fc", about="Returns the square root of each element.")
exp = primitive_of_floats("exp", "fc", about="Returns the exponential of each element.")
expm1 = primitive_of_floats("expm1", "fc", about="Returns `exp(x) - 1`, accurately also near 0.")
log = primitive_of_floats("log", "fc", about="Returns the natural logarithm of each element.")
log1p = primitive_of_floats("log1p", "fc", about="Returns `log(1 + x)`, accurately also near 0.")


@elementary()
def rsqrt(x: Array, /) -> Array:
    """Returns `1 / sqrt(x)`."""
    return 1 / sqrt(x)


def _cube_root(x: Array) -> Array:
    size = reals.size(x)
    rough = size ** (1 / 3)  # The exponent is rounded, and a step of Newton's makes up for that.
    better = rough - (rough - size / (rough * rough)) / 3
    return reals.times_sign(where((size > 0) & (size < math.inf), better, size), x)


def _slope_of_cube_root(x: Array) -> list[Array]:
    return [1 / (3 * _cube_root(x) ** 2)]


@elementary(_slope_of_cube_root)
def cbrt(x: Array, /) -> Array:
    """Returns the cube root of each element."""
    return _cube_root(x)


@elementary(reals.direction)
def hypot(a: Array, b: Array, /) -> Array:
    """Returns `sqrt(a**2 + b**2)`, with no overflow or underflow on the way."""
    return reals.hypot(a, b)


@elementary()
def exp2(x: Array, /) -> Array:
    """Returns 2 to the power of each element."""
    return 2**x


def _split(x: Array) -> tuple[Array, Array]:
    """A whole e and log(m), where x is m 2**e and m is within a factor of sqrt(2) of 1."""
    limits = np.finfo(x.dtype)
    is_subnormal = x < float(limits.smallest_normal)
    bits = reals.bits_of(where(is_subnormal, x * 2.0**limits.nmant, x))
    steps = (bits - reals.bits_of(number(math.sqrt(0.5), x))) >> limits.nmant
    fraction = reals.of_bits(bits - (steps << limits.nmant), x.dtype)
    exponent = where(is_subnormal, steps - limits.nmant, steps).astype(x.dtype)
    return exponent, log(where((x > 0) & (x < math.inf), fraction, x))


@elementary(lambda x: [math.log2(math.e) / x], complex_functions.log2)
def log2(x: Array, /) -> Array:
    """Returns the logarithm to base 2, which in "exact" has no error at powers of 2."""
    exponent, rest = _split(x)
    return exponent + rest * math.log2(math.e)


@elementary(lambda x: [math.log10(math.e) / x], complex_functions.log10)
def log10(x: Array, /) -> Array:
    """Returns the logarithm to base 10, which in "exact" has no error at powers of 10."""
    exponent, rest = _split(x)
    # The high part is so short that its product with an exponent, of at most 11 bits, is exact.
    unit = Fraction(1, 2 ** (np.finfo(x.dtype).nmant - 11))
    high = _LOG10_OF_2 // unit * unit
    low = float(_LOG10_OF_2 - high)
    return exponent * float(high) + (exponent * low + rest * math.log10(math.e))


def _gap(a: Array, b: Array) -> Array:
    """`a - b`, which is 0 also for two equal infinities."""
    return where((a == b) & reals.is_infinite(a), 0, a - b)


@elementary(lambda a, b: [sigmoid(_gap(a, b)), sigmoid(_gap(b, a))])
def logaddexp(a: Array, b: Array, /) -> Array:
    """Returns `log(exp(a) + exp(b))`, with no overflow or underflow on the way.

    Where the result cancels, its error is in units of the last place of the larger operand.
    """
    larger, smaller = maximum(a, b), minimum(a, b)
    gap = _gap(smaller, larger)
    # The exponential would magnify what the subtraction lost, so Knuth's two-sum recovers that.
    part = gap - smaller
    lost = (smaller - (gap - part)) - (larger + part)
    ratio = exp(gap)
    return larger + log1p(where(reals.is_finite(lost), ratio + ratio * lost, ratio))
