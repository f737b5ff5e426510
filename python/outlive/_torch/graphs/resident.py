"""Copies of the caller's weights on our device, which last from call to call."""

from __future__ import annotations

import threading
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..._device.array import Array
from ..._device.device import Device
from ..._device.dlpack import from_dlpack


class _Copy:
    """It is sealed until its weight changes, since sealing again at each step would be slow."""

    def __init__(self, weight: Any, device: Device, sealed: bool) -> None:
        self.array = from_dlpack(weight.detach(), device=device)
        self.array = device.upload(self.array, sealed=True) if sealed else self.array
        self.generation = device.health().generation
        self.version = _version_of(weight)
        self.mapped = torch.from_dlpack(self.array.__dlpack__(copy=False))

    def equals(self, weight: Any) -> bool:
        """A write through `.data` leaves the version as it is, so the bytes are compared too."""
        if not self.array.sealed and self.generation != self.array.device.health().generation:
            return False
        if (self.version, self.mapped.dtype, self.mapped.shape) != (
            _version_of(weight),
            weight.dtype,
            weight.shape,
        ):
            return False
        is_beside = self.mapped.device == weight.device
        return bool(is_beside and torch.equal(_bytes(self.mapped), _bytes(weight)))


def _version_of(tensor: Any) -> int:
    """PyTorch counts no writes to a tensor that was made in `inference_mode`."""
    return 0 if tensor.is_inference() else int(tensor._version)


def _bytes(tensor: Any) -> Any:
    return tensor.detach().contiguous().view(-1).view(torch.uint8)


class Residents:
    """A copy lives as long as its weight, and all graphs share it."""

    def __init__(self) -> None:
        self.uploads = 0
        self._copies = WeakIdKeyDictionary()
        self._lock = threading.Lock()

    def of(self, weight: Any, device: Device) -> Array:
        """The array is never written, so a backward pass may keep it."""
        with self._lock:
            copy: _Copy | None = self._copies.get(weight)
            if copy is None or copy.array.device is not device or not copy.equals(weight):
                copy = self._copies[weight] = _Copy(weight, device, sealed=copy is None)
                self.uploads += 1
            return copy.array


residents = Residents()
