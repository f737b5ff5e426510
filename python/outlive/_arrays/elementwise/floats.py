"""Functions of the format of a float: its class, its sign bit and its neighbours."""

from __future__ import annotations

import math

import ml_dtypes

from ..._base import dtypes
from ..._base.dtypes import KIND
from ..._device.array import Array, Operand
from ..._spaces import reals
from ..._spaces.dispatch import space_of
from ..._spaces.scalars import by_parts, number, parts_of, where, with_derivative_of
from .applying import composite
from .comparisons import equal, not_equal

__all__ = ["copysign", "isfinite", "isinf", "isnan", "nan_to_num", "nextafter", "signbit"]


def isnan(x: Operand, /) -> Array:
    """Tells which elements are NaN."""
    return not_equal(x, x)


@composite("biufc")
def isinf(x: Array, /) -> Array:
    """Tells which elements are infinite. A complex number is infinite if either part is."""
    if KIND[x.dtype] not in "fc":
        return not_equal(x, x)
    parts = parts_of(x)
    return reals.is_infinite(parts[0]) | reals.is_infinite(parts[-1])


@composite("biufc")
def isfinite(x: Array, /) -> Array:
    """Tells which elements are neither infinite nor NaN."""
    return equal(x - x, 0) if KIND[x.dtype] in "fc" else equal(x, x)


def nan_to_num(
    x: Operand, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """Replaces each NaN and each infinity by a number.

    By default an infinity becomes the finite number that is nearest to it.
    """
    own = space_of(x).array(x)
    if KIND[own.dtype] not in "fc":
        return own.copy()
    most = float(ml_dtypes.finfo(own.dtype).max)  # type: ignore[no-untyped-call,unused-ignore]
    given = nan, most if posinf is None else posinf, -most if neginf is None else neginf
    return _nan_to_num(own, *given).astype(own.dtype, copy=False)


@composite("fc")
def _nan_to_num(x: Array, nan: Array, posinf: Array, neginf: Array) -> Array:
    def of(part: Array) -> Array:
        bounded = where(part == math.inf, posinf.real, where(part == -math.inf, neginf.real, part))
        return where(isnan(part), nan.real, bounded)

    return by_parts(of, x)


@composite("f", dtypes.inexact)
def signbit(x: Array, /) -> Array:
    """Tells which elements have their sign bit set."""
    return reals.signbit(x)


@composite("f", dtypes.inexact)
def copysign(a: Array, b: Array, /) -> Array:
    """Returns the size of `a` with the sign bit of `b`, also where either is a zero or NaN."""
    return with_derivative_of(reals.copysign(a, b), reals.times_sign(abs(a), b))


@composite("f", dtypes.inexact)
def nextafter(a: Array, b: Array, /) -> Array:
    """Returns the float next to `a` on the side of `b`, or `b` if the two are equal."""
    bits = reals.bits_of(a)
    neighbour = reals.of_bits(where((a < b) == (a > 0), bits + 1, bits - 1), a.dtype)
    least = reals.copysign(reals.of_bits(number(1, bits), a.dtype), b)
    moved = where(isnan(a) | isnan(b), math.nan, where(a == 0, least, neighbour))
    return with_derivative_of(where(a == b, b, moved), where(a == b, 0, a))
