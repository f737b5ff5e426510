"""Windows along an axis whose start the device may hold."""

from __future__ import annotations

import numpy as np

from .._base import dtypes
from .._base.calls import invalid, normalize_axis_index
from .._base.dtypes import KIND
from .._base.extents import bounds
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space
from .._spaces.trace import Trace

__all__ = ["dynamic_slice", "dynamic_update"]


def dynamic_slice(x: Operand, /, axis: int, start: Operand, size: int) -> Array:
    """Returns a copy of `size` elements along `axis`, from `start` on.

    `start` is an integer, which may be traced or on the device. If the window does not lie within
    the axis, the result fails with InvalidDataError.
    """
    space = space_of(x, start)
    own = space.array(x)
    axis = normalize_axis_index(axis, own.ndim)
    first = _start(space, start, size, own.shape[axis])
    return space.gather(own, _places(space, first, size, own.shape[axis]), axis)


def dynamic_update(x: Operand, /, axis: int, start: Operand, update: Operand) -> Array:
    """Returns `x`, with `update` in the window along `axis` that begins at `start`.

    In `jit` it writes only the window, if `x` is a donated argument or is not needed afterwards.
    """
    space = space_of(x, start, update)
    own = space.array(x)
    new = space.array(update, own.dtype)
    axis = normalize_axis_index(axis, own.ndim)
    others = [i for i in range(own.ndim) if i != axis]
    if new.ndim != own.ndim or any(new.shape[i] != own.shape[i] for i in others):
        raise invalid(f"the shapes {own.shape} and {new.shape} differ in more than axis {axis}")
    size = new.shape[axis]
    first = _start(space, start, size, own.shape[axis])
    if isinstance(space, Trace):
        return space.wrap(
            space.value(own).dynamic_update(axis, space.value(first), space.value(new))
        )
    made = own.copy()
    if new.size:
        places = _places(space, first, size, own.shape[axis])
        space.scatter("set", made, range(axis, axis + 1), places, new, distinct=True)
    return made


def _start(space: Space, start: Operand, size: int, extent: int) -> Array:
    first = space.array(start)
    if first.shape or KIND[first.dtype] not in "iu":
        raise invalid(f"the start is one integer, not {first._type()}")
    known = int(start) if isinstance(start, int | np.integer) else 0
    if known < 0 or not 0 <= bounds(size)[0] <= bounds(extent)[1] - known:
        raise IndexError(f"{size} elements from {known} do not fit an axis of {extent}")
    return space.array(first, dtypes.int64)


def _places(space: Space, first: Array, size: int, extent: int) -> Array:
    """A negative start is moved past the end, lest it be counted from there."""
    return space.arange(size) + (first + (first < 0) * (extent - first))
