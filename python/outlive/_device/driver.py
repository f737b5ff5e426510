"""The few calls of the CUDA driver that DLPack's copies need, in the primary context."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator

from .._base.errors import LibraryError, OutOfMemoryError

_OUT_OF_MEMORY = 2


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_library(), name)(*arguments):
        reason = ctypes.c_char_p()
        _library().cuGetErrorString(result, ctypes.byref(reason))
        kind = OutOfMemoryError if result == _OUT_OF_MEMORY else LibraryError
        raise kind(f"{name} failed: {(reason.value or b'an unknown error').decode()}")


@functools.cache
def _context(ordinal: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@contextlib.contextmanager
def _visiting(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def copy(ordinal: int, to: int, source: int, size: int) -> None:
    """On the legacy default stream. It returns once the copy has ended."""
    with _visiting(ordinal):
        _call("cuMemcpy", ctypes.c_uint64(to), ctypes.c_uint64(source), ctypes.c_size_t(size))
        _call("cuStreamSynchronize", None)


class Memory:
    """Device memory that is this process's alone, so no worker can store into it."""

    def __init__(self, ordinal: int, size: int) -> None:
        pointer = ctypes.c_uint64()
        with _visiting(ordinal):
            _call("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(max(size, 1)))
        self.address = pointer.value
        weakref.finalize(self, _free, ordinal, pointer, os.getpid()).atexit = False


def _free(ordinal: int, pointer: ctypes.c_uint64, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(LibraryError), _visiting(ordinal):
            _call("cuCtxSynchronize")  # The consumer's kernels may still be queued.
            _call("cuMemFree_v2", pointer)
