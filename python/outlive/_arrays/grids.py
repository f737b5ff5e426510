"""Arrays of evenly spaced numbers, of coordinates, and of classes."""

from __future__ import annotations

from typing import Literal

from .._base import dtypes
from .._base.calls import invalid, normalize_axis_index
from .._base.dtypes import KIND, DTypeLike
from .._device.array import Array, Operand
from .._device.device import Device
from .._spaces.dispatch import space_of
from . import elementwise, shapes
from .datatypes import result_type

__all__ = ["linspace", "meshgrid", "one_hot"]


def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: Device | None = None,
) -> Array:
    """Returns `num` evenly spaced numbers from `start` to `stop`.

    Ends that are arrays broadcast, behind a new first axis. Integers are rounded down.
    """
    space = space_of(start, stop, device=device)
    (count,) = shapes.extents_of(num)
    ends = [
        x if isinstance(x, Array) or type(x) in dtypes.WEAK else space.array(x)
        for x in (start, stop)
    ]
    natural = result_type(*ends, 0.0)  # type: ignore[arg-type]
    wide = dtypes.promote(natural, dtypes.float32)
    first, last = (space.array(each, wide) for each in ends)
    step = (last - first) / max(count - 1 if endpoint else count, 1)
    places = space.reshape(space.arange(count), (count, *[1] * step.ndim))
    points = places.astype(wide) * step + first
    if endpoint and count > 1:
        points = elementwise.where(places == count - 1, last, points)
    chosen = natural if dtype is None else dtypes.checked(dtype)
    if KIND[chosen] not in "iu":
        return space.array(points, chosen)
    truncated = points.astype(chosen)
    return truncated - (truncated > points)


def meshgrid(
    *arrays: Operand, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Array, ...]:
    """Returns a grid of coordinates for each of the vectors.

    With "xy" the first two axes are swapped. With `copy=False` the grids can only be read.
    """
    if indexing not in ("xy", "ij"):
        raise invalid(f'indexing is "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = []
    for x, axis in zip(arrays, axes, strict=True):
        own = space_of(*arrays).array(x)
        lines.append(own.reshape([own.size if each == axis else 1 for each in range(len(axes))]))
    grids = lines if sparse else shapes.broadcast_arrays(*lines)
    return tuple(each.copy() if copy else each for each in grids)


def one_hot(
    indices: Operand, /, num_classes: int, *, dtype: DTypeLike = dtypes.float32, axis: int = -1
) -> Array:
    """Adds an axis with a one at each index. An index that is no class gives zeros, as in JAX."""
    space = space_of(indices)
    own = space.array(indices)
    if KIND[own.dtype] not in "iu":
        raise invalid(f"the indices are integers, not {own.dtype}; use astype")
    place = normalize_axis_index(axis, own.ndim + 1)
    shape = shapes.extents_of((num_classes, *[1] * (own.ndim - place)))
    classes = space.reshape(space.arange(shape[0]), shape)
    return (shapes.expand_dims(own, place) == classes).astype(dtype)
