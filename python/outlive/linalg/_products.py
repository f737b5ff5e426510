"""Products and diagonals, which are made of ordinary operations and so can be traced."""

from __future__ import annotations

import operator

from .._arrays import diagonals, elementwise, products, shapes
from .._base.calls import called, invalid, named, normalize_axis_index
from .._base.dtypes import DTypeLike
from .._device.array import Array, Operand
from .._spaces.dispatch import eager_for, space_of
from ._batch import matrices
from ._solves import inv

__all__ = ["cross", "diagonal", "matrix_power", "outer", "trace"]


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """Returns the cross products of vectors of three along `axis`. The other axes broadcast."""
    space = space_of(x1, x2)
    given = space.array(x1), space.array(x2)
    a, b = (shapes.moveaxis(x, normalize_axis_index(axis, x.ndim), -1) for x in given)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise invalid(f"axis {axis} of {given[0].shape} and {given[1].shape} must have 3 elements")
    elementwise.broadcast_shapes("cross", a.shape, b.shape)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return shapes.stack(parts, axis)


def outer(x1: Operand, x2: Operand, /) -> Array:
    """Returns the outer product of two vectors."""
    space = space_of(x1, x2)
    a, b = space.array(x1), space.array(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise invalid(f"it needs two vectors, not the shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def diagonal(x: Operand, /, *, offset: int = 0) -> Array:
    """Returns a copy of a diagonal of the last two axes."""
    return diagonals.diagonal(matrices(x), offset, -2, -1)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """Returns the sum along a diagonal of the last two axes."""
    return diagonals.trace(matrices(x), offset, -2, -1, dtype)


def matrix_power(x: Operand, /, n: int) -> Array:
    """Raises a matrix to the power `n`, by repeated squaring.

    A negative power is one of the inverse, and cannot be traced.
    """
    base = matrices(x, square=True)
    if not hasattr(n, "__index__"):
        raise TypeError(named(f"the power is an integer, not {n!r}"))
    power = operator.index(n)
    if power < 0:
        eager_for(f"{called()} to a negative power")
        base, power = inv(base), -power
    if power == 0:
        places = space_of(base).arange(base.shape[-1])
        return shapes.broadcast_to(places[:, None] == places, base.shape).astype(base.dtype)
    result = base.copy() if power == 1 else base
    for digit in f"{power:b}"[1:]:
        result = result @ result
        if digit == "1":
            result = result @ base
    return result
