"""Runs the nodes of a graph in the open trace, each by its rule."""

from __future__ import annotations

import collections
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ... import random
from ..._arrays.creation import zeros
from ..._arrays.elementwise import where
from ..._base import dtypes
from ..._base.context import current
from ..._base.dtypes import DType
from ..._base.errors import Error, UnsupportedError
from ..._base.extents import as_number, bounds
from ..._device.array import Array
from .rules import IGNORED, RULES, Site, converted
from .sizes import Sizes, evaluated, formula_of, shape_of
from .tensors import dtype_of

_MOST_PLACES = 3  # Of one operator, in the report.
_FRAME = re.compile(r'File "(.+)", line (\d+), in .*(?:\n +(?!File ")(.*))?')


class Translation:
    """It goes on past an operator that it cannot serve, so that `finish` can name them all.

    `joint` has a function for each node that is computed together with others. It takes their
    common first argument, and gives the results of all of them.
    """

    def __init__(
        self,
        sizes: Sizes,
        key: Array | None,
        joint: Mapping[Any, Callable[[Array], dict[Any, Array]]],
    ) -> None:
        self._joint = joint
        self._sizes = sizes
        self._key = key
        self.draws = 0
        self._conditions: list[Array] = []  # Of the assertions in the graph that is being run.
        self._missing: dict[str, dict[str, None]] = collections.defaultdict(dict)

    def run(self, module: Any, inputs: Sequence[Any]) -> Any:
        values: dict[Any, Any] = {}
        given = iter(inputs)
        outer, self._conditions = self._conditions, []
        for node in module.graph.nodes:
            if node.op == "output":
                results = torch.fx.map_arg(node.args[0], values.__getitem__)
                conditions, self._conditions = self._conditions, outer
                return (
                    _asserting(conditions, results) if conditions and not self._missing else results
                )
            if node.op == "placeholder":
                values[node] = next(given)
            elif node.op == "get_attr":  # The body of a branch or a loop.
                values[node] = functools.partial(self.run, getattr(module, node.target))
            elif node not in self._joint:
                values[node] = self._attempt(node, values)
            elif node not in values:
                values |= self._joint[node](values[node.args[0]])
        raise AssertionError("a graph ends with its output")

    def finish(self) -> None:
        if not self._missing:
            return
        lines = ["from_torch cannot import this model. It uses:"]
        for what, places in self._missing.items():
            lines += [f"  {what}", *(f"    {each}" for each in list(places)[:_MOST_PLACES] if each)]
        lines.append("outlive.supervise(model) runs any model unchanged, and outlives its faults.")
        raise UnsupportedError("\n".join(lines)) from None

    def _report(self, what: str, node: Any) -> None:
        self._missing[what][_source_of(node)] = None  # A dict is a set that keeps its order.

    def _next_key(self) -> Array:
        assert self._key is not None
        self.draws += 1
        return random.fold_in(self._key, self.draws)

    def _attempt(self, node: Any, values: dict[Any, Any]) -> Any:
        # What follows from a missing result is not reported, unless it is missing itself.
        is_lost = any(values[each] is _LOST for each in node.all_input_nodes)
        if not _is_arithmetic(node.target) and _name_of(node.target) not in RULES:
            has_effects = _name_of(node.target) == "with_effects.default"
            self._report(str(node.args[1] if has_effects else node.target), node)
        elif not is_lost:
            try:
                return self._apply(node, values)
            except Error as error:
                self._report(f"{node.target}, where {error}", node)
        try:
            return self._stand_in(node.meta.get("val"))
        except UnsupportedError:
            return _LOST

    def _stand_in(self, example: Any) -> Any:
        if isinstance(example, tuple | list):
            return [self._stand_in(each) for each in example]
        if not isinstance(example, torch.Tensor):
            return _LOST
        return zeros(shape_of(example, self._sizes), dtype_of(example.dtype))

    def _apply(self, node: Any, values: dict[Any, Any]) -> Any:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
        if _is_arithmetic(node.target):
            try:
                return node.target(*args)
            except UnsupportedError:  # Each run decides it, as when two Dims are compared.
                return node.target(*map(as_number, args))
        example = node.meta.get("val")
        site = Site(*self._type_of(example), self._next_key, self._conditions.append, node, values)
        name, draws = _name_of(node.target), self.draws
        result = RULES[name](site, *_in_order(node.target, args, kwargs))
        if name == "while_loop.default" and self.draws > draws:
            raise UnsupportedError("it draws random numbers, which each turn would repeat")
        return self._like(example, result)

    def _type_of(self, example: Any) -> tuple[DType, tuple[Any, ...]]:
        for each in torch.utils._pytree.tree_leaves(example):
            if isinstance(each, torch.Tensor):
                return dtype_of(each.dtype), shape_of(each, self._sizes)
        formula = formula_of(example) if isinstance(example, int | torch.SymInt) else None
        is_size = isinstance(formula, int) or (
            formula is not None and formula.free_symbols <= set(self._sizes)
        )
        return dtypes.int64, (evaluated(formula, self._sizes),) if is_size else ()

    def _like(self, example: Any, result: Any) -> Any:
        """In PyTorch's dtypes. A rule may give None for a result that it does not compute."""
        if isinstance(example, tuple | list):
            return [self._like(*pair) for pair in zip(example, result, strict=True)]
        if not isinstance(example, torch.Tensor) or result is None:
            return result
        array = converted(result, dtype_of(example.dtype))
        if array.shape != (wanted := shape_of(example, self._sizes)):
            raise UnsupportedError(f"its result is {wanted}, and ours would be {array.shape}")
        return array


_LOST = object()  # Stands for a result that could not be computed, and has no known type.


def _asserting(conditions: list[Array], results: Any) -> Any:
    """The results, of which the smallest now fails the run unless all conditions hold."""
    leaves, structure = torch.utils._pytree.tree_flatten(results)
    sizes = {i: bounds(x.size)[1] for i, x in enumerate(leaves) if isinstance(x, Array) and x.size}
    if not sizes:
        raise UnsupportedError("a graph has assertions, but no result")
    place, trace = min(sizes, key=sizes.__getitem__), current.get()
    assert trace is not None
    failed = sum((~each.all()).astype(dtypes.int64) for each in conditions)
    none = trace.wrap(trace.value(trace.array(failed)).failed_assertions()) == 0
    leaves[place] = where(none, leaves[place], zeros((), leaves[place].dtype))
    return torch.utils._pytree.tree_unflatten(leaves, structure)


def _is_arithmetic(target: Any) -> bool:
    """Python's own operators work on sizes, and pick from tuples."""
    return getattr(operator, getattr(target, "__name__", ""), None) is target


def _name_of(target: Any) -> str:
    """That of an operator which takes functions, such as `cond`, has no overload."""
    if getattr(target, "namespace", "aten") not in ("aten", "higher_order"):
        return str(target)
    name: str = target.__name__
    return name if "." in name else f"{name}.default"


def _in_order(target: Any, args: Any, kwargs: Any) -> list[Any]:
    if not isinstance(target, torch._ops.OpOverload):
        return [*args, *kwargs.values()]
    return [
        args[i] if i < len(args) else kwargs.get(each.name, each.default_value)
        for i, each in enumerate(target._schema.arguments)
        if each.name not in IGNORED
    ]


def _source_of(node: Any) -> str:
    """The innermost line of the model's own code."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [each for each in frames if not each[0].startswith(torch.__path__[0] + "/")] or frames
    return "{}:{}: {}".format(*own[-1]).rstrip(": ") if own else ""
