"""Products, convolutions, pooling and norms."""

from __future__ import annotations

from collections.abc import Sequence

from .... import dnn
from ...._device.array import Array
from ..rules import Site, rule


@rule("mm", "bmm")
def product(site: Site, a: Array, b: Array) -> Array:
    return a @ b


@rule("linear")
def linear(site: Site, x: Array, weight: Array, bias: Array | None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


@rule("layer_norm")
def layer_norm(
    site: Site,
    x: Array,
    shape: Sequence[int],
    weight: Array | None,
    bias: Array | None,
    epsilon: float,
    _: bool,
) -> Array:
    return dnn.layer_norm(x, weight, bias, last_axes=len(shape), epsilon=epsilon)
