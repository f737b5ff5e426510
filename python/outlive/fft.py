"""Discrete Fourier transforms, with the names, arguments and results of `numpy.fft`.

They also take every call of the array API's `fft`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from ._arrays import elementwise, padding, shapes
from ._arrays.creation import asarray
from ._base import dtypes
from ._base.calls import called, invalid, named, normalize_axis_index, normalize_axis_tuple
from ._base.dtypes import KIND, DTypeLike, Shape
from ._base.errors import UnsupportedError
from ._device.array import Array, Axes, Operand
from ._device.device import Device
from ._spaces.dispatch import eager_for, space_of
from ._spaces.eager import Eager

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Several: TypeAlias = Sequence[int] | None

_AXES_AT_ONCE = 3

# For each norm, the one that scales the other direction as it scales this one.
_OPPOSITE: dict[Norm, Norm] = {
    None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward",
}  # fmt: skip


def fft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the discrete Fourier transform along one axis."""
    return _transform("fft", a, _one(n), (axis,), norm)


def ifft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the inverse of `fft`."""
    return _transform("ifft", a, _one(n), (axis,), norm)


def rfft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the first n // 2 + 1 elements of the `fft` of a real signal."""
    return _transform("rfft", a, _one(n), (axis,), norm)


def irfft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the real signal of `n` samples whose `rfft` is `a`."""
    return _transform("irfft", a, _one(n), (axis,), norm)


def hfft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the real spectrum of a signal with Hermitian symmetry, whose first half is `a`."""
    return irfft(asarray(a).conj(), n, axis, _OPPOSITE.get(norm, norm))


def ihfft(a: Operand, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """Returns the inverse of `hfft`."""
    return rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj()


def fft2(a: Operand, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward") -> Array:
    """Returns the discrete Fourier transform over two axes."""
    return _transform("fft", a, s, axes, norm)


def ifft2(
    a: Operand, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """Returns the inverse of `fft2`."""
    return _transform("ifft", a, s, axes, norm)


def rfft2(
    a: Operand, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """Returns the `fft2` of a real signal, with the last axis halved as in `rfft`."""
    return _transform("rfft", a, s, axes, norm)


def irfft2(
    a: Operand, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """Returns the inverse of `rfft2`."""
    return _transform("irfft", a, s, axes, norm)


def fftn(a: Operand, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """Returns the discrete Fourier transform over several axes."""
    return _transform("fft", a, s, axes, norm)


def ifftn(a: Operand, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """Returns the inverse of `fftn`."""
    return _transform("ifft", a, s, axes, norm)


def rfftn(a: Operand, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """Returns the `fftn` of a real signal, with the last axis halved as in `rfft`."""
    return _transform("rfft", a, s, axes, norm)


def irfftn(a: Operand, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """Returns the inverse of `rfftn`."""
    return _transform("irfft", a, s, axes, norm)


def fftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """Returns the frequency of each element of an `fft` of `n` samples that lie `d` apart."""
    places = space_of(d, device=device).arange(_length(n))
    return _frequencies(elementwise.where(places < (n + 1) // 2, places, places - n), n, d, dtype)


def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """Returns the frequency of each element of an `rfft` of `n` samples that lie `d` apart."""
    return _frequencies(space_of(d, device=device).arange(_length(n) // 2 + 1), n, d, dtype)


def _length(n: int) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise invalid(f"the length is a positive integer, not {n!r}")
    return int(n)


def _frequencies(cycles: Array, n: int, d: float, dtype: DTypeLike | None) -> Array:
    chosen = dtypes.float64 if dtype is None else dtypes.checked(dtype)
    if KIND[chosen] != "f":
        raise UnsupportedError(named(f"frequencies are real floats, not {chosen}"))
    return space_of(cycles).array(cycles / (n * d), chosen)


def fftshift(x: Operand, axes: Axes = None) -> Array:
    """Moves the frequency 0 to the middle of each of `axes`."""
    return _shift(asarray(x), axes, 1)


def ifftshift(x: Operand, axes: Axes = None) -> Array:
    """Undoes `fftshift`."""
    return _shift(asarray(x), axes, -1)


def _shift(x: Array, axes: Axes, sign: int) -> Array:
    for axis in range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim):
        x = shapes.roll(x, sign * (x.shape[axis] // 2), axis)
    return x


def _one(length: int | None) -> Several:
    return None if length is None else (length,)


def _transform(kind: str, a: Operand, lengths: Several, given: Several, norm: Norm) -> Array:
    space = eager_for(called(kind), a)
    if norm not in _OPPOSITE:
        raise invalid(f"norm is {norm!r}, and must be one of 'backward', 'ortho' and 'forward'")
    x = space.array(a)
    if kind == "rfft" and KIND[x.dtype] == "c":
        raise UnsupportedError(f"{called(kind)} does not take {x.dtype}")
    if given is None:
        given = range(x.ndim) if lengths is None else range(-len(lengths), 0)
    axes = [normalize_axis_index(axis, x.ndim) for axis in given]
    if len(set(axes)) != len(axes) or (lengths is not None and len(lengths) != len(axes)):
        raise invalid(f"the lengths {lengths} do not suit the axes {given}")
    sizes = [x.shape[axis] for axis in axes]
    if kind == "irfft" and sizes:
        sizes[-1] = 2 * (sizes[-1] - 1)
    if lengths is not None:
        sizes = [
            own if n == -1 and len(axes) > 1 else n for n, own in zip(lengths, sizes, strict=True)
        ]
    if any(n < 1 for n in sizes) or (not axes and "r" in kind):
        raise invalid(f"a transform cannot have the lengths {sizes}")

    single_or_double = dtypes.for_libraries(x.dtype)
    spectral = dtypes.promote(single_or_double, dtypes.complex64)
    x = space.array(x, single_or_double if kind == "rfft" else spectral)
    for axis, size in zip(axes, sizes, strict=True):
        x = _resize(space, x, axis, size // 2 + 1 if kind == "irfft" and axis == axes[-1] else size)

    # The last axes, where real meets complex, go first on the way there and last on the way back.
    groups = [
        axes[max(end - _AXES_AT_ONCE, 0) : end] for end in range(len(axes), 0, -_AXES_AT_ONCE)
    ]
    for group in groups[::-1] if kind == "irfft" else groups:
        moved = shapes.moveaxis(x, group, range(-len(group), 0))
        shape: Shape = moved.shape
        dtype = spectral
        if group is groups[0] and kind == "rfft":
            shape = (*shape[:-1], shape[-1] // 2 + 1)
        elif group is groups[0] and kind == "irfft":
            shape, dtype = (*shape[:-1], sizes[-1]), dtypes.real_part(spectral)
        to = space.empty(shape, dtype)
        command = "fft::Inverse" if kind.startswith("i") else "fft::Forward"
        space.issue(command, source=moved, to=to, last_axes=len(group), norm=norm)
        x = shapes.moveaxis(to, range(-len(group), 0), group)
    return x


def _resize(space: Eager, x: Array, axis: int, size: int) -> Array:
    if size <= x.shape[axis]:
        return space.slice(x, axis, range(size))
    return padding.pad(x, [(0, size - n if i == axis else 0) for i, n in enumerate(x.shape)])
