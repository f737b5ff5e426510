"""A call's result or exception, as bytes that the worker writes and the caller reads.

They hold an error's message and a NUL, the arrays' data, a pickle, the numbers of the calls whose
arrays the worker still holds, and three words: where the last two start, and their checksum. The
caller builds from that pickle only numbers, strings, arrays and the containers of `containers.py`.
One stray store into a pickle could make its reader allocate gigabytes, hence the checksum.
"""

from __future__ import annotations

import io
import math
import mmap
import os
import pickle
import struct
import sys
import zlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import numpy.typing as npt

from ... import _core
from ..._base.errors import Error, InvalidDataError, UnsupportedError
from . import containers, frameworks, wire

Contents = npt.NDArray[np.uint8]

_TRAILER = struct.Struct("<QQQ")


class Answer(pickle.Pickler):
    """The worker's side. After `dump`, `leaves` has each tensor and NumPy array with its offset."""

    def __init__(self, message: str = "") -> None:
        self._pickle = io.BytesIO()
        super().__init__(self._pickle, protocol=5)
        self.fast = True  # Results that are alike then have the same bytes.
        self._message = message.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"
        self._size = wire.aligned(len(self._message))
        self.leaves: list[tuple[wire.Reference, Any]] = []
        self._references: dict[int, tuple[object, wire.Reference]] = {}
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        self._data_types = np.ndarray, torch.Tensor if torch else (), cupy.ndarray if cupy else ()

    def persistent_id(self, obj: Any) -> wire.Reference | None:
        if type(obj) in wire.PLAIN_TYPES or not isinstance(obj, self._data_types):
            return None
        if id(obj) not in self._references:
            self._references[id(obj)] = obj, self._add(obj)
        return self._references[id(obj)][1]

    def reducer_override(self, obj: Any) -> Any:
        return containers.reduce(obj)

    def pickled(self) -> bytes:
        return self._pickle.getvalue()

    def write(self, room: tuple[int, int], held: Collection[int]) -> tuple[int, int]:
        """Gives its size, and the descriptor of a new file, or -1 if it fits the room.

        `room` is an address and a size. `held` is read last, since a result may be what holds.
        """
        size = self._size + self._pickle.tell() + wire.WORD.size * len(held) + _TRAILER.size
        if size <= room[1]:
            return self._write_at(room[0], size, held, is_pinned=True), -1
        file = os.memfd_create("outlive-answer")
        try:
            os.ftruncate(file, size)
            mapped = np.frombuffer(
                mmap.mmap(file, size, mmap.MAP_SHARED | mmap.MAP_POPULATE), np.uint8
            )
            return self._write_at(mapped.ctypes.data, size, held, is_pinned=False), file
        except BaseException:
            os.close(file)
            raise

    def _write_at(self, address: int, size: int, held: Collection[int], *, is_pinned: bool) -> int:
        memory = _core.memory_at(address, size)
        memory[: len(self._message)] = self._message
        self._references.clear()
        while self.leaves:
            _write_leaf(address, is_pinned, *self.leaves.pop())
        # It keeps the size that was planned, and no call has the number 0.
        pickled = self.pickled()
        start = self._size + len(pickled)
        numbers = b"".join(map(wire.WORD.pack, held)).ljust(size - _TRAILER.size - start, b"\0")
        memory[self._size :] = _ending(self._size, pickled, numbers)
        return size

    def _add(self, x: Any) -> wire.Reference:
        reference: wire.Reference
        if hasattr(x, "requires_grad"):
            pytorch = frameworks.pytorch()
            if not pytorch.is_dense(x):
                raise UnsupportedError(
                    "a sparse, nested, quantised or `meta` tensor cannot leave the worker; return "
                    "a dense one"
                )
            shape, strides = tuple(x.shape), pytorch.dense_strides(x)
            reference = wire.TENSOR, self._size, pytorch.dtype_of(x), shape, strides, False
        elif isinstance(x, np.ma.MaskedArray):
            raise UnsupportedError("a masked array cannot leave the worker; return its two parts")
        else:
            reference = wire.NUMPY, self._size, containers.dtype_name(x.dtype), x.shape, "C"
        self.leaves.append((reference, x))
        self._size = wire.aligned(self._size + max(x.nbytes, 1))
        return reference


def _write_leaf(start: int, is_pinned: bool, reference: wire.Reference, x: Any) -> None:
    if reference[0] == wire.TENSOR:
        frameworks.pytorch().download(x, start + reference[1], is_pinned, *reference[2:5])
        return
    host = x if isinstance(x, np.ndarray) else x.get()
    memory = _core.memory_at(start + reference[1], max(host.nbytes, 1))
    np.copyto(np.ndarray(host.shape, host.dtype, memory), host)


class Reader(pickle.Unpickler):
    """The caller's side. `leaf` makes what stands for a tensor or an array."""

    def __init__(
        self,
        contents: Contents,
        classes: containers.Classes,
        leaf: Callable[[Contents, wire.Reference], Any] | None = None,
    ) -> None:
        super().__init__(io.BytesIO(pickle_in(contents)))
        self._contents = contents
        self._builders = containers.Builders(classes)
        self._leaf = leaf or _on_host
        self._made: dict[int, Any] = {}

    def load(self) -> Any:
        try:
            return super().load()
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise InvalidDataError(f"a worker's answer cannot be rebuilt: {error!r}") from error

    def persistent_load(self, reference: wire.Reference) -> Any:
        if reference[1] not in self._made:
            self._made[reference[1]] = self._leaf(self._contents, reference)
        return self._made[reference[1]]

    def find_class(self, module: str, name: str) -> Any:
        if module != containers.__name__ or name not in containers.BUILDERS:
            raise InvalidDataError(f"a worker asked for {module}.{name}, which is no container")
        return getattr(self._builders, name)


def _ending(start: int, pickled: bytes, numbers: bytes) -> bytes:
    """All that follows the arrays' data, which ends at `start`."""
    end = start + len(pickled)
    return pickled + numbers + _TRAILER.pack(start, end, zlib.crc32(pickled + numbers, end))


def _pickle_and_numbers(contents: Contents) -> tuple[bytes, bytes]:
    last = len(contents) - _TRAILER.size
    if last >= 0:
        start, end, checksum = _TRAILER.unpack(contents[last:].data)
        if start <= end <= last and zlib.crc32(contents[start:last].data, end) == checksum:
            return contents[start:end].tobytes(), contents[end:last].tobytes()
    raise InvalidDataError("a worker's answer is damaged, as by a store out of bounds")


def pickle_in(contents: Contents) -> bytes:
    return _pickle_and_numbers(contents)[0]


def without_data(contents: Contents) -> Contents:
    return np.frombuffer(_ending(0, pickle_in(contents), b""), np.uint8)


def calls_held(contents: Contents) -> set[int]:
    return {number for (number,) in wire.WORD.iter_unpack(_pickle_and_numbers(contents)[1])}


def _on_host(contents: Contents, reference: wire.Reference) -> Any:
    # A view keeps the whole answer alive, so only one that is most of a large answer stays a view.
    least_view = max(len(contents) // 2, 1 << 20)
    if reference[0] == wire.TENSOR:
        pytorch, (_, offset, dtype, shape, strides, _) = frameworks.pytorch(), reference
        if math.prod(shape) * pytorch.dtype_named(dtype).itemsize < least_view:
            return pytorch.read(contents.data[offset:], dtype, shape, strides)
        return pytorch.view(contents, offset, dtype, shape, strides)
    _, offset, dtype, shape, _ = reference
    # `np.ndarray` would take a negative offset, or one that overflows, on trust.
    kind = containers.dtype_named(dtype)
    data = contents[offset:][: math.prod(shape) * kind.itemsize]
    array = np.ndarray(shape, kind, data)
    return array.copy() if array.nbytes < least_view else array
