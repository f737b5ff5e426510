"""Operators that make arrays, also of random numbers."""

from __future__ import annotations

from typing import Any

from .... import random
from ...._arrays import creation, shapes
from ...._arrays.elementwise import log1p, where
from ...._base import dtypes
from ...._base.dtypes import KIND
from ...._device.array import Array
from ...._spaces.dispatch import space_of
from ...._tracing.derivatives import stop_gradient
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


@rule("uniform")
def uniform_between(site: Site, _: Array, low: float, high: float, generator: None) -> Array:
    return site.wide(uniform(site, None)) * (high - low) + low


@rule("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor", "normal.float_float")
def normal_around(site: Site, mean: Any, deviation: Any, *_: Any) -> Array:
    """As in PyTorch, no gradient reaches the mean or the deviation."""
    if isinstance(deviation, Array):
        site.require(deviation >= 0)
    drawn: Array = stop_gradient(site.wide(normal(site, None)) * deviation + mean)
    return drawn


@rule("normal_functional")
def normal_in_place(site: Site, _: Array, *given: Any) -> Array:
    return normal_around(site, *given)


@rule("exponential")
def exponential(site: Site, _: Array, rate: float, generator: None) -> Array:
    wide = dtypes.float64 if site.dtype == dtypes.float64 else dtypes.float32
    return -log1p(-random.uniform(site.next_key(), site.shape, wide)) / rate


def _integers(site: Site, low: Any, high: Any) -> Array:
    """A remainder of 64 random bits, as PyTorch's own are."""
    first, end = converted(low, dtypes.int64), converted(high, dtypes.int64)
    bits = converted(random._integers(site.next_key(), site.shape), dtypes.uint64)
    return converted(bits % converted(end - first, dtypes.uint64), dtypes.int64) + first


rule("randint")(lambda site, high, _: _integers(site, 0, high))
rule("randint.low")(lambda site, low, high, _: _integers(site, low, high))
rule("randint_like")(lambda site, _, high: _integers(site, 0, high))
rule("randint_like.low_dtype")(lambda site, _, low, high: _integers(site, low, high))


@rule("bernoulli.p", "bernoulli.Tensor")
def bernoulli(site: Site, _: Array, chance: float | Array, generator: None) -> Array:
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
