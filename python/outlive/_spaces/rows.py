"""The eager primitives that order or move the elements of whole rows."""

from __future__ import annotations

import math

from .. import _core
from .._base import dtypes
from .._base.dtypes import Shape
from .._device.array import Array
from .._device.commands import Commands
from .._device.job import refuse_in_block
from .space import Combiner, Sorted, Space, Update


class EagerRows(Commands, Space):
    def _packed(self, x: Array, shape: Shape) -> _core.View:
        """Its elements in row-major order, which are a copy unless they lie so."""
        return self.reshape(self.contiguous(x), shape)._usable()

    def sort(
        self, x: Array, axis: int, descending: bool, count: int, wanted: tuple[Sorted, ...]
    ) -> list[Array]:
        last = x.ndim - 1
        moved = self.permute(x, (*range(axis), *range(axis + 1, x.ndim), axis))
        rows = math.prod(moved.shape[:-1])
        made = {
            name: self.empty((rows, count), x.dtype if name == "values" else dtypes.int64)
            for name in wanted
        }
        views = {name: each._usable() for name, each in made.items()}
        source = self._packed(moved, (rows, x.shape[axis]))
        _core.sort(
            self.session,
            self.draft,
            descending,
            source,
            views.get("values"),
            views.get("positions"),
        )
        shape, back = (*moved.shape[:-1], count), (*range(axis), last, *range(axis, last))
        return [self.permute(self.reshape(each, shape), back) for each in made.values()]

    def cumulative(self, combiner: Combiner, x: Array, axis: int) -> Array:
        lines = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
        made = self.empty(lines, x.dtype)
        _core.scan(self.session, self.draft, combiner, self._packed(x, lines), made._usable())
        return self.reshape(made, x.shape)

    def search(self, rising: Array, queries: Array, after_equals: bool) -> Array:
        """As `searchsorted`, of arrays with one dtype."""
        made = self.empty(queries.shape, dtypes.int64)
        views = (self.contiguous(each)._usable() for each in (rising, queries, made))
        _core.search_sorted(self.session, self.draft, after_equals, *views)
        return made

    def compress(self, operation: str, mask: Array, x: Array | None = None) -> Array:
        """The elements of `x` where `mask`, of its shape, is true; or else their flat positions.

        It waits for their number.
        """
        refuse_in_block(self.device, operation)
        dtype = dtypes.int64 if x is None else x.dtype
        if mask.size == 0:
            return self.empty((0,), dtype)
        chosen = self.contiguous(mask)._usable()
        counts = self.wrap(_core.count_true(self.session, chosen))
        total = self.download(counts._window((), (), counts.size - 1))
        source = None if x is None else self.contiguous(x)._usable()
        made = self.empty((int(total.result()),), dtype)
        _core.compress(self.session, chosen, counts._view, source, made._view)
        return made

    def scatter(
        self,
        update: Update,
        into: Array,
        axes: range,
        indices: Array,
        updates: Array,
        distinct: bool = False,
    ) -> None:
        """Here a negative index counts from the end."""
        at = axes.start
        into = self.permute(into, (*axes, *range(at), *range(axes.stop, into.ndim)))
        updates = self.permute(updates, (at, *range(at), *range(at + 1, updates.ndim)))
        if updates._base is into._base:
            updates = self.cast(updates, updates.dtype)
        if indices._base is into._base or not indices._view.contiguous:
            indices = self.cast(indices, indices.dtype)
        _core.scatter(
            self.session,
            self.draft,
            update,
            into._usable(),
            len(axes),
            indices._usable(),
            updates._usable(),
            distinct,
        )
