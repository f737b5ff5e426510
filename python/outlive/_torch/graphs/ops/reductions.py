"""Operators that combine the elements along axes."""

from __future__ import annotations

from ...._arrays import reductions
from ...._device.array import Array
from ..rules import Site, rule


@rule("_softmax")
def softmax(site: Site, x: Array, axis: int, _: bool) -> Array:
    return reductions.softmax(site.wide(x), axis)
