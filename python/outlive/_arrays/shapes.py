"""NumPy's ways to rearrange and join arrays. Where NumPy gives a view, so do these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base import dtypes
from .._base.calls import invalid, normalize_axis_index, normalize_axis_tuple
from .._base.dtypes import Shape, ShapeLike
from .._base.extents import Dim
from .._base.strides import after_reshape
from .._device.array import Array, Axes, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space
from .._spaces.tracer import Tracer
from .elementwise import broadcast_shapes
from .indexing import sliced

__all__ = [
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "flip",
    "moveaxis",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "concat",
    "fliplr",
    "flipud",
    "matrix_transpose",
    "permute_dims",
    "ravel",
    "unstack",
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


def extents_of(shape: ShapeLike) -> Shape:
    """The shape of a new array."""
    extents = dtypes.shape_of(shape)
    if any(extent < 0 for extent in extents):
        raise invalid(f"the shape {extents} has a negative extent")
    return extents


def reshape(x: Operand, /, shape: ShapeLike, *, copy: bool | None = None) -> Array:
    """Returns the same elements in another shape.

    The result is a view where the strides allow one, unless `copy` is True. False forbids a copy.
    """
    space, own = _own(x)
    given = dtypes.shape_of(shape)
    known = math.prod(extent for extent in given if extent != -1)
    extents = tuple(own.size // known if n == -1 and known else n for n in given)
    if given.count(-1) > 1 or any(n < 0 for n in extents) or math.prod(extents) != own.size:
        raise invalid(f"the shape {own.shape} cannot become {given}")
    if copy is False:
        strides = own._alias.strides if isinstance(own, Tracer) else own._view.strides
        if not isinstance(x, Array) or after_reshape(own.shape, strides, extents) is None:
            raise invalid(f"this array becomes {given} only as a copy, but copy is False")
    return space.reshape(own.copy() if copy else own, extents)


def ravel(x: Operand, /) -> Array:
    """Returns the elements as a vector, which is a view if the strides allow one."""
    space, own = _own(x)
    return space.reshape(own, (own.size,))


def at_least(rank: int, x: Array) -> Array:
    """With new axes where NumPy puts them: a vector becomes a row, and a matrix one layer deep."""
    while x.ndim < rank:
        x = x[..., None] if x.ndim == 2 else x[None]
    return x


def _each_at_least(rank: int, arrays: Sequence[Operand]) -> Any:
    found = tuple(at_least(rank, space_of(*arrays).array(each)) for each in arrays)
    return found[0] if len(found) == 1 else found


def atleast_1d(*arrays: Operand) -> Any:
    """Gives each array at least one axis. It returns one array, or a tuple of several."""
    return _each_at_least(1, arrays)


def atleast_2d(*arrays: Operand) -> Any:
    """Gives each array at least two axes. It returns one array, or a tuple of several."""
    return _each_at_least(2, arrays)


def atleast_3d(*arrays: Operand) -> Any:
    """Gives each array at least three axes. It returns one array, or a tuple of several."""
    return _each_at_least(3, arrays)


def transpose(x: Operand, /, axes: Sequence[int] | None = None) -> Array:
    """Returns a view with the axes in the order of `axes`, or else reversed."""
    space, own = _own(x)
    order = normalize_axis_tuple(range(own.ndim)[::-1] if axes is None else axes, own.ndim)
    if len(order) != own.ndim:
        raise invalid(f"{axes} is no order of the axes of {own.shape}")
    return space.permute(own, order)


def permute_dims(x: Operand, /, axes: Sequence[int] | None = None) -> Array:
    """Returns a view with the axes in the order of `axes`."""
    return transpose(x, axes)


def matrix_transpose(x: Operand, /) -> Array:
    """Returns a view with the last two axes swapped."""
    _, own = _own(x)
    if own.ndim < 2:
        raise invalid(f"the shape {own.shape} has fewer than two axes")
    return swapaxes(own, -1, -2)


def swapaxes(x: Operand, /, axis1: int, axis2: int) -> Array:
    """Returns a view with two axes exchanged."""
    space, own = _own(x)
    order = list(range(own.ndim))
    first, second = (normalize_axis_index(axis, own.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return space.permute(own, tuple(order))


def moveaxis(x: Operand, /, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Returns a view with the axes `source` moved to `destination`."""
    space, own = _own(x)
    moved, places = (normalize_axis_tuple(axes, own.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise invalid(f"the axes {source} cannot go to the places {destination}")
    order = [axis for axis in range(own.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return space.permute(own, tuple(order))


def expand_dims(x: Operand, /, axis: int | tuple[int, ...] = 0) -> Array:
    """Returns a view with a new axis of length 1 at `axis`."""
    space, own = _own(x)
    shape = list(own.shape)
    for place in sorted(normalize_axis_tuple(axis, own.ndim + np.size(axis))):
        shape.insert(place, 1)
    return space.reshape(own, dtypes.shape_of(shape))


def squeeze(x: Operand, /, axis: Axes = None) -> Array:
    """Returns a view without the given axes of length 1, or without all of those."""
    space, own = _own(x)
    ones = {place for place, extent in enumerate(own.shape) if extent == 1}
    if axis is None and any(isinstance(n, Dim) and n.min == 1 for n in own.shape):
        raise invalid(f"which axes of {own.shape} are of 1 differs from run to run; name them")
    dropped = ones if axis is None else set(normalize_axis_tuple(axis, own.ndim))
    if dropped - ones:
        raise invalid(f"axis {axis} of the shape {own.shape} is not of 1")
    return space.reshape(own, tuple(n for place, n in enumerate(own.shape) if place not in dropped))


def broadcast_to(x: Operand, /, shape: ShapeLike) -> Array:
    """Returns a view that repeats `x` to fill `shape`. Repeated elements can only be read."""
    space, own = _own(x)
    extents = extents_of(shape)
    pairs = zip(reversed(own.shape), reversed(extents), strict=False)
    if own.ndim > len(extents) or any(old not in (1, new) for old, new in pairs):
        raise invalid(f"the shape {own.shape} does not broadcast to {extents}")
    return space.broadcast(own, extents)


def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Returns views of the arrays in one common shape. Repeated elements can only be read."""
    own = [space_of(*arrays).array(each) for each in arrays]
    shape = broadcast_shapes("broadcast_arrays", *(each.shape for each in own))
    return tuple(broadcast_to(each, shape) for each in own)


def flip(x: Operand, /, axis: Axes = None) -> Array:
    """Returns a view that is reversed along `axis`, or along all axes."""
    space, own = _own(x)
    for place in range(own.ndim) if axis is None else normalize_axis_tuple(axis, own.ndim):
        own = sliced(space, own, place, slice(None, None, -1))
    return own


def fliplr(x: Operand, /) -> Array:
    """Returns a view that is reversed along axis 1."""
    return flip(x, 1)


def flipud(x: Operand, /) -> Array:
    """Returns a view that is reversed along axis 0."""
    return flip(x, 0)


def concatenate(arrays: Sequence[Operand], /, axis: int | None = 0) -> Array:
    """Joins arrays along `axis`. With an `axis` of None, each array is flattened first."""
    space = space_of(*arrays)
    parts = [space.array(each) for each in arrays]
    if axis is None:
        parts, axis = [ravel(each) for each in parts], 0
    given = [each.shape for each in parts]
    if len({len(shape) for shape in given}) != 1:
        raise invalid(f"it needs arrays of one rank, and was given {given}")
    place = normalize_axis_index(axis, parts[0].ndim)
    others = [(*shape[:place], *shape[place + 1 :]) for shape in given]
    if any(each != others[0] for each in others):
        raise invalid(f"cannot join the shapes {', '.join(map(str, given))} along axis {axis}")
    dtype = dtypes.common(each.dtype for each in parts)
    return space.concatenate([space.array(each, dtype) for each in parts], place)


def concat(arrays: Sequence[Operand], /, axis: int | None = 0) -> Array:
    """Joins arrays along `axis`, as `concatenate` does. With None, each is flattened first."""
    return concatenate(arrays, axis)


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    space = space_of(*arrays)
    parts = [space.array(each) for each in arrays]
    if not parts or any(each.shape != parts[0].shape for each in parts):
        raise invalid(f"it needs arrays of one shape, and was given {[x.shape for x in parts]}")
    return concatenate([expand_dims(each, axis) for each in parts], axis)


def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Returns a view for each index along `axis`, without that axis."""
    return tuple(moveaxis(x, axis, 0))


def split(x: Operand, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Returns views of so many equal parts along `axis`, or of the parts between indices."""
    space, own = _own(x)
    place = normalize_axis_index(axis, own.ndim)
    length = own.shape[place]
    if isinstance(indices_or_sections, Sequence | np.ndarray):
        cuts = list(indices_or_sections)
    elif indices_or_sections < 1 or length % indices_or_sections:
        raise invalid(f"{length} has no {indices_or_sections} equal parts")
    else:
        cuts = [length // indices_or_sections * n for n in range(1, indices_or_sections)]
    bounds = zip([None, *cuts], [*cuts, None], strict=True)
    return [sliced(space, own, place, slice(begin, end)) for begin, end in bounds]


def roll(x: Operand, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """Shifts the elements along `axis`. Those that leave one end come in at the other."""
    space, own = _own(x)
    if axis is None:
        return space.reshape(roll(own.ravel(), int(np.sum(shift)), 0), own.shape)
    if 1 not in (np.size(shift), np.size(axis)) and np.size(shift) != np.size(axis):
        raise invalid(f"the shifts {shift} do not fit the axes {axis}")
    for amount, each in np.broadcast(shift, axis):
        place = normalize_axis_index(each, own.ndim)
        cut = -int(amount) % max(own.shape[place], 1)
        own = space.concatenate(split(own, [cut], place)[::-1], place)
    return own
