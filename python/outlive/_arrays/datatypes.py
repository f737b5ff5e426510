"""Conversions, and questions about dtypes."""

from __future__ import annotations

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from .._base import dtypes
from .._base.calls import invalid
from .._base.dtypes import KIND, DType, DTypeLike
from .._base.errors import UnsupportedError
from .._device.array import Array, Operand
from .._device.device import Device
from .creation import asarray

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {
    "bool": "b", "signed integer": "i", "unsigned integer": "u", "integral": "iu",
    "real floating": "f", "complex floating": "c", "numeric": "iufc",
}  # fmt: skip


class FloatInfo(NamedTuple):
    """Python's numbers, which leave the dtype of an array that they meet as it is."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(given: Any) -> DType:
    return dtypes.checked(
        given.dtype if isinstance(given, Array | np.ndarray | np.generic) else given
    )


def astype(
    x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: Device | None = None
) -> Array:
    """Converts the elements of `x` to `dtype`.

    A float becomes an integer by truncating and saturating, and NaN becomes 0.

    With `copy=False` it gives `x` itself if that has the dtype already.
    """
    return asarray(x, dtypes.checked(dtype), device=device, copy=copy or None)


def result_type(*arrays_and_dtypes: Array | DTypeLike | complex) -> DType:
    """Returns the dtype that arithmetic on these gives. Python's numbers count only by kind."""
    if not arrays_and_dtypes:
        raise invalid("it needs at least one array or dtype")
    strong: list[DType] = []
    weak: list[DType] = []
    for each in arrays_and_dtypes:
        if type(each) in dtypes.WEAK:
            weak.append(dtypes.WEAK[type(each)])
        else:
            is_number = isinstance(each, Array) and each._form == "number"
            (weak if is_number else strong).append(_dtype_of(each))
    return dtypes.common(strong, weak)


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Tells whether promotion takes the first dtype to the second."""
    source, target = _dtype_of(from_), dtypes.checked(to)
    try:
        return dtypes.promote(source, target) == target
    except UnsupportedError:
        return False


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Tells whether a dtype is of a kind.

    `kind` is a dtype, a name such as "integral" or "real floating", or a tuple of these.
    """
    own = dtypes.checked(dtype)
    if isinstance(kind, tuple):
        return any([isdtype(own, each) for each in kind])
    if not isinstance(kind, str):
        return own == np.dtype(kind)
    if kind not in _KINDS:
        raise invalid(f"the kind {kind!r} is none of {', '.join(map(repr, _KINDS))}")
    return KIND[own] in _KINDS[kind]


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """Returns the limits of a floating-point dtype, or of the parts of a complex one."""
    dtype = dtypes.real_part(_dtype_of(type))
    if KIND[dtype] != "f":
        raise invalid(f"{dtype} is no floating dtype")
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call,unused-ignore]
    eps, most, least, normal = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, most, least, normal, dtype)


def iinfo(type: Array | DTypeLike, /) -> IntegerInfo:
    """Returns the limits of an integer dtype."""
    dtype = _dtype_of(type)
    if KIND[dtype] not in "iu":
        raise invalid(f"{dtype} is no integer dtype")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)
