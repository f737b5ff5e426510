"""How far a candidate's results may lie from the reference's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from .tensors import Tensor

# For f32 this is a twenty-fifth of what rounding to f16 or TF32 costs, and about 170 of its own
# units, which leaves room for a long sum in another order and for a fast exponential.
_LEAST_RTOL = {torch.float32: 2e-5, torch.float64: 1e-11}
_MOST_RTOL = 0.1
_MARGIN = 4  # A candidate may err this many times as much as the reference does.
_PART = 1 << 24  # Elements at a time, so that a result of gigabytes needs little more memory.


class Tolerance(NamedTuple):
    rtol: float
    atol: float


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _parts(tensor: Tensor) -> Iterator[Tensor]:
    for part in tensor.reshape(-1).split(_PART):
        yield part.float() if part.is_floating_point() and part.dtype.itemsize < 4 else part


def _finite_magnitudes(tensor: Tensor) -> Tensor:
    return tensor.abs().nan_to_num(0, 0)


def mean_magnitude(tensor: Tensor) -> float:
    sums = (_finite_magnitudes(part).sum(dtype=torch.float64) for part in _parts(tensor))
    return sum(map(float, sums)) / max(int(tensor.numel()), 1)


def relative_error(tensor: Tensor, precise: Tensor, scale: float) -> float:
    """The greatest error of an element, over its magnitude plus `scale`."""
    errors = (
        _finite_magnitudes((ours - theirs) / (theirs.abs() + scale))
        for ours, theirs in zip(_parts(tensor), _parts(precise), strict=True)
    )
    return max((float(each.max()) for each in errors if each.numel()), default=0.0)


def choose(
    tensor: Tensor, scale: float, error: float, rtol: float | None, atol: float | None
) -> Tolerance:
    """For an output like `tensor`, of which the reference's own relative error is `error`."""
    if not is_inexact(tensor):
        return Tolerance(0, 0)
    if rtol is None:
        dtype = tensor.real.dtype
        least = _LEAST_RTOL.get(dtype) or 2 * torch.finfo(dtype).eps
        rtol = max(least, min(_MARGIN * error, _MOST_RTOL))
    return Tolerance(rtol, rtol * scale if atol is None else atol)


def difference(actual: Tensor, expected: Tensor, tolerance: Tolerance) -> str:
    """Describes the first element that is out of tolerance, if there is one."""
    count, first = 0, ""
    for number, (ours, theirs) in enumerate(zip(_parts(actual), _parts(expected), strict=True)):
        if is_inexact(theirs):
            differs = ~torch.isclose(ours, theirs, *tolerance, equal_nan=True)
        else:
            differs = ours != theirs
        if not differs.any():
            continue
        count += int(differs.sum())
        if not first:
            at = int(differs.byte().argmax())
            index = [int(each) for each in np.unravel_index(number * _PART + at, expected.shape)]
            spec = ".9g" if is_inexact(theirs) else ""
            first = f"{index} is {ours[at].item():{spec}}, not {theirs[at].item():{spec}}"
    if not count:
        return ""
    return (
        f"{first}; {count} of {expected.numel()} elements differ "
        f"(rtol {tolerance.rtol:.2g}, atol {tolerance.atol:.2g})"
    )
