"""Finds the weights of convolutions that a GPU reads with their channels last."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch


def find_filters(names: Mapping[Any, str]) -> list[str]:
    """`names` has the inputs of a graph that may lie in another order."""
    return [
        name
        for node, name in names.items()
        if (example := node.meta["val"]).ndim == 4
        and example.itemsize == 2
        and all(_slides(user, node) for user in node.users)
    ]


def _slides(user: Any, weight: Any) -> bool:
    """Whether it is a convolution by `weight` whose windows overlap."""
    if user.target is not torch.ops.aten.convolution.default:
        return False
    image, _, bias, stride, _, _, transposed, *_ = user.args
    overlaps = max(weight.meta["val"].shape[2:]) > min(stride)
    return weight not in (image, bias) and overlaps and not transposed
