"""Images at another size, with the results of PyTorch's `interpolate`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._base import dtypes
from .._base.calls import invalid, named
from .._base.dtypes import KIND, HostArray, ShapeLike
from .._base.errors import UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space

__all__ = ["resize"]

Mode: TypeAlias = Literal["nearest", "nearest-exact", "linear", "bilinear", "trilinear"]

_SPATIAL_AXES = {"bilinear": 2, "trilinear": 3}


def resize(
    x: Operand,
    size: ShapeLike | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: Mode = "nearest",
    align_corners: bool = False,
) -> Array:
    """Resizes [batch, channels, spatial axes...] to a `size` or by a `scale`.

    It is PyTorch's `interpolate`, without antialiasing.

    "nearest" takes the pixel under each new pixel's first corner, and "nearest-exact" the one under
    its centre, or either if that is on a border. Both take any dtype. "linear" interpolates along
    each spatial axis, and is also called "bilinear" for two and "trilinear" for three. With
    `align_corners` the centres of the outermost pixels stay in place, and otherwise their outer
    edges do.
    """
    if mode not in get_args(Mode):
        raise invalid(f"the mode {mode!r} is none of {', '.join(get_args(Mode))}")
    space = space_of(x)
    own = space.array(x)
    is_nearest = mode.startswith("nearest")
    if own.ndim < 3 or own.ndim - 2 != _SPATIAL_AXES.get(mode, own.ndim - 2):
        raise invalid(f"the mode {mode!r} does not suit an image of {own.shape}")
    if is_nearest and align_corners:
        raise invalid(f"align_corners is for the linear modes, not {mode!r}")
    if not is_nearest and (KIND[own.dtype] != "f" or own.dtype in dtypes.EIGHT_BIT_FLOATS):
        raise UnsupportedError(named(f"the mode {mode!r} does not take {own.dtype}; use astype"))

    y = own if is_nearest else space.array(own, dtypes.promote(own.dtype, dtypes.float32))
    for axis, (count, step) in reversed(list(enumerate(_grid(own, size, scale), 2))):
        if count == own.shape[axis]:
            continue
        if is_nearest:
            # PyTorch finds these in float32, whose rounding can choose the neighbouring pixel.
            places = np.arange(count, dtype=np.float32) + np.float32(mode != "nearest") / 2
            y = _pixels(space, y, axis, places * np.float32(step))
        elif align_corners:
            y = _between(space, y, axis, np.linspace(0, own.shape[axis] - 1, count))
        else:
            y = _between(space, y, axis, np.maximum((np.arange(count) + 0.5) * step - 0.5, 0))
    return own.copy() if y is own else space.array(y, own.dtype)


def _grid(
    x: Array, size: ShapeLike | None, scale: float | Sequence[float] | None
) -> list[tuple[int, float]]:
    """For each spatial axis, the number of new pixels, and the width of one in old pixels."""
    if (size is None) == (scale is None):
        raise invalid("it needs either a size or a scale")
    extents = x.shape[2:]
    wanted: Any = scale if size is None else dtypes.shape_of(size)
    given: list[Any] = np.ravel(wanted).tolist()
    if (
        len(given) in (1, len(extents))
        and min(extents) > 0
        and all(0 < n < math.inf for n in given)
    ):
        pairs = zip(extents, given * (len(extents) // len(given)), strict=True)
        grid = [(int(n * by), 1 / by) if size is None else (by, n / by) for n, by in pairs]
        if all(count > 0 for count, _ in grid):
            return grid
    what = f"scale {scale}" if size is None else f"size {size}"
    raise invalid(f"the {what} does not suit an image of {x.shape}")


def _pixels(space: Space, x: Array, axis: int, places: HostArray) -> Array:
    indices = np.minimum(places.astype(np.int64), x.shape[axis] - 1)
    return space.gather(x, space.constant(indices), axis)


def _between(space: Space, x: Array, axis: int, places: HostArray) -> Array:
    fractions = (places % 1).reshape(-1, *[1] * (x.ndim - 1 - axis))
    before, after = _pixels(space, x, axis, places), _pixels(space, x, axis, places + 1)
    return before * space.array(1 - fractions, x.dtype) + after * space.array(fractions, x.dtype)
