"""Arrays that are laid side by side, or repeated. Each result is a copy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._base import dtypes
from .._base.calls import invalid, normalize_axis_index
from .._base.dtypes import Shape, ShapeLike
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from . import shapes

__all__ = ["append", "column_stack", "dstack", "hstack", "repeat", "tile", "vstack"]


def _of_rank(arrays: Sequence[Operand], rank: int) -> list[Array]:
    space = space_of(*arrays)
    return [shapes.at_least(rank, space.array(each)) for each in arrays]


def hstack(arrays: Sequence[Operand], /) -> Array:
    """Joins arrays along axis 1, or vectors end to end."""
    parts = _of_rank(arrays, 1)
    return shapes.concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(arrays: Sequence[Operand], /) -> Array:
    """Joins arrays along axis 0, with vectors as rows."""
    return shapes.concatenate(_of_rank(arrays, 2), 0)


def dstack(arrays: Sequence[Operand], /) -> Array:
    """Joins arrays along axis 2, after `atleast_3d`."""
    return shapes.concatenate(_of_rank(arrays, 3), 2)


def column_stack(arrays: Sequence[Operand], /) -> Array:
    """Joins vectors as columns, and matrices side by side."""
    return shapes.concatenate([x if x.ndim > 1 else x[:, None] for x in _of_rank(arrays, 1)], 1)


def append(x: Operand, /, values: Operand, axis: int | None = None) -> Array:
    """Joins `values` to the end of `x` along `axis`, or else flattens both first."""
    return shapes.concatenate([x, values], axis)


def _repeated(x: Array, split: int, count: int, shape: Shape) -> Array:
    """With a new axis of `count` before the axis `split`, and then as `shape`.

    The axes on each side are merged first, so that there is always room for one more.
    """
    space = space_of(x)
    outer, inner = math.prod(x.shape[:split]), math.prod(x.shape[split:])
    spread = space.broadcast(space.reshape(x, (outer, 1, inner)), (outer, count, inner))
    return space.reshape(spread.copy(), shape)


def _scaled(shape: Shape, axis: int, factor: int) -> Shape:
    return dtypes.shape_of((*shape[:axis], shape[axis] * factor, *shape[axis + 1 :]))


def tile(x: Operand, /, reps: ShapeLike) -> Array:
    """Repeats the whole array `reps` times along each axis.

    Whichever of the shape and `reps` is shorter gets ones in front.
    """
    counts = dtypes.shape_of(reps)
    if any(count < 0 for count in counts):
        raise invalid(f"the counts {counts} cannot be negative")
    own = space_of(x).array(x)
    own = tiled = own.reshape((1,) * (len(counts) - own.ndim) + own.shape)
    for axis, count in zip(reversed(range(own.ndim)), reversed(counts), strict=False):
        if count != 1:
            tiled = _repeated(tiled, axis, count, _scaled(tiled.shape, axis, count))
    return own.copy() if tiled is own else tiled


def repeat(x: Operand, /, repeats: Operand, axis: int | None = None) -> Array:
    """Repeats each element along `axis`, or else those of the flattened array.

    `repeats` is one count, or one for each element. It decides the shape, so it is read.
    """
    space = space_of(x)
    own = space.array(x)
    if axis is None or not own.ndim:
        own, axis = own.ravel(), axis or 0
    place = normalize_axis_index(axis, own.ndim)
    counts = dtypes.on_host(repeats)
    if (counts.size and counts.dtype.kind not in "biu") or counts.ndim > 1 or (counts < 0).any():
        raise invalid(f"{repeats!r} are not counts")
    if counts.size == 1:
        count = int(counts.item())
        return _repeated(own, place + 1, count, _scaled(own.shape, place, count))
    if counts.size != own.shape[place]:
        raise invalid(f"{counts.size} counts do not fit axis {axis} of the shape {own.shape}")
    sources = np.repeat(np.arange(counts.size), counts.astype(np.int64))
    return own[(*[slice(None)] * place, sources)]
