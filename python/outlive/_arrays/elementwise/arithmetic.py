"""The arithmetic operators, signs, and the parts of complex numbers."""

from __future__ import annotations

import math

import numpy as np

from ..._base.dtypes import KIND
from ..._base.errors import InvalidArgumentError
from ..._device.array import Array, Operand
from ..._spaces import complex_functions, reals
from ..._spaces.dispatch import space_of
from ..._spaces.scalars import Complex, number, where
from .applying import apply, composite, counting, dividing, elementary, require_kind
from .rounding import trunc

__all__ = [
    "abs", "absolute", "add", "conj", "conjugate", "divide", "divmod", "floor_divide", "fmod",
    "imag", "mod", "multiply", "negative", "positive", "pow", "power", "real", "reciprocal",
    "remainder", "sign", "square", "subtract", "true_divide",
]  # fmt: skip


def add(a: Operand, b: Operand, /) -> Array:
    """Returns `a + b`."""
    return apply("add", "iufc", a, b, for_masks="maximum")


def subtract(a: Operand, b: Operand, /) -> Array:
    """Returns `a - b`."""
    return apply("subtract", "iufc", a, b)


def multiply(a: Operand, b: Operand, /) -> Array:
    """Returns `a * b`."""
    return apply("multiply", "iufc", a, b, for_masks="minimum")


def divide(a: Operand, b: Operand, /) -> Array:
    """Returns `a / b`, which is a float also for integers."""
    return apply("divide", "fc", a, b, rule=dividing)


def floor_divide(a: Operand, b: Operand, /) -> Array:
    """Returns `a // b`, which rounds toward minus infinity."""
    return apply("floor_divide", "iuf", a, b, rule=counting)


def remainder(a: Operand, b: Operand, /) -> Array:
    """Returns `a % b`, which has the sign of `b`."""
    return apply("remainder", "iuf", a, b, rule=counting)


def divmod(a: Operand, b: Operand, /) -> tuple[Array, Array]:
    """Returns the pair of `a // b` and `a % b`."""
    return floor_divide(a, b), remainder(a, b)


@elementary(lambda a, b: [number(1, a), -trunc(a / b)])
def _fmod(a: Array, b: Array) -> Array:
    return reals.times_sign(abs(a) % abs(b), a)


@composite("iuf", counting)
def fmod(a: Array, b: Array, /) -> Array:
    """Returns the remainder that has the sign of `a`, as in C."""
    if KIND[a.dtype] == "f":
        return _fmod(a, b)
    rest = a % b
    return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


def power(a: Operand, b: Operand, /) -> Array:
    """Returns `a ** b`.

    Where an array of integers holds a negative exponent, the quotient is truncated.
    """
    if type(b) is int and isinstance(a, Array) and KIND[a.dtype] != "b":
        if b < 0 and KIND[a.dtype] in "iu":
            raise InvalidArgumentError(f"power: {a.dtype} cannot be raised to {b}; use astype")
        if b == 2:  # Exact, and its derivative needs no logarithm.
            return multiply(a, a)
    return apply("power", "iufc", a, b, rule=counting)


@composite("iufc", counting)
def square(x: Array, /) -> Array:
    """Returns `x * x`."""
    return multiply(x, x)


@composite("iufc", counting)
def reciprocal(x: Array, /) -> Array:
    """Returns `1 / x`, which for integers is truncated as in NumPy."""
    return 1 / x if KIND[x.dtype] in "fc" else where((x == 1) | (x == -1), x, 0)


def negative(x: Operand, /) -> Array:
    """Returns `-x`."""
    return apply("negative", "iufc", x)


def positive(x: Operand, /) -> Array:
    """Returns `+x`."""
    own = space_of(x).array(x)
    require_kind("positive", "iufc", own.dtype)
    return own.copy()


def abs(x: Operand, /) -> Array:
    """Returns the magnitude of each element."""
    own = space_of(x).array(x)
    return own.copy() if KIND[own.dtype] in "bu" else apply("absolute", "ifc", own)


@composite("iufc")
def sign(x: Array, /) -> Array:
    """Returns -1, 0 or 1 for each element, or `x / abs(x)` for a complex one that is not 0."""
    if isinstance(x, Complex):
        return complex_functions.sign(x)
    unit = (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)
    return where(reals.is_nan(x), math.nan, unit) if KIND[x.dtype] == "f" else unit


def real(x: Operand, /) -> Array:
    """Returns the real parts, which for a complex array are a copy."""
    own = space_of(x).array(x)
    return apply("real", "c", own) if KIND[own.dtype] == "c" else own


def imag(x: Operand, /) -> Array:
    """Returns the imaginary parts, which for a complex array are a copy."""
    space = space_of(x)
    own = space.array(x)
    if KIND[own.dtype] == "c":
        return apply("imag", "c", own)
    return space.full(own.shape, np.zeros((), own.dtype))


def conj(x: Operand, /) -> Array:
    """Returns the complex conjugate of each element."""
    own = space_of(x).array(x)
    return apply("conjugate", "c", own) if KIND[own.dtype] == "c" else own.copy()


# Their other names, in NumPy or in the array API.
absolute = abs
conjugate = conj
mod = remainder
pow = power
true_divide = divide
