"""A call's result or exception, as a file that the worker writes and the caller reads.

The file holds an error's message and a NUL, the arrays' data, a pickle, the numbers of the calls
whose arrays the worker still holds, and two words that say where the last two start. The caller
builds from that pickle only numbers, strings, arrays and the containers of `containers.py`.
"""

from __future__ import annotations

import io
import math
import os
import pickle
import struct
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from .._errors import InvalidDataError, UnsupportedError
from . import containers, frameworks, wire

Contents = npt.NDArray[np.uint8]

_TRAILER = struct.Struct("<QQ")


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

    def download(self, synchronize: Callable[[], object]) -> None:
        """Brings the leaves to the host, after the work of all streams."""
        if any(reference[0] == wire.TENSOR for reference, _ in self.leaves):
            pytorch = frameworks.pytorch()
            synchronize()
            self.leaves = [
                (reference, pytorch.start_download(x) if reference[0] == wire.TENSOR else x)
                for reference, x in self.leaves
            ]
        synchronize()
        self.leaves = [(reference, _laid_out(reference, x)) for reference, x in self.leaves]
        self._references.clear()

    def write(self, held: Callable[[], Iterable[int]]) -> int:
        """Returns the descriptor of a new file. It comes after `download`."""
        file = os.memfd_create("outlive-answer")
        try:
            if len(self._message) > 1:
                _write(file, 0, self._message)
            while self.leaves:  # On the CPU they may hold the call's arrays, so they go first.
                _write_leaf(file, *self.leaves.pop())
            pickled = self.pickled()
            numbers = b"".join(map(wire.WORD.pack, held()))
            trailer = _TRAILER.pack(self._size, self._size + len(pickled))
            _write(file, self._size, pickled + numbers + trailer)
        except BaseException:
            os.close(file)
            raise
        return file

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


def _laid_out(reference: wire.Reference, x: Any) -> Any:
    if reference[0] == wire.TENSOR:
        return frameworks.pytorch().with_strides(x, reference[4])
    return np.ravel(np.asarray(x) if isinstance(x, np.ndarray) else x.get()).view(np.uint8)


def _write_leaf(file: int, reference: wire.Reference, x: Any) -> None:
    _write(
        file,
        reference[1],
        frameworks.pytorch().memory_of(x) if reference[0] == wire.TENSOR else x.data,
    )


def _write(file: int, offset: int, data: bytes | memoryview) -> None:
    left = memoryview(data)
    while left:
        written = os.pwrite(file, left, offset)
        left, offset = left[written:], offset + written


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

    def persistent_load(self, reference: wire.Reference) -> Any:
        if reference[1] not in self._made:
            self._made[reference[1]] = self._leaf(self._contents, reference)
        return self._made[reference[1]]

    def find_class(self, module: str, name: str) -> Any:
        if module != containers.__name__ or name not in containers.BUILDERS:
            raise InvalidDataError(f"a worker asked for {module}.{name}, which is no container")
        return getattr(self._builders, name)


def pickle_in(contents: Contents) -> bytes:
    start, end = _TRAILER.unpack(contents[-_TRAILER.size :])
    return contents[start:end].tobytes()


def without_data(contents: Contents) -> Contents:
    pickled = pickle_in(contents)
    return np.frombuffer(pickled + _TRAILER.pack(0, len(pickled)), np.uint8)


def calls_held(contents: Contents) -> set[int]:
    _, start = _TRAILER.unpack(contents[-_TRAILER.size :])
    return {number for (number,) in wire.WORD.iter_unpack(contents[start : -_TRAILER.size])}


def _on_host(contents: Contents, reference: wire.Reference) -> Any:
    # A view keeps the whole file alive, so only one that is most of a large file stays a view.
    least_view = max(len(contents) // 2, 1 << 20)
    if reference[0] == wire.TENSOR:
        pytorch, (_, offset, dtype, shape, strides, _) = frameworks.pytorch(), reference
        if math.prod(shape) * pytorch.dtype_named(dtype).itemsize < least_view:
            return pytorch.read(contents.data[offset:], dtype, shape, strides)
        return pytorch.view(contents, offset, dtype, shape, strides)
    _, offset, dtype, shape, _ = reference
    array = np.ndarray(shape, containers.dtype_named(dtype), contents, offset)
    return array.copy() if array.nbytes < least_view else array
