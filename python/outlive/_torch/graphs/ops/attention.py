"""Attention, which is kept whole."""

from __future__ import annotations

from .... import dnn
from ...._base.errors import UnsupportedError
from ...._device.array import Array
from ..rules import Site, rule


@rule("scaled_dot_product_attention")
def attention(
    site: Site,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    _: bool,
) -> Array:
    if dropout > 0:
        raise UnsupportedError("it drops weights at random")
    return dnn.attention(q, k, v, mask=mask, causal=causal, scale=scale)
