"""The strides of views, in elements. They decide which arrays share memory, traced or not."""

from __future__ import annotations

from .dtypes import Shape
from .errors import UnsupportedError


def row_major(shape: Shape) -> Shape:
    found, step = [], 1
    for extent in reversed(shape):
        found.append(step)
        step *= extent
    return tuple(reversed(found))


def after_slice(strides: Shape, axis: int, places: range) -> Shape:
    step = places.step if len(places) > 1 else 1
    return (*strides[:axis], strides[axis] * step, *strides[axis + 1 :])


def after_broadcast(old: Shape, strides: Shape, new: Shape) -> Shape:
    kept = (0 if extent == 1 else step for extent, step in zip(old, strides, strict=True))
    return (0,) * (len(new) - len(old)) + tuple(kept)


def _divides(part: int, whole: int) -> bool:
    try:
        return whole % part == 0
    except UnsupportedError:  # Of two Dims, only an even quotient is known.
        return False


def after_reshape(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    """None if the elements have to move."""
    if 0 in new:
        return (0,) * len(new)
    # From the innermost: runs of axes that one stride steps through, as [extent, stride].
    runs: list[list[int]] = []
    for extent, stride in zip(reversed(old), reversed(strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= extent
        elif extent != 1:
            runs.append([extent, stride])
    found: list[int] = []
    left, step = 1, 1
    for extent in reversed(new):
        if left == 1 and extent != 1:
            left, step = runs.pop(0)
        if not _divides(extent, left):
            return None
        found.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(found))


def overlaps_itself(shape: Shape, strides: Shape) -> bool:
    """Whether a broadcast has made several elements one."""
    return 0 not in shape and any(
        n > 1 and not step for n, step in zip(shape, strides, strict=True)
    )


def without(shape: Shape, axes: Shape) -> Shape:
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
