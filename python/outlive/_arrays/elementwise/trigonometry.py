"""The circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

import numpy as np

from ..._device.array import Array
from ..._spaces import complex_functions, reals
from ..._spaces.scalars import primitive, where
from .applying import elementary, primitive_of_floats
from .arithmetic import reciprocal
from .exponentials import log1p, rsqrt, sqrt

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "sin", "sinh", "tan", "tanh",
]  # fmt: skip

sin = primitive_of_floats(
    "sin", "fc", about="Returns the sine of each element, which is in radians."
)
cos = primitive_of_floats(
    "cos", "fc", about="Returns the cosine of each element, which is in radians."
)
tanh = primitive_of_floats("tanh", "fc", about="Returns the hyperbolic tangent of each element.")


@elementary(of_complex=complex_functions.tan)
def tan(x: Array, /) -> Array:
    """Returns the tangent of each element, which is in radians."""
    return sin(x) / cos(x)  # Each keeps its relative precision next to its zeros.


def _one_minus_square(x: Array) -> Array:
    return (1 - x) * (1 + x)


@elementary(lambda x: [rsqrt(_one_minus_square(x))], complex_functions.asin)
def asin(x: Array, /) -> Array:
    """Returns the inverse sine of each element, in radians."""
    return primitive("atan2", x, sqrt(_one_minus_square(x)))


@elementary(lambda x: [-rsqrt(_one_minus_square(x))], complex_functions.acos)
def acos(x: Array, /) -> Array:
    """Returns the inverse cosine of each element, in radians."""
    return primitive("atan2", sqrt(_one_minus_square(x)), x)


@elementary(lambda x: [1 / (1 + x * x)], complex_functions.atan)
def atan(x: Array, /) -> Array:
    """Returns the inverse tangent of each element, in radians."""
    return primitive("atan2", x, 1)


@elementary()
def atan2(y: Array, x: Array, /) -> Array:
    """Returns the angle of the point (x, y), from -pi to pi."""
    return primitive("atan2", y, x)


def _sinh(x: Array) -> Array:
    odd, _, factor = reals.hyperbolic(x)
    return odd * factor


def _cosh(x: Array) -> Array:
    _, even, factor = reals.hyperbolic(x)
    return even * factor


@elementary(lambda x: [_cosh(x)], complex_functions.sinh)
def sinh(x: Array, /) -> Array:
    """Returns the hyperbolic sine of each element."""
    return _sinh(x)


@elementary(lambda x: [_sinh(x)], complex_functions.cosh)
def cosh(x: Array, /) -> Array:
    """Returns the hyperbolic cosine of each element."""
    return _cosh(x)


@elementary(lambda x: [rsqrt(1 + x * x)], complex_functions.asinh)
def asinh(x: Array, /) -> Array:
    """Returns the inverse hyperbolic sine of each element."""
    return reals.asinh(x)


@elementary(lambda x: [rsqrt((abs(x) - 1) * (abs(x) + 1))], complex_functions.acosh)
def acosh(x: Array, /) -> Array:
    """Returns the inverse hyperbolic cosine of each element."""
    is_large = x > 1 / float(np.finfo(x.dtype).eps)  # Then it is log(2 x).
    excess = (x - 1) + sqrt((x - 1) * (abs(x) + 1))  # The root is NaN for every x below 1.
    logarithm = log1p(where(is_large, x, excess))
    return where(is_large, logarithm + math.log(2), logarithm)


@elementary(lambda x: [reciprocal(_one_minus_square(x))], complex_functions.atanh)
def atanh(x: Array, /) -> Array:
    """Returns the inverse hyperbolic tangent of each element."""
    size = abs(x)
    return reals.times_sign(log1p(2 * (size / (1 - size))) / 2, x)


# Their names in NumPy.
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
