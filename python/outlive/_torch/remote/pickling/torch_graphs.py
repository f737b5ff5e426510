"""Reducers for `torch.fx` graphs, which `torch.export` makes too.

PyTorch's own way traces the generated code again, which loses hooks and fails on exported programs.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import fx
from torch.fx.node import map_aggregate
from torch.utils import _pytree

from . import torch_operators
from .steps import Refusal, after, blank, in_two_steps
from .torch_modules import worker_device

if TYPE_CHECKING:
    from . import Pickler


class _Use:
    """Stands for a node among the arguments of another, so that a long graph needs no recursion."""

    def __init__(self, node: Any) -> None:
        self.name = node.name


class _Node(NamedTuple):
    op: str
    target: object
    arguments: object
    name: str
    type: object


def reduce_graph(pickler: "Pickler", graph: Any) -> Any:
    def send(argument: Any) -> object:
        if isinstance(argument, torch.device) and argument.type in ("cpu", "cuda"):
            return worker_device(pickler)  # Tracing wrote down where its example inputs were.
        return _Use(argument) if isinstance(argument, fx.Node) else argument

    nodes = [
        _Node(
            node.op,
            node.target,
            map_aggregate((node.args, node.kwargs), send),
            node.name,
            node.type,
        )
        for node in graph.nodes
    ]
    return _graph, (nodes, graph._codegen)


def _graph(nodes: list[_Node], codegen: object) -> Any:
    graph = fx.Graph()
    graph.set_codegen(codegen)
    made: dict[str, object] = {}
    for node in nodes:
        args, kwargs = map_aggregate(
            node.arguments, lambda each: made[each.name] if isinstance(each, _Use) else each
        )
        made[node.name] = graph.create_node(
            node.op, node.target, args, kwargs, node.name, node.type
        )
    return graph


def reduce_node(pickler: "Pickler", node: Any) -> Any:
    return _node, (node.graph, node.name)


def _node(graph: Any, name: str) -> Any:
    return next((node for node in graph.nodes if node.name == name), None)


def reduce_program(pickler: "Pickler", program: object) -> Any:
    raise Refusal("it holds fake tensors. Call its `module()` first, and use the result")


def reduce_leaf(pickler: "Pickler", leaf: object) -> Any:
    return _pytree.tree_structure, (0,)  # Calling its class gives a warning.


def reduce_graph_module(pickler: "Pickler", module: Any) -> Any:
    # What is left out describes the tracing, with fake tensors, and plays no part in a call.
    state = vars(module) | {"meta": {}, "shape_env": None}
    # Each graph module has a class of its own, which `__new__` derives from the one it is given.
    kind = type(module)
    reduced = in_two_steps(blank, kind.__bases__, _fill_graph_module, (kind.__name__, state))
    return after(torch_operators.loaded_libraries(pickler), reduced)


def _fill_graph_module(module: Any, state: tuple[str, dict[str, Any]]) -> None:
    type(module).__name__ = state[0]
    vars(module).update(state[1])
    module.graph = module._graph  # This generates `forward`.
