"""Runs the nodes of a graph in the open trace, each by its rule."""

from __future__ import annotations

import collections
import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._arrays.creation import zeros
from ..._base import dtypes
from ..._base.errors import Error, UnsupportedError
from ..._device.array import Array
from .rules import IGNORED, RULES, Site, converted
from .sizes import Sizes, shape_of
from .tensors import dtype_of

_MOST_PLACES = 3  # Of one operator, in the report.
_FRAME = re.compile(r'File "(.+)", line (\d+), in .*(?:\n +(?!File ")(.*))?')


class Translation:
    """It goes on past an operator that it cannot serve, so that `finish` can name them all."""

    def __init__(self, sizes: Sizes, next_key: Callable[[], Array]) -> None:
        self._sizes = sizes
        self._next_key = next_key
        self._missing: dict[str, dict[str, None]] = collections.defaultdict(dict)

    def run(self, module: Any, inputs: Sequence[Any]) -> Any:
        values: dict[Any, Any] = {}
        given = iter(inputs)
        for node in module.graph.nodes:
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                values[node] = next(given)
            elif node.op == "get_attr":  # The body of a branch or a loop.
                values[node] = functools.partial(self.run, getattr(module, node.target))
            else:
                values[node] = self._attempt(node, args, kwargs)
        raise AssertionError("a graph ends with its output")

    def finish(self) -> None:
        if not self._missing:
            return
        lines = ["from_torch cannot import this model. It uses:"]
        for what, places in self._missing.items():
            lines += [f"  {what}", *(f"    {each}" for each in list(places)[:_MOST_PLACES] if each)]
        lines.append("outlive.supervise(model) runs any model unchanged, and outlives its faults.")
        raise UnsupportedError("\n".join(lines))

    def _attempt(self, node: Any, args: Any, kwargs: Any) -> Any:
        # What follows from a missing result is not reported, unless it is missing itself.
        is_lost = any(each is _LOST for each in torch.utils._pytree.tree_leaves((args, kwargs)))
        if not _is_arithmetic(node.target) and _name_of(node.target) not in RULES:
            has_effects = _name_of(node.target) == "with_effects.default"
            self._missing[str(node.args[1] if has_effects else node.target)][_source_of(node)] = (
                None
            )
        elif not is_lost:
            try:
                return self._apply(node, args, kwargs)
            except Error as error:
                self._missing[f"{node.target}, where {error}"][_source_of(node)] = None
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

    def _apply(self, node: Any, args: Any, kwargs: Any) -> Any:
        if _is_arithmetic(node.target):
            return node.target(*args, **kwargs)
        example = node.meta.get("val")
        leaves = torch.utils._pytree.tree_leaves(example)
        first = next((each for each in leaves if isinstance(each, torch.Tensor)), None)
        dtype = dtypes.int64 if first is None else dtype_of(first.dtype)
        site = Site(
            dtype, () if first is None else shape_of(first, self._sizes), self._next_key, node
        )
        result = RULES[_name_of(node.target)](site, *_in_order(node.target, args, kwargs))
        return self._like(example, result)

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
