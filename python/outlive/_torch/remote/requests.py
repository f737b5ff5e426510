"""Writes a call's arguments, or the target, for a worker. The caller's side."""

from __future__ import annotations

import io
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from ... import _core
from ..._base.errors import InvalidArgumentError
from ..._device.array import Array
from ..._device.commands import Commands
from ..._device.device import Device
from ..._device.kernel import Use
from . import frameworks, wire
from .pickling import Pickler

Memory = npt.NDArray[np.uint8]

_MOST_BYTES_IN_FLIGHT = 64 << 20


class Request(Pickler):
    """A pickle, the data that is kept out of it, and the arrays that become operands."""

    def __init__(self, device: Device | None) -> None:
        self._pickle = io.BytesIO()
        super().__init__(self._pickle)
        self.device = device
        self.operands: tuple[list[_core.View], ...] = ([], [], [])
        self._operand_indices: dict[tuple[int, int], int] = {}
        self._size = 0
        self._writers: list[tuple[int, Callable[[Memory], object]]] = []
        self._references: dict[int, tuple[object, wire.Reference]] = {}
        self.caches: list[Any] = []  # Of transformers, which models fill in place.
        self._torch: Any = None
        self._data_types: tuple[type, ...] = (np.ndarray, Array, Use)
        if "torch" in sys.modules:
            self._torch = frameworks.pytorch()
            self._data_types += self._torch.DATA_TYPES

    def persistent_id(self, obj: object) -> wire.Reference | None:
        if type(obj) in wire.PLAIN_TYPES or not isinstance(obj, self._data_types):
            return None
        if known := self._references.get(id(obj)):
            return known[1]
        if (reference := self._refer_to(obj)) is not None:
            self._references[id(obj)] = obj, reference
        return reference

    def reducer_override(self, obj: object) -> Any:
        caches = sys.modules.get("transformers.cache_utils")
        if isinstance(obj, getattr(caches, "Cache", ())):
            self.caches.append(obj)
        return super().reducer_override(obj)

    def pickled(self) -> bytes:
        return self._pickle.getvalue()

    def write(self, device: Device, purpose: wire.Purpose) -> tuple[_core.View, wire.Header]:
        """Copies all of it into shared memory, which is to be the call's first input."""
        pickled = self._pickle.getbuffer()
        size = self._size + len(pickled)
        view, memory = _core.request_memory(device._session, size)
        for offset, write in self._writers:
            write(memory[offset:])
        memory.data[self._size :] = pickled
        return view, wire.Header(purpose, self._size, size)

    def _refer_to(self, obj: Any) -> wire.Reference | None:
        if isinstance(obj, Array | Use):
            return self._refer_to_array(obj)
        if isinstance(obj, np.ndarray):
            return self._refer_to_numpy(obj)
        return self._refer_to_torch(obj)

    def _reserve(self, size: int, write: Callable[[Memory], object]) -> int:
        offset = self._size
        self._size = wire.aligned(offset + max(size, 1))  # The offset also names the data.
        self._writers.append((offset, write))
        return offset

    def _refer_to_numpy(self, x: npt.NDArray[Any]) -> wire.Reference | None:
        if type(x) is not np.ndarray or x.dtype.hasobject or x.dtype.kind == "T":
            return None
        order: Any = "F" if x.flags.fnc else "C"
        offset = self._reserve(
            x.nbytes, lambda memory: np.copyto(np.ndarray(x.shape, x.dtype, memory, order=order), x)
        )
        return wire.NUMPY, offset, x.dtype, x.shape, order

    def _refer_to_torch(self, obj: Any) -> wire.Reference | None:
        torch = self._torch
        if torch.is_storage(obj):
            data = torch.bytes_of(obj)
            offset = self._reserve(len(data), lambda memory: torch.write(data, (1,), memory))
            return wire.STORAGE, offset, len(data), torch.dtype_of(obj)
        if not torch.is_plain(obj):
            return None  # PyTorch takes it apart, and its storages come here.
        strides = torch.dense_strides(obj)
        offset = self._reserve(obj.nbytes, lambda memory: torch.write(obj, strides, memory))
        shape = tuple(obj.shape)
        return wire.TENSOR, offset, torch.dtype_of(obj), shape, strides, obj.requires_grad

    def _refer_to_array(self, given: Array | Use) -> wire.Reference:
        x = self._own(given)
        if isinstance(given, Use):
            kind = wire.OUTPUT if given.overwritten else wire.INPUT
        else:
            kind = wire.INPUT if x.sealed or x._form != "array" else wire.UPDATE
        if any(step < 0 for step in x._view.strides):  # PyTorch has no such strides.
            if kind == wire.OUTPUT:
                raise InvalidArgumentError("an `out` array cannot have negative strides")
            x, kind = Commands(x.device).cast(x, x.dtype), wire.INPUT
        if kind != wire.UPDATE:
            return self._add_operand(kind, x._usable(), 0, x)
        # Two arguments may overlap, and one may repeat its elements, so this takes the buffer.
        x._usable()
        return self._add_operand(kind, x._base, x._offset * x.dtype.itemsize, x)

    def _own(self, given: Array | Use) -> Array:
        x = given.array if isinstance(given, Use) else given
        if not isinstance(x, Array):
            raise InvalidArgumentError(f"in_ and out cannot take a {type(x).__name__} here")
        if x.device is not self.device:
            raise InvalidArgumentError(
                "a worker can reach only the arrays of its own Device: copy this one with "
                "`safe.device.upload(array)`, and pass that as an argument"
            )
        return x

    def _add_operand(self, kind: int, view: _core.View, shift: int, x: Array) -> wire.Reference:
        views = self.operands[kind]
        index = self._operand_indices.setdefault((kind, id(view)), len(views))
        if index == len(views):
            views.append(view)
        return wire.ARRAY, kind, index, (shift, x.dtype.name, x.shape, x._view.strides, x.sealed)


class RecordedRequest(Request):
    """For a call in a job or a graph. It only reads its arrays, and `substitute` may swap each."""

    def __init__(self, device: Device, substitute: Callable[[Array], Array]) -> None:
        super().__init__(device)
        self._substitute = substitute

    def _refer_to_array(self, given: Array | Use) -> wire.Reference:
        if isinstance(given, Use) and given.overwritten:
            raise InvalidArgumentError(
                "in a job or a recording a call takes no `out` array; return the values instead"
            )
        x = self._own(given)
        x = self._substitute(Commands(x.device).contiguous(x))
        return self._add_operand(wire.INPUT, x._usable(), 0, x)


class TargetRequest(Request):
    """For the target, whose tensors are to be sealed. It is made before there is a device."""

    def __init__(self, fills: list[tuple[Any, Callable[[], Any]]]) -> None:
        super().__init__(None)
        self._loaders = {id(tensor): load for tensor, load in fills}
        self._sources: list[Callable[[], Memory]] = []
        self._indices: dict[object, int] = {}
        self._parameters: set[object] = set()
        self._written: set[object] = set()

    def shared(self) -> set[int]:
        """The inputs that hold parameters, which workers map and do not copy."""
        keys = self._parameters - self._written
        return {index for key, index in self._indices.items() if key in keys}

    def reducer_override(self, obj: object) -> Any:
        if self._torch and (weight := self._torch.parameter_written_by(obj)) is not None:
            self._written.update([id(weight), *self._torch.storage_keys(weight)])
        return super().reducer_override(obj)

    def may_use(self, package: str) -> bool:
        """Whether the target refers to it, or to a module that has imported something from it."""

        def is_in(module: object) -> bool:
            return isinstance(module, str) and module.partition(".")[0] == package

        def origin(member: object) -> object:
            if isinstance(member, types.ModuleType):
                return member.__name__
            return (
                member if isinstance(member, type | types.FunctionType) else type(member)
            ).__module__

        return any(map(is_in, self.modules)) or any(
            is_in(origin(member))
            for name in self.modules
            for member in list(getattr(sys.modules.get(name), "__dict__", {}).values())
        )

    def seal(self, device: Device) -> None:
        """Uploads the tensors one at a time, so that the host holds little of them."""
        pending = 0
        for source in self._sources:
            sealed = device.upload(source(), sealed=True)
            self.operands[wire.INPUT].append(sealed._view)
            pending += sealed.nbytes
            if pending > _MOST_BYTES_IN_FLIGHT:
                device.synchronize().result()
                pending = 0

    def _refer_to_torch(self, obj: Any) -> wire.Reference | None:
        torch = self._torch
        if torch.is_storage(obj):
            data = torch.bytes_of(obj)
            index = self._index_of(torch.key_of(obj), lambda: data.cpu().numpy())
            return wire.SEALED, index, len(data), torch.dtype_of(obj)
        if load := self._loaders.get(id(obj)):
            strides = torch.dense_strides(obj)
            index = self._index_of(id(obj), lambda: torch.laid_out(load(), strides))
            if torch.is_parameter(obj):
                self._parameters.add(id(obj))
            layout = torch.dtype_of(obj), tuple(obj.shape), strides
            kind = torch.is_parameter(obj), obj.requires_grad
            return wire.FILLED, index, obj.nbytes, *layout, kind
        torch.require_values(obj)
        if torch.is_parameter(obj):
            self._parameters.update(torch.storage_keys(obj))
        return None

    def _index_of(self, key: object, source: Callable[[], Memory]) -> int:
        if key not in self._indices:
            self._indices[key] = len(self._sources)
            self._sources.append(source)
        return self._indices[key]
