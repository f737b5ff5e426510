"""Counting the elements that fall into each bin."""

from __future__ import annotations

import operator

import numpy as np

from .._base import dtypes
from .._base.dtypes import KIND, DType
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.space import Space
from . import elementwise, searching

__all__ = ["bincount", "histogram"]


def _weights(operation: str, space: Space, weights: Operand | None, x: Array) -> Array | None:
    if weights is None:
        return None
    own = space.array(weights)
    if own.shape != x.shape:
        raise InvalidArgumentError(f"{operation}: {x.shape} cannot have weights of {own.shape}")
    return own.ravel()


def _totals(space: Space, slots: Array, count: int, weights: Array | None) -> Array:
    """For each of `count` slots, how often it is named, or the sum of the weights that go there."""
    if weights is None:
        # A GPU counts far faster in 32 bits.
        one = np.ones((), np.int32 if slots.size < 2**31 else np.int64)
        weights = space.broadcast(space.full((), one), slots.shape)
    made = space.full((count,), np.zeros((), weights.dtype))
    if slots.size:
        space.scatter("add", made, range(1), slots, weights)
    return made


def bincount(
    x: Operand, /, weights: Operand | None = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """Counts how often each integer from 0 up occurs, or sums its weights in float64.

    With a `length`, which a trace needs, the result has that many elements and other integers are
    left out. Otherwise it waits for `x`.
    """
    space = space_of(x, weights)
    own = space.array(x)
    if own.ndim != 1:
        raise InvalidArgumentError(f"bincount counts in a vector, not in {own._type()}")
    if KIND[own.dtype] not in "biu" and not (isinstance(x, list | tuple) and own.size == 0):
        raise UnsupportedError(f"bincount takes integers, not {own.dtype}; use astype")
    if min(operator.index(minlength), operator.index(length or 0)) < 0:
        raise InvalidArgumentError("bincount: a length cannot be negative")
    slots = space.array(own, dtypes.int64)
    if length is not None:
        slots = elementwise.where((slots < 0) | (slots > length), length, slots)
    elif not isinstance(space, Eager):
        raise UnsupportedError("bincount needs a `length` in a trace, since that is its shape")
    elif slots.size and (least := int(slots.min())) < 0:
        raise InvalidArgumentError(f"bincount cannot count {least}, which is negative")
    else:
        length = max(minlength, int(slots.max()) + 1 if slots.size else 0)

    given = _weights("bincount", space, weights, own)
    if given is not None and KIND[given.dtype] == "c":
        raise UnsupportedError(f"bincount does not take weights of {given.dtype}")
    terms = None if given is None else space.array(given, dtypes.float64)
    totals = _totals(space, slots, length + 1, terms)[:-1]
    return space.array(totals, dtypes.int64 if given is None else dtypes.float64)


def histogram(
    x: Operand,
    /,
    bins: int | Operand = 10,
    range: tuple[float, float] | None = None,  # noqa: A002
    density: bool = False,
    weights: Operand | None = None,
) -> tuple[Array, Array]:
    """Returns the count in each bin, and the edges. `bins` is their number, or those edges.

    A bin holds its lower edge, and the last holds both. Outside a trace, it waits to check edges
    that come from the device: those in an Array, or the least and greatest of `x`.
    """
    space = space_of(x, bins, weights)
    own = space.array(x)
    if KIND[own.dtype] == "c" or own.dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"histogram does not take {own.dtype}")
    given = _weights("histogram", space, weights, own)
    stand_ins = {dtypes.bool_: dtypes.uint8, dtypes.bfloat16: dtypes.float32}
    samples = space.array(own.ravel(), stand_ins.get(own.dtype))
    edges = _edges(space, samples, bins, range)

    # The first slot and the last take what is in no bin.
    slots = searching.searchsorted(edges, samples, "right")
    slots = elementwise.where(samples == edges[-1:], len(edges) - 1, slots)
    terms = None if given is None else space.array(given, _summed_in(given.dtype))
    totals = _totals(space, slots, len(edges) + 1, terms)[1:-1]
    counts = space.array(totals, dtypes.int64 if given is None else given.dtype)
    if density:
        widths = space.array(edges[1:] - edges[:-1], dtypes.float64)
        return counts / widths / counts.sum(), edges
    return counts, edges


def _summed_in(dtype: DType) -> DType:
    return {"f": dtypes.float64, "c": dtypes.complex128}.get(KIND[dtype], dtypes.int64)


def _edges(
    space: Space, samples: Array, bins: int | Operand, ends: tuple[float, float] | None
) -> Array:
    if isinstance(bins, str):
        raise UnsupportedError(f"histogram takes a number of bins or their edges, not {bins!r}")
    if isinstance(bins, Array) and bins.ndim:
        edges = space.array(bins)
        if edges.ndim > 1 or edges.size == 0:
            raise InvalidArgumentError(f"histogram: the edges are a vector, not {edges._type()}")
        if isinstance(space, Eager) and (edges[1:] < edges[:-1]).any():
            raise InvalidArgumentError("histogram: the edges must rise")
        return edges

    def from_numpy(seen: list[Array], ends: tuple[float, float] | None) -> Array:
        known = np.array([each.item() for each in seen], samples.dtype)
        try:
            return space.array(np.histogram_bin_edges(known, np.asarray(bins), ends))
        except ValueError as error:
            raise InvalidArgumentError(f"histogram: {error}") from None

    if np.ndim(bins) or ends is not None or samples.size == 0:
        return from_numpy([], ends)
    low, high = samples.min(), samples.max()
    if isinstance(space, Eager):
        return from_numpy([low, high], None)

    # As NumPy's `linspace` computes them.
    count = operator.index(bins)  # type: ignore[arg-type]
    if count < 1:
        raise InvalidArgumentError(f"histogram cannot have {count} bins")
    dtype = samples.dtype if KIND[samples.dtype] == "f" else dtypes.float64
    low, high = space.array(low, dtype), space.array(high, dtype)
    margin = space.array(low == high, dtype) / 2
    low, high = low - margin, high + margin
    starts = space.cast(space.arange(count), dtype) * ((high - low) / count) + low
    return space.concatenate([starts, space.reshape(high, (1,))], 0)
