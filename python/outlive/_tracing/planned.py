"""Indexing by arrays outside a trace, through plans, whose kernels report a bad index."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from .._base import dtypes
from .._base.dtypes import KIND
from .._device.array import Array
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from . import transforms


def _gather(x: Array, indices: Array, axis: int) -> Array:
    return space_of().gather(x, indices, axis)


def _compiled(space: Eager, function: Callable[..., Array]) -> Callable[..., Array]:
    """Kept by the device, since plans kept here would hold every device open."""
    kept = space.device._jitted
    if function not in kept:
        kept[function] = transforms.jit(function, static_argnames=("axis",))
    return kept[function]


def gather(space: Eager, x: Array, indices: Array, axis: int) -> Array:
    count = indices.shape[0]
    padded = _pad(space, indices, last=True)
    taken = _by_parts(space, lambda part: _compiled(space, _gather)(part, padded, axis), x)
    return space.slice(taken, axis, range(count))


def _pad(space: Eager, vector: Array, last: bool) -> Array:
    """To a power of two, so that few lengths need a plan. With its last element, or with -0."""
    count = vector.shape[0]
    extra = (1 << (count - 1).bit_length()) - count if count else 0
    if extra == 0:
        return vector
    if last:
        filler = space.broadcast(space.slice(vector, 0, range(count - 1, count)), (extra,))
    else:
        filler = space.full((extra,), np.asarray(-0.0).astype(vector.dtype))
    return space.concatenate([vector, filler], 0)


def _by_parts(space: Eager, move: Callable[..., Array], *arrays: Array) -> Array:
    """Moves elements of the dtypes that plans lack as ones that they have."""
    dtype = arrays[0].dtype
    if KIND[dtype] == "c":
        real = dtypes.real_part(dtype)
        parts = (
            move(*(space.apply(part, [x], real, x.shape) for x in arrays))
            for part in ("real", "imag")
        )
        pair = [space.cast(part, dtype) for part in parts]
        return space.apply("join", pair, dtype, pair[0].shape)
    wide = dtypes.int64 if dtype == dtypes.uint64 else dtype
    if dtype in dtypes.EIGHT_BIT_FLOATS:
        wide = dtypes.float32
    return space.array(move(*map(functools.partial(space.array, dtype=wide), arrays)), dtype)


Eager.planned.update(gather=gather)
