"""From what a user has to an exported program, in the operators that have rules."""

from __future__ import annotations

import contextlib
import gc
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.utils import _pytree as pytree

from ..._base.errors import InvalidArgumentError, InvalidDataError, UnsupportedError
from ..._base.extents import Dim
from ..._device.array import Array
from . import ops as ops
from .rules import DECOMPOSED, RULES
from .tensors import as_tensor


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Tracing makes so many objects that Python would search all of PyTorch's for cycles, often."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


# Unless its graph modules are lazy, PyTorch writes and compiles Python for each graph on the way.
@_without_collections()
@_use_lazy_graph_module(True)  # type: ignore[untyped-decorator]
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
        program = model if isinstance(model, torch.export.ExportedProgram) else _load(model)
    with _exporting(), _detaching(program.graph_module), _quietly():
        return program.run_decompositions(decompositions())


def _load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file, _quietly():
        try:
            return torch.export.load(file)
        except MemoryError:
            raise
        except Exception as error:
            raise InvalidDataError(
                f"{os.fspath(path)} is damaged, or is no .pt2 file that this PyTorch reads: {error}"
            ) from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch 2.11 warns of two things that its own code does."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(LeafSpec|given buffer is not writable)")
        yield


@contextlib.contextmanager
def _detaching(module: Any) -> Iterator[None]:
    """Decomposing forgets what ran under `no_grad`, so meanwhile its results are detached."""
    wrapper = torch.ops.higher_order.wrap_with_set_grad_enabled
    bodies = [
        getattr(owner, node.args[1].target)
        for owner in module.modules()
        if isinstance(owner, torch.fx.GraphModule)
        for node in owner.graph.find_nodes(op="call_function", target=wrapper)
        if not node.args[0]
    ]
    added = []
    for body in bodies:
        output = body.graph.output_node()
        for result in output.all_input_nodes:
            if torch.is_tensor(result.meta.get("val")):
                with body.graph.inserting_before(output):
                    added.append(body.graph.call_function(torch.ops.aten.detach.default, (result,)))
                added[-1].meta = dict(result.meta)
                output.replace_input_with(result, added[-1])
        body.recompile()
    try:
        yield
    finally:
        for node in added:
            node.replace_all_uses_with(node.args[0])
            node.graph.erase_node(node)
        for body in bodies:
            body.recompile()


def decompositions() -> Any:
    """PyTorch's own, but for the operators that have a rule."""
    table = torch.export.default_decompositions()
    for name in RULES:
        packet, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet, None), overload, None)
        if operator is not None and operator in table:
            del table[operator]
    table.update(torch._decomp.get_decompositions([getattr(torch.ops.aten, x) for x in DECOMPOSED]))
    return table


def _export(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> Any:
    if not isinstance(args, tuple | list):
        raise InvalidArgumentError(
            f"from_torch takes its examples in a tuple, as in (x,), not a {type(args).__name__}"
        )
    examples = tuple(args), dict(kwargs or {})
    examples = pytree.tree_map_only((Array, np.ndarray), as_tensor, examples)
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):  # It knows no copy of a tensor.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, *examples)
    args, kwargs = _distinct(examples, module)
    theirs = pytree.tree_map_only(
        Dim, lambda dim: torch.export.Dim(str(dim), min=dim.min, max=dim.max), dynamic_shapes
    )
    with _exporting():
        return torch.export.export(module, args, kwargs, dynamic_shapes=theirs)


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """It says what to do about PyTorch's errors, each of which stays as the cause of ours."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n\n")[0]
        raise UnsupportedError(
            f"PyTorch cannot export this model with these examples. {type(error).__name__}: "
            f"{reason}\noutlive.supervise(model) runs any model unchanged, and outlives its faults."
        ) from error


def _distinct(examples: Any, module: Any) -> Any:
    """PyTorch takes a tensor that it meets twice, as in `labels=ids`, for one in every call."""
    attributes = (x for part in module.modules() for x in vars(part).values())
    seen = set(map(id, (*module.parameters(), *module.buffers(), *attributes)))

    def own(x: Any) -> Any:
        is_new = id(x) not in seen
        seen.add(id(x))
        return x if is_new else x.detach().clone().requires_grad_(x.requires_grad)

    return pytree.tree_map_only(torch.Tensor, own, examples)
