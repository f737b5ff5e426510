"""The arrays of a Batcher's requests and answers, and which of their axes vary in length."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from .. import _core
from .._base import dtypes, trees
from .._base.dtypes import CODE, DType, HostArray, Shape
from .._base.errors import InvalidArgumentError
from .._base.extents import Dim
from .._tracing.plan import Arguments
from .._tracing.signatures import DynamicShapes

Buckets = dict[str, list[int]]  # The padded lengths of each Dim, by its name.
Lengths = dict[str, int]  # A length for each Dim.

NAME_THE_AXES = "name the axes of the results that vary in result_shapes"


class Port(NamedTuple):
    """One array of one request. Its shape has a Dim for each axis that varies."""

    dtype: DType
    shape: Shape
    padding: HostArray | None = None

    def in_core(self) -> tuple[Any, Shape, _core.Scalar | None]:
        padding = None if self.padding is None else dtypes.scalar(self.padding)
        return CODE[self.dtype], self.shape, padding

    def shape_at(self, lengths: Lengths) -> Shape:
        return tuple(lengths[str(n)] if isinstance(n, Dim) else n for n in self.shape)

    def fitted(self, example: HostArray, shape: Shape) -> HostArray:
        """The example, cut or padded to `shape`."""
        made = np.full(shape, 0 if self.padding is None else self.padding, self.dtype)
        overlap = tuple(slice(min(pair)) for pair in zip(shape, example.shape, strict=True))
        made[overlap] = example[overlap]
        return made


def converted(given: npt.ArrayLike, dtype: DType, what: str) -> HostArray:
    host = np.asarray(given)
    if host.size and dtypes.common([dtype], [dtypes.checked(host.dtype)]) != dtype:
        raise InvalidArgumentError(f"{what} has {host.dtype} where the batcher takes {dtype}")
    if dtypes.KIND[dtype] in "iu" and not np.array_equal(host, host.astype(dtype)):
        raise InvalidArgumentError(f"{what} has integers that do not fit in {dtype}")
    return host.astype(dtype, copy=False)


def input_ports(
    function: Callable[..., Any], examples: Sequence[HostArray], dynamic_shapes: Any, padding: Any
) -> list[Port]:
    fills = padding if isinstance(padding, tuple | list) else [padding] * len(examples)
    for option, entries in (("padding", fills), ("dynamic_shapes", dynamic_shapes)):
        if isinstance(entries, tuple | list) and len(entries) != len(examples):
            raise InvalidArgumentError(
                f"{option} has {len(entries)} entries, but a request has {len(examples)} arguments"
            )
    shapes = _with_dims(function, examples, dynamic_shapes)
    return [
        Port(example.dtype, shape, _padding(fill, example.dtype))
        for example, shape, fill in zip(examples, shapes, fills, strict=True)
    ]


def _with_dims(
    function: Callable[..., Any], examples: Sequence[HostArray], dynamic_shapes: Any
) -> list[Shape]:
    if dynamic_shapes is None:
        return [each.shape for each in examples]
    arguments = Arguments.of(examples, {})
    arguments = DynamicShapes(function, dynamic_shapes).apply(arguments, (tuple(examples), {}))
    shapes = [shape for _, shape, _ in arguments.types]
    dims = [n for shape in shapes for n in shape if isinstance(n, Dim)]
    if {str(x) for x in trees.tree_leaves(dynamic_shapes) if isinstance(x, Dim)} - {
        *map(str, dims)
    }:
        raise InvalidArgumentError("dynamic_shapes has a Dim for what is no argument of a request")
    return shapes


def _padding(given: Any, dtype: DType) -> HostArray | None:
    if given is None:
        return None
    if not isinstance(given, int | float | complex | np.generic):
        raise InvalidArgumentError(
            f"padding takes a number, or one for each argument, not {given!r}"
        )
    if dtype == dtypes.bool_ and given in (0, 1):
        return np.asarray(bool(given))
    return converted(given, dtype, "the padding")


def dims_of(ports: Sequence[Port]) -> list[Dim]:
    extents: list[int | Dim] = [n for port in ports for n in port.shape]
    return list({str(n): n for n in extents if isinstance(n, Dim)}.values())


def buckets_of(
    given: Sequence[int] | Mapping[Dim, Sequence[int]] | None, dims: list[Dim]
) -> Buckets:
    if isinstance(given, Mapping):
        return {str(dim): list(lengths) for dim, lengths in given.items()}
    if given is not None and not dims:
        raise InvalidArgumentError("buckets are for a Dim, and dynamic_shapes names none")
    return {} if given is None else {str(dim): list(given) for dim in dims}


def named_ports(ports: Sequence[Port], returned: Any, result_shapes: Any) -> list[Port]:
    """With the Dims that `result_shapes` gives the results, which `returned` holds."""

    def names_axes(part: Any, _: Any) -> bool:
        if not isinstance(part, dict):
            return False
        return all(isinstance(axis, int) and isinstance(n, Dim) for axis, n in part.items())

    def named(port: Port, axes: Any) -> Port:
        shape = list(port.shape)
        if axes is not None and not names_axes(axes, None):
            raise InvalidArgumentError(
                f"result_shapes takes {{axis: Dim}} for an array, not {axes}"
            )
        for axis, dim in (axes or {}).items():
            if not -len(shape) <= axis < len(shape):
                raise InvalidArgumentError(f"result_shapes names axis {axis} of {port.shape}")
            shape[axis] = dim
        return port._replace(shape=tuple(shape))

    entries = trees.broadcast_prefix(result_shapes, returned, "result_shapes", names_axes)
    return [named(*each) for each in zip(ports, entries, strict=True)]


def inferred_ports(
    longest: list[Port],
    dims: list[Dim],
    buckets: Buckets,
    ports_at: Callable[[Lengths], list[Port]],
) -> list[Port]:
    """Shortens each Dim in turn, and sees which axes of the results lose as much.

    Of an axis that changes in any other way, no shape says which elements are the request's own.
    """
    shapes: list[list[Any]] = [list(port.shape) for port in longest]
    for dim in dims:
        length = _shorter_length(dim, buckets.get(str(dim), []))
        try:
            shorter = ports_at({str(each): each.max for each in dims} | {str(dim): length})
        except Exception as error:
            raise InvalidArgumentError(
                f"the function fails where {dim} is {length}, which the batcher tries to learn "
                f"which axes vary: {error}. If that is no bucket, {NAME_THE_AXES}"
            ) from error
        for place, (shape, long, short) in enumerate(zip(shapes, longest, shorter, strict=True)):
            for axis, (before, after) in enumerate(zip(long.shape, short.shape, strict=False)):
                if before == after:
                    continue
                if before - after != dim.max - length or isinstance(shape[axis], Dim):
                    raise InvalidArgumentError(
                        f"axis {axis} of result {place} has {before} elements where {dim} is "
                        f"{dim.max}, and {after} where it is {length}; {NAME_THE_AXES}"
                    )
                shape[axis] = dim + (before - dim.max)
    return [port._replace(shape=tuple(x)) for port, x in zip(longest, shapes, strict=True)]


def _shorter_length(dim: Dim, buckets: list[int]) -> int:
    """If it can, it picks a length that is recorded anyway."""
    power_of_two = 1 << (dim.max - 1).bit_length() - 1
    return min((n for n in buckets if dim.min <= n < dim.max), default=max(power_of_two, dim.min))
