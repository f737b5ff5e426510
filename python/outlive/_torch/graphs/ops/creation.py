"""Operators that make arrays, also of random numbers."""

from __future__ import annotations

from typing import Any

from .... import random
from ...._arrays import creation, shapes
from ...._arrays.elementwise import where
from ...._base import dtypes
from ...._base.dtypes import KIND
from ...._device.array import Array
from ...._spaces.dispatch import space_of
from ..rules import Site, converted, rule


@rule("full", "full_like", "fill.Scalar", "scalar_tensor")
def full(site: Site, *given: Any) -> Array:
    return shapes.broadcast_to(converted(given[-1], site.dtype), site.shape)


@rule("empty.memory_format", "empty_strided", "empty_permuted")
def empty(site: Site, *_: Any) -> Array:
    return creation.zeros(site.shape, site.dtype)


@rule("arange.start_step")
def arange(site: Site, start: Any, _: Any, step: Any) -> Array:
    exact = dtypes.float64 if KIND[site.dtype] == "f" else dtypes.int64
    counts = converted(space_of().arange(site.shape[0]), exact)
    if all(type(each) is int for each in (start, step)) and (start, step) == (0, 1):
        return counts
    return counts * converted(step, exact) + converted(start, exact)


@rule("rand", "rand_like")
def uniform(site: Site, _: Any) -> Array:
    return random.uniform(site.next_key(), site.shape, site.dtype)


@rule("randn", "randn_like")
def normal(site: Site, _: Any) -> Array:
    return random.normal(site.next_key(), site.shape, site.dtype)


@rule("bernoulli.p")
def bernoulli(site: Site, _: Array, chance: float, generator: None) -> Array:
    """Stochastic depth and the dropout of whole channels draw these."""
    return random.uniform(site.next_key(), site.shape) < chance


@rule("randperm")
def permutation(site: Site, count: int) -> Array:
    return random.permutation(site.next_key(), count)


def dropped(site: Site, x: Array, rate: float) -> tuple[Array, Array]:
    """What is left of x, and which elements."""
    kept = random.uniform(site.next_key(), x.shape) >= rate
    return where(kept, site.wide(x) * (1 / (1 - rate) if rate < 1 else 0), 0), kept


@rule("native_dropout")
def dropout(site: Site, x: Array, rate: float, training: bool | None) -> tuple[Array, Array]:
    if training is False or rate == 0:
        return x, creation.ones(x.shape, dtypes.bool_)
    return dropped(site, x, rate)
