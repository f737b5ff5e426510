"""Borders around an array."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import numpy.typing as npt

from .._base import dtypes
from .._base.calls import invalid
from .._base.dtypes import HostArray
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space

__all__ = ["pad"]

Mode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def pad(
    x: Operand,
    /,
    pad_width: npt.ArrayLike,
    mode: Mode = "constant",
    *,
    constant_values: npt.ArrayLike = 0,
) -> Array:
    """Extends each axis by the mode "constant", "edge", "reflect", "symmetric" or "wrap".

    Widths and constants are one number, a pair for before and after, or a pair for each axis.

    "reflect" mirrors the array about its outermost elements, and "symmetric" repeats those.
    """
    if mode not in get_args(Mode):
        raise invalid(f"the mode {mode!r} is none of {', '.join(get_args(Mode))}")
    space = space_of(x)
    own = padded = space.array(x)
    widths = _pairs("pad_width", np.asarray(pad_width), own)
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise invalid(f"{pad_width!r} are not widths")
    fillers = _pairs("constant_values", dtypes.on_host(constant_values, own.dtype), own)
    if mode != "constant" and fillers.any():
        raise invalid(f'constant_values are for the mode "constant", not {mode!r}')
    for axis, sides in enumerate(widths.tolist()):
        if not any(sides):
            continue
        if mode == "constant":
            before, after = (
                space.full(_resized(padded, axis, width), fillers[axis, side, ...])
                for side, width in enumerate(sides)
            )
        else:
            before, after = _borders(space, padded, axis, sides, mode)
        padded = space.concatenate([before, padded, after], axis)
    return own.copy() if padded is own else padded


def _pairs(name: str, given: HostArray, x: Array) -> HostArray:
    try:
        return np.broadcast_to(given, (x.ndim, 2))
    except ValueError:
        raise invalid(
            f"{name} of the shape {given.shape} gives no pair for each axis of {x.shape}"
        ) from None


def _resized(x: Array, axis: int, extent: int) -> tuple[int, ...]:
    return (*x.shape[:axis], extent, *x.shape[axis + 1 :])


def _borders(space: Space, x: Array, axis: int, sides: list[int], mode: Any) -> list[Array]:
    """Only the borders are gathered, so the derivative of the rest is a plain slice."""
    extent = x.shape[axis]
    if extent == 0:
        raise invalid(f"axis {axis} has no elements for the mode {mode!r} to repeat")
    sources = np.pad(np.arange(extent), sides, mode)
    places = space.constant(np.delete(sources, slice(sides[0], sides[0] + extent)))
    both = space.gather(x, places, axis)
    return [
        space.slice(both, axis, each) for each in (range(sides[0]), range(sides[0], sum(sides)))
    ]
