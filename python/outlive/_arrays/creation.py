"""New arrays. Without a `device` they go to the open one that was opened first, or to "auto"."""

from __future__ import annotations

import math

import numpy as np

from .._base import dtypes
from .._base.dtypes import DTypeLike, ShapeLike
from .._base.errors import InvalidArgumentError
from .._device.array import Array, Operand
from .._device.device import Device
from .._spaces.dispatch import space_of
from .shapes import broadcast_to

__all__ = [
    "arange",
    "asarray",
    "eye",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def asarray(x: Operand, dtype: DTypeLike | None = None, *, device: Device | None = None) -> Array:
    """`x` itself, if it is such an array already."""
    chosen = None if dtype is None else dtypes.checked(dtype)
    return space_of(x, device=device).array(x, chosen)


def full(
    shape: ShapeLike,
    fill_value: complex,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    extents = dtypes.shape_of(shape)
    space = space_of(fill_value, device=device)
    if isinstance(fill_value, Array) or np.ndim(fill_value):
        return broadcast_to(asarray(fill_value, dtype, device=device), extents).copy()
    return space.full(extents, dtypes.on_host(fill_value, dtype))


def zeros(shape: ShapeLike, dtype: DTypeLike = float, *, device: Device | None = None) -> Array:
    return full(shape, 0, dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike = float, *, device: Device | None = None) -> Array:
    return full(shape, 1, dtype, device=device)


def full_like(x: Operand, fill_value: complex, dtype: DTypeLike | None = None) -> Array:
    like = x if isinstance(x, Array) else np.asarray(x)
    device = getattr(like, "_device", None)  # Neither a traced array nor NumPy's has one.
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype, device=device)


def zeros_like(x: Operand, dtype: DTypeLike | None = None) -> Array:
    return full_like(x, 0, dtype)


def ones_like(x: Operand, dtype: DTypeLike | None = None) -> Array:
    return full_like(x, 1, dtype)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise InvalidArgumentError("arange: the step is 0")
    whole = all(isinstance(each, int | np.integer) for each in (start, stop, step))
    count = int(-((start - stop) // step)) if whole else math.ceil((stop - start) / step)
    space = space_of(device=device)
    places = space.arange(max(count, 0))
    if not whole or (start, step) != (0, 1):
        number = int if whole else float
        places = places * number(step) + number(start)
    return space.array(places, None if dtype is None else dtypes.checked(dtype))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    *,
    device: Device | None = None,
) -> Array:
    rows = arange(k, k + N, device=device).reshape(N, 1)
    return (rows == arange(N if M is None else M, device=device)).astype(dtype)
