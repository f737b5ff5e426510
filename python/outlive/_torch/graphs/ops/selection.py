"""Operators that select elements by their rank, or search for a rank."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ...._arrays import creation, indexing, reductions, searching, shapes, sorting
from ...._arrays import elementwise as each
from ...._base import dtypes
from ...._base.dtypes import KIND
from ...._base.extents import bounds
from ...._device.array import Array
from ..rules import Site, converted, rule, with_an_axis, with_slopes
from ..tensors import dtype_of


def _shared_evenly(x: Array, chosen: Array) -> Array:
    """One element of x, whose gradient all its equals share. Here a NaN equals a NaN."""
    if KIND[x.dtype] != "f":
        return chosen
    equals = (x == chosen) | (each.isnan(x) & each.isnan(chosen))
    mean = reductions.sum(each.where(equals, x, 0)) / reductions.sum(converted(equals, x.dtype))
    return with_slopes(chosen, (mean, True))


@rule("max")
def greatest(site: Site, x: Array) -> Array:
    return _shared_evenly(site.wide(x), reductions.max(site.wide(x)))


@rule("min")
def least(site: Site, x: Array) -> Array:
    return _shared_evenly(site.wide(x), reductions.min(site.wide(x)))


def _at(site: Site, x: Array, places: Array, axis: int) -> tuple[Array, Array]:
    return indexing.take_along_axis(x, places, axis).reshape(site.shape), places.reshape(site.shape)


def _place_of_rank(x: Array, rank: Any, axis: int) -> Array:
    """Equal elements rank in their order, and NaNs come last. The axis is kept."""
    order = sorting.argsort(x, axis)
    shape = [1 if i == axis % x.ndim else n for i, n in enumerate(x.shape)]
    ranks = shapes.broadcast_to(converted(rank, order.dtype), tuple(shape))
    return indexing.take_along_axis(order, ranks, axis)


@rule("kthvalue")
def kth_value(site: Site, x: Array, k: Any, axis: int, _: bool) -> tuple[Array, Array]:
    x = with_an_axis(x)
    return _at(site, x, _place_of_rank(x, k - 1, axis), axis)


def _median(name: str, skips_nans: bool) -> None:
    @rule(f"{name}.dim")
    def along_an_axis(site: Site, x: Array, axis: int, _: bool) -> tuple[Array, Array]:
        """Of two middle elements it is the lower."""
        x = with_an_axis(x)
        count = converted(x.shape[axis], dtypes.int64)
        numbers = reductions.sum(~each.isnan(x), axis, keepdims=True)
        if skips_nans:
            rank = (each.where(numbers > 0, numbers, count) - 1) // 2
        else:  # The first NaN is the result, if there is one.
            rank = each.where(numbers < count, numbers, (count - 1) // 2)
        return _at(site, x, _place_of_rank(x, rank, axis), axis)

    @rule(name)
    def of_all(site: Site, x: Array) -> Array:
        if x.size == 0:
            return converted(float("nan"), site.dtype)
        flat = site.wide(x).reshape(-1)
        return _shared_evenly(flat, along_an_axis(site, flat, 0, False)[0])


_median("median", skips_nans=False)
_median("nanmedian", skips_nans=True)


def _running(name: str, beats: Callable[[Array, Array], Array]) -> None:
    @rule(name)
    def extreme(site: Site, x: Array, axis: int) -> tuple[Array, Array]:
        """Each pass doubles how far back an element looks. Of equals, the latest counts."""
        x = with_an_axis(x)
        best = shapes.moveaxis(x, axis, -1)
        own = creation.arange(best.shape[-1])
        places, reach = shapes.broadcast_to(own, best.shape), 1
        while reach < bounds(best.shape[-1])[1]:
            back = each.maximum(own - reach, 0)
            earlier = best[..., back]
            wins = beats(earlier, best) | (each.isnan(earlier) & ~each.isnan(best))
            best = each.where(wins, earlier, best)
            places, reach = each.where(wins, places[..., back], places), 2 * reach
        return _at(site, x, shapes.moveaxis(places, -1, axis), axis)


_running("cummax", each.greater)
_running("cummin", each.less)


def _search(site: Site, rising: Array, queries: Any, right: bool, examples: list[Any]) -> Array:
    common = dtype_of(torch.result_type(*examples))
    rising, queries = converted(rising, common), converted(queries, common)
    if rising.ndim == 1:
        return searching.searchsorted(rising, queries, "right" if right else "left")
    # Each row has a sequence of its own, and counts the elements that do not come after a query.
    rising, queries = rising[..., None, :], queries[..., None]
    return reductions.sum(~(rising > queries if right else rising >= queries), -1)


@rule("searchsorted.Tensor", "searchsorted.Scalar")
def search(
    site: Site, rising: Array, queries: Any, _: bool, right: bool, side: Any, order: Array | None
) -> Array:
    rising = rising if order is None else indexing.take_along_axis(rising, order, -1)
    examples = [site.example(0), site.example(1)]
    return _search(site, rising, queries, right or side == "right", examples)


@rule("bucketize.Tensor", "bucketize.Scalar")
def bucketize(site: Site, queries: Any, rising: Array, _: bool, right: bool) -> Array:
    return _search(site, rising, queries, right, [site.example(1), site.example(0)])
