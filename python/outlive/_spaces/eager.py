"""Primitives as a device's commands, which are submitted at once or join the open job."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.dtypes import CODE, KIND, DType, HostArray, Shape
from .._base.strides import after_broadcast, after_reshape, after_slice
from .._device.array import Array, Element
from .rows import EagerRows
from .space import Reduction

_COMBINING = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_REDUCING = {"sum": "add", "prod": "multiply", "max": "max", "min": "min"}

# The runtime cannot tell that strided writes of more runs than this cover an array.
_MAX_TRACKED_RUNS = 1 << 16


class Eager(EagerRows):
    # `_tracing.planned` puts "gather" here.
    planned: ClassVar[dict[str, Callable[..., Array]]] = {}

    def element(self, x: Array) -> Array:
        made = self.cast(x, x.dtype)
        made.__class__ = Element
        return made

    def adopt(self, x: Array) -> Array:
        x._usable()
        return x

    def arange(self, count: int) -> Array:
        return self.apply("arange", [np.zeros((), np.int64)], dtypes.int64, (count,))

    def apply(
        self, operation: str, operands: Sequence[Array | HostArray], result: DType, shape: Shape
    ) -> Array:
        given = [x._usable() if isinstance(x, Array) else dtypes.scalar(x) for x in operands]
        dtype, code = CODE[operands[0].dtype], _core.Operation[operation]
        return self.wrap(
            _core.elementwise(self.session, self.draft, code, dtype, CODE[result], shape, given)
        )

    def reduce(self, reduction: Reduction, x: Array, axes: Shape) -> Array:
        kept = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
        count = math.prod(x.shape[axis] for axis in axes)
        if reduction in ("mean", "logsumexp") and x.dtype.itemsize == 2:
            wide = self.reduce(reduction, self.cast(x, dtypes.float32), axes)
            return self.cast(wide, x.dtype)
        if reduction == "mean":
            return self._combine("divide", self.reduce("sum", x, axes), count)
        if reduction in _REDUCING and KIND[x.dtype] in "fc":
            made = self.empty(kept, x.dtype)
            operation = _REDUCING[reduction]
            self.issue("tensor::Reduce", source=x, to=made, axes=axes, operation=operation)
            return made
        others = tuple(axis for axis in range(x.ndim) if axis not in axes)
        rows = self.reshape(self.permute(x, others + axes), (math.prod(kept), count))
        if reduction == "logsumexp":
            return self.reshape(self._logsumexp(rows), kept)
        if reduction == "argmax":
            return self.reshape(self._argmax(rows), kept)
        if count == 0:
            return self.full(kept, np.asarray(reduction == "prod", x.dtype))
        return self.reshape(self._halve(_COMBINING[reduction], rows), kept)

    def _combine(self, operation: str, a: Array, b: Array | float) -> Array:
        other = b if isinstance(b, Array) else np.asarray(b, a.dtype)
        comparing = "equal" in operation or "less" in operation
        return self.apply(operation, [a, other], dtypes.bool_ if comparing else a.dtype, a.shape)

    def _halve(self, operation: str, rows: Array) -> Array:
        """No library reduces integers, and their order does not matter."""
        if rows.shape[1] == 1:
            return self.cast(rows, rows.dtype)
        while (count := rows.shape[1]) > 1:
            half = count // 2
            left, right = (self.slice(rows, 1, range(at, at + half)) for at in (0, half))
            paired = self._combine(operation, left, right)
            if count % 2:
                first = self.slice(paired, 1, range(1))
                odd = self.slice(rows, 1, range(count - 1, count))
                self.write(first, self._combine(operation, first, odd))
            rows = paired
        return rows

    def _peaks(self, rows: Array) -> Array:
        return self.reshape(self.reduce("max", rows, (1,)), (rows.shape[0], 1))

    def _logsumexp(self, rows: Array) -> Array:
        dtype, column = rows.dtype, (rows.shape[0], 1)
        if rows.shape[1] == 0:
            return self.full(column, np.asarray(-math.inf, dtype))
        peaks = self._peaks(rows)
        finite = self._combine("less", self.apply("absolute", [peaks], dtype, column), math.inf)
        shift = self.apply("where", [peaks, np.zeros((), dtype), finite], dtype, column)
        terms = self.apply("exp", [self._combine("subtract", rows, shift)], dtype, rows.shape)
        total = self.reshape(self.reduce("sum", terms, (1,)), column)
        return self._combine("add", self.apply("log", [total], dtype, column), shift)

    def _argmax(self, rows: Array) -> Array:
        found = self._combine("equal", rows, self._peaks(rows))
        found = self._combine("maximum", found, self._combine("not_equal", rows, rows))
        count = rows.shape[1]
        choices: list[Array | HostArray] = [self.arange(count), np.asarray(count, np.int64), found]
        return self._halve("minimum", self.apply("where", choices, dtypes.int64, rows.shape))

    def softmax(self, x: Array, axis: int, logarithm: bool) -> Array:
        y = self.empty(x.shape, x.dtype)
        self.issue("dnn::Softmax", x=x, y=y, axis=axis, log=logarithm)
        return y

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
        return self.contiguous(self.planned["gather"](self, x, indices, axis))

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
