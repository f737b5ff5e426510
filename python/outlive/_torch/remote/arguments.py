"""Reads a request. The worker's side."""

from __future__ import annotations

import io
import pickle
from collections.abc import Container
from typing import Any

import numpy as np

from ... import _core
from . import frameworks, wire
from .place import Loan, Place


class Arguments(pickle.Unpickler):
    """`shared` are the target's inputs that are used where they lie, and not copied."""

    def __init__(
        self, place: Place, header: wire.Header, addresses: list[int], shared: Container[int] = ()
    ) -> None:
        self._memory = _core.memory_at(addresses[0], header.size)
        super().__init__(io.BytesIO(self._memory[header.pickle_start :]))
        self.loan = Loan()
        self._shared = shared
        self._place = place
        self._addresses = addresses
        self._first = (1, header.first_output, header.first_update)
        self._borrows = header.purpose == wire.Purpose.CALL
        self._made: dict[object, Any] = {}

    def persistent_load(self, reference: wire.Reference) -> Any:
        tag, *fields = reference
        key = reference if tag == wire.ARRAY else (tag, fields[0])
        if key not in self._made:
            self._made[key] = getattr(self, f"_load_{tag}")(*fields)
        if tag not in (wire.STORAGE, wire.SEALED):
            return self._made[key]
        return frameworks.pytorch().storage_of(self._made[key], fields[-1])

    def _load_numpy(self, offset: int, dtype: Any, shape: Any, order: Any) -> Any:
        return np.ndarray(shape, dtype, self._memory, offset, order=order).copy(order)

    def _load_tensor(
        self, offset: int, dtype: str, shape: Any, strides: Any, requires_grad: bool
    ) -> Any:
        host = frameworks.pytorch().view_at(self._addresses[0] + offset, dtype, shape, strides)
        tensor = host.to(self._place.torch_device, non_blocking=True, copy=True)
        return tensor.requires_grad_() if requires_grad else tensor

    def _load_storage(self, offset: int, size: int, dtype: str) -> Any:
        return self._load_tensor(offset, "uint8", (size,), (1,), False)

    def _load_array(self, kind: int, index: int, window: wire.Window) -> Any:
        address = self._addresses[self._first[kind] + index]
        if self._borrows:
            return self._place.array(address, window, self.loan)
        return self._place.copy_of(address, window)

    def _load_sealed(self, index: int, size: int, dtype: str) -> Any:
        window = 0, "uint8", (size,), (1,), True
        data = self._place.tensor(self._addresses[1 + index], window, self.loan)
        return data if index in self._shared else data.clone()

    def _load_filled(
        self, index: int, size: int, dtype: str, shape: Any, strides: Any, kind: tuple[bool, bool]
    ) -> Any:
        import torch

        is_parameter, requires_grad = kind
        data = self._load_sealed(index, size, dtype).untyped_storage()
        tensor = torch.empty(0, dtype=getattr(torch, dtype), device=data.device)
        tensor.set_(data, 0, shape, strides)
        return torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor
