"""Chooses where an operation happens: in the open trace, or else on its operands' device."""

from __future__ import annotations

from .._base.context import current
from .._base.errors import UnsupportedError
from .._device.device import Device, device_of
from .eager import Eager
from .space import Space, arrays_in


def space_of(*operands: object, device: Device | None = None) -> Space:
    trace = current.get()
    if trace is None:
        return Eager(device_of(device, arrays_in(operands)))
    if device is not None:
        trace.device = trace.device or device_of(device)
    return trace


def eager_for(operation: str, *operands: object, device: Device | None = None) -> Eager:
    """For what only a library serves."""
    space = space_of(*operands, device=device)
    if not isinstance(space, Eager):
        raise UnsupportedError(f"{operation} cannot be traced; call it outside `jit` and `grad`")
    return space
