"""NumPy's dtypes as Outlive's, their promotion, and host data as the extension takes it."""

from __future__ import annotations

import functools
import operator
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, cast

import ml_dtypes
import numpy as np
import numpy.typing as npt

from .. import _core
from .context import current
from .errors import InvalidArgumentError, UnsupportedError
from .extents import Dim

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = npt.DTypeLike
HostArray: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Tensor: TypeAlias = tuple[_core.DType, Shape, npt.NDArray[np.uint8]]

bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float8_e4m3fn: DType = np.dtype(ml_dtypes.float8_e4m3fn)
float8_e5m2: DType = np.dtype(ml_dtypes.float8_e5m2)
float64: DType = np.dtype(np.float64)
float32: DType = np.dtype(np.float32)
float16: DType = np.dtype(np.float16)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)
int8: DType = np.dtype(np.int8)
uint8: DType = np.dtype(np.uint8)
int32: DType = np.dtype(np.int32)
uint32: DType = np.dtype(np.uint32)
int64: DType = np.dtype(np.int64)
uint64: DType = np.dtype(np.uint64)
bool_: DType = np.dtype(np.bool_)

OF_CODE = {
    _core.DType.f64: float64,
    _core.DType.f32: float32,
    _core.DType.f16: float16,
    _core.DType.bf16: bfloat16,
    _core.DType.f8e4m3: float8_e4m3fn,
    _core.DType.f8e5m2: float8_e5m2,
    _core.DType.complex64: complex64,
    _core.DType.complex128: complex128,
    _core.DType.i8: int8,
    _core.DType.u8: uint8,
    _core.DType.i32: int32,
    _core.DType.u32: uint32,
    _core.DType.i64: int64,
    _core.DType.u64: uint64,
    _core.DType.bool: bool_,
}
CODE = {dtype: code for code, dtype in OF_CODE.items()}

# NumPy's letters, except that the formats it lacks count as floats too.
KIND = {dtype: dtype.kind if dtype.kind in "biuc" else "f" for dtype in CODE}
EIGHT_BIT_FLOATS = (float8_e4m3fn, float8_e5m2)

# Python's numbers are weak: they take the dtype of an array of their own kind or a later one.
WEAK = {bool: bool_, int: int64, float: float64, complex: complex128}
_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def checked(dtype: DTypeLike) -> DType:
    given = np.dtype(dtype)
    native = given if given.isnative else given.newbyteorder("=")
    if native not in CODE:
        names = ", ".join(each.name for each in CODE)
        raise UnsupportedError(f"Outlive has no dtype {native}; convert to one of {names}")
    return native


@functools.cache
def promote(a: DType, b: DType) -> DType:
    if a == b:
        return a
    if bfloat16 in (a, b):
        other = b if a == bfloat16 else a
        return bfloat16 if other.itemsize == 1 else promote(float32, other)
    if a in EIGHT_BIT_FLOATS or b in EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{a} and {b} have no common dtype; use astype")
    common = np.promote_types(a, b)
    return int32 if common == np.int16 else common


def common(strong: Iterable[DType], weak: Iterable[DType] = ()) -> DType:
    """The dtype in which NumPy would combine arrays and Python's numbers."""
    strong, weak = list(strong), list(weak)
    result = functools.reduce(promote, strong or weak)
    for dtype in weak:
        if _RANK[KIND[dtype]] > _RANK[KIND[result]]:
            result = promote(result, complex64) if KIND[result] == "f" else dtype
    return result


def inexact(dtype: DType) -> DType:
    """What NumPy's functions of real numbers give."""
    return dtype if KIND[dtype] in "fc" else promote(dtype, float16)


def for_libraries(*dtypes: DType) -> DType:
    """Single or double precision, as NumPy's `linalg` chooses."""
    return promote(common(each if KIND[each] in "fc" else float64 for each in dtypes), float32)


def real_part(dtype: DType) -> DType:
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def shape_of(shape: ShapeLike) -> Shape:
    many: Any = shape if isinstance(shape, Sequence) or getattr(shape, "ndim", None) else (shape,)
    extents = cast(Shape, tuple(n if isinstance(n, Dim) else operator.index(n) for n in many))
    if len(extents) > _core.max_rank:
        raise UnsupportedError(f"an array has at most {_core.max_rank} axes, not {len(extents)}")
    if any(type(each) is int and abs(each) >= 2**63 for each in extents):
        raise InvalidArgumentError(f"the shape {extents} is too large")
    return extents


def on_host(data: npt.ArrayLike, dtype: DTypeLike | None = None) -> HostArray:
    """In row-major order and this machine's byte order."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):  # type: ignore[no-untyped-call,unused-ignore]
        raise UnsupportedError("Outlive has no masked arrays; use filled()")
    if isinstance(data, np.ndarray) and (trace := current.get()) is not None:
        trace.note_taken(data)
    if dtype is not None and isinstance(data, np.ndarray | np.generic):
        floats = KIND.get(data.dtype, data.dtype.kind) == "f"
        if floats and np.dtype(dtype).kind in "iu":
            data = _saturated(data, checked(dtype))
    array = np.asarray(data, dtype)
    if array.dtype.kind in "OSU":
        raise UnsupportedError(f"{reprlib.repr(data)} holds what is no number of 64 bits")
    if array.ndim > _core.max_rank:
        shape_of(array.shape)
    return np.asarray(array, checked(array.dtype), order="C")


def _saturated(floats: npt.ArrayLike, dtype: DType) -> HostArray:
    """As a device converts them. NumPy's result is undefined where they are out of range."""
    wide, limits = np.asarray(floats, np.float64), np.iinfo(dtype)
    above = wide >= float(limits.max)
    inside = np.where(above | np.isnan(wide), 0, np.maximum(wide, limits.min))
    return np.where(above, dtype.type(limits.max), inside.astype(dtype))


def bytes_of(array: HostArray) -> npt.NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def scalar(number: HostArray) -> _core.Scalar:
    return _core.Scalar(CODE[number.dtype], number.tobytes())


def to_tensor(data: npt.ArrayLike) -> Tensor:
    array = on_host(data)
    return CODE[array.dtype], array.shape, bytes_of(array)


def from_tensor(tensor: Tensor) -> HostArray:
    code, shape, data = tensor
    return data.view(OF_CODE[code]).reshape(shape)
