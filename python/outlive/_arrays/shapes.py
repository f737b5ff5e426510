"""NumPy's ways to rearrange and join arrays. Where NumPy gives a view, so do these."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._base import dtypes
from .._base.dtypes import ShapeLike
from .._base.errors import InvalidArgumentError
from .._device.array import Array, Axes, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space

__all__ = [
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "flip",
    "moveaxis",
    "pad",
    "reshape",
    "roll",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
]


def _own(x: Operand) -> tuple[Space, Array]:
    space = space_of(x)
    return space, space.array(x)


def reshape(x: Operand, /, shape: ShapeLike) -> Array:
    space, own = _own(x)
    given = dtypes.shape_of(shape)
    known = math.prod(extent for extent in given if extent != -1)
    extents = tuple(own.size // known if n == -1 and known else n for n in given)
    if given.count(-1) > 1 or any(n < 0 for n in extents) or math.prod(extents) != own.size:
        raise InvalidArgumentError(f"reshape: the shape {own.shape} cannot become {given}")
    return space.reshape(own, extents)


def transpose(x: Operand, /, axes: Sequence[int] | None = None) -> Array:
    space, own = _own(x)
    order = normalize_axis_tuple(range(own.ndim)[::-1] if axes is None else axes, own.ndim)
    if len(order) != own.ndim:
        raise InvalidArgumentError(f"transpose: {axes} is no order of the axes of {own.shape}")
    return space.permute(own, order)


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Array:
    space, own = _own(x)
    order = list(range(own.ndim))
    first, second = (normalize_axis_index(axis, own.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return space.permute(own, tuple(order))


def moveaxis(x: Operand, /, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    space, own = _own(x)
    moved, places = (normalize_axis_tuple(axes, own.ndim) for axes in (source, destination))
    order = [axis for axis in range(own.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return space.permute(own, tuple(order))


def expand_dims(x: Operand, /, axis: int | tuple[int, ...]) -> Array:
    space, own = _own(x)
    shape = list(own.shape)
    for place in sorted(normalize_axis_tuple(axis, own.ndim + np.size(axis))):
        shape.insert(place, 1)
    return space.reshape(own, dtypes.shape_of(shape))


def squeeze(x: Operand, /, axis: Axes = None) -> Array:
    space, own = _own(x)
    ones = {place for place, extent in enumerate(own.shape) if extent == 1}
    dropped = ones if axis is None else set(normalize_axis_tuple(axis, own.ndim))
    if dropped - ones:
        raise InvalidArgumentError(f"squeeze: axis {axis} of the shape {own.shape} is not of 1")
    return space.reshape(own, tuple(n for place, n in enumerate(own.shape) if place not in dropped))


def broadcast_to(x: Operand, /, shape: ShapeLike) -> Array:
    """Repeated elements can only be read."""
    space, own = _own(x)
    extents = dtypes.shape_of(shape)
    pairs = zip(reversed(own.shape), reversed(extents), strict=False)
    if own.ndim > len(extents) or any(old not in (1, new) for old, new in pairs):
        raise InvalidArgumentError(f"the shape {own.shape} does not broadcast to {extents}")
    return space.broadcast(own, extents)


def flip(x: Operand, /, axis: Axes = None) -> Array:
    space, own = _own(x)
    for place in range(own.ndim) if axis is None else normalize_axis_tuple(axis, own.ndim):
        own = space.slice(own, place, range(own.shape[place])[::-1])
    return own


def concatenate(arrays: Sequence[Operand], /, axis: int = 0) -> Array:
    space = space_of(*arrays)
    parts = [space.array(each) for each in arrays]
    if len({each.ndim for each in parts}) != 1:
        shapes = [each.shape for each in parts]
        raise InvalidArgumentError(f"concatenate needs arrays of one rank, and was given {shapes}")
    dtype = dtypes.common(each.dtype for each in parts)
    place = normalize_axis_index(axis, parts[0].ndim)
    return space.concatenate([space.array(each, dtype) for each in parts], place)


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Array:
    space = space_of(*arrays)
    return concatenate([expand_dims(space.array(each), axis) for each in arrays], axis)


def split(x: Operand, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    space, own = _own(x)
    place = normalize_axis_index(axis, own.ndim)
    whole = range(own.shape[place])
    if isinstance(indices_or_sections, Sequence | np.ndarray):
        cuts = list(indices_or_sections)
    elif indices_or_sections < 1 or len(whole) % indices_or_sections:
        raise InvalidArgumentError(f"split: {len(whole)} has no {indices_or_sections} equal parts")
    else:
        cuts = [len(whole) // indices_or_sections * n for n in range(1, indices_or_sections)]
    bounds = zip([None, *cuts], [*cuts, None], strict=True)
    return [space.slice(own, place, whole[begin:end]) for begin, end in bounds]


def roll(x: Operand, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    space, own = _own(x)
    if axis is None:
        return space.reshape(roll(own.ravel(), int(np.sum(shift)), 0), own.shape)
    for amount, each in np.broadcast(shift, axis):
        place = normalize_axis_index(each, own.ndim)
        cut = -int(amount) % max(own.shape[place], 1)
        own = space.concatenate(split(own, [cut], place)[::-1], place)
    return own


def pad(x: Operand, /, pad_width: npt.ArrayLike, *, constant_values: complex = 0) -> Array:
    """With a constant, which is NumPy's default mode."""
    space, own = _own(x)
    filler = np.asarray(constant_values, own.dtype)
    widths = np.broadcast_to(pad_width, (own.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise InvalidArgumentError(f"pad: {pad_width!r} are not widths")
    for axis, sides in enumerate(widths.tolist()):
        before, after = (
            space.full((*own.shape[:axis], width, *own.shape[axis + 1 :]), filler)
            for width in sides
        )
        if any(sides) or axis == 0:
            own = space.concatenate([before, own, after], axis)
    return own
