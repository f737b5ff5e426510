"""Operators that only move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._arrays import diagonals, padding, shapes
from ...._base.errors import UnsupportedError
from ...._device.array import Array
from ...._spaces.dispatch import space_of
from ...._tracing.derivatives import stop_gradient
from ..rules import Site, along, converted, rule


@rule("alias", "clone", "_to_copy", "lift_fresh_copy")
def same(site: Site, x: Array) -> Array:
    return x


@rule("detach")
def detach(site: Site, x: Array) -> Array:
    detached: Array = stop_gradient(x)
    return detached


@rule("view", "_unsafe_view", "squeeze.dim", "squeeze.dims", "unsqueeze")
def view(site: Site, x: Array, _: Any) -> Array:
    return shapes.reshape(x, site.shape)


@rule("expand")
def expand(site: Site, x: Array, *_: Any) -> Array:
    return shapes.broadcast_to(x, site.shape)


@rule("copy")
def copy(site: Site, _: Array, source: Array) -> Array:
    return shapes.broadcast_to(source, site.shape)


@rule("permute")
def permute(site: Site, x: Array, order: Sequence[int]) -> Array:
    return shapes.permute_dims(x, tuple(order))


@rule("flip")
def flip(site: Site, x: Array, axes: Sequence[int]) -> Array:
    return shapes.flip(x, tuple(axes)) if x.ndim else x


@rule("diagonal")
def diagonal(site: Site, x: Array, offset: int, first: int, second: int) -> Array:
    return diagonals.diagonal(x, offset, first, second)


@rule("diagonal_scatter")
def diagonal_scatter(site: Site, x: Array, part: Array, offset: int, *axes: int) -> Array:
    along_it = space_of().arange(part.shape[-1])
    key = ..., along_it + max(-offset, 0), along_it + max(offset, 0)
    moved = shapes.moveaxis(x, axes, (-2, -1)).at[key].set(converted(part, x.dtype))
    return shapes.moveaxis(moved, (-2, -1), axes)


@rule("unfold")
def unfold(site: Site, x: Array, axis: int, size: int, step: int) -> Array:
    if x.ndim == 0:
        return x.reshape(1)[:size]
    space, axis = space_of(), axis % x.ndim
    places = space.arange(site.shape[axis])[:, None] * step + space.arange(size)
    return shapes.moveaxis(space.gather(x, places, axis), axis + 1, -1)


@rule("cat")
def cat(site: Site, parts: Sequence[Array], axis: int) -> Array:
    """An empty vector may stand among arrays of any shape."""
    fitting = [converted(x, site.dtype) for x in parts if x.shape != (0,)]
    return shapes.concatenate(fitting, axis) if fitting else parts[0]


@rule("repeat")
def repeat(site: Site, x: Array, counts: Sequence[Any]) -> Array:
    own = (*[1] * (len(counts) - x.ndim), *x.shape)
    apart = x.reshape(tuple(n for extent in own for n in (1, extent)))
    whole = tuple(n for pair in zip(counts, own, strict=True) for n in pair)
    return shapes.broadcast_to(apart, whole).reshape(site.shape)


@rule("select.int")
def select(site: Site, x: Array, axis: int, index: Any) -> Array:
    return x[(*along(x, axis, index), ...)]


@rule("select_scatter")
def select_scatter(site: Site, x: Array, part: Array, axis: int, index: Any) -> Array:
    return x.at[along(x, axis, index)].set(converted(part, x.dtype))


def _run(x: Array, axis: int, start: Any, end: Any, step: Any) -> tuple[Any, ...]:
    """PyTorch writes an open end as the greatest integer."""
    return along(
        x, axis, slice(start, None if isinstance(end, int) and end >= 1 << 62 else end, step)
    )


@rule("slice.Tensor")
def slice_of(site: Site, x: Array, axis: int, start: Any, end: Any, step: Any) -> Array:
    return x[_run(x, axis, start, end, step)]


@rule("slice_scatter")
def slice_scatter(site: Site, x: Array, part: Array, axis: int, *run: Any) -> Array:
    return x.at[_run(x, axis, *run)].set(converted(part, x.dtype))


@rule("split_with_sizes")
def split(site: Site, x: Array, sizes: Sequence[Any], axis: int) -> list[Array]:
    return [
        x[along(x, axis, slice(sum(sizes[:i]), sum(sizes[: i + 1])))] for i in range(len(sizes))
    ]


def _padded(x: Array, pad: Sequence[Any], mode: str, **options: Any) -> Array:
    """`pad` runs from the last axis, and a negative count cuts the result."""
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    if not pairs:
        return x
    grown = padding.pad(x, [(max(a, 0), max(b, 0)) for a, b in pairs], mode, **options)  # type: ignore[arg-type]
    return grown[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]


@rule("constant_pad_nd")
def constant_pad(site: Site, x: Array, pad: Sequence[Any], value: Any) -> Array:
    return _padded(x, pad, "constant", constant_values=np.asarray(value).astype(x.dtype))


@rule("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(site: Site, x: Array, pad: Sequence[int]) -> Array:
    return _padded(x, pad, "reflect")


@rule("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(site: Site, x: Array, pad: Sequence[int]) -> Array:
    return _padded(x, pad, "edge")


@rule("as_strided")
def as_strided(site: Site, x: Array, _: Any, strides: Sequence[Any], offset: Any) -> Array:
    """It reads the memory under x, of which a trace knows only x itself."""
    example = site.example(0)
    order = sorted(range(x.ndim), key=lambda axis: -int(example.stride(axis)))
    first = 0 if offset is None else offset - int(example.storage_offset())
    last = first + sum((n - 1) * stride for n, stride in zip(site.shape, strides, strict=True))
    if math.prod(site.shape) == 0:
        return x.reshape(-1)[:0].reshape(site.shape)
    if not example.permute(order).is_contiguous() or first < 0 or last >= x.size:
        raise UnsupportedError("it may read memory that is no part of its operand")
    space = space_of()
    places = space.array(first)
    for n, stride in zip(site.shape, strides, strict=True):
        places = places[..., None] + space.arange(n) * stride
    return space.gather(shapes.permute_dims(x, tuple(order)).reshape(-1), places, 0)
