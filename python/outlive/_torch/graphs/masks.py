"""Reads from a graph what a mask of attention is made of.

Models build one array of [batch, 1, queries, keys] from a causal part and a part for padding. Taken
apart again, neither is ever stored, and the kernels skip what they hide.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

import torch

from ..._device.array import Array
from .sizes import formula_of

aten = torch.ops.aten
_UNCHANGED = (aten.expand.default, aten.alias.default, aten.clone.default)
_CONJUNCTIONS = (aten.bitwise_and.Tensor, aten.logical_and.default)


@dataclasses.dataclass
class Mask:
    """A key is seen if all parts say so. A part of floats stands alone."""

    corner: Literal["top_left", "bottom_right"] | None = None  # If it is causal.
    parts: list[Array] = dataclasses.field(default_factory=list)


def taken_apart(node: Any, values: Any, queries: Any, keys: Any) -> Mask:
    """`queries` and `keys` are their counts, as PyTorch has them."""
    mask, open_nodes = Mask(), [node]
    counts = formula_of(queries), formula_of(keys)
    while open_nodes:
        node = open_nodes.pop()
        if node.target in _UNCHANGED:
            open_nodes.append(node.args[0])
        elif node.target in _CONJUNCTIONS and all(map(_is_boolean, node.args)):
            open_nodes += node.args
        elif mask.corner is None and (corner := _causal_corner(node, *counts)):
            mask.corner = corner
        elif not _is_all_true(node):
            mask.parts.append(values[node])
    return mask


def _is_boolean(node: Any) -> bool:
    return bool(node.meta["val"].dtype == torch.bool)


def _is_all_true(node: Any) -> bool:
    if node.target is aten.full.default:
        return node.args[1] is True and _is_boolean(node)
    if node.target is not aten.ge.Scalar or (positions := _positions(node.args[0])) is None:
        return False
    return (
        isinstance(positions[1], int)
        and isinstance(node.args[1], int)
        and positions[1] >= node.args[1]
    )


def _causal_corner(
    node: Any, queries: Any, keys: Any
) -> Literal["top_left", "bottom_right"] | None:
    """If it compares the positions of the keys with those of the queries."""
    if node.target not in (aten.le.Tensor, aten.ge.Tensor):
        return None
    key, query = map(_positions, node.args if node.target is aten.le.Tensor else node.args[::-1])
    counts = tuple(map(formula_of, node.meta["val"].shape[-2:]))
    if key is None or query is None or (key[0], query[0]) != (-1, -2) or counts != (queries, keys):
        return None
    ahead = query[1] - key[1]
    return "top_left" if ahead == 0 else "bottom_right" if ahead == keys - queries else None


def _positions(node: Any) -> tuple[int, Any] | None:
    """If it counts up in i64 along one axis: that axis, from the end, and where it starts."""
    if (
        not isinstance(node, torch.fx.Node)
        or getattr(node.meta["val"], "dtype", None) != torch.int64
    ):
        return None
    if node.target is aten.arange.start_step:
        start = _number(node.args[0])
        return (-1, start) if start is not None and node.args[2:] in ((), (1,)) else None
    if node.target not in (aten.unsqueeze.default, aten.add.Tensor, aten.alias.default):
        return None
    if (inner := _positions(node.args[0])) is None:
        return None
    axis, start = inner
    if node.target is aten.unsqueeze.default:
        rank = node.meta["val"].ndim
        return axis - (node.args[1] % rank - rank >= axis), start
    added = 0 if node.target is aten.alias.default else _number(node.args[1])
    return None if added is None or node.kwargs else (axis, start + added)


def _number(given: Any) -> Any:
    """An integer or a formula, if it is one."""
    example = given.meta["val"] if isinstance(given, torch.fx.Node) else given
    return formula_of(example) if isinstance(example, int | torch.SymInt) else None
