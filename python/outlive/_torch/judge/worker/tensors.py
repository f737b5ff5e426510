"""Takes nested inputs and results apart, so that each tensor can travel as bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

Tensor = Any  # PyTorch is not there when the types are checked.


class Form(NamedTuple):
    """All of a tensor but its elements. Its strides leave no gaps."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(tensor: Tensor) -> Form:
        dense = tensor if tensor.is_contiguous() else torch.empty_like(tensor)
        return Form(tensor.dtype, tuple(tensor.shape), dense.stride())

    @property
    def size(self) -> int:
        """Enough bytes, as a multiple of any element's size that is not 0."""
        return int(torch.Size(self.shape).numel() * self.dtype.itemsize // 16 * 16 + 16)

    def view(self, memory: Tensor) -> Tensor:
        return memory.view(self.dtype).as_strided(self.shape, self.strides)


class Layout(NamedTuple):
    """What a candidate's worker is told of a case. It holds nothing of the results' values."""

    arguments: Any  # With a Form in place of each tensor.
    outline: str
    outputs: list[Form]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, list | tuple) and not isinstance(tree, Form | torch.Size):
        parts = [map_leaves(function, each) for each in tree]
        return parts if isinstance(tree, list) else tuple(parts)
    if isinstance(tree, Mapping):
        return {key: map_leaves(function, each) for key, each in tree.items()}
    return function(tree)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return map_leaves(lambda x: function(x) if isinstance(x, torch.Tensor) else x, tree)


def tensors_in(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, tree)
    return found


def take_apart(result: Any) -> tuple[str, list[Tensor]]:
    """Gives a model's tensors, and an outline of all else that must be as the reference has it."""
    tensors = []

    def outline(part: Any) -> str:
        if isinstance(part, list | tuple):
            return f"({', '.join(map(outline, part))})"
        if isinstance(part, Mapping):
            items = (f"{key!r}: {outline(part[key])}" for key in sorted(part, key=repr))
            return f"{{{', '.join(items)}}}"
        if isinstance(part, int | float | complex):
            part = torch.tensor(part, device="cpu")
        # A subclass could put off its work, or see where its elements are copied to.
        if type(part) in (torch.Tensor, torch.nn.Parameter) and part.layout == torch.strided:
            tensors.append(part)
            dtype = str(part.dtype).removeprefix("torch.")
            return f"{dtype}{list(part.shape)} on {part.device.type}"
        return repr(part) if part is None or type(part) is str else f"a {type(part).__name__}"

    return outline(result), tensors
