"""Primitives as a device's commands, which are submitted at once or join the open job."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.dtypes import DType, HostArray, Shape
from .._base.strides import after_broadcast, after_reshape, after_slice, row_major, without
from .._device.array import Array, Element
from . import reducers
from .loops import Reducer, map_loop, primitive_function, reduction_loop
from .rows import EagerRows
from .space import ElementFunction, Reduction

# What a reduction of no elements gives. The others are refused.
_OF_NOTHING = {"sum": 0, "prod": 1, "mean": math.nan, "logsumexp": -math.inf}

# The runtime cannot tell that strided writes of more runs than this cover an array.
_MAX_TRACKED_RUNS = 1 << 16


class Eager(EagerRows):
    def element(self, x: Array) -> Array:
        made = self.cast(x, x.dtype)
        made.__class__ = Element
        return made

    def adopt(self, x: Array) -> Array:
        x._usable()
        return x

    def arange(self, count: int) -> Array:
        loop = map_loop(_arange, dtypes.int64)
        return self.wrap(loop.issue(self.session, self.draft, (count,), [_core.Counter((1,))])[0])

    def apply(self, operation: str, operands: Sequence[Array | HostArray], shape: Shape) -> Array:
        return self.map(primitive_function(operation), operands, shape)

    def map(
        self, function: ElementFunction, operands: Sequence[Array | HostArray], shape: Shape
    ) -> Array:
        loop = map_loop(function, *(x.dtype for x in operands))
        given = [x._usable() if isinstance(x, Array) else dtypes.scalar(x) for x in operands]
        return self.wrap(loop.issue(self.session, self.draft, shape, given)[0])

    def reduce(self, reduction: Reduction, x: Array, axes: Shape, dtype: DType) -> Array:
        count = math.prod(x.shape[axis] for axis in axes)
        if count == 0:
            return self.full(without(x.shape, axes), np.asarray(_OF_NOTHING[reduction], dtype))
        if x.dtype in dtypes.EIGHT_BIT_FLOATS:  # No tape has them.
            x = self.cast(x, dtype)
        if reduction == "mean":
            return self._fold(reducers.mean(dtype), x, axes, divisor=_real_number(count, dtype))
        if reduction == "logsumexp":
            return self._fold(reducers.exponential(reduction, dtype), x, axes)
        if reduction in ("argmax", "argmin"):
            return self._fold(reducers.position(reduction, dtype), x, axes, with_positions=True)
        return self._fold(reducers.plain(reduction, dtype), x, axes)

    def spread(
        self, name: Literal["var", "std"], x: Array, axes: Shape, dtype: DType, divisor: float
    ) -> Array:
        """In one pass, where a trace makes two."""
        if any(x.shape[axis] == 0 for axis in axes):
            return self.full(without(x.shape, axes), np.asarray(math.nan, dtypes.real_part(dtype)))
        return self._fold(reducers.spread(name, dtype), x, axes, _real_number(divisor, dtype))

    def softmax(self, x: Array, axis: int, logarithm: bool) -> Array:
        name = "log_softmax" if logarithm else "softmax"
        return self._fold(reducers.exponential(name, x.dtype), x, (axis,))

    def _fold(
        self,
        reducer: Reducer,
        x: Array,
        axes: Shape,
        divisor: HostArray | None = None,
        with_positions: bool = False,
    ) -> Array:
        """A position counts over `axes` in row-major order."""
        operands: list[_core.View | _core.Counter] = [x._usable()]
        if with_positions:
            steps = dict(zip(axes, row_major(tuple(x.shape[i] for i in axes)), strict=True))
            operands.append(_core.Counter([steps.get(axis, 0) for axis in range(x.ndim)]))
        finishing = [] if divisor is None else [divisor]
        loop = reduction_loop(
            reducer, (x.dtype, dtypes.int64)[: len(operands)], tuple(n.dtype for n in finishing)
        )
        numbers = [dtypes.scalar(n) for n in finishing]
        return self.wrap(loop.issue(self.session, self.draft, x.shape, axes, operands, numbers)[0])

    def reshape(self, x: Array, shape: Shape) -> Array:
        strides = after_reshape(x.shape, x._view.strides, shape)
        if strides is None:
            return self.reshape(self.cast(x, x.dtype), shape)
        return x._window(shape, strides)

    def permute(self, x: Array, order: Shape) -> Array:
        shape, strides = x.shape, x._view.strides
        return x._window(tuple(shape[i] for i in order), tuple(strides[i] for i in order))

    def broadcast(self, x: Array, shape: Shape) -> Array:
        return x._window(shape, after_broadcast(x.shape, x._view.strides, shape))

    def slice(self, x: Array, axis: int, places: range) -> Array:
        shape, strides = (*x.shape[:axis], len(places), *x.shape[axis + 1 :]), x._view.strides
        shift = places.start * strides[axis]
        return x._window(shape, after_slice(strides, axis, places), shift)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        made = self.empty((*before, sum(x.shape[axis] for x in parts), *after), parts[0].dtype)
        if self.draft is not None and math.prod(before) > _MAX_TRACKED_RUNS:
            self.write(made, np.zeros((), made.dtype))  # So that the job stays replayable.
        at = 0
        for part in parts:
            self.write(self.slice(made, axis, range(at, at + part.shape[axis])), part)
            at += part.shape[axis]
        return made

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        return self.wrap(
            _core.gather(self.session, self.draft, x._usable(), indices._usable(), axis)
        )

    def matmul(self, a: Array, b: Array) -> Array:
        product = _core.multiply(self.session, self.draft, a._usable(), b._usable())
        if product is not None:
            return self.wrap(product)
        return self.einsum("...ij,...jk->...ik", [a, b])

    def einsum(self, subscripts: str, operands: Sequence[Array]) -> Array:
        shape = _core.einsum_shape(subscripts, [x.shape for x in operands])
        made = self.empty(shape, operands[0].dtype)
        views = [x._usable() for x in operands]
        self.issue("tensor::Einsum", subscripts=subscripts, operands=views, to=made)
        return made


def _arange(position: Array) -> Array:
    return position


def _real_number(value: float, dtype: DType) -> HostArray:
    return np.asarray(value, dtypes.real_part(reducers.accumulator(dtype)))
