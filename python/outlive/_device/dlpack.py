"""DLPack in both directions."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import reword
from .._base.dtypes import CODE, HostArray, Shape
from .._base.errors import Error, InvalidArgumentError
from . import driver
from .array import Array
from .commands import Commands
from .device import Device, default_device
from .job import refuse_in_block

__all__ = ["from_dlpack"]

Place = tuple[int, int]

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1


def place_of(device: Device) -> Place:
    return place_for(device.info.backend, device.info.ordinal)


def place_for(backend: str, ordinal: int) -> Place:
    return (_CPU, 0) if backend == "cpu" else (_CUDA, ordinal)


def export(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: Place | None,
    copy: bool | None,
) -> Any:
    """The elements are ready when this returns, and so for whichever stream the consumer names."""
    own = place_of(x.device)
    place = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if place not in (own, (_CPU, 0)):
        raise BufferError(f"an array of {x.device.name} cannot go to DLPack's device {place}")
    if stream not in (None, -1) and (own[0] == _CPU or stream == 0 or stream < -1):
        raise InvalidArgumentError(f"DLPack has no stream {stream} on {x.device.name}")
    if copy is False and place != own:
        raise BufferError(f"an array of {x.device.name} reaches the host only as a copy")
    if copy is False and x._view.managed:
        raise BufferError("managed pages belong to the worker, and leave only as a copy")

    # PyTorch ends its process at a negative stride, so only `copy=False` hands one out. Along an
    # axis that is never stepped through, the sign means nothing.
    strides = tuple(
        step if extent > 1 and x.size else abs(step)
        for extent, step in zip(x.shape, x._view.strides, strict=True)
    )
    forwards = all(step >= 0 for step in strides)
    shared = place == own and (copy is False or (copy is None and x.sealed and forwards))
    owner: object
    if shared:
        owner = mapping = _map(x)
        address = mapping.address
    elif place[0] == _CPU:
        owner = host = x.numpy()
        address, strides = host.ctypes.data, row_major(x.shape)
    else:
        direct = x._view.contiguous and not x._view.managed
        mapping = _map(x if direct else Commands(x.device).cast(x, x.dtype))
        owner = memory = driver.Memory(place[1], x.nbytes)
        driver.copy(place[1], memory.address, mapping.address, x.nbytes)
        address, strides = memory.address, row_major(x.shape)
    # The first version of DLPack has no flags, but a sealed mapping is read-only all the same.
    versioned = max_version is not None and max_version[0] >= 1
    flags = versioned, shared and x.sealed, not shared
    return _core.lend(address, CODE[x.dtype], x.shape, strides, place, owner, *flags)


def from_dlpack(x: Any, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """Copies another framework's array, since a worker cannot map that framework's memory.

    By default it goes to the first open device at the same place, which is opened if need be.
    """
    if isinstance(x, Array):
        if device in (None, x.device) and not copy:
            return x
        if copy is not False:
            return (device or x.device).upload(x)
    if copy is False:
        raise BufferError("a worker cannot map another's memory, so from_dlpack has to copy")
    kind, ordinal = map(int, x.__dlpack_device__())
    if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        raise BufferError(f"Outlive cannot read DLPack's type of device {kind}")
    on_gpu = kind in (_CUDA, _CUDA_MANAGED)
    name = f"cuda:{ordinal}" if on_gpu else "cpu"
    device = device or default_device(name)
    stream = {"stream": _LEGACY_STREAM} if on_gpu else {}
    try:
        capsule = x.__dlpack__(max_version=(1, 1), **stream)
    except TypeError:  # The protocol's way to tell that the producer has only the first version.
        capsule = x.__dlpack__(**stream)
    tensor = _core.borrow(capsule)
    if not on_gpu:
        return device.upload(_on_host(tensor))
    if device.name == name:
        return _on_device(tensor, device)
    return device.upload(_on_device(tensor, default_device(name)))


def host_copy(x: Any) -> HostArray:
    """Of a tensor of another framework's on the CPU, or of anything that NumPy takes."""
    if isinstance(x, np.ndarray | Array) or not hasattr(x, "__dlpack__"):
        return dtypes.on_host(x)
    if int(x.__dlpack_device__()[0]) not in (_CPU, _CUDA_HOST):
        raise InvalidArgumentError(f"this {type(x).__name__} must be on the CPU")
    tensor = _core.borrow(x.__dlpack__())
    return _on_host(tensor).copy()


def _map(x: Array) -> _core.Mapping:
    view = x._usable()
    refuse_in_block(x.device, "an export by DLPack")
    try:
        return _core.map(x.device._session, view)
    except Error as error:
        reword(error, x.device)
        raise


def row_major(shape: Shape) -> Shape:
    return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


def _hull(tensor: _core.Borrowed) -> tuple[int, int]:
    """How many elements lie before the first, and how many from the lowest to the highest."""
    if 0 in tensor.shape:
        return 0, 0
    reaches = [(n - 1) * step for n, step in zip(tensor.shape, tensor.strides, strict=True)]
    return -sum(each for each in reaches if each < 0), sum(map(abs, reaches)) + 1


def _on_host(tensor: _core.Borrowed) -> HostArray:
    dtype = dtypes.OF_CODE[tensor.dtype]
    before, count = _hull(tensor)
    if count == 0:
        return np.empty(tensor.shape, dtype)
    size = dtype.itemsize
    memory = (ctypes.c_byte * (count * size)).from_address(tensor.address - before * size)
    strides = [step * size for step in tensor.strides]
    return np.ndarray(tensor.shape, dtype, memoryview(memory), before * size, strides)


def _on_device(tensor: _core.Borrowed, device: Device) -> Array:
    refuse_in_block(device, "from_dlpack")
    space, dtype = Commands(device), dtypes.OF_CODE[tensor.dtype]
    before, count = _hull(tensor)
    hull = space.empty((count,), dtype)
    if count:
        mapping = _map(hull)
        source = tensor.address - before * dtype.itemsize
        driver.copy(device.info.ordinal, mapping.address, source, hull.nbytes)
    return space.contiguous(hull._window(tensor.shape, tensor.strides, before))
