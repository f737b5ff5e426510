"""PyTorch's tensors and dtypes, as ours."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..._base import dtypes
from ..._base.dtypes import DType, HostArray
from ..._base.errors import UnsupportedError

# Those that a trace can hold.
_DTYPES = {
    torch.float64: dtypes.float64, torch.float32: dtypes.float32, torch.float16: dtypes.float16,
    torch.bfloat16: dtypes.bfloat16, torch.int64: dtypes.int64, torch.int32: dtypes.int32,
    torch.int8: dtypes.int8, torch.uint64: dtypes.uint64, torch.uint32: dtypes.uint32,
    torch.uint8: dtypes.uint8, torch.bool: dtypes.bool_,
}  # fmt: skip


def dtype_of(given: Any) -> DType:
    if given not in _DTYPES:
        raise UnsupportedError(f"a trace cannot hold {given}")
    return _DTYPES[given]


def on_host(tensor: Any) -> HostArray:
    """It shares the memory of a tensor that is on the CPU."""
    dtype, own = dtype_of(tensor.dtype), tensor.detach().cpu()
    host: HostArray = (own.view(torch.uint16) if dtype == dtypes.bfloat16 else own).numpy()
    return host.view(dtype)


def as_tensor(array: Any) -> Any:
    """A copy on the CPU, of one of our arrays or of NumPy's."""
    host = np.array(array, order="C")
    if host.dtype == dtypes.bfloat16:
        return torch.from_numpy(host.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(host)
