"""Operators that combine or order the elements along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._arrays import cumulative, indexing, reductions, sorting
from ...._arrays import elementwise as each
from ...._device.array import Array
from ..rules import Site, along, converted, rule, widened, with_an_axis


def _axes(x: Array, given: int | Sequence[int] | None) -> tuple[int, ...] | None:
    """No axes stand for all."""
    if x.ndim == 0 or given is None:
        return None
    return (given,) if isinstance(given, int) else tuple(given) or None


def _reduction(function: Callable[..., Array], *names: str) -> None:
    @rule(*names)
    def reduce(site: Site, x: Array, axes: Any = None, _: bool = False) -> Array:
        return function(site.wide(converted(x, site.dtype)), _axes(x, axes)).reshape(site.shape)


_reduction(reductions.sum, "sum.dim_IntList")
_reduction(reductions.mean, "mean", "mean.dim")
_reduction(reductions.prod, "prod", "prod.dim_int")
_reduction(reductions.max, "amax", "max")
_reduction(reductions.min, "amin", "min")


@rule("any", "any.dim", "any.dims")
def any_of(site: Site, x: Array, axes: Any = None, _: bool = False) -> Array:
    """Here an empty list does stand for no axes."""
    return x != 0 if axes == [] else reductions.any(x, _axes(x, axes)).reshape(site.shape)


@rule("var.correction", "var.dim")
def variance(site: Site, x: Array, axes: Any, correction: float | None, _: bool) -> Array:
    lost = 1 if correction is None else float(correction)
    return reductions.var(site.wide(x), _axes(x, axes), correction=lost).reshape(site.shape)


def _extreme(name: str, position_of: Callable[..., Array]) -> None:
    @rule(f"arg{name}")
    def position(site: Site, x: Array, axis: int | None, _: bool) -> Array:
        return position_of(with_an_axis(x), axis).reshape(site.shape)

    @rule(f"{name}.dim")
    def both(site: Site, x: Array, axis: int, _: bool) -> tuple[Array, Array]:
        """The gradient goes to the one element whose position it gives."""
        x = with_an_axis(x)
        places = position_of(x, axis, keepdims=True)
        return indexing.take_along_axis(x, places, axis).reshape(site.shape), places.reshape(
            site.shape
        )


_extreme("max", reductions.argmax)
_extreme("min", reductions.argmin)


def _along_an_axis(function: Callable[[Array, int], Array], *names: str) -> None:
    @rule(*names)
    def apply(site: Site, x: Array, axis: int, *_: Any) -> Array:
        return function(site.wide(converted(with_an_axis(x), site.dtype)), axis).reshape(site.shape)


_along_an_axis(reductions.softmax, "_softmax")
_along_an_axis(reductions.log_softmax, "_log_softmax")
_along_an_axis(cumulative.cumsum, "cumsum")
_along_an_axis(cumulative.cumprod, "cumprod")


@rule("sort")
def sort(site: Site, x: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    x = with_an_axis(x)
    order = sorting.argsort(x, axis, descending=descending)
    return indexing.take_along_axis(x, order, axis).reshape(site.shape), order.reshape(site.shape)


@rule("sort.stable")
def stable_sort(site: Site, x: Array, _: Any, axis: int, descending: bool) -> tuple[Array, Array]:
    return sort(site, x, axis, descending)


@rule("topk")
def top_k(
    site: Site, x: Array, count: int, axis: int, greatest: bool, _: bool
) -> tuple[Array, Array]:
    x = with_an_axis(x)
    if greatest:
        order = sorting.top_k(x, count, axis)[1]
    else:
        order = sorting.argsort(x, axis)[along(x, axis, slice(count))]
    return indexing.take_along_axis(x, order, axis).reshape(site.shape), order.reshape(site.shape)


def _distances(a: Array, b: Array, order: float) -> Array:
    """Between rows. Where a power has no derivative, at 0, the gradient is 0."""
    gaps = abs(widened(a, a.dtype) - widened(b, b.dtype))
    if order == 0 or gaps.shape[-1] == 0:
        return reductions.sum(gaps != 0, -1)
    if order == float("inf"):
        return reductions.max(gaps, -1)

    def power(x: Array, exponent: float) -> Array:
        return each.where(x == 0, 0, each.where(x == 0, 1, x) ** exponent)

    return power(reductions.sum(power(gaps, order), -1), 1 / order)


@rule("_cdist_forward")
def all_distances(site: Site, a: Array, b: Array, order: float, _: Any) -> Array:
    return _distances(a[..., :, None, :], b[..., None, :, :], order)


@rule("_pdist_forward")
def pair_distances(site: Site, x: Array, order: float) -> Array:
    first, second = np.triu_indices(x.shape[0], 1)
    return _distances(x[first], x[second], order)
