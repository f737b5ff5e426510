"""Reducers for CuPy's kernels that, once they have run, hold handles into our CUDA context.

`RawKernel` and `RawModule` hold none when pickled, and need no help.
"""

import sys
from typing import TYPE_CHECKING, Any

from . import imports

if TYPE_CHECKING:
    from . import Pickler


def reduce_elementwise(pickler: "Pickler", kernel: Any) -> Any:
    return _without(
        kernel, kernel._elementwise_kernel_memo, kernel._params_type_memo, kernel._cached_codes
    )


def reduce_reduction(pickler: "Pickler", kernel: Any) -> Any:
    return _without(kernel, kernel._cached_codes)


def reduce_ufunc(pickler: "Pickler", ufunc: Any) -> Any:
    for name, value in vars(sys.modules["cupy"]).items():
        if value is ufunc:
            return imports.by_name("cupy", name)
    return _without(ufunc, ufunc._kernel_memo, ufunc._routine_cache)


def _without(kernel: Any, *caches: object) -> Any:
    """Cython's own reduction, whose state is a tuple of all fields, with these ones emptied."""
    create, arguments, fields = kernel.__reduce__()
    return (
        create,
        arguments,
        tuple({} if any(field is cache for cache in caches) else field for field in fields),
    )


def reduce_fusion(pickler: "Pickler", fusion: Any) -> Any:
    return type(fusion), (fusion.func,), vars(fusion) | {"_memo": {}, "new_fusion": None}


def reduce_jit(pickler: "Pickler", kernel: Any) -> Any:
    state = vars(kernel) | {"_cache": {}, "_cached_codes": {}}
    return type(kernel), (kernel._func, kernel._mode, kernel._device), state
