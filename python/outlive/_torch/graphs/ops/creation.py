"""Operators that make arrays, also of random numbers."""

from __future__ import annotations

from typing import Any

from .... import random
from ...._arrays import creation
from ...._arrays.elementwise import where
from ...._base import dtypes
from ...._device.array import Array
from ..rules import Site, rule


@rule("full", "full_like")
def full(site: Site, _: Any, value: Any) -> Array:
    return creation.full(site.shape, value, site.dtype)


@rule("native_dropout")
def dropout(site: Site, x: Array, rate: float, training: bool | None) -> tuple[Array, Array]:
    if training is False:
        return x, creation.ones(x.shape, dtypes.bool_)
    kept = random.uniform(site.next_key(), x.shape) >= rate
    return where(kept, site.wide(x) * (1 / (1 - rate) if rate < 1 else 0), 0), kept
