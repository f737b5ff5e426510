"""PyTorch's tensors as bytes, and back. It is imported only where PyTorch already is."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from ... import _core
from ..._base.dtypes import Shape
from ..._base.errors import InvalidArgumentError, InvalidDataError

DATA_TYPES = (torch.Tensor, torch.UntypedStorage, torch.storage.TypedStorage)

# PyTorch copies on several threads, but each of its operations costs microseconds.
_MOST_BYTES_FOR_ONE_THREAD = 1 << 20


def is_storage(obj: Any) -> bool:
    return not isinstance(obj, torch.Tensor)


def is_dense(x: torch.Tensor) -> bool:
    """Whether strides and one storage say where its elements are."""
    return x.layout is torch.strided and not (x.is_quantized or x.is_nested or x.is_meta)


def is_plain(x: torch.Tensor) -> bool:
    return type(x) is torch.Tensor and is_dense(x)


def is_parameter(x: torch.Tensor) -> bool:
    return isinstance(x, torch.nn.Parameter)


def parameter_written_by(obj: object) -> torch.Tensor | None:
    """An embedding with `max_norm` rescales its rows as it looks them up."""
    if isinstance(obj, torch.nn.Embedding | torch.nn.EmbeddingBag) and obj.max_norm is not None:
        return obj.weight
    return None


def finish_move(target: object) -> None:
    """Does what `Module.to` does besides moving the tensors."""
    for module in target.modules() if isinstance(target, torch.nn.Module) else ():
        if isinstance(module, torch.nn.RNNBase):
            module.flatten_parameters()


def require_values(x: torch.Tensor) -> None:
    if torch.nn.parameter.is_lazy(x):
        raise InvalidArgumentError(
            "the model has a lazy module that has not run, so each worker would draw other "
            "weights for it; call the model once first"
        )
    if x.is_meta:
        raise InvalidArgumentError(
            f"the model has a tensor of {list(x.shape)} on `meta`, which holds no values; pass "
            "`weights=`, the path of its safetensors"
        )


def dtype_of(obj: Any) -> str:
    """The name of a tensor's or a storage's dtype in the module `torch`."""
    return str(getattr(obj, "dtype", torch.uint8)).removeprefix("torch.")


def dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name)
    if not isinstance(dtype, torch.dtype):
        raise InvalidArgumentError(f"torch.{name} is no dtype")
    return dtype


def _untyped(storage: Any) -> torch.UntypedStorage:
    return getattr(storage, "_untyped_storage", storage)


def key_of(storage: Any) -> object:
    """Equal for storages of the same memory."""
    untyped = _untyped(storage)
    return untyped.device, untyped.data_ptr(), untyped.nbytes()


def storage_keys(x: torch.Tensor) -> Iterator[object]:
    if hasattr(x, "__tensor_flatten__"):  # A subclass that wraps others, as quantised weights do.
        for name in x.__tensor_flatten__()[0]:
            yield from storage_keys(getattr(x, name))
    elif x.layout is torch.strided:
        yield key_of(x.untyped_storage())


def bytes_of(storage: Any) -> torch.Tensor:
    untyped = _untyped(storage)
    return torch.empty(0, dtype=torch.uint8, device=untyped.device).set_(untyped)


def storage_of(data: torch.Tensor, dtype: str) -> Any:
    """What PyTorch's own pickles expect in place of a storage."""
    return torch.storage.TypedStorage(
        wrap_storage=data.untyped_storage(), dtype=dtype_named(dtype), _internal=True
    )


def dense_strides(x: torch.Tensor) -> Shape:
    """Those of a copy. They keep the order of the axes, by which PyTorch picks its kernels."""
    strides: Shape = (x if x.is_contiguous() else torch.empty_like(x, device="meta")).stride()
    return strides


def view(memory: Any, offset: int, dtype: str, shape: Shape, strides: Shape) -> torch.Tensor:
    """A tensor over a buffer on the host, from `offset` on."""
    count = torch.Size(shape).numel()
    if count == 0:
        return torch.empty_strided(shape, strides, dtype=dtype_named(dtype), device="cpu")
    flat = torch.frombuffer(memory, dtype=dtype_named(dtype), count=count, offset=offset)
    return flat.as_strided(shape, strides)


def memory_of(x: torch.Tensor) -> memoryview:
    """That of a tensor on the host whose strides leave no gaps. It does not keep `x` alive."""
    return _core.memory_at(x.data_ptr(), x.nbytes) if x.nbytes else memoryview(bytearray())


def write(x: torch.Tensor, strides: Shape, memory: npt.NDArray[np.uint8]) -> None:
    is_small = x.nbytes <= _MOST_BYTES_FOR_ONE_THREAD
    if is_small and x.is_cpu and x.is_contiguous() and not (x.is_conj() or x.is_neg()):
        memory.data[: x.nbytes] = memory_of(x)
    else:
        view(memory, 0, dtype_of(x), x.shape, strides).copy_(x.detach())


def read(memory: memoryview, dtype: str, shape: Shape, strides: Shape) -> torch.Tensor:
    """A copy of the tensor with which `memory` starts."""
    x = torch.empty_strided(shape, strides, dtype=dtype_named(dtype), device="cpu")
    if not x.is_contiguous() and x.untyped_storage().nbytes() != x.nbytes:
        raise InvalidDataError(f"the strides {strides} of a result of {shape} are not dense")
    memory_of(x)[:] = memory[: x.nbytes]
    return x


def laid_out(x: torch.Tensor, strides: Shape) -> npt.NDArray[np.uint8]:
    """The bytes of a tensor on the host, as they lie with these dense strides."""
    if x.stride() != strides:
        x = torch.empty_strided(x.shape, strides, dtype=x.dtype, device="cpu").copy_(x)
    start = x.storage_offset() * x.element_size()
    data: npt.NDArray[np.uint8] = bytes_of(x.untyped_storage()).numpy()
    return data[start : start + x.nbytes]


@functools.lru_cache(maxsize=256)
def view_at(address: int, dtype: str, shape: Shape, strides: Shape) -> torch.Tensor:
    """A tensor over the host's memory. Calls mostly repeat the addresses and the shapes."""
    size = torch.Size(shape).numel() * dtype_named(dtype).itemsize
    return view(_core.memory_at(address, size), 0, dtype, shape, strides)


def download(x: torch.Tensor, address: int, is_pinned: bool, *layout: Any) -> None:
    """Into pinned memory, it may end only when the device has been synchronised."""
    source = x.detach() if x.requires_grad else x
    view_at(address, *layout).copy_(source, non_blocking=is_pinned)
