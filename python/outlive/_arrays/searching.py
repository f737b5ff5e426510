"""Where elements are: those that are true, and the places of numbers among sorted ones."""

from __future__ import annotations

from typing import Literal

from .._base import dtypes
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import eager_for, space_of
from .._spaces.eager import Eager
from .._spaces.space import Space
from . import elementwise

__all__ = ["flatnonzero", "nonzero", "searchsorted"]


def flatnonzero(x: Operand, /) -> Array:
    """Returns the flat indices of what is not zero. It waits for `x`, and cannot be traced."""
    space = eager_for("flatnonzero", x)
    return space.compress("flatnonzero", space.array(x, dtypes.bool_))


def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """Returns the indices of what is not zero, by axis. It waits for `x`, and cannot be traced."""
    return coordinates("nonzero", x)


def coordinates(operation: str, x: Operand) -> tuple[Array, ...]:
    space = eager_for(operation, x)
    mask = space.array(x, dtypes.bool_)
    if mask.ndim == 0:
        raise InvalidArgumentError(f"{operation} needs an array with at least one axis")
    rest, found = space.compress(operation, mask), []
    for extent in mask.shape[:0:-1]:
        found.append(rest % extent)
        rest = rest // extent
    return rest, *reversed(found)


def searchsorted(
    x1: Operand,
    x2: Operand,
    /,
    side: Literal["left", "right"] = "left",
    sorter: Operand | None = None,
) -> Array:
    """Returns where each of `x2` belongs in the rising vector `x1`, to that `side` of equals."""
    space = space_of(x1, x2, sorter)
    rising, queries = space.array(x1), space.array(x2)
    if side not in ("left", "right"):
        raise InvalidArgumentError(f"searchsorted: side is 'left' or 'right', not {side!r}")
    if rising.ndim != 1:
        raise InvalidArgumentError(f"searchsorted searches a vector, not {rising._type()}")
    if sorter is not None:
        order = space.array(sorter)
        if order.shape != rising.shape or KIND[order.dtype] not in "iu":
            raise InvalidArgumentError(
                f"searchsorted: a sorter of {order._type()} cannot order {rising._type()}"
            )
        rising = rising[order]
    dtype = dtypes.promote(rising.dtype, queries.dtype)
    if KIND[dtype] == "c" or dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"searchsorted does not take {dtype}")
    rising, queries = space.array(rising, dtype), space.array(queries, dtype)
    if isinstance(space, Eager):
        return space.search(rising, queries, side == "right")
    return space.reshape(_bisected(space, rising, queries.ravel(), side == "right"), queries.shape)


def _bisected(space: Space, rising: Array, queries: Array, after_equals: bool) -> Array:
    """A binary search with its steps written out, which the compiler makes one kernel of."""
    low, count = space.full(queries.shape, dtypes.on_host(0)), len(rising)
    if count == 0 or queries.size == 0:
        return low

    def step(reach: int) -> Array:
        # The bounds change nothing, and show the compiler that the index needs no check.
        seen = space.gather(rising, elementwise.clip(low + (reach - 1), 0, len(rising) - 1), 0)
        before = seen <= queries if after_equals else seen < queries
        if KIND[rising.dtype] == "f":
            past_numbers = elementwise.isnan(queries)
            before |= past_numbers if after_equals else past_numbers & ~elementwise.isnan(seen)
        return elementwise.where(before, low + reach, low)

    while count > 1:
        low = step(count // 2)
        count -= count // 2
    return step(1)
