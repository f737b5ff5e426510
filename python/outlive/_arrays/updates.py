"""Assignment to part of an array, and `at`. Each costs what its updates cost."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._base import dtypes
from .._base.calls import invalid
from .._base.dtypes import KIND, HostArray, Shape
from .._base.errors import UnsupportedError
from .._base.strides import overlaps_itself
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.space import Space, Update, arrays_in
from . import elementwise, indexing, shapes


def put(x: Array, key: Any, value: Operand) -> None:
    if x._form != "array":
        raise UnsupportedError(
            "a number cannot be written to, and `a[i]` is a copy of one; `a[i, ...]` is a view"
        )
    space = space_of(x, value, key)
    if x.sealed and isinstance(space, Eager):  # A trace learns only at each call what it writes to.
        raise invalid("a sealed array cannot be written; write to a copy() of it")
    _update(space, "set", space.array(x), key, value)


class At:
    """What `Array.at` gives. Several values for one place take effect in their order."""

    def __init__(self, x: Array, key: Any = ...) -> None:
        self._x = x
        self._key = key

    def __getitem__(self, key: Any) -> At:
        return At(self._x, key)

    def set(self, value: Operand) -> Array:
        return self._changed("set", value)

    def add(self, value: Operand) -> Array:
        return self._changed("add", value)

    def multiply(self, value: Operand) -> Array:
        return self._changed("multiply", value)

    def max(self, value: Operand) -> Array:
        return self._changed("maximum", value)

    def min(self, value: Operand) -> Array:
        return self._changed("minimum", value)

    def _changed(self, update: Update, value: Operand) -> Array:
        space = space_of(self._x, value, self._key)
        own = space.array(self._x)
        if update != "set" and own.dtype in dtypes.EIGHT_BIT_FLOATS:
            wide = At(space.cast(own, dtypes.float32), self._key)
            return space.cast(wide._changed(update, space.array(value, own.dtype)), own.dtype)
        if KIND[own.dtype] == "c" and update not in ("set", "add"):
            raise UnsupportedError(f"at[].{update} does not take {own.dtype}")
        if KIND[own.dtype] == "b":
            update = "maximum" if update == "add" else "minimum" if update == "multiply" else update
        made = space.cast(own, own.dtype)
        _update(space, update, made, self._key, value)
        return made


def _update(space: Space, update: Update, x: Array, key: Any, value: Operand) -> None:
    keys = key if isinstance(key, tuple) else (key,)
    if any(map(indexing.is_mask, keys)):
        value = space.array(value, x.dtype)
        if _update_where(space, update, x, keys, value):
            return
        if len(keys) == 1 and isinstance(space, Eager):
            mask = space.array(keys[0])
            indexing.check_mask(mask, x.shape, 0)
            places = space.compress("assignment by a mask", mask)
            _scatter(space, update, x, range(mask.ndim), places, value, distinct=True)
            return

    parts, together = indexing.parse(key, x.shape)
    window, picks = indexing.narrow(space, x, parts)
    if not picks:
        if update != "set":
            terms = _fitted(space.array(value, x.dtype), window.shape)
            value = getattr(elementwise, update)(window, terms)
        _write(space, window, value)
        return

    at = min(picks) if together else 0
    others = [axis for axis in range(window.ndim) if axis not in picks]
    order = (*others[:at], *picks, *others[at:])
    extents = [window.shape[axis] for axis in picks]
    shape = elementwise.broadcast_shapes("indexing", *(each.shape for each in picks.values()))
    if not together and not isinstance(space, Eager):
        _scatter_apart(space, update, window, picks, shape, value)
        return
    if len(picks) == 1 and isinstance(space, Eager):
        (flat,) = picks.values()  # Its kernel counts a negative index from the end itself.
    else:
        flat = indexing.flatten(space, list(picks.values()), extents, outside=math.prod(extents))
    if order != tuple(range(window.ndim)):
        window = space.permute(window, order)
    axes = range(at, at + len(picks))
    _scatter(space, update, window, axes, space.array(flat, dtypes.int64), value)


def _scatter_apart(
    space: Space,
    update: Update,
    into: Array,
    picks: dict[int, Array | HostArray],
    shape: Shape,
    value: Operand,
) -> None:
    """For a trace, where slices lie between the indices, whose `shape` then leads the value's.

    Those slices become indices too. Moving their axes away would make a plan copy all of `into`.
    """
    axes = range(min(picks), max(picks) + 1)
    between = [axis for axis in axes if axis not in picks]
    others = [into.shape[axis] for axis in range(into.ndim) if axis not in picks]
    updates = _fitted(space.array(value, into.dtype), (*shape, *others))
    updates = shapes.moveaxis(
        updates, range(len(shape)), range(axes.start, axes.start + len(shape))
    )
    every = {axis: x.reshape((*x.shape, *[1] * len(between))) for axis, x in picks.items()}
    for after, axis in enumerate(reversed(between)):
        every[axis] = space.arange(into.shape[axis]).reshape((-1, *[1] * after))
    extents = [into.shape[axis] for axis in axes]
    flat = indexing.flatten(space, [every[axis] for axis in axes], extents)
    _scatter(space, update, into, axes, flat, updates)


def _write(space: Space, to: Array, value: Operand) -> None:
    if isinstance(space, Eager) and overlaps_itself(to.shape, to._view.strides):
        raise invalid("a broadcast array can only be read, since its elements overlap")
    if isinstance(value, Array) and value._form != "number":
        space.write(to, _fitted(space.array(value), to.shape))
    elif arrays_in([value]):
        space.write(to, _fitted(space.array(value, to.dtype), to.shape))
    else:
        host: HostArray = dtypes.on_host(value, to.dtype)
        space.write(
            to, host if host.shape in ((), to.shape) else _fitted(space.array(host), to.shape)
        )


def _scatter(
    space: Space,
    update: Update,
    into: Array,
    axes: range,
    places: Array,
    value: Operand,
    distinct: bool = False,
) -> None:
    before, after = into.shape[: axes.start], into.shape[axes.stop :]
    updates = _fitted(space.array(value, into.dtype), (*before, *places.shape, *after))
    if updates.size == 0:
        return
    if into.size == 0:
        raise IndexError("every index is outside an axis of 0 elements")
    updates = space.reshape(updates, (*before, places.size, *after))
    space.scatter(update, into, axes, places.ravel(), updates, distinct)


def _update_where(
    space: Space, update: Update, x: Array, keys: tuple[Any, ...], value: Array
) -> bool:
    """Updates by one mask among slices and integers, if all its places get the same value.

    That needs no count of the places, so it does not wait, and can be traced. Returns whether it
    did so.
    """
    others = [i for i, each in enumerate(keys) if not _is_basic(each)]
    if len(others) > 1 or x.dtype in dtypes.EIGHT_BIT_FLOATS:
        return False
    (at,) = others
    mask, before, after = space.array(keys[at]), keys[:at], keys[at + 1 :]
    whole = (*before, *[slice(None)] * mask.ndim, *after)
    window, _ = indexing.narrow(space, x, indexing.parse(whole, x.shape)[0])

    def axes_of(side: tuple[Any, ...]) -> int:
        return sum(each is None or isinstance(each, slice) for each in side)

    open_before = any(each is ... for each in before)
    trailing = axes_of(after) if open_before else window.ndim - axes_of(before) - mask.ndim
    indexing.check_mask(mask, window.shape, window.ndim - trailing - mask.ndim)
    if any(extent != 1 for extent in value.shape[: max(value.ndim - trailing, 0)]):
        return False
    if isinstance(space, Eager) and space.job is None and window.size > 64 * mask.size:
        return False  # Waiting for the places costs less than a pass over all those slices.
    new = _fitted(value, window.shape[window.ndim - trailing :])
    if update != "set":
        new = getattr(elementwise, update)(window, new)
    chosen = space.reshape(mask, (*mask.shape, *[1] * trailing))
    space.write(window, elementwise.where(chosen, new, window))
    return True


def _is_basic(part: Any) -> bool:
    plain = part is None or part is ... or isinstance(part, slice | int | np.integer)
    return plain and not isinstance(part, bool)


def _fitted(value: Array, shape: Shape) -> Array:
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value[0, ...]
    return shapes.broadcast_to(value, shape)
