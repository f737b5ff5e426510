"""Diagonals and triangles of matrices. `k` counts diagonals upwards from the main one."""

from __future__ import annotations

import numpy as np

from .._base.calls import invalid, normalize_axis_tuple
from .._base.dtypes import DTypeLike
from .._device.array import Array, Operand
from .._device.device import Device
from .._spaces.dispatch import space_of
from . import elementwise, reductions, shapes
from .padding import pad

__all__ = ["diag", "diagonal", "eye", "identity", "trace", "tri", "tril", "triu"]


def _places(
    rows: int, columns: int | None, k: int, *near: Array, device: Device | None = None
) -> tuple[Array, Array]:
    """For each row the column in which it meets diagonal `k`; and each column's own number."""
    space = space_of(*near, device=device)
    rows, columns = shapes.extents_of((rows, rows if columns is None else columns))
    return space.reshape(space.arange(rows) + k, (rows, 1)), space.arange(columns)


def _only(mask: Array, x: Array) -> Array:
    return elementwise.where(mask, x, np.zeros((), x.dtype)[()])


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Returns an N by M matrix with ones on diagonal `k`, and zeros elsewhere."""
    meeting, column = _places(N, M, k, device=device)
    return (column == meeting).astype(float if dtype is None else dtype)


def identity(n: int, dtype: DTypeLike | None = None, *, device: Device | None = None) -> Array:
    """Returns the identity matrix of `n` rows."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Returns a matrix with ones on and below diagonal `k`, and zeros above."""
    meeting, column = _places(N, M, k, device=device)
    return (column <= meeting).astype(float if dtype is None else dtype)


def _triangle(x: Operand, k: int, lower: bool) -> Array:
    own = space_of(x).array(x)
    if not own.ndim:
        raise invalid("an array with no axes has no triangle")
    meeting, column = _places(own.shape[-min(2, own.ndim)], own.shape[-1], k, own)
    return _only(column <= meeting if lower else column >= meeting, own)


def tril(x: Operand, /, k: int = 0) -> Array:
    """Returns a copy with zeros above diagonal `k` of the last two axes."""
    return _triangle(x, k, lower=True)


def triu(x: Operand, /, k: int = 0) -> Array:
    """Returns a copy with zeros below diagonal `k` of the last two axes."""
    return _triangle(x, k, lower=False)


def diagonal(x: Operand, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Returns a copy of a diagonal, whose last axis runs along that diagonal."""
    own = space_of(x).array(x)
    own = shapes.moveaxis(own, normalize_axis_tuple((axis1, axis2), own.ndim), (-2, -1))
    *batch, rows, columns = own.shape
    row, column = max(-offset, 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    start, step = row * columns + column, columns + 1
    return own.reshape(*batch, rows * columns)[..., start : start + count * step : step].copy()


def diag(x: Operand, /, k: int = 0) -> Array:
    """Returns a copy of a matrix's diagonal, or the matrix that has a vector as its diagonal."""
    own = space_of(x).array(x)
    if own.ndim == 2:
        return diagonal(own, k)
    if own.ndim != 1:
        raise invalid(f"it takes a vector or a matrix, not the shape {own.shape}")
    line = pad(own, (0, abs(k))) if k else own
    meeting, column = _places(line.shape[0], None, k, own)
    return _only(column == meeting, line[:, None] if k >= 0 else line)


def trace(
    x: Operand, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    """Returns the sum along a diagonal."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype)
