"""Rounding to whole numbers and to decimal places. Its derivative is zero."""

from __future__ import annotations

import math
import operator

import numpy as np

from ..._base import dtypes
from ..._base.dtypes import KIND
from ..._device.array import Array, Operand
from ..._spaces.dispatch import space_of
from ..._spaces.scalars import by_parts, primitive, where, without_derivative
from .applying import composite, require_kind

__all__ = ["ceil", "floor", "rint", "round", "trunc"]


@composite("biuf")
def floor(x: Array, /) -> Array:
    """Rounds each element down. Integers keep their dtype."""
    return primitive("floor", x) if KIND[x.dtype] == "f" else x


@composite("biuf")
def ceil(x: Array, /) -> Array:
    """Rounds each element up. Integers keep their dtype."""
    return primitive("ceil", x) if KIND[x.dtype] == "f" else x


@composite("biuf")
def trunc(x: Array, /) -> Array:
    """Rounds each element toward zero. Integers keep their dtype."""
    return where(x < 0, ceil(x), floor(x))


@composite("fc", dtypes.inexact)
def rint(x: Array, /) -> Array:
    """Rounds to the nearest whole number, as a float. A tie goes to the even one."""
    return by_parts(lambda part: primitive("round", part), x)


def round(x: Operand, /, decimals: int = 0) -> Array:
    """Rounds to the nearest multiple of `10**-decimals`. A tie goes to the even one.

    Integers are rounded exactly, and keep their dtype. 16-bit floats are scaled in float32, and a
    float that is too large to scale stays as it is.

    As in NumPy, a float is scaled by that power of ten, whose rounding can make or break a tie.
    """
    space, decimals = space_of(x), operator.index(decimals)
    own = space.array(x)
    require_kind("round", "biufc", own.dtype)
    if KIND[own.dtype] in "iu":
        if decimals >= 0:
            return own.copy()
        step = 10 ** min(-decimals, 20)
        return _round_integers(own, step) if step <= np.iinfo(own.dtype).max else own * 0
    if decimals == 0:
        return rint(own)
    own = space.array(own, dtypes.inexact(own.dtype))
    is_single = dtypes.real_part(own.dtype) != dtypes.float64 and abs(decimals) <= 38
    scale = np.asarray(float(f"1e{abs(decimals)}"), dtypes.float32 if is_single else dtypes.float64)
    return space.map(_round_decimals if decimals > 0 else _round_tens, [own, scale], own.shape)


@composite("iu")
def _round_integers(x: Array, step: Array) -> Array:
    below, rest, half = x // step, x % step, step // 2
    return (below + ((rest > half) | ((rest == half) & (below % 2 == 1)))) * step


def _round_decimals(x: Array, scale: Array) -> Array:
    def of(part: Array) -> Array:
        whole = rint(part.astype(scale.dtype) * scale)
        rounded = (whole / scale).astype(part.dtype)
        return without_derivative(where(abs(whole) < math.inf, rounded, part))

    return by_parts(of, x)


def _round_tens(x: Array, scale: Array) -> Array:
    def of(part: Array) -> Array:
        whole = rint(part.astype(scale.dtype) / scale)
        rounded = where(whole == 0, whole, whole * scale).astype(part.dtype)
        return without_derivative(where(abs(part) < math.inf, rounded, part))

    return by_parts(of, x)
