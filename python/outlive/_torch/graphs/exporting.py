"""From what a user has to an exported program, in the operators that have rules."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ..._base.errors import InvalidArgumentError
from ..._base.extents import Dim
from ..._device.array import Array
from . import ops as ops
from .rules import RULES
from .tensors import as_tensor


def exported(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> Any:
    if isinstance(model, torch.nn.Module):
        program = _export(model, args, kwargs, dynamic_shapes)
    elif not isinstance(model, str | os.PathLike | torch.export.ExportedProgram):
        raise InvalidArgumentError(
            "from_torch takes a torch.nn.Module, an ExportedProgram or the path of a .pt2 file, "
            f"not a {type(model).__name__}"
        )
    elif args or kwargs or dynamic_shapes:
        raise InvalidArgumentError(
            "from_torch takes no examples and no dynamic_shapes for a program that is exported "
            "already, since it has its own"
        )
    else:
        is_loaded = isinstance(model, torch.export.ExportedProgram)
        program = model if is_loaded else torch.export.load(model)
    return program.run_decompositions(decompositions())


def decompositions() -> Any:
    """PyTorch's own, but for the operators that have a rule."""
    table = torch.export.default_decompositions()
    for name in RULES:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet, None), overload, None)
        if operator is not None and operator in table:
            del table[operator]
    return table


def _export(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> Any:
    if not isinstance(args, tuple | list):
        raise InvalidArgumentError(
            f"from_torch takes its examples in a tuple, as in (x,), not a {type(args).__name__}"
        )
    examples = tuple(args), dict(kwargs or {})
    args, kwargs = pytree.tree_map_only((Array, np.ndarray), as_tensor, examples)
    theirs = pytree.tree_map_only(
        Dim, lambda dim: torch.export.Dim(str(dim), min=dim.min, max=dim.max), dynamic_shapes
    )
    return torch.export.export(module, args, kwargs, dynamic_shapes=theirs)
