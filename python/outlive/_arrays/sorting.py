"""Sorting, and the distinct elements of an array. A NaN is greater than every number."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import dtypes
from .._base.calls import normalize_axis_index
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import eager_for, space_of
from .._spaces.space import Sorted
from . import elementwise, indexing, reductions, shapes

__all__ = [
    "argsort",
    "sort",
    "top_k",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def _sorted(
    operation: str,
    x: Operand,
    axis: int | None,
    descending: bool,
    wanted: tuple[Sorted, ...],
    count: int | None = None,
) -> list[Array]:
    space = space_of(x)
    own = space.array(x)
    if own.dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{operation} does not take {own.dtype}; use astype")
    if axis is None:
        own, axis = own.ravel(), 0
    axis = normalize_axis_index(axis, own.ndim)
    extent = own.shape[axis]
    count = extent if count is None else count
    if not 0 <= count <= extent:
        raise InvalidArgumentError(f"{operation}: an axis of {extent} elements has no {count}")
    if KIND[own.dtype] != "c":
        return space.sort(own, axis, descending, count, wanted)

    # NumPy puts those with a NaN last: first the ones whose real part is a number.
    real, imaginary = own.real, own.imag
    nans = elementwise.isnan(real).astype(dtypes.uint8) * 2 + elementwise.isnan(imaginary)
    order = space.slice(_order_by([imaginary, real, nans], axis, descending), axis, range(count))
    return [
        order if name == "positions" else indexing.take_along_axis(own, order, axis)
        for name in wanted
    ]


def _order_by(keys: Sequence[Array], axis: int, descending: bool = False) -> Array:
    """The positions in order of the last key, and where that ties, of the one before."""
    order = argsort(keys[0], axis, descending=descending)
    for key in keys[1:]:
        finer = argsort(indexing.take_along_axis(key, order, axis), axis, descending=descending)
        order = indexing.take_along_axis(order, finer, axis)
    return order


def sort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    """Returns a copy that is sorted along `axis`. A NaN is the greatest.

    Equal elements keep their order in both directions, whatever `kind` and `stable` say.
    """
    return _sorted("sort", x, axis, descending, ("values",))[0]


def argsort(
    x: Operand,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    """Returns the positions from which `sort` takes its elements."""
    own = space_of(x).array(x)
    return _sorted("argsort", own if own.ndim else own.ravel(), axis, descending, ("positions",))[0]


def top_k(x: Operand, k: int, /, axis: int = -1) -> tuple[Array, Array]:
    """Returns the `k` greatest in falling order, and their positions. Ties go to the first."""
    wanted: tuple[Sorted, ...] = ("values", "positions")
    values, positions = _sorted("top_k", x, axis, True, wanted, operator.index(k))
    return values, positions


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


class _Runs:
    """The runs of equal elements, or of equal slices along `axis`, once they are sorted."""

    def __init__(
        self,
        operation: str,
        x: Operand,
        positions: bool,
        axis: int | None = None,
        equal_nan: bool = False,
    ) -> None:
        self._space = space = eager_for(operation, x)
        own = space.array(x)
        if axis is None:
            self._axis, self._shape = 0, own.shape
            wanted: tuple[Sorted, ...] = ("values", "positions") if positions else ("values",)
            self._sorted, *order = _sorted(operation, own, None, False, wanted)
            self._order = order[0] if order else None
        else:
            self._axis = normalize_axis_index(axis, own.ndim)
            self._shape = (own.shape[self._axis],)
            slices = shapes.moveaxis(own, self._axis, 0)
            columns = list(slices.reshape(len(slices), math.prod(slices.shape[1:])).T)
            self._order = _order_by(columns[::-1], 0) if columns else space.arange(len(slices))
            self._sorted = slices[self._order]

        later, earlier = self._sorted[1:], self._sorted[:-1]
        differs = later != earlier
        if axis is not None:
            differs = reductions.any(differs, tuple(range(1, differs.ndim)))
        elif equal_nan and KIND[own.dtype] in "fc":
            differs = differs & ~elementwise.isnan(earlier)
        first = space.full((min(len(self._sorted), 1),), np.asarray(True))
        self._opens = space.concatenate([first, differs], 0)
        self._starts = space.compress(operation, self._opens)

    def values(self) -> Array:
        return shapes.moveaxis(self._sorted[self._starts], 0, self._axis)

    def indices(self) -> Array:
        assert self._order is not None
        return self._order[self._starts]

    def inverse(self) -> Array:
        assert self._order is not None
        space = self._space
        runs = space.cumulative("add", space.cast(self._opens, dtypes.int64), 0) - 1
        made = space.full(runs.shape, np.zeros((), np.int64))
        if made.size:
            space.scatter("set", made, range(1), self._order, runs, distinct=True)
        return space.reshape(made, self._shape)

    def counts(self) -> Array:
        end = self._space.full((1,), np.asarray(len(self._sorted), np.int64))
        return self._space.concatenate([self._starts, end], 0)[1:] - self._starts


def unique_values(x: Operand, /) -> Array:
    """Waits for `x`, and returns its distinct elements in rising order. Each NaN is distinct."""
    return _Runs("unique_values", x, positions=False).values()


def unique_counts(x: Operand, /) -> UniqueCountsResult:
    """Returns `unique_values`, and how often each occurs."""
    runs = _Runs("unique_counts", x, positions=False)
    return UniqueCountsResult(runs.values(), runs.counts())


def unique_inverse(x: Operand, /) -> UniqueInverseResult:
    """Returns `unique_values`, and the index among them of each element of `x`."""
    runs = _Runs("unique_inverse", x, positions=True)
    return UniqueInverseResult(runs.values(), runs.inverse())


def unique_all(x: Operand, /) -> UniqueAllResult:
    """Returns `unique_values` with their first indices, the inverse indices and the counts."""
    runs = _Runs("unique_all", x, positions=True)
    return UniqueAllResult(runs.values(), runs.indices(), runs.inverse(), runs.counts())


def unique(
    x: Operand,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    """Returns the distinct elements or slices in rising order, in a tuple if more is asked for.

    It waits for `x`, which decides the shapes, and so it cannot be traced.
    """
    own = eager_for("unique", x).array(x)
    if axis is not None and own.ndim == 1 and axis in (0, -1):
        axis = None
    runs = _Runs("unique", own, return_index or return_inverse, axis, equal_nan)
    asked = {runs.indices: return_index, runs.inverse: return_inverse, runs.counts: return_counts}
    more = [compute() for compute, wanted in asked.items() if wanted]
    return (runs.values(), *more) if more else runs.values()
