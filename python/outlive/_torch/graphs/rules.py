"""The table of ATen's operators that have a rule here. PyTorch decomposes the others into these.

A rule takes a `Site` and then the operator's arguments, in the order of its schema and with their
defaults, less those of `IGNORED`. Tensors are traced arrays, and sizes are integers or Dims. What
it returns is converted to the dtypes that PyTorch gives. It raises `UnsupportedError` for a case
that it cannot serve.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..._arrays.creation import zeros
from ..._arrays.elementwise import where
from ..._arrays.shapes import broadcast_to
from ..._base import dtypes
from ..._base.dtypes import KIND, DType
from ..._device.array import Array
from ..._spaces.dispatch import space_of
from ..._spaces.scalars import with_derivative_of
from ..._tracing.derivatives import stop_gradient

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}  # By the name of an overload, as in "add.Tensor".

# Core operators that PyTorch has a decomposition for, which it does not apply by default.
DECOMPOSED = (
    "col2im", "embedding_dense_backward", "grid_sampler_2d", "native_group_norm_backward",
    "native_layer_norm_backward",
)  # fmt: skip

# These say nothing about values, or nothing that the Site does not.
IGNORED = frozenset({"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"})


@dataclasses.dataclass(frozen=True)
class Site:
    """One use of an operator, with what PyTorch says of its first result.

    If that is a size, `shape` holds it alone.
    """

    dtype: DType
    shape: tuple[Any, ...]
    next_key: Callable[[], Array]  # For random numbers. Each call gives another key.
    require: Callable[[Array], None]  # The run fails unless all of these booleans hold.
    node: Any  # Of the graph, for a rule that must know how its operands were made.
    values: Mapping[Any, Any]  # What each earlier node became.

    def wide(self, x: Any) -> Array:
        """An array or a number, in the dtype that PyTorch computes this result in."""
        return widened(x, self.dtype)

    def unused(self, *places: int) -> list[Array]:
        """Zeros for the results at these places, which PyTorch gives no meaning."""
        return [zeros(tuple(self.node.meta["val"][place].shape)) for place in places]

    def example(self, place: int) -> Any:
        """What PyTorch knows of an argument: a tensor without data, or else the argument."""
        given = self.node.args[place]
        return given.meta["val"] if hasattr(given, "meta") else given


def rule(*names: str) -> Callable[[Rule], Rule]:
    """A name without an overload stands for the default one."""

    def enter(function: Rule) -> Rule:
        RULES.update({name if "." in name else f"{name}.default": function for name in names})
        return function

    return enter


def converted(x: Any, dtype: DType) -> Array:
    """An integer that does not fit wraps, as PyTorch's do."""
    if type(x) is int and KIND[dtype] in "iu":
        x = np.asarray(x).astype(dtype)
    return space_of().array(x, dtype)


def widened(x: Any, dtype: DType) -> Array:
    """PyTorch computes 16-bit floats in f32. It first rounds an array to them, but no number."""
    if KIND[dtype] != "f" or dtype.itemsize > 2:
        return converted(x, dtype)
    is_array = isinstance(x, Array) and x.ndim > 0
    return converted(converted(x, dtype) if is_array else x, dtypes.float32)


def with_slopes(y: Array, *slopes: tuple[Array, Any]) -> Array:
    """The value of y, whose derivative by each of these arrays is the slope that is paired with it.

    A slope is a number or a boolean. Where it is 0, not even an infinite gradient passes.
    """
    if KIND[y.dtype] != "f":
        return y
    terms = []
    for x, given in slopes:
        slope = stop_gradient(converted(given, y.dtype))
        terms.append(broadcast_to(where(slope != 0, x * slope, 0), y.shape))
    return with_derivative_of(y, sum(terms[1:], terms[0]))


def with_an_axis(x: Array) -> Array:
    """PyTorch lets an array with no axes pass for one with one element."""
    return x if x.ndim else x.reshape(1)


def along(x: Array, axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to one axis."""
    return (*[slice(None)] * (axis % x.ndim), key)
