"""What the caller and the worker both know of a call's form."""

from __future__ import annotations

import enum
import struct
from typing import Any, NamedTuple

from ..._base import dtypes

ALIGNMENT = 64
WORD = struct.Struct("<Q")


def aligned(offset: int) -> int:
    return -(-offset // ALIGNMENT) * ALIGNMENT


class Purpose(enum.IntEnum):
    CALL = 0
    RECORDED = 1  # It is part of a job or a graph, and writes its results into its outputs.
    LOAD = 2  # The set-up that brings the target.
    WARM_UP = 3  # A later set-up.


class Header(NamedTuple):
    """The start of the command's parameters. Its first input holds raw data, and then a pickle."""

    purpose: int
    pickle_start: int
    size: int
    number: int = 0  # Calls are numbered from 1 in the order in which they run.
    seed: int = 0  # For PyTorch's generators, unless it is 0.
    first_output: int = 0  # Among the operands, which are the inputs, the outputs and the updates.
    first_update: int = 0

    def pack(self) -> bytes:
        return _HEADER.pack(*self)

    @staticmethod
    def unpack(data: bytes) -> Header:
        return Header._make(_HEADER.unpack_from(data))


_HEADER = struct.Struct(f"<{len(Header._fields)}Q")
HEADER_SIZE = _HEADER.size

# Each of these stands in a pickle for data that lies outside it. They are plain tuples, which are
# the quickest to pickle, and start with one of these tags.
TENSOR = "tensor"  # The offset, the name of the dtype, the shape, the strides, requires_grad.
NUMPY = "numpy"  # The offset, the dtype, the shape and the order.
STORAGE = "storage"  # The offset, the size and the name of the dtype.
ARRAY = "array"  # The kind of operand, its index, and a `Window`.
SEALED = "sealed"  # A storage of the target: as above, with an input's index for the offset.
# A tensor that a file fills: an input's index, the size, the name of the dtype, the shape, the
# strides, and whether it is a parameter and requires_grad.
FILLED = "filled"

INPUT, OUTPUT, UPDATE = range(3)

# Where an array lies in its operand: the shift in bytes, the dtype's name, the shape, the strides,
# and whether it is sealed.
Window = tuple[int, str, dtypes.Shape, dtypes.Shape, bool]

Reference = tuple[Any, ...]

# A pickler asks about each object, and most are of these types.
PLAIN_TYPES = frozenset([type(None), bool, int, float, str, tuple, list, dict])

DTYPES = {dtype.name: dtype for dtype in dtypes.CODE}
