"""Attention, which is kept whole."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import torch

from .... import dnn
from ...._arrays import creation, reductions, shapes, stacking
from ...._arrays.elementwise import where
from ...._base import dtypes
from ...._device.array import Array
from ..masks import Mask, taken_apart
from ..rules import Site, converted, rule
from .creation import dropped

aten = torch.ops.aten


@rule("scaled_dot_product_attention")
def attention(
    site: Site,
    q: Array,
    k: Array,
    v: Array,
    given: Array | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    _: bool,
) -> Array:
    if dropout > 0:
        return _with_dropout(site, q, k, v, given, dropout, causal, scale)
    mask = Mask()
    if given is not None:
        node = site.node.kwargs.get("attn_mask") or site.node.args[3]
        mask = taken_apart(node, site.values, site.example(0).shape[-2], site.example(1).shape[-2])
    if causal and mask.corner == "bottom_right":
        mask = Mask(parts=[] if given is None else [given])
    corner = "top_left" if causal else mask.corner
    hiding = functools.reduce(operator.and_, mask.parts) if mask.parts else None

    grouped = _unrepeated(site, 1), _unrepeated(site, 2)
    if (
        grouped[0] is not None
        and grouped[1] is not None
        and grouped[0].shape[:3] == grouped[1].shape[:3]
    ):
        k, v = grouped[0], grouped[1]
    batch, heads = site.shape[:-3], site.shape[-3:-2] or (1,)

    def in_four_axes(x: Array, heads: tuple[Any, ...] = ()) -> Array:
        own = (*heads, *x.shape[-2:]) if heads else (1, 1, 1, *x.shape)[-3:]
        return shapes.broadcast_to(x, (*batch, *own)).reshape(math.prod(batch), *own)

    shared = (max((1, *k.shape)[-3], (1, *v.shape)[-3]),)
    result = dnn.attention(
        in_four_axes(q, heads),
        in_four_axes(k, shared),
        in_four_axes(v, shared),
        mask=None if hiding is None else in_four_axes(hiding),
        causal=corner is not None,
        corner=corner or "top_left",
        scale=scale,
    )
    return result.reshape(site.shape)


def _unrepeated(site: Site, place: int) -> Array | None:
    """Keys or values from before each of their heads was repeated for a group of queries."""
    node = site.node.args[place]
    shape = site.values[node].shape
    for step in (aten.view.default, aten.clone.default, aten.expand.default):
        if node.target is step:
            node = node.args[0]
        elif step is not aten.clone.default:
            return None
    x: Array = site.values[node]
    expanded = site.values[site.node.args[place].args[0]].shape
    if len(shape) != 4 or len(expanded) != 5:
        return None
    batch, heads, _, *rows = expanded
    repeats_heads = x.shape == (batch, heads, 1, *rows)
    merges_them = (shape[0], *shape[2:]) == (batch, *rows)
    return x[:, :, 0] if repeats_heads and merges_them else None


def _with_dropout(
    site: Site,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    rate: float,
    causal: bool,
    scale: float | None,
) -> Array:
    """No fused kernel drops weights, so this stores them."""
    if k.ndim > 2 and k.shape[-3] not in (1, q.shape[-3]):
        k, v = (stacking.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = site.wide(q @ k.mT) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if causal:
        earlier = creation.arange(k.shape[-2]) <= creation.arange(q.shape[-2])[:, None]
        scores = where(earlier, scores, -math.inf)
    if mask is not None:
        is_boolean = mask.dtype == dtypes.bool_
        scores = where(mask, scores, -math.inf) if is_boolean else scores + site.wide(mask)
    blind = reductions.max(scores, -1, keepdims=True) == -math.inf
    weights = where(blind, 0, reductions.softmax(where(blind, 0, scores), -1))
    return converted(dropped(site, weights, rate)[0], site.dtype) @ v
