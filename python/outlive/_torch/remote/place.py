"""The worker's device, and the arrays of each framework over its memory."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, Literal

import numpy as np

from ... import _core
from ..._base import dtypes
from ..._device import dlpack, driver
from . import wire

Framework = Literal["torch", "cupy", "numpy", "any"]


class Loan:
    """It lives for as long as anything refers to the memory of a call's arrays."""


class DeviceArray:
    """Memory of the device, for any library that takes DLPack or the CUDA array interface."""

    def __init__(self, place: Place, address: int, window: wire.Window, loan: Loan) -> None:
        shift, name, self.shape, self._strides, self._sealed = window
        self.dtype = wire.DTYPES[name]
        self._address = address + shift
        self._place = place
        self._loan = loan

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.place_for(self._place.backend, self._place.ordinal)

    def __dlpack__(self, **options: Any) -> Any:
        code, place = dtypes.CODE[self.dtype], self.__dlpack_device__()
        layout = self.shape, self._strides
        return _core.lend(self._address, code, *layout, place, self._loan, False, False, False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface()

    def _interface(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "strides": tuple(step * self.dtype.itemsize for step in self._strides),
            "typestr": self.dtype.str,
            "data": (self._address, self._sealed),
            "version": 3,
        }


class _HostArray(DeviceArray):
    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface() | {"typestr": f"|V{self.dtype.itemsize}"}


class Place:
    def __init__(self, backend: str, ordinal: int) -> None:
        self.backend = backend
        self.ordinal = ordinal
        self.framework: Framework = "any"

    def choose_framework(self, target: object) -> None:
        """Decides as what the target gets an Array, by what it has imported."""
        torch = sys.modules.get("torch")
        if self.backend == "cuda" and "cupy" in sys.modules:
            sys.modules["cupy"].cuda.Device(self.ordinal).use()
            self.framework = "torch" if torch and isinstance(target, torch.nn.Module) else "cupy"
        else:
            self.framework = "torch" if torch else "numpy" if self.backend == "cpu" else "any"

    @functools.cached_property
    def torch_device(self) -> Any:
        import torch

        if self.backend == "cpu":
            return torch.device("cpu")
        torch.cuda.set_device(self.ordinal)
        torch.cuda.init()
        return torch.device("cuda", self.ordinal)

    def tensor(self, address: int, window: wire.Window, loan: Loan) -> Any:
        import torch

        if 0 in window[2]:
            return torch.empty(window[2], dtype=getattr(torch, window[1]), device=self.torch_device)
        return torch.from_dlpack(DeviceArray(self, address, window, loan).__dlpack__())

    def array(self, address: int, window: wire.Window, loan: Loan) -> Any:
        """With no copy."""
        if self.framework == "torch":
            return self.tensor(address, window, loan)
        if self.framework == "numpy":
            return np.asarray(_HostArray(self, address, window, loan)).view(wire.DTYPES[window[1]])
        array = DeviceArray(self, address, window, loan)
        return sys.modules["cupy"].from_dlpack(array) if self.framework == "cupy" else array

    def copy_of(self, address: int, window: wire.Window) -> Any:
        """Of a contiguous array, in memory that the target may keep and write."""
        if self.framework != "any":
            array = self.array(address, window, Loan())
            return array.clone() if self.framework == "torch" else array.copy()
        size = int(np.prod(window[2])) * wire.DTYPES[window[1]].itemsize
        loan = Loan()
        memory = vars(loan)["memory"] = driver.Memory(self.ordinal, size)
        driver.copy(self.ordinal, memory.address, address, size)
        return DeviceArray(self, memory.address, (*window[:4], False), loan)

    def store(self, address: int, reference: wire.Reference, x: Any) -> None:
        """Writes a leaf of an answer into a contiguous array of its dtype and shape."""
        _, _, name, shape, *_ = reference
        if reference[0] == wire.TENSOR:
            self.tensor(address, (0, name, shape, dlpack.row_major(shape), False), Loan()).copy_(
                x.detach()
            )
            return
        host = np.ascontiguousarray(x if isinstance(x, np.ndarray) else x.get())
        if self.backend == "cpu":
            ctypes.memmove(address, host.ctypes.data, host.nbytes)
        else:
            driver.copy(self.ordinal, address, host.ctypes.data, host.nbytes)
