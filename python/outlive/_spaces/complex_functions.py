"""More functions of complex numbers, in the manner of `complex.py`.

The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions", so the sign of
a zero picks the side of a cut. A circular function is its hyperbolic one, turned by a right angle.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._device.array import Array
from . import reals
from .complex import choose, exp, log, sqrt
from .reals import copysign, is_finite, is_infinite, is_nan, times_sign
from .scalars import Complex, number, primitive, where


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _is_large(z: Complex) -> Array:
    """Whether 1 is lost beside it."""
    limit = 1 / float(np.finfo(z.real.dtype).eps)
    return (abs(z.real) > limit) | (abs(z.imag) > limit)


def sign(z: Complex) -> Complex:
    def of(part: Array, other: Array, usual: Array) -> Array:
        unit = where(is_infinite(other), math.nan, copysign(number(1, part), part))
        return where(is_infinite(part), unit, where(is_infinite(other), 0, usual))

    real, imag = reals.direction(z.real, z.imag)
    unit = Complex(of(z.real, z.imag, real), of(z.imag, z.real, imag))
    return choose((z.real == 0) & (z.imag == 0), Complex(abs(z.real), abs(z.imag)), unit)


def expm1(z: Complex) -> Complex:
    whole, half_sine = exp(z), primitive("sin", z.imag / 2)
    small = primitive("expm1", z.real) * primitive("cos", z.imag) - 2 * half_sine * half_sine
    return Complex(where(abs(z.real) < 1, small, whole.real - 1), whole.imag)


def log1p(z: Complex) -> Complex:
    x, y = z.real, z.imag
    whole, small = log(Complex(1 + x, y)), primitive("log1p", x * (2 + x) + y * y) / 2
    return Complex(where((abs(x) < 0.5) & (abs(y) < 1), small, whole.real), whole.imag)


def _scaled(z: Complex, factor: float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def log2(z: Complex) -> Complex:
    return _scaled(log(z), math.log2(math.e))


def log10(z: Complex) -> Complex:
    return _scaled(log(z), math.log10(math.e))


def sinh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    odd, even, factor = reals.hyperbolic(x)
    stays = ~is_finite(y) & ((x == 0) | is_infinite(x))  # Whatever the angle is.
    real = where(stays, x, odd * primitive("cos", y) * factor)
    return Complex(real, where(y == 0, y, even * primitive("sin", y) * factor))


def cosh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    odd, even, factor = reals.hyperbolic(x)
    real = where(~is_finite(y) & is_infinite(x), math.inf, even * primitive("cos", y) * factor)
    imag = where(~is_finite(y) & (x == 0), 0, odd * primitive("sin", y) * factor)
    return Complex(real, where(y == 0, times_sign(y, x), imag))


def tanh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    odd, even, _ = reals.hyperbolic(x)
    sine, cosine = primitive("sin", y), primitive("cos", y)
    below = odd * odd + cosine * cosine
    usual = Complex(odd * even / below, sine * cosine / below)
    one, decay = copysign(number(1, x), x), primitive("exp", -abs(x))
    result = choose(abs(x) > 20, Complex(one, 4 * sine * cosine * decay * decay), usual)
    without_angle = choose(
        is_infinite(x),
        Complex(one, copysign(number(0, y), y)),
        Complex(where(x == 0, x, math.nan), number(math.nan, y)),
    )
    result = choose(is_finite(y), result, without_angle)
    return Complex(result.real, where(y == 0, y, result.imag))


def sin(z: Complex) -> Complex:
    return _over_i(sinh(_times_i(z)))


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return _over_i(tanh(_times_i(z)))


def _root_and_height(z: Complex) -> tuple[Array, Array]:
    """The real part of sqrt(1 - z) sqrt(1 + z), and the imaginary part of asin(z)."""
    x, y = z.real, z.imag
    a, b, is_large = sqrt(Complex(1 - x, -y)), sqrt(Complex(1 + x, y)), _is_large(z)
    # The imaginary parts of the two roots differ in sign, so neither difference cancels.
    root = where(is_large, abs(y), a.real * b.real - a.imag * b.imag)
    height = reals.asinh(a.real * b.imag - a.imag * b.real)
    height = where(is_large, times_sign(log(z).real + math.log(2), y), height)
    return where((x == 0) & is_nan(y), 1, root), height


def asin(z: Complex) -> Complex:
    root, height = _root_and_height(z)
    return Complex(primitive("atan2", z.real, root), height)


def acos(z: Complex) -> Complex:
    root, height = _root_and_height(z)
    return Complex(primitive("atan2", root, z.real), -height)


def asinh(z: Complex) -> Complex:
    # Swapping the parts does the same as turning, and keeps the sign of a NaN.
    swapped = asin(Complex(z.imag, z.real))
    return Complex(swapped.imag, swapped.real)


def acosh(z: Complex) -> Complex:
    angle = acos(z)
    return Complex(abs(angle.imag), times_sign(angle.real, z.imag))


def atanh(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    real = primitive("log1p", 4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    at_pole = (x == 1) & (y < float(np.finfo(y.dtype).eps))  # There the square of y may vanish.
    real = where(at_pole, (math.log(2) - primitive("log", y)) / 2, real)
    imag = primitive("atan2", 2 * y, (1 - x) * (1 + x) - y * y) / 2

    # Far from 0 it is 1 / z + i pi / 2.
    half, is_large = reals.hypot(x / 2, y / 2), _is_large(z)
    real = where(is_large, x / half / 4 / half, real)
    real = where(is_infinite(half) | (x == 0), 0, real)
    imag = where(is_large & ~is_nan(half) & ~is_nan(y), math.pi / 2, imag)
    return Complex(times_sign(real, z.real), times_sign(imag, z.imag))


def atan(z: Complex) -> Complex:
    return _over_i(atanh(_times_i(z)))


# Those that the tape has for real numbers.
PRIMITIVES: dict[str, Callable[..., Array]] = {
    "expm1": expm1, "log1p": log1p, "sin": sin, "cos": cos, "tanh": tanh,
}  # fmt: skip
