"""Running sums and products. Each element is combined pairwise, as `sum` is in `exact`."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .._base import dtypes
from .._base.calls import normalize_axis_index
from .._base.dtypes import KIND, DTypeLike
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space
from . import reductions

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


def _running(
    operation: str,
    combiner: Literal["add", "multiply"],
    x: Operand,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool = False,
) -> Array:
    space = space_of(x)
    own = space.array(x)
    if axis is None and own.ndim > 1 and operation.startswith("cumulative"):
        raise InvalidArgumentError(f"{operation}: the shape {own.shape} needs an axis")
    if axis is None or own.ndim == 0:
        own = own.ravel()
    axis = normalize_axis_index(axis or 0, own.ndim)
    chosen = reductions.widest(own.dtype) if dtype is None else dtypes.checked(dtype)
    if chosen in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{operation} does not take {chosen}; use astype")

    terms = space.array(own, chosen)
    if KIND[chosen] == "c":
        made = _by_doubling(space, combiner, terms, axis)
    elif KIND[chosen] == "b":
        deciding = terms if combiner == "add" else ~terms
        seen = space.cumulative("add", space.cast(deciding, dtypes.int64), axis)
        made = seen > 0 if combiner == "add" else seen == 0
    else:
        made = space.cumulative(combiner, terms, axis)
    if not include_initial:
        return made
    shape = (*own.shape[:axis], 1, *own.shape[axis + 1 :])
    initial = space.full(shape, np.asarray(int(combiner == "multiply"), chosen))
    return space.concatenate([initial, made], axis)


def _by_doubling(space: Space, combiner: str, terms: Array, axis: int) -> Array:
    """For complex numbers, which have no kernel. Each pass doubles the reach of an element."""
    made, extent, reach = terms.copy(), terms.shape[axis], 1
    while reach < extent:
        earlier = space.slice(made, axis, range(extent - reach))
        later = space.slice(made, axis, range(reach, extent))
        space.write(later, space.apply(combiner, [earlier, later], later.shape))
        reach *= 2
    return made


def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Returns the running sums along `axis`. With `include_initial` they start with a 0.

    Each element is combined pairwise, so it has the same bits on every device and for every length.
    """
    return _running("cumulative_sum", "add", x, axis, dtype, include_initial)


def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Returns the running products along `axis`. With `include_initial` they start with a 1."""
    return _running("cumulative_prod", "multiply", x, axis, dtype, include_initial)


def cumsum(x: Operand, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """Returns the running sums along `axis`, or else those of the flattened array."""
    return _running("cumsum", "add", x, axis, dtype)


def cumprod(x: Operand, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """Returns the running products along `axis`, or else those of the flattened array."""
    return _running("cumprod", "multiply", x, axis, dtype)
