"""Operations on the bits of integers, and on truth values."""

from __future__ import annotations

from ..._base import dtypes
from ..._base.dtypes import DType
from ..._device.array import Array, Operand
from .applying import apply, composite, counting

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "invert", "left_shift", "logical_and", "logical_not", "logical_or",
    "logical_xor", "right_shift",
]  # fmt: skip


def bitwise_and(a: Operand, b: Operand, /) -> Array:
    """Returns `a & b`."""
    return apply("bitwise_and", "biu", a, b)


def bitwise_or(a: Operand, b: Operand, /) -> Array:
    """Returns `a | b`."""
    return apply("bitwise_or", "biu", a, b)


def bitwise_xor(a: Operand, b: Operand, /) -> Array:
    """Returns `a ^ b`."""
    return apply("bitwise_xor", "biu", a, b)


def invert(x: Operand, /) -> Array:
    """Returns `~x`."""
    return apply("invert", "biu", x)


def left_shift(x: Operand, count: Operand, /) -> Array:
    """Returns `x << count`. A count that is negative or past the width shifts every bit out."""
    return apply("shift_left", "iu", x, count, rule=counting)


def right_shift(x: Operand, count: Operand, /) -> Array:
    """Returns `x >> count`, which keeps the sign.

    A count that is negative or past the width shifts every other bit out.
    """
    return apply("shift_right", "iu", x, count, rule=counting)


def _truth(_: DType) -> DType:
    return dtypes.bool_


@composite("b", _truth)
def logical_and(a: Array, b: Array, /) -> Array:
    """Tells where both `a` and `b` are true."""
    return a & b


@composite("b", _truth)
def logical_or(a: Array, b: Array, /) -> Array:
    """Tells where `a` or `b` is true."""
    return a | b


@composite("b", _truth)
def logical_xor(a: Array, b: Array, /) -> Array:
    """Tells where exactly one of `a` and `b` is true."""
    return a ^ b


@composite("b", _truth)
def logical_not(x: Array, /) -> Array:
    """Tells where `x` is false."""
    return ~x


# Their names in the array API.
bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
