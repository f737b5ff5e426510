"""Operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...._arrays import shapes
from ...._device.array import Array
from ..rules import Site, rule


@rule("alias", "clone", "_to_copy")
def same(site: Site, x: Array) -> Array:
    return x


@rule("_assert_tensor_metadata")
def checked_by_export(site: Site, *_: Any) -> None:
    """The inputs are checked against the examples, and all other types follow from theirs."""


@rule("sym_size.int")
def size(site: Site, x: Array, axis: int) -> Any:
    return x.shape[axis]


@rule("view", "squeeze.dim", "squeeze.dims", "unsqueeze")
def view(site: Site, x: Array, _: Any) -> Array:
    return shapes.reshape(x, site.shape)


@rule("expand")
def expand(site: Site, x: Array, *_: Any) -> Array:
    return shapes.broadcast_to(x, site.shape)


@rule("permute")
def permute(site: Site, x: Array, order: Sequence[int]) -> Array:
    return shapes.permute_dims(x, tuple(order))
