"""Products of matrices."""

from __future__ import annotations

from typing import Any

from ...._arrays import shapes
from ...._device.array import Array
from ..rules import Site, rule


@rule("mm", "bmm")
def product(site: Site, a: Array, b: Array) -> Array:
    return a @ b


@rule("linear")
def linear(site: Site, x: Array, weight: Array, bias: Array | None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


@rule("addmm")
def add_product(site: Site, bias: Array, a: Array, b: Array, beta: Any, alpha: Any) -> Array:
    """With a `beta` of 0, not even a NaN of the bias counts."""
    if beta == alpha == 1:
        return a @ b + bias
    scaled = site.wide(a @ b) * site.wide(alpha)
    return shapes.broadcast_to(
        scaled if beta == 0 else scaled + site.wide(bias) * site.wide(beta), site.shape
    )
