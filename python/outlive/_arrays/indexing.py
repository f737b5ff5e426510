"""NumPy's indexing: by integers, slices, None, an ellipsis, arrays of integers and masks."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from .._base import dtypes
from .._base.calls import named, normalize_axis_index
from .._base.dtypes import KIND, HostArray, Shape
from .._base.errors import InvalidArgumentError
from .._base.extents import Dim, as_number, bounds
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.space import Space, arrays_in
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer
from . import elementwise, searching

__all__ = ["take", "take_along_axis"]

Part = slice | int | Array | HostArray | None


def get(x: Array, key: Any) -> Array:
    keys = key if isinstance(key, tuple) else (key,)
    space = space_of(x, *keys)
    if is_mask(key) and key.shape == x.shape and isinstance(space, Eager):
        return space.compress("indexing by a mask", space.array(key), space.array(x))
    if type(key) is Array and key.ndim == 1 and KIND[key.dtype] in "iu" and x.ndim and x.size:
        # The usual lookup of rows, in short.
        return space.gather(space.array(x), flatten(space, [key], [x.shape[0]]), 0)
    found = _select(space, space.array(x), *parse(key, x.shape))
    return found if found.shape or any(each is ... for each in keys) else space.element(found)


def take(x: Operand, /, indices: Operand, axis: int | None = None) -> Array:
    """Returns the elements at `indices` along `axis`, or else those of the flattened array.

    False and True are 0 and 1. An index that the device finds out of range fails the result
    with InvalidDataError.
    """
    space = space_of(x, indices)
    own = space.array(x)
    if axis is None:
        own, axis = own.ravel(), 0
    places = space.array(indices) if arrays_in([indices]) else np.asarray(indices)
    if places.dtype == np.bool_ or (places.size == 0 and isinstance(indices, list | tuple)):
        places = places.astype(np.int64)
    return own[(*[slice(None)] * normalize_axis_index(axis, own.ndim), places)]


def take_along_axis(x: Operand, indices: Operand, /, axis: int = -1) -> Array:
    """Returns the element at each of `indices` along `axis`, matching the other axes."""
    space = space_of(x, indices)
    own, places = space.array(x), space.array(indices)
    if places.ndim != own.ndim:
        raise InvalidArgumentError(
            f"take_along_axis: the shapes {own.shape} and {places.shape} differ in rank"
        )
    if KIND[places.dtype] not in "iu":
        raise IndexError(f"take_along_axis takes integers, not {places.dtype}; use astype")
    key: list[Array | HostArray] = [
        (space.arange(n) if isinstance(n, Dim) else np.arange(n)).reshape(n, *[1] * after)
        for n, after in zip(own.shape, reversed(range(own.ndim)), strict=True)
    ]
    key[normalize_axis_index(axis, own.ndim)] = places
    return own[tuple(key)]


def parse(key: Any, shape: Shape) -> tuple[list[Part], bool]:
    """One part for each axis and each None; and whether the arrays and integers are neighbours."""
    given = [_convert(each) for each in (key if isinstance(key, tuple) else (key,))]
    spans = [_span(each) for each in given]
    if sum(each is ... for each in given) > 1:
        raise IndexError(named("an index can have only one ellipsis"))
    if sum(spans) > len(shape):
        raise IndexError(
            named(f"the index has {sum(spans)} axes, and the shape {shape} has {len(shape)}")
        )
    if not any(each is ... for each in given):
        given.append(...)
    parts: list[Part] = []
    for each in given:
        axis = sum(part is not None for part in parts)
        if each is ...:
            parts += [slice(None)] * (len(shape) - sum(spans))
        elif isinstance(each, np.ndarray) and each.dtype == np.bool_:
            check_mask(each, shape, axis)
            parts += each.nonzero()
        elif is_mask(each):
            check_mask(each, shape, axis)
            parts += searching.coordinates("indexing by a mask", each)
        else:
            if isinstance(each, int | np.ndarray):
                _check(each, axis, shape[axis])
            parts.append(each)
    picking = [i for i, each in enumerate(given) if isinstance(each, int | Array | np.ndarray)]
    return parts, not picking or picking[-1] - picking[0] < len(picking)


def is_mask(part: Any) -> bool:
    """Whether it is a mask on a device or in a trace."""
    return isinstance(part, Array) and KIND[part.dtype] == "b" and part.ndim > 0


def check_mask(mask: Array | HostArray, shape: Shape, axis: int) -> None:
    if mask.shape != shape[axis : axis + mask.ndim]:
        raise IndexError(named(f"a mask of {mask.shape} does not fit {shape} at axis {axis}"))


def _convert(given: Any) -> Any:
    if given is None or given is ... or isinstance(given, slice):
        return given
    given = as_number(given)
    if isinstance(given, list | tuple) and any(isinstance(each, Array) for each in given):
        given = space_of(given).array(given)
    if isinstance(given, Array) and KIND[given.dtype] in "iu":
        return given
    if is_mask(given) and isinstance(space_of(given), Eager):
        return given
    if not isinstance(given, Array | np.ndarray | bool | np.bool_) and hasattr(given, "__index__"):
        return operator.index(given)
    host = np.asarray(given)  # A trace reads a mask that it reaches, since it decides the shape.
    if host.dtype.kind in "iu" or (host.size == 0 and isinstance(given, list | tuple)):
        return host if host.dtype == np.uint64 else host.astype(np.int64)
    if host.dtype.kind != "b" or host.ndim == 0:
        raise IndexError(named(f"{given!r} is no integer, slice, array of integers or mask"))
    return host


def _span(part: Any) -> int:
    if isinstance(part, Array | np.ndarray) and part.dtype == np.bool_:
        return part.ndim
    return 0 if part is None or part is ... else 1


def _check(places: int | HostArray, axis: int, extent: int) -> None:
    ends = (
        (places,)
        if isinstance(places, int)
        else (places.min(), places.max())
        if places.size
        else ()
    )
    for place in ends:
        if not -bounds(extent)[1] <= int(place) < bounds(extent)[1]:
            raise IndexError(
                named(f"the index {place} is outside axis {axis}, whose extent is {extent}")
            )


def _is_array(part: Part) -> bool:
    """A traced integer is none, since it selects what the integer would."""
    if isinstance(part, Array):
        return part._form in ("array", "element")
    return isinstance(part, np.ndarray)


def _select(space: Space, x: Array, parts: list[Part], together: bool) -> Array:
    x, picks = narrow(space, x, parts)
    return _pick(space, x, picks, min(picks) if together else 0) if picks else x


def narrow(space: Space, x: Array, parts: list[Part]) -> tuple[Array, dict[int, Array | HostArray]]:
    """The view that all but the arrays select, and the indices for some of its axes."""
    by_arrays = any(map(_is_array, parts))
    shape: list[int] = []
    picks: dict[int, Array | HostArray] = {}
    axis = 0
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        extent = x.shape[axis]
        if isinstance(part, slice):
            x = sliced(space, x, axis, part)
            shape.append(x.shape[axis])
        elif by_arrays:
            picks[len(shape)] = np.asarray(part) if isinstance(part, int) else part
            shape.append(extent)
        elif isinstance(part, Array) or isinstance(extent, Dim):
            assert isinstance(space, Trace)
            x = space.slice_at(x, axis, flatten(space, [space.array(part)], [extent]))
        else:
            x = space.slice(x, axis, range(part % extent, part % extent + 1))
        axis += 1
    return space.reshape(x, dtypes.shape_of(shape)), picks


def sliced(space: Space, x: Array, axis: int, part: slice) -> Array:
    dynamic = (isinstance(each, Dim | Tracer) for each in (x.shape[axis], part.start, part.stop))
    if isinstance(space, Trace) and any(dynamic):
        return space.dynamic_slice(x, axis, part)
    whole = range(x.shape[axis])
    return x if whole[part] == whole else space.slice(x, axis, whole[part])


def _pick(space: Space, x: Array, picks: dict[int, Array | HostArray], at: int) -> Array:
    """The axes of the indices, broadcast together, take the place `at` among those not picked."""
    others = [axis for axis in range(x.ndim) if axis not in picks]
    before, after = (tuple(x.shape[axis] for axis in side) for side in (others[:at], others[at:]))
    extents = [x.shape[axis] for axis in picks]
    shape = elementwise.broadcast_shapes("indexing", *(each.shape for each in picks.values()))
    if 0 in shape:
        return space.full((*before, *shape, *after), np.zeros((), x.dtype))
    flat = flatten(space, list(picks.values()), extents)
    rows = space.permute(x, (*others[:at], *picks, *others[at:]))
    rows = space.reshape(rows, (*before, math.prod(extents), *after))
    taken = space.gather(rows, flat.ravel(), at)
    return space.reshape(taken, dtypes.shape_of((*before, *shape, *after)))


def flatten(
    space: Space, picks: list[Array | HostArray], extents: list[int], outside: int = -1
) -> Array:
    """One index for several axes. If any is out of range it is `outside`, lest it name another."""
    if not any(
        isinstance(each, Array | Dim) for each in (*picks, *extents)
    ):  # These have been checked.
        places = [each.astype(np.int64) % n for each, n in zip(picks, extents, strict=True)]
        return space.array(np.ravel_multi_index(places, extents), dtypes.int64)
    given = [space.array(each) if each.shape else each for each in picks]
    numbers = [
        space.array(n) if isinstance(n, Dim) else np.asarray(n, np.int64)
        for n in (*extents, outside)
    ]
    shape = elementwise.broadcast_shapes("indexing", *(each.shape for each in picks))
    return space.map(_flat_index, [*given, *numbers], shape)


def _flat_index(*numbers: Array) -> Array:
    """Of an index for each axis, then their extents, and then `outside`."""
    count = len(numbers) // 2
    flat: Any = None
    inside: Any = True
    for given, extent in zip(numbers[:count], numbers[count:-1], strict=True):
        place = given.astype(np.int64)
        place = elementwise.where((place < 0) & (place >= -extent), place + extent, place)
        inside = inside & (place >= 0) & (place < extent)
        flat = place if flat is None else flat * extent + place
    return elementwise.where(inside, flat, numbers[-1]) if count > 1 else place
