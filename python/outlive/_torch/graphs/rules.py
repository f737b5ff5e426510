"""The table of ATen's operators that have a rule here. PyTorch decomposes the others into these.

A rule takes a `Site` and then the operator's arguments, in the order of its schema and with their
defaults, less those of `IGNORED`. Tensors are traced arrays, and sizes are integers or Dims. What
it returns is converted to the dtypes that PyTorch gives. It raises `UnsupportedError` for a case
that it cannot serve.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from ..._base import dtypes
from ..._base.dtypes import KIND, DType
from ..._device.array import Array
from ..._spaces.dispatch import space_of

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}  # By the name of an overload, as in "add.Tensor".

# These say nothing about values, or nothing that the Site does not.
IGNORED = frozenset({"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"})


@dataclasses.dataclass(frozen=True)
class Site:
    """One use of an operator, with what PyTorch says of its first result."""

    dtype: DType
    shape: tuple[Any, ...]
    next_key: Callable[[], Array]  # For random numbers. Each call gives another key.
    node: Any  # Of the graph, for a rule that must know how its operands were made.

    def wide(self, x: Any) -> Array:
        """An array or a number, in the dtype that PyTorch computes this result in."""
        return widened(x, self.dtype)


def rule(*names: str) -> Callable[[Rule], Rule]:
    """A name without an overload stands for the default one."""

    def enter(function: Rule) -> Rule:
        RULES.update({name if "." in name else f"{name}.default": function for name in names})
        return function

    return enter


def converted(x: Any, dtype: DType) -> Array:
    return space_of().array(x, dtype)


def widened(x: Any, dtype: DType) -> Array:
    """PyTorch computes 16-bit floats in f32. It first rounds an array to them, but no number."""
    if KIND[dtype] != "f" or dtype.itemsize > 2:
        return converted(x, dtype)
    is_array = isinstance(x, Array) and x.ndim > 0
    return converted(converted(x, dtype) if is_array else x, dtypes.float32)
