"""Reducers for TorchScript.

A module goes as an archive with its tensors taken out. They travel beside it like any others, and
so are shared by the workers.
"""

import copy
import io
import warnings
from typing import TYPE_CHECKING, Any

import torch
from torch.jit._recursive import wrap_cpp_module
from torch.jit._serialization import load

from . import torch_operators
from .steps import after
from .torch_modules import worker_device

if TYPE_CHECKING:
    from . import Pickler

# The tensors of a module, by the names of the submodules that lead to each and then its own.
_Tensors = dict[tuple[str, ...], Any]


def reduce_module(pickler: "Pickler", module: Any) -> Any:
    tensors: _Tensors = {}
    archive = _without_tensors(module._c, (), tensors).save_to_buffer()
    reduced = _load, (archive, tensors, worker_device(pickler))  # Constants stay in the archive.
    return after(_operators(pickler, module._c), reduced)


def reduce_function(pickler: "Pickler", function: Any) -> Any:
    reduced = _load_function, (function.save_to_buffer(), worker_device(pickler))
    return after(torch_operators.named_in_text(pickler, str(function.inlined_graph)), reduced)


def reduce_method(pickler: "Pickler", method: Any) -> Any:
    return getattr, (wrap_cpp_module(method.owner), method.name)


def _operators(pickler: "Pickler", module: Any) -> list[object]:
    graphs = (module._get_method(name).inlined_graph for name in module._method_names())
    return torch_operators.named_in_text(pickler, "".join(map(str, graphs)))


def _without_tensors(module: Any, path: tuple[str, ...], tensors: _Tensors) -> Any:
    module = copy.copy(module)
    parameters = dict(torch._C.ParameterDict(module).items())
    for name, value in torch._C._jit_debug_module_iterators(module)["named_attributes"]:
        if isinstance(value, torch._C.ScriptModule):
            module.setattr(name, _without_tensors(value, (*path, name), tensors))
        elif isinstance(value, torch.Tensor):
            is_plain = name not in parameters or isinstance(value, torch.nn.Parameter)
            tensors[(*path, name)] = (
                value if is_plain else torch.nn.Parameter(value, value.requires_grad)
            )
            module.setattr(name, torch.empty(0, device="cpu"))
        elif isinstance(value, list) and value and all(map(torch.is_tensor, value)):
            tensors[(*path, name)] = value  # A recurrent layer lists its weights a second time.
            module.setattr(name, [])
    return module


def _load(archive: bytes, tensors: _Tensors, device: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The caller has been told that TorchScript is deprecated.
        module = load(io.BytesIO(archive), map_location=device)
    for (*path, name), value in tensors.items():
        owner = module._c
        for step in path:
            owner = owner.getattr(step)
        owner.setattr(name, value)
    return module


def _load_function(archive: bytes, device: Any) -> Any:
    return _load(archive, {}, device).forward
