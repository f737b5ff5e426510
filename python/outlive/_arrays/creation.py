"""New arrays. Without a `device` they go to the open one that was opened first, or to "auto"."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._base import dtypes
from .._base.calls import invalid
from .._base.context import current
from .._base.dtypes import DTypeLike, ShapeLike
from .._base.extents import Dim, is_extent
from .._device.array import Array, Operand
from .._device.device import Device, device_of
from .._spaces.dispatch import space_of
from .shapes import broadcast_to, extents_of

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def asarray(
    x: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
    copy: bool | None = None,
) -> Array:
    """Converts `x` to an Array.

    It returns `x` itself if that is such an array already, unless `copy` is True. False forbids a
    copy.
    """
    chosen = None if dtype is None else dtypes.checked(dtype)
    moves = isinstance(x, Array) and device is not None and _device_of(x) not in (None, device)
    is_ready = isinstance(x, Array) and not moves and (chosen is None or chosen == x.dtype)
    if copy is False and not is_ready:
        raise invalid("host data, another dtype or another device needs a copy, but copy is False")
    if moves and current.get() is None:
        return device_of(device).upload(x, chosen)
    space = space_of(x, device=device)
    own = space.array(x, chosen)
    return space.cast(own, own.dtype) if copy and is_ready else own


def _device_of(x: object) -> Device | None:
    """Neither a traced array nor NumPy's has one."""
    return getattr(x, "_device", None)


def full(
    shape: ShapeLike,
    fill_value: complex,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Returns a new array whose elements are all `fill_value`."""
    extents = extents_of(shape)
    space = space_of(fill_value, device=device)
    if isinstance(fill_value, Array | Dim) or np.ndim(fill_value):
        return broadcast_to(asarray(fill_value, dtype, device=device), extents).copy()
    return space.full(extents, dtypes.on_host(fill_value, dtype))


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array of zeros."""
    return full(shape, 0, float if dtype is None else dtype, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array of ones."""
    return full(shape, 1, float if dtype is None else dtype, device=device)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array. It holds zeros, so that no result depends on what the memory held."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: Operand, fill_value: complex, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array of `fill_value` with the shape of `x`, and by default its dtype."""
    like = x if isinstance(x, Array) else np.asarray(x)
    chosen = like.dtype if dtype is None else dtype
    return full(like.shape, fill_value, chosen, device=device or _device_of(like))


def zeros_like(
    x: Operand, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array of zeros with the shape of `x`, and by default its dtype."""
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Operand, dtype: DTypeLike | None = None, *, device: Device | None = None) -> Array:
    """Returns a new array of ones with the shape of `x`, and by default its dtype."""
    return full_like(x, 1, dtype, device=device)


def empty_like(
    x: Operand, dtype: DTypeLike | None = None, *, device: Device | None = None
) -> Array:
    """Returns a new array of zeros with the shape of `x`, and by default its dtype."""
    return full_like(x, 0, dtype, device=device)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | None = None,
) -> Array:
    """Returns the numbers from `start` up to but without `stop`, at intervals of `step`."""
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise invalid("the step is 0")
    whole = all(map(is_extent, (start, stop, step)))
    if whole:
        start, stop, step = (x if isinstance(x, Dim) else int(x) for x in (start, stop, step))
    count: Any = -((start - stop) // step) if whole else math.ceil((stop - start) / step)
    space = space_of(device=device)
    places = space.arange(count if count >= 0 else 0)
    if not whole or (start, step) != (0, 1):
        places = places * step + start if whole else places * float(step) + float(start)
    return space.array(places, None if dtype is None else dtypes.checked(dtype))
