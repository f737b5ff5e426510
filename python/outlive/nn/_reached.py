"""Copies of the arrays that a Trainer's functions reach by themselves.

A fault may make such an array stale, so the Trainer works on a copy that outlives faults, and takes
another when the array has been written.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from .. import _core
from .._device.array import Array
from .._device.device import Device

T = TypeVar("T")


class Mirror(Generic[T]):
    """What `copy` makes of an array's latest contents."""

    _copied: T

    def __init__(self, array: Array, copy: Callable[[Array], T]) -> None:
        self._array = array
        self._copy = copy
        self._writes: int | None = None  # The array's count when it was copied, if it has one.

    def outdated(self) -> bool:
        """Whether the array is known to have been written since it was copied."""
        return self._writes is not None and self._writes != _core.write_count(self._array._view)

    def latest(self) -> T:
        writes = _core.write_count(self._array._usable())
        if writes is None or writes != self._writes:
            self._copied = self._copy(self._array)
            self._writes = writes
        return self._copied


def sealed_on(device: Device, array: Array) -> _core.View:
    """The array's elements, sealed and laid out so that a plan reads them where they are."""
    direct = array._view.contiguous and array._offset == 0
    if not (array.sealed and array.device is device and direct):
        array = device.upload(array, sealed=True)
    array.synchronize().result()
    return array._view
