"""The array as memory that can be read. `_arrays.methods` gives it its operators and methods."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.context import current, refuse_in_trace
from .._base.dtypes import DType, DTypeLike, HostArray, Shape
from .._base.errors import InvalidArgumentError
from .future import Future
from .job import Job, block_of, refuse_in_block

if TYPE_CHECKING:
    from .._arrays.methods import Methods
    from .device import Device
else:
    Methods = object  # That module sets its members on Array.

__all__ = ["Array"]

Operand: TypeAlias = "Array | npt.ArrayLike"
Axes: TypeAlias = int | tuple[int, ...] | None


# What an Array is or, in a trace, stands for: an array, one element that was taken from an array,
# one of NumPy's scalars, or one of Python's numbers. Only the first can be written.
Form: TypeAlias = Literal["array", "element", "scalar", "number"]


class Array(Methods):
    """An Array is a strided window on a device's memory, with NumPy's conventions.

    Each operation is queued and returns at once. One that fails marks its result, so the error is
    raised where that result, or one computed from it, is read. Slices and transposes share memory.
    Inside `jit` and `grad` an array stands for a value that is being traced.

    One element, `a[i]`, is a copy that never changes, and `a[i, ...]` is a view of it. In a
    notebook, an array shows as a table of its corners.
    """

    __slots__ = ("__weakref__", "_base", "_device", "_job", "_offset", "_view")

    _device: Device
    _view: _core.View
    _base: _core.View  # The whole buffer.
    _offset: int  # Of the first element there.
    _job: Job | None  # The one that made it, until that is known to have been submitted.
    _form: Form = "array"

    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100  # So that NumPy leaves `ndarray + Array` to us.

    def __init__(self) -> None:
        raise TypeError("arrays come from Device.upload, Device.alloc and the package's functions")

    @staticmethod
    def _of(device: Device, buffer: _core.View, job: Job | None = None) -> Array:
        made = object.__new__(Array)
        made._device, made._job, made._offset = device, job, 0
        made._view = made._base = buffer
        if (trace := current.get()) is not None:
            trace.made[id(buffer)] = buffer
        return made

    def _window(self, shape: Shape, strides: Shape, shift: int = 0) -> Array:
        made = object.__new__(Array)
        made._device, made._job, made._base = self._device, self._job, self._base
        made._offset = 0 if 0 in shape else self._offset + shift
        made._view = self._base.window(shape, strides, made._offset)
        return made

    def _usable(self) -> _core.View:
        """The view, for a command. What a job has yet to write may be used only in that job."""
        if (trace := current.get()) is not None and id(self._base) not in trace.made:
            refuse_in_trace(f"this use of a {self._type()} on its device")
        if self._job is not None and block_of(self._device) is not self._job._block:
            self._job._sent()
            self._job = None
        return self._view

    def _type(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def device(self) -> Device:
        """Returns the device that holds it. A traced array has none."""
        return self._device

    @property
    def shape(self) -> Shape:
        """Returns the length of each axis."""
        return self._view.shape

    @property
    def dtype(self) -> DType:
        """Returns the NumPy dtype of its elements."""
        return dtypes.OF_CODE[self._view.dtype]

    @property
    def strides(self) -> Shape:
        """Returns the step along each axis, in bytes."""
        return tuple(each * self.dtype.itemsize for each in self._view.strides)

    @property
    def sealed(self) -> bool:
        """Tells whether workers map it read-only, so that it outlives them."""
        return self._view.sealed

    @property
    def ndim(self) -> int:
        """Returns the number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """Returns the number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """Returns the bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """Returns the bytes of all its elements."""
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    # Reading.

    def download(self) -> Future[HostArray]:
        """Returns a future of its elements after the work so far, or at this point of a job."""
        self._usable()
        return self._device._download(self)

    def numpy(self) -> HostArray:
        """Waits for its elements, and returns a copy of them."""
        if (trace := current.get()) is not None:
            return trace.read(self)
        self._usable()
        refuse_in_block(self._device, "reading an array")
        return self.download().result()

    def synchronize(self) -> Future[None]:
        """Returns a future for the end of the work so far on it, which fails as reading would."""
        view = self._usable()
        refuse_in_block(self._device, "synchronize()")
        return Future(self._device, _core.synchronize(self._device._session, view))

    def __await__(self) -> Generator[Any, None, HostArray]:
        return self.download().__await__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise InvalidArgumentError("NumPy can only be given a copy; see numpy.from_dlpack")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """Waits for its only element, and returns that as a Python number."""
        if self.size != 1:
            raise InvalidArgumentError(f"{self._type()} is not a single number")
        return self.numpy().item()

    def tolist(self) -> Any:
        """Waits for its elements, and returns them as nested lists."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.shape or dtypes.KIND[self.dtype] not in "iu":
            raise TypeError(f"{self._type()} is no index")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an Array lives on its device; pickle what numpy() gives")


class Element(Array):
    """What `a[i]` of a vector gives. Like NumPy's scalar, it is a copy and never changes."""

    __slots__ = ()

    _form: Form = "element"
