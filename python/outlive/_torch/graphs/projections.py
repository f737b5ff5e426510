"""Finds the projections of attention that one product can serve.

Most models compute the queries, the keys and the values by three linear layers of one input. With
their weights stacked in one array they take one launch, which reads that input once.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import torch

from ..._device.array import Array

aten = torch.ops.aten
_VIEWS = (
    aten.view.default, aten._unsafe_view.default, aten.permute.default, aten.alias.default,
    aten.clone.default,
)  # fmt: skip
_ALIGNMENT = 16  # A plan takes a part of a stack where it lies only if it starts at such a byte.


@dataclasses.dataclass(frozen=True)
class Projections:
    """Linear layers of one input, with the names of their weights, and of their biases if any."""

    nodes: tuple[Any, ...]
    weights: tuple[str, ...]
    biases: tuple[str, ...]

    def results(self, stacks: Mapping[tuple[str, ...], Array], x: Array) -> dict[Any, Array]:
        """What each node gives. `stacks` has the stacked arrays by the names of their parts."""
        y = x @ stacks[self.weights].T
        y = y + stacks[self.biases] if self.biases else y
        ends = [0, *itertools.accumulate(node.meta["val"].shape[-1] for node in self.nodes)]
        return {node: y[..., ends[i] : ends[i + 1]] for i, node in enumerate(self.nodes)}


def find_projections(graph: Any, names: Mapping[Any, str]) -> list[Projections]:
    """`names` has the inputs of the graph that may become parts of a stack."""
    alike = collections.defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=aten.linear.default):
        x, *held = (each for each in node.args if each is not None)
        fits = not node.kwargs and all(_may_be_stacked(each, names) for each in held)
        if fits and held[0].meta["val"].ndim == 2 and _only_attention_reads(node):
            alike[x, tuple(each.meta["val"].dtype for each in held)].append((node, held))
    return [
        Projections(
            tuple(node for node, _ in layers),
            tuple(names[held[0]] for _, held in layers),
            tuple(names[bias] for _, held in layers for bias in held[1:]),
        )
        for layers in alike.values()
        if len(layers) > 1
    ]


def _may_be_stacked(node: Any, names: Mapping[Any, str]) -> bool:
    if node not in names or len(node.users) > 1:
        return False
    size = node.meta["val"].numel() * node.meta["val"].itemsize
    return bool(size > 0 and size % _ALIGNMENT == 0)


def _only_attention_reads(node: Any) -> bool:
    """Other work, such as a rotary embedding, is better off as the epilogue of its own product."""
    return all(
        user.target is aten.scaled_dot_product_attention.default
        or (user.target in _VIEWS and _only_attention_reads(user))
        for user in node.users
    )
