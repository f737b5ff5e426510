"""The array, whose operators and methods are the package's functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core, _dtypes
from ._context import current, refuse_in_trace, tracing
from ._dtypes import DType, DTypeLike, HostArray, Shape, ShapeLike
from ._errors import InvalidArgumentError
from ._future import Future
from ._job import Job, block_of, blocks, refuse_in_block

if TYPE_CHECKING:
    from ._device import Device

Operand: TypeAlias = "Array | npt.ArrayLike"
Axes: TypeAlias = int | tuple[int, ...] | None
Operator: TypeAlias = Callable[["Array", Operand], "Array"]

# What an Array is or, in a trace, stands for: an array, one element that was taken from an array,
# one of NumPy's scalars, or one of Python's numbers. Only the first can be written.
Form: TypeAlias = Literal["array", "element", "scalar", "number"]

_OPERANDS = (int, float, complex, list, tuple, np.ndarray, np.generic)


def _operator(name: str, reflected: bool = False) -> Operator:
    def method(self: Array, other: Operand) -> Array:
        if not isinstance(other, (Array, *_OPERANDS)):
            return NotImplemented  # type: ignore[no-any-return]
        return self._operate(name, *((other, self) if reflected else (self, other)))

    return method


def _in_place(name: str) -> Operator:
    def method(self: Array, other: Operand) -> Array:
        result = self._operate(name, self, other)
        if self._form != "array":  # As with any number, this only rebinds the name.
            return result
        if _dtypes.KIND[result.dtype] != _dtypes.KIND[self.dtype] or result.shape != self.shape:
            raise InvalidArgumentError(
                f"{name}: the result, {result._type()}, does not fit in place of {self._type()}; "
                "write the operator out, as in `x = x + v`"
            )
        self[...] = result
        return self

    return method


class Array:
    """A strided window on a device's memory, with NumPy's conventions.

    Each operation is queued and returns at once. One that fails marks its result, so the error is
    raised where that result, or one computed from it, is read. Slices and transposes share memory.
    Inside `jit` and `grad` an array stands for a value that is being traced.
    """

    __slots__ = ("__weakref__", "_base", "_device", "_job", "_offset", "_view")

    _device: Device
    _view: _core.View
    _base: _core.View  # The whole buffer.
    _offset: int  # Of the first element there.
    _job: Job | None  # The one that made it, until that is known to have been submitted.
    _form: Form = "array"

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

    def _operate(self, name: str, *operands: Operand) -> Array:
        """One of Python's operators, with this array among its operands."""
        result: Array = getattr(_elementwise, name)(*operands)
        return result

    def _type(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> DType:
        return _dtypes.OF_CODE[self._view.dtype]

    @property
    def strides(self) -> Shape:
        """In bytes."""
        return tuple(each * self.dtype.itemsize for each in self._view.strides)

    @property
    def sealed(self) -> bool:
        """Whether workers map it read-only, so that it outlives them."""
        return self._view.sealed

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    # Reading.

    def download(self) -> Future[HostArray]:
        """Its elements after the work so far or, in a job, at this point of the job."""
        self._usable()
        return _eager.Eager(self._device).download(self)

    def numpy(self) -> HostArray:
        """Waits for a copy of its elements."""
        if (trace := current.get()) is not None:
            return trace.read(self)
        self._usable()
        refuse_in_block(self._device, "reading an array")
        return self.download().result()

    def synchronize(self) -> Future[None]:
        """Resolves when the work so far on it has ended, and fails as reading it would."""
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
        if self.size != 1:
            raise InvalidArgumentError(f"{self._type()} is not a single number")
        return self.numpy().item()

    def tolist(self) -> Any:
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
        if self.shape or _dtypes.KIND[self.dtype] not in "iu":
            raise TypeError(f"{self._type()} is no index")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        with tracing(None):
            return _display.text(self)

    def _repr_html_(self) -> str:
        with tracing(None):
            return _display.html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an Array lives on its device; pickle what numpy() gives")

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A sealed array is shared read-only. Any other is copied, unless `copy` is False."""
        return _dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.place_of(self.device)

    # Shapes and indices.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(_elementwise.equal(self, value).any())

    def __getitem__(self, key: Any) -> Array:
        return _indexing.get(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        _indexing.put(self, key, value)

    @property
    def at(self) -> _indexing.At:
        """`x.at[key].set(value)` and `.add(value)` give a changed copy."""
        return _indexing.At(self)

    @property
    def T(self) -> Array:
        return _shapes.transpose(self)

    @property
    def mT(self) -> Array:
        """With its last two axes swapped."""
        return _shapes.swapaxes(self, -1, -2)

    def transpose(self, *axes: ShapeLike) -> Array:
        return _shapes.transpose(self, _one_shape(axes) if axes else None)

    def reshape(self, *shape: ShapeLike) -> Array:
        return _shapes.reshape(self, _one_shape(shape))

    def ravel(self) -> Array:
        return _shapes.reshape(self, -1)

    def flatten(self) -> Array:
        return self.copy().ravel()

    def squeeze(self, axis: Axes = None) -> Array:
        return _shapes.squeeze(self, axis)

    def astype(self, dtype: DTypeLike) -> Array:
        """A copy. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
        space = _space.space_of(self)
        return space.cast(space.array(self), _dtypes.checked(dtype))

    def copy(self) -> Array:
        return self.astype(self.dtype)

    # Arithmetic.

    @property
    def real(self) -> Array:
        return _elementwise.real(self)

    @property
    def imag(self) -> Array:
        return _elementwise.imag(self)

    def conj(self) -> Array:
        return _elementwise.conj(self)

    def clip(self, min: Operand | None = None, max: Operand | None = None, **options: Any) -> Array:
        return _elementwise.clip(self, min, max, **_given(options))

    def dot(self, other: Operand) -> Array:
        return _products.dot(self, other)

    def sum(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.sum(self, axis, keepdims=keepdims, **_given(options))

    def prod(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.prod(self, axis, keepdims=keepdims, **_given(options))

    def mean(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.mean(self, axis, keepdims=keepdims, **_given(options))

    def var(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.var(self, axis, keepdims=keepdims, **_given(options))

    def std(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.std(self, axis, keepdims=keepdims, **_given(options))

    def max(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.max(self, axis, keepdims=keepdims, **_given(options))

    def min(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.min(self, axis, keepdims=keepdims, **_given(options))

    def any(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.any(self, axis, keepdims=keepdims, **_given(options))

    def all(self, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.all(self, axis, keepdims=keepdims, **_given(options))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.argmax(self, axis, keepdims=keepdims, **_given(options))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False, **options: Any) -> Array:
        return _reductions.argmin(self, axis, keepdims=keepdims, **_given(options))

    def __matmul__(self, other: Operand) -> Array:
        # Small products are bound by the calls around them, so plain ones go straight through.
        if type(other) is Array is type(self) and self._job is None is other._job:
            device = self._device
            if device is other._device and not blocks.get() and current.get() is None:
                product = _core.multiply(device._session, None, self._view, other._view)
                if product is not None:
                    return Array._of(device, product)
        if not isinstance(other, (Array, *_OPERANDS)):
            return NotImplemented
        return _products.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Array:
        return _products.matmul(other, self)

    def __neg__(self) -> Array:
        return self._operate("negative", self)

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return self._operate("abs", self)

    def __invert__(self) -> Array:
        return self._operate("invert", self)

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __truediv__ = _operator("divide")
    __floordiv__ = _operator("floor_divide")
    __mod__ = _operator("remainder")
    __pow__ = _operator("power")
    __and__ = _operator("bitwise_and")
    __or__ = _operator("bitwise_or")
    __xor__ = _operator("bitwise_xor")
    __radd__ = _operator("add", reflected=True)
    __rsub__ = _operator("subtract", reflected=True)
    __rmul__ = _operator("multiply", reflected=True)
    __rtruediv__ = _operator("divide", reflected=True)
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __rmod__ = _operator("remainder", reflected=True)
    __rpow__ = _operator("power", reflected=True)
    __rand__ = _operator("bitwise_and", reflected=True)
    __ror__ = _operator("bitwise_or", reflected=True)
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __iadd__ = _in_place("add")
    __isub__ = _in_place("subtract")
    __imul__ = _in_place("multiply")
    __itruediv__ = _in_place("divide")
    __ifloordiv__ = _in_place("floor_divide")
    __imod__ = _in_place("remainder")
    __ipow__ = _in_place("power")
    __iand__ = _in_place("bitwise_and")
    __ior__ = _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]


class Element(Array):
    """What `a[i]` of a vector gives. Like NumPy's scalar, it is a copy and never changes."""

    __slots__ = ()

    _form: Form = "element"


def _one_shape(given: tuple[Any, ...]) -> Shape:
    return _dtypes.shape_of(given[0] if len(given) == 1 else given)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """`numpy.sum(x)` calls `x.sum` with `out=None`."""
    return {name: value for name, value in options.items() if value is not None}


# These make arrays, so they come after the class.
from . import _space  # noqa: E402

# isort: split
from . import (  # noqa: E402
    _display,
    _dlpack,
    _eager,
    _elementwise,
    _indexing,
    _products,
    _reductions,
    _shapes,
)
