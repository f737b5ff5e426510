"""Batches of matrices, as the solver's commands take them."""

from __future__ import annotations

import math

from .._arrays import elementwise, shapes
from .._base import dtypes
from .._base.calls import called, invalid, note_command
from .._base.dtypes import DType, Shape
from .._device.array import Array, Operand
from .._spaces.dispatch import eager_for, space_of
from .._spaces.eager import Eager


def matrices(x: Operand, square: bool = False) -> Array:
    """`x` as an array, whose last two axes are checked."""
    own = space_of(x).array(x)
    if own.ndim < 2 or (square and own.shape[-1] != own.shape[-2]):
        raise invalid(f"it needs {'square ' * square}matrices, not the shape {own.shape}")
    return own


class Batch:
    """The operands of one call in one dtype, with their leading axes folded into one."""

    def __init__(self, a: Operand, *others: Operand, square: bool = True) -> None:
        self.name = called()
        self.space: Eager = eager_for(self.name, a, *others)
        given = [self.space.array(each) for each in (a, *others)]
        self.dtype = dtypes.for_libraries(*(each.dtype for each in given))
        self.a, *self.others = (self.space.array(each, self.dtype) for each in given)
        shape = matrices(self.a, square).shape
        self.rows, self.columns = shape[-2:]
        for b in self.others:
            if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != self.rows:
                raise invalid(f"the shapes {shape} and {b.shape} do not fit")
        leading = (each.shape[:-2] for each in given)
        self.leading = elementwise.broadcast_shapes(self.name, *leading)

    def new(self, *shape: int, dtype: DType | None = None) -> Array:
        return self.space.empty((*self.leading, *shape), dtype or self.dtype)

    def fold(self, x: Array | None, rank: int = 2) -> Array | None:
        """A vector among matrices serves the whole batch."""
        if x is None or not self.leading:
            return x
        own: Shape = x.shape[-rank:]
        whole = shapes.broadcast_to(x, (*self.leading, *own))
        return self.space.reshape(whole, (math.prod(self.leading), *own))

    def issue(self, command: str, **fields: object) -> None:
        note_command(self.space.device, command, self.name)
        self.space.issue(command, **fields)

    def solve(self, command: str, **fields: object) -> Array:
        b = self.others[0]
        rank = min(b.ndim, 2)
        x = self.new(*b.shape[-rank:])
        self.issue(command, b=self.fold(b, rank), x=self.fold(x, rank), **fields)
        return x


def triangle(lower: bool) -> str:
    return "lower" if lower else "upper"
