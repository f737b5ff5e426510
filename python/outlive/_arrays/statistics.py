"""Counts, and differences between neighbours."""

from __future__ import annotations

from .._base import dtypes
from .._base.calls import invalid, normalize_axis_index
from .._base.dtypes import KIND
from .._device.array import Array, Axes, Operand
from .._spaces.dispatch import space_of
from . import reductions, shapes

__all__ = ["count_nonzero", "diff"]


def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Counts the elements that are not zero, over `axis` or over all axes."""
    return reductions.sum(space_of(x).array(x, dtypes.bool_), axis, keepdims=keepdims)


def diff(
    x: Operand,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Array:
    """Subtracts from each element the one before it, `n` times over.

    For masks, it tells whether the two differ.
    """
    space = space_of(x, prepend, append)
    own = space.array(x)
    if n < 0:
        raise invalid(f"the order {n} is negative")
    if n == 0:
        return own
    place = normalize_axis_index(axis, own.ndim)
    if prepend is not None or append is not None:
        layer = (*own.shape[:place], 1, *own.shape[place + 1 :])
        parts = (space.array(each) for each in (prepend, own, append) if each is not None)
        own = shapes.concatenate([p if p.ndim else space.broadcast(p, layer) for p in parts], place)
    before = (slice(None),) * place
    for _ in range(n):
        later, earlier = own[(*before, slice(1, None))], own[(*before, slice(-1))]
        own = later != earlier if KIND[own.dtype] == "b" else later - earlier
    return own
