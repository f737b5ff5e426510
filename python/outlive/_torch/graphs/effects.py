"""What eager PyTorch would make of a graph's tensors, besides their values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree


class EagerEffects:
    """It runs the graph on tensors without data, to see which share memory and have gradients."""

    def __init__(self, graph: Callable[[list[Any]], Any], tensors: Sequence[Any]) -> None:
        # A float that varies comes as a tensor, whose `item()` needs the ShapeEnv.
        with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()):
            self._inputs = [_stand_in(x) for x in tensors]
            self._outputs = pytree.tree_leaves(graph(self._inputs))

    def tracks_write_to(self, place: int) -> bool:
        return self._inputs[place].grad_fn is not None

    def like_its_own(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
        """In eager layouts. One that would be a view of an input or an output is so again."""
        known = list(zip(self._inputs, inputs, strict=True))
        made = []
        for example, y in zip(self._outputs, outputs, strict=True):
            own = y
            if torch.is_tensor(example):
                own = _view_of(known, example)
                own = _laid_out(y, example) if own is None else own
                own = own if example.requires_grad or not own.requires_grad else own.detach()
                known.append((example, own))
            made.append(own)
        return made


def _stand_in(x: Any) -> Any:
    fake = torch.empty_strided(
        x.shape, x.stride(), dtype=x.dtype, device=x.device, requires_grad=x.requires_grad
    )
    return fake if x.is_leaf else torch.empty_like(fake.detach()).copy_(fake)


def _laid_out(y: Any, example: Any) -> Any:
    """A view that follows may depend on the order of its axes in memory."""
    order = example.dim_order()
    return y.permute(order).contiguous().permute(sorted(range(y.ndim), key=order.__getitem__))


def _view_of(known: Sequence[tuple[Any, Any]], example: Any) -> Any:
    for other, tensor in known:
        whole = other.untyped_storage().nbytes() == other.numel() * other.itemsize
        fits = whole and other.dtype == example.dtype and other.stride() == tensor.stride()
        if fits and other.untyped_storage()._cdata == example.untyped_storage()._cdata:
            offset = tensor.storage_offset() + example.storage_offset()
            return tensor.as_strided(example.shape, example.stride(), offset)
    return None
