"""The primitives of complex numbers, as functions of their parts.

At zeros, infinities and NaN they follow NumPy, which follows Annex G of the C standard. None
overflows on the way to a result that is finite. Each computes all of its cases and then chooses.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._base import dtypes
from .._device.array import Array
from .reals import hypot, is_infinite, is_nan, times_sign
from .scalars import Complex, number, primitive, where


def choose(mask: Array, a: Complex, b: Complex) -> Complex:
    return Complex(where(mask, a.real, b.real), where(mask, a.imag, b.imag))


def _is_zero(z: Complex) -> Array:
    return (z.real == 0) & (z.imag == 0)


def _larger_and_smaller(z: Complex) -> tuple[Array, Array]:
    sizes = abs(z.real), abs(z.imag)
    return primitive("maximum", *sizes), primitive("minimum", *sizes)


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Complex, b: Complex) -> Complex:
    """Smith's method, which squares nothing."""
    turned = abs(b.real) < abs(b.imag)
    top, bottom = (choose(turned, Complex(z.imag, -z.real), z) for z in (a, b))
    ratio = bottom.imag / bottom.real
    scale = bottom.real + bottom.imag * ratio
    usual = Complex((top.real + top.imag * ratio) / scale, (top.imag - top.real * ratio) / scale)
    return choose(_is_zero(b), Complex(a.real / abs(b.real), a.imag / abs(b.real)), usual)


def _scaled_magnitude(z: Complex) -> tuple[Array, Array]:
    """A normal number, and the power of two by whose square `z` was multiplied to make it one."""
    limits, (larger, _) = np.finfo(z.real.dtype), _larger_and_smaller(z)
    raised = where(larger < 2.0 ** (limits.minexp + 2), 2.0**27, number(1, larger))
    root = where(larger > 2.0 ** (limits.maxexp - 2), 0.5, raised)
    return hypot(z.real * (root * root), z.imag * (root * root)), root


def exp(z: Complex) -> Complex:
    # A radius that would overflow is applied in two halves, since the parts may still be finite.
    in_halves = z.real > math.floor(math.log(np.finfo(z.real.dtype).max))
    radius = primitive("exp", where(in_halves, z.real / 2, z.real))
    rest = where(in_halves, radius, 1)
    imag = where(z.imag == 0, z.imag, radius * primitive("sin", z.imag) * rest)
    usual = Complex(radius * primitive("cos", z.imag) * rest, imag)
    zero = number(0, z.real)
    without_angle = choose(
        z.real < 0, Complex(zero, times_sign(zero, z.imag)), Complex(z.real, z.imag - z.imag)
    )
    return choose(is_infinite(z.real) & ~(abs(z.imag) < math.inf), without_angle, usual)


def log(z: Complex) -> Complex:
    (size, root), (larger, smaller) = _scaled_magnitude(z), _larger_and_smaller(z)
    offset = where(root < 1, -2 * math.log(2), where(root > 1, 54 * math.log(2), number(0, size)))
    # Near 1, the rounding of the magnitude would show.
    near_one = primitive("log1p", (larger - 1) * (larger + 1) + smaller * smaller) / 2
    real = where((size > 0.71) & (size < 1.73), near_one, primitive("log", size) - offset)
    return Complex(real, primitive("atan2", z.imag, z.real))


def sqrt(z: Complex) -> Complex:
    size, root = _scaled_magnitude(z)
    large = primitive("sqrt", abs(z.real) * (root * root) / 2 + size / 2) / root
    small = where(large == 0, 0, abs(z.imag) / (2 * large))
    left = z.real < 0
    usual = Complex(where(left, small, large), times_sign(where(left, large, small), z.imag))
    return choose(is_infinite(z.imag), Complex(abs(z.imag), z.imag), usual)


def _multiply_keeping_infinities(a: Complex, b: Complex) -> Complex:
    """The product of C, in which an infinity times anything but zero or NaN stays an infinity."""

    def has_infinity(z: Complex) -> Array:
        return is_infinite(z.real) | is_infinite(z.imag)

    def direction(z: Complex) -> Complex:
        def of(part: Array) -> Array:
            unit = times_sign(is_infinite(part).astype(part.dtype), part)
            return where(has_infinity(z) | is_nan(part), unit, part)

        return Complex(of(z.real), of(z.imag))

    product, towards = _multiply(a, b), _multiply(direction(a), direction(b))
    lost = is_nan(product.real) & is_nan(product.imag) & (has_infinity(a) | has_infinity(b))
    return choose(lost, Complex(towards.real * math.inf, towards.imag * math.inf), product)


def _power_by_squaring(base: Complex, exponent: Array) -> Complex:
    """For a whole exponent of a size below 128. Small whole numbers stay exact, as in `1j**3`."""
    one = Complex(number(1, base.real), number(0, base.real))
    product, square, bits = one, base, abs(exponent).astype(dtypes.int32)
    for bit in range(7):
        product = choose((bits & (1 << bit)) != 0, _multiply(product, square), product)
        square = _multiply(square, square)
    result = choose(exponent < 0, _divide(one, product), product)
    # A product with 1 + 0j would turn an infinity into NaN.
    second = _multiply(base, base)
    for small, power in ((1, base), (2, second), (3, _multiply(base, second))):
        result = choose(exponent == small, power, result)
    return result


def _power(a: Complex, b: Complex) -> Complex:
    is_whole = (b.imag == 0) & (abs(b.real) < 100) & (b.real == primitive("floor", b.real))
    usual = exp(_multiply_keeping_infinities(b, log(a)))
    result = choose(is_whole, _power_by_squaring(a, b.real), usual)
    zero = number(0, a.real)
    of_zero = where(b.real > 0, zero, math.nan)
    result = choose(_is_zero(a), Complex(of_zero, of_zero), result)
    return choose(_is_zero(b), Complex(number(1, zero), zero), result)


PRIMITIVES: dict[str, Callable[..., Array]] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "absolute": lambda z: hypot(z.real, z.imag),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "sqrt": sqrt,
    "exp": exp,
    "log": log,
    "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
    "not_equal": lambda a, b: (a.real != b.real) | (a.imag != b.imag),
    "where": lambda a, b, mask: choose(mask, a, b),
}
