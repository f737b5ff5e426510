"""Operators that combine or order the elements along axes."""

from __future__ import annotations

import math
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
_reduction(reductions.max, "amax")
_reduction(reductions.min, "amin")


@rule("any", "any.dim", "any.dims")
def any_of(site: Site, x: Array, axes: Any = None, _: bool = False) -> Array:
    """Here an empty list does stand for no axes."""
    return x != 0 if axes == [] else reductions.any(x, _axes(x, axes)).reshape(site.shape)


@rule("var.correction", "var.dim")
def variance(site: Site, x: Array, axes: Any, correction: float | None, _: bool) -> Array:
    lost = 1 if correction is None else float(correction)
    return reductions.var(site.wide(x), _axes(x, axes), correction=lost).reshape(site.shape)


@rule("std.correction")
def deviation(site: Site, x: Array, axes: Any, correction: float | None, keeps: bool) -> Array:
    return _power(variance(site, x, axes, correction, keeps), 0.5)


@rule("var_mean.correction")
def variance_and_mean(site: Site, x: Array, axes: Any, *options: Any) -> tuple[Array, Array]:
    mean = reductions.mean(site.wide(x), _axes(x, axes))
    return variance(site, x, axes, *options), mean.reshape(site.shape)


@rule("std_mean.correction")
def deviation_and_mean(site: Site, *given: Any) -> tuple[Array, Array]:
    squared, mean = variance_and_mean(site, *given)
    return _power(squared, 0.5), mean


@rule("dist")
def distance(site: Site, a: Array, b: Array, order: float) -> Array:
    return _norm(site.wide(a) - site.wide(b), order, None)


@rule("linalg_vector_norm")
def vector_norm(site: Site, x: Array, order: float, axes: Any, _: bool) -> Array:
    return _norm(site.wide(x), order, _axes(x, axes)).reshape(site.shape)


def _norm(x: Array, order: float, axes: int | tuple[int, ...] | None) -> Array:
    if order == 0 or x.size == 0:
        return reductions.sum(x != 0, axes)
    if math.isinf(order):
        return (reductions.max if order > 0 else reductions.min)(abs(x), axes)
    return _power(reductions.sum(x * x if order == 2 else _power(abs(x), order), axes), 1 / order)


def _power(x: Array, exponent: float) -> Array:
    """Its gradient at 0 is 0, as that of PyTorch's norms is. Their decompositions give NaN."""
    if exponent == 1:
        return x
    safe = each.where(x == 0, 1, x)
    raised = each.sqrt(safe) if exponent == 0.5 else safe**exponent
    return each.where(x == 0, 0 if exponent > 0 else math.inf, raised)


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
    """Between rows."""
    return _norm(widened(a, a.dtype) - widened(b, b.dtype), order, -1)


@rule("_cdist_forward")
def all_distances(site: Site, a: Array, b: Array, order: float, _: Any) -> Array:
    return _distances(a[..., :, None, :], b[..., None, :, :], order)


@rule("_pdist_forward")
def pair_distances(site: Site, x: Array, order: float) -> Array:
    first, second = np.triu_indices(x.shape[0], 1)
    return _distances(x[first], x[second], order)
