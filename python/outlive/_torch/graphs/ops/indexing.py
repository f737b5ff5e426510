"""Operators that pick elements, or places to write, by indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...._arrays import creation, cumulative, datatypes, reductions, shapes
from ...._arrays.elementwise import maximum, minimum, where
from ...._base import dtypes
from ...._base.dtypes import KIND
from ...._base.errors import UnsupportedError
from ...._device.array import Array
from ...._spaces.dispatch import space_of
from ...._tracing.derivatives import stop_gradient
from ..rules import Site, along, converted, rule, with_an_axis, with_slopes


def _rows(x: Array, indices: Array, axis: int = 0) -> Array:
    """A negative index fails the run."""
    return space_of().gather(x, indices, axis)


@rule("embedding")
def embedding(
    site: Site, weight: Array, indices: Array, padding: int, by_counts: bool, _: bool
) -> Array:
    rows = _rows(weight, indices)
    if by_counts:
        raise UnsupportedError("it scales its gradient by the counts of the indices")
    return (
        rows if padding < 0 else where((indices == padding)[..., None], stop_gradient(rows), rows)
    )


@rule("index_select")
def index_select(site: Site, x: Array, axis: int, indices: Array) -> Array:
    x = with_an_axis(x)
    return _rows(x, with_an_axis(indices), axis % x.ndim).reshape(site.shape)


def _key(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if each is None else each for each in indices)


@rule("index.Tensor", "_unsafe_index.Tensor")
def index(site: Site, x: Array, indices: Sequence[Array | None]) -> Array:
    return x[_key(indices)]


@rule("index_put", "_unsafe_index_put")
def index_put(
    site: Site, x: Array, indices: Sequence[Array | None], values: Array, adds: bool
) -> Array:
    return x.at[_key(indices)].add(values) if adds else _assigned(x, _key(indices), values)


def _assigned(x: Array, key: Any, values: Array) -> Array:
    """Of several values for one place the last stays, but as in PyTorch each gets its gradient."""
    y = x.at[key].set(values)
    if KIND[y.dtype] != "f":
        return y
    return with_slopes(y, (x.at[key].set(0).at[key].add(values), True))


@rule("put")
def put(site: Site, x: Array, indices: Array, values: Array, adds: bool) -> Array:
    if indices.size == 0:
        return x
    flat = index_put(site, x.reshape(-1), [indices.reshape(-1)], values.reshape(-1), adds)
    return flat.reshape(site.shape)


@rule("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(site: Site, x: Array, axis: int, indices: Array, value: Any) -> Array:
    """Here a place that is named twice counts once in the value's gradient."""
    x = with_an_axis(x)
    key = along(x, axis, with_an_axis(indices))
    return x.at[key].set(converted(value, x.dtype)).reshape(site.shape)


def _places(x: Array, axis: int, indices: Array) -> tuple[Array, ...]:
    """Where `gather` reads and `scatter` writes. A negative index is made to be out of range."""
    axis %= x.ndim
    others = [
        creation.arange(n).reshape(n, *[1] * (x.ndim - 1 - i)) for i, n in enumerate(indices.shape)
    ]
    return (
        *others[:axis],
        where(indices < 0, indices - x.shape[axis], indices),
        *others[axis + 1 :],
    )


@rule("gather")
def gather(site: Site, x: Array, axis: int, indices: Array, _: bool) -> Array:
    if indices.size == 0:
        return creation.zeros(site.shape, site.dtype)
    x = with_an_axis(x)
    return x[_places(x, axis, with_an_axis(indices))].reshape(site.shape)


def _identity(how: str, x: Array) -> Any:
    """What changes nothing when it is combined with an element of x."""
    if how in ("sum", "mean", "prod") or x.dtype == dtypes.bool_:
        return int(how in ("prod", "amin"))
    if KIND[x.dtype] == "f":
        return math.inf if how == "amin" else -math.inf
    return datatypes.iinfo(x.dtype).max if how == "amin" else datatypes.iinfo(x.dtype).min


_UPDATES = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
}


@rule("scatter.src", "scatter.value", "scatter_reduce.two")
def scatter(
    site: Site,
    x: Array,
    axis: int,
    indices: Array,
    source: Any,
    how: str = "set",
    keeps: bool = True,
) -> Array:
    if indices.size == 0:
        return x
    x, indices, source = with_an_axis(x), with_an_axis(indices), converted(source, x.dtype)
    source = source[tuple(map(slice, indices.shape))] if source.ndim else source
    places = _places(x, axis, indices)
    if how == "set":
        return _assigned(x, places, source).reshape(site.shape)
    if not keeps:
        x = x.at[places].set(_identity(how, x))
    result: Array = getattr(x.at[places], _UPDATES[how])(source)
    if how == "mean":
        counts = maximum(creation.full(x.shape, int(keeps), x.dtype).at[places].add(1), 1)
        result = result / counts if KIND[x.dtype] == "f" else result // counts
    return result.reshape(site.shape)


@rule("scatter_add")
def scatter_add(site: Site, x: Array, axis: int, indices: Array, source: Array) -> Array:
    return scatter(site, x, axis, indices, source, "sum")


@rule("index_reduce")
def index_reduce(
    site: Site, x: Array, axis: int, indices: Array, source: Array, *how: Any
) -> Array:
    source = with_an_axis(source)
    spread = indices.reshape(indices.size, *[1] * (source.ndim - 1 - axis % source.ndim))
    return scatter(site, x, axis, shapes.broadcast_to(spread, source.shape), source, *how)


@rule("masked_scatter")
def masked_scatter(site: Site, x: Array, mask: Array, source: Array) -> Array:
    mask = shapes.broadcast_to(mask, site.shape)
    site.require(reductions.sum(mask) <= source.size)
    if source.size == 0 or mask.size == 0:
        return shapes.broadcast_to(x, site.shape)
    places = minimum(maximum(cumulative.cumsum(mask.reshape(-1)) - 1, 0), source.size - 1)
    return where(mask, _rows(source.reshape(-1), places).reshape(site.shape), x)
