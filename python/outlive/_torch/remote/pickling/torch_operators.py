"""Makes the operators of `torch.ops` that a target uses exist in the worker.

Code reaches an operator by its name, so nothing that pickle follows leads to what registered it.
That may be `custom_op`, a Python module, or a shared library.
"""

import functools
import inspect
import mmap
import os
import re
import sys
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch._library import custom_ops, triton

from . import imports
from .imports import Route
from .steps import Call, Refusal, after, closure, in_two_steps

if TYPE_CHECKING:
    from . import Pickler

_BUILT_IN = ("aten", "prim", "prims")


def reduce_namespace(pickler: "Pickler", namespace: Any) -> Any:
    operators = [each for each in _operators() if each[0] == namespace.name]
    return after(_needs(pickler, operators), (getattr, (torch.ops, namespace.name)))


def reduce_packet(pickler: "Pickler", packet: Any) -> Any:
    namespace, name = packet._qualified_op_name.split("::")
    needs = _needs(pickler, [(namespace, name)])
    return after(needs, (imports.lookup, (torch.ops, f"{namespace}.{name}")))


def reduce_overload(pickler: "Pickler", overload: Any) -> Any:
    return getattr, (overload.overloadpacket, overload._overloadname)


def reduce_higher_order(pickler: "Pickler", operator: Any) -> Any:
    # Its class comes along so that its module is imported.
    return after([type(operator)], (imports.lookup, (torch.ops, f"higher_order.{operator.name()}")))


def named_in(pickler: "Pickler", words: Collection[str]) -> list[object]:
    """What registers the operators that code with these words in it could call."""
    return _needs(pickler, [each for each in _operators() if each[0] in words and each[1] in words])


def named_in_text(pickler: "Pickler", graph: str) -> list[object]:
    return named_in(pickler, set(re.findall(r"\w+", graph)))


def _operators() -> list[tuple[str, str]]:
    """The namespace and name of each operator that the worker might lack."""
    names = {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    pairs = (name.split("::") for name in sorted(names))
    return [(namespace, name) for namespace, name in pairs if namespace not in _BUILT_IN]


def _needs(pickler: "Pickler", operators: Iterable[tuple[str, str]]) -> list[object]:
    return [
        need
        for each in operators
        if each[0] not in _BUILT_IN
        for need in pickler.once(("operator", each), functools.partial(_registrars, *each))
    ]


def _registrars(namespace: str, name: str) -> list[object]:
    """The objects whose loading registers an operator."""
    qualified = f"{namespace}::{name}"
    if qualified in custom_ops.OPDEFS:
        return [custom_ops.OPDEFS[qualified]]
    needs = [_loader(file) for file in _libraries() if _mentions(file, namespace)]
    overloads = torch._C._dispatch_get_all_op_names()
    dumps = (torch._C._dispatch_dump(op) for op in overloads if op.partition(".")[0] == qualified)
    for file in sorted(set(re.findall(r"registered at (.+?):\d+", "".join(dumps)))):
        if module := _module_in(file):
            needs.append(module)
        elif not needs and any(op.partition(".")[0] == qualified for op in torch.library._defs):
            raise Refusal(
                f"it uses torch.ops.{namespace}.{name}, which a torch.library.Library registers "
                f"in {file}. Define it with torch.library.custom_op, or in a module that can be "
                "imported"
            )
    return needs


def _module_in(file: str) -> object:
    """The module that was loaded from a file, if a worker can load it too."""
    for name, module in list(sys.modules.items()):
        is_match = inspect.ismodule(module) and vars(module).get("__file__") == file
        if is_match and imports.route(name) is not Route.VALUE:
            return module
    return None


def _libraries() -> list[str]:
    """The shared libraries in this process that build on PyTorch, and are no part of it."""
    with open("/proc/self/maps", "rb") as maps:
        files = set(map(os.fsdecode, re.findall(rb" (/.*\.so[.\d]*)$", maps.read(), re.MULTILINE)))
    own = os.path.realpath(os.path.dirname(torch.__file__)) + os.sep
    return sorted(file for file in files if not file.startswith(own) and imports.links_torch(file))


@functools.cache
def _mentions(file: str, namespace: str) -> bool:
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ) as contents:
        return contents.find(namespace.encode() + b"\0") >= 0


def _package_of(file: str) -> object:
    """The imported package that a shared library lies in."""
    folder = os.path.dirname(file)
    for _ in range(file.count(os.sep) - 1):
        folder, name = os.path.split(folder)
        paths = getattr(sys.modules.get(name), "__path__", ())
        is_match = os.path.join(folder, name) in map(os.path.realpath, paths)
        if is_match and imports.route(name) is not Route.VALUE:
            return sys.modules[name]
    return None


def _loader(file: str) -> object:
    # A package goes first, because it may load what its library depends on.
    return [_package_of(file), Call(_load_library, file)]


def _load_library(file: str) -> None:
    torch.ops.load_library(file)


def loaded_libraries(pickler: "Pickler") -> list[object]:
    """Loads what the caller gave to `load_library`, which an imported model may call by name."""

    def make() -> list[object]:
        files = filter(os.path.exists, sorted(torch.ops.loaded_libraries))
        return [Call(_load_library, file) for file in files if not _package_of(file)]

    return pickler.once("loaded libraries", make)


def reduce_custom_op(pickler: "Pickler", op: Any) -> Any:
    body = op._init_fn
    if body.__module__ == triton.__name__:
        body = closure(body)["fn"]
    is_top_level = "<" not in getattr(body, "__qualname__", "<")
    if is_top_level and imports.route(body.__module__) is not Route.VALUE:
        imported = [sys.modules[body.__module__]]
    else:
        imported = []
    if imported and any(value is op for value in vars(imported[0]).values()):
        return after(imported, (_registered, (op._qualname,)))

    kernels = {
        device: closure(inspect.unwrap(each))["fn"] for device, each in op._backend_fns.items()
    }
    autocast = getattr(op, "_autocast_dtype", None)
    if autocast is None:
        autocast = {"cpu": op._autocast_cpu_dtype, "cuda": op._autocast_cuda_dtype}
    state = {
        "body": op._init_fn,
        "kernels": kernels,
        "fake": op._abstract_fn,
        "autograd": (op._backward_fn, op._setup_context_fn),
        "vmap": op._vmap_fn,
        "dispatch": op._torch_dispatch_fns,
        "autocast": autocast,
        "triton": triton.triton_ops_to_kernels.get(op._qualname),
    }
    arguments = op._namespace, op._name, op._schema, [tag.name for tag in op._tags]
    return after(imported, in_two_steps(_define, arguments, _register, state))


def _registered(qualified: str) -> Any:
    return custom_ops.OPDEFS[qualified]


def _define(namespace: str, name: str, schema: str, tags: list[str]) -> Any:
    return custom_ops.OPDEFS.get(f"{namespace}::{name}") or custom_ops.CustomOpDef(
        namespace, name, schema, None, [getattr(torch.Tag, tag) for tag in tags]
    )


def _register(op: Any, state: dict[str, Any]) -> None:
    if op._init_fn is not None:
        return  # An import or an earlier pickle has made it.
    op._init_fn = state["body"]
    for device, kernel in state["kernels"].items():
        op.register_kernel(device, kernel)
    if state["fake"]:
        op.register_fake(state["fake"])
    if state["autograd"][0]:
        op.register_autograd(state["autograd"][0], setup_context=state["autograd"][1])
    if state["vmap"]:
        op.register_vmap(state["vmap"])
    for mode, rule in state["dispatch"].items():
        op.register_torch_dispatch(mode, rule)
    for device, dtype in state["autocast"].items():
        if dtype is not None:
            op.register_autocast(device, dtype)
    if state["triton"] is not None:
        triton.triton_ops_to_kernels[op._qualname] = state["triton"]
