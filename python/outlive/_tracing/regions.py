"""What the transforms that take functions share: trees of arrays, as a tape's lists of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._base import dtypes, trees
from .._base.dtypes import DType
from .._base.errors import InvalidArgumentError
from .._base.extents import as_number
from .._device.array import Array
from .._spaces.aliases import Alias
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer, form_of

Values = Sequence[_core.Value]


def is_number(leaf: Any) -> bool:
    """Whether it is one of Python's numbers, or stands for one, and so has no dtype of its own."""
    return form_of(as_number(leaf)) == "number"


def values_of(
    trace: Trace, operation: str, leaves: Sequence[Any], like: Sequence[DType | None] = ()
) -> Values:
    """A number takes the dtype at its place in `like`, if there is one."""
    values = []
    for i, leaf in enumerate(leaves):
        if not (is_number(leaf) or isinstance(leaf, Array) or hasattr(leaf, "__array__")):
            raise InvalidArgumentError(f"{operation} takes arrays and numbers, and not {leaf!r}")
        dtype = like[i] if i < len(like) and is_number(leaf) else None
        values.append(trace.value(trace.array(leaf, dtype)))
    return values


def tree_of(
    trace: Trace, structure: trees.Node | None, values: Values, numbers: Sequence[bool] = ()
) -> Any:
    """Where `numbers` says so, a value stands for one of Python's numbers."""
    leaves = (
        Tracer(trace, Alias(value), "number", trace.numbers.unknown())
        if i < len(numbers) and numbers[i]
        else trace.wrap(value)
        for i, value in enumerate(values)
    )
    return trees.unflatten(structure, leaves)


def dtypes_of(values: Values) -> list[DType]:
    return [dtypes.OF_CODE[value.dtype] for value in values]


def call(trace: Trace, operation: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` may write neither to its arguments nor to any other array from before."""
    with trace.region(operation):
        return function(*arguments)
