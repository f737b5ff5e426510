"""The operators and methods of Array, which are the package's functions.

Those functions need the class, so their methods are set on it here. To a type checker, `Methods`
is the base class of Array.
"""

# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import invalid, rename
from .._base.context import current, tracing
from .._base.dtypes import DTypeLike, Shape, ShapeLike
from .._base.errors import InvalidArgumentError
from .._device import dlpack
from .._device.array import Array, Axes, Operand
from .._device.device import Device
from .._device.job import blocks
from .._spaces.dispatch import space_of
from . import (
    creation,
    cumulative,
    diagonals,
    display,
    elementwise,
    indexing,
    overrides,
    products,
    reductions,
    searching,
    shapes,
    sorting,
    stacking,
    standard,
    updates,
)

Operator: TypeAlias = Callable[["Array", Operand], "Array"]

_OPERANDS = (int, float, complex, list, tuple, np.ndarray, np.generic)


# These compare with their operands swapped.
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
# The operators whose primitives have other names.
_PRIMITIVES = {"left_shift": "shift_left", "right_shift": "shift_right", **_MIRRORED}


def _operator(name: str, reflected: bool = False) -> Operator:
    # What `power` does depends on the value of the exponent, so its shortcut here stays empty.
    shortcut = (
        _core.Shortcut() if name == "power" else elementwise.shortcuts[_PRIMITIVES.get(name, name)]
    )
    run, swapped = shortcut.run, reflected or name in _MIRRORED

    def method(self: Array, other: Operand) -> Array:
        made: Array | None = run(other, self) if swapped else run(self, other)
        if made is not None:
            return made
        if not isinstance(other, (Array, *_OPERANDS)):
            return NotImplemented  # type: ignore[no-any-return]
        return self._operate(name, *((other, self) if reflected else (self, other)))

    return method


def _in_place(name: str) -> Operator:
    def method(self: Array, other: Operand) -> Array:
        result = self._operate(name, self, other)
        if self._form != "array":  # As with any number, this only rebinds the name.
            return result
        if dtypes.KIND[result.dtype] != dtypes.KIND[self.dtype] or result.shape != self.shape:
            raise InvalidArgumentError(
                f"{name}: the result, {result._type()}, does not fit in place of {self._type()}; "
                "write the operator out, as in `x = x + v`"
            )
        self[...] = result
        return self

    return method


class Methods:  # noqa: PLW1641
    def _operate(self: Array, name: str, *operands: Operand) -> Array:
        """One of Python's operators, with this array among its operands."""
        result: Array = getattr(elementwise, name)(*operands)
        return result

    def __repr__(self: Array) -> str:
        with tracing(None):
            return display.text(self)

    def _repr_html_(self: Array) -> str:
        with tracing(None):
            return display.html(self)

    def __copy__(self: Array) -> Array:
        return self.copy()

    def __deepcopy__(self: Array, memo: object) -> Array:
        return self.copy()

    def __dlpack__(
        self: Array,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A sealed array is shared read-only. Any other is copied, unless `copy` is False."""
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Array) -> tuple[int, int]:
        return dlpack.place_of(self.device)

    def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> ModuleType:
        return standard.namespace(api_version)

    def __array_function__(
        self: Array,
        function: Any,
        types: Collection[type],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        return overrides.call_function(self, function, types, args, kwargs)

    def __array_ufunc__(
        self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any
    ) -> Any:
        return overrides.call_ufunc(self, ufunc, method, inputs, kwargs)

    def to_device(self: Array, device: Device, /, *, stream: None = None) -> Array:
        """Returns the array itself if it is on `device`, and otherwise a copy there."""
        if stream is not None:
            raise invalid("a device chooses its own streams, so stream must be None")
        return creation.asarray(self, device=device)

    # Shapes and indices.

    def __iter__(self: Array) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __contains__(self: Array, value: Operand) -> bool:
        return bool(elementwise.equal(self, value).any())

    def __getitem__(self: Array, key: Any) -> Array:
        return indexing.get(self, key)

    def __setitem__(self: Array, key: Any, value: Operand) -> None:
        updates.put(self, key, value)

    @property
    def at(self: Array) -> updates.At:
        """`x.at[key].set(value)` gives a changed copy, as do `add`, `multiply`, `max` and `min`.

        Several updates of one element take effect in their order.
        """
        return updates.At(self)

    @property
    def T(self: Array) -> Array:
        """Returns a view with the axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self: Array) -> Array:
        """Returns a view with the last two axes swapped."""
        return shapes.matrix_transpose(self)

    def transpose(self: Array, *axes: ShapeLike) -> Array:
        """Returns a view with the axes in the given order, or else reversed."""
        return shapes.transpose(self, _one_shape(axes) if axes else None)

    def reshape(self: Array, *shape: ShapeLike, copy: bool | None = None) -> Array:
        """Returns the same elements in another shape, as `outlive.reshape` does."""
        return shapes.reshape(self, _one_shape(shape), copy=copy)

    def ravel(self: Array) -> Array:
        """Returns the elements as a vector, which is a view if the strides allow one."""
        return shapes.ravel(self)

    def flatten(self: Array) -> Array:
        """Returns a copy of the elements as a vector."""
        return self.copy().ravel()

    def squeeze(self: Array, axis: Axes = None) -> Array:
        """Returns a view without the given axes of length 1, or without all of those."""
        return shapes.squeeze(self, axis)

    def swapaxes(self: Array, axis1: int, axis2: int) -> Array:
        """Returns a view with two axes exchanged."""
        return shapes.swapaxes(self, axis1, axis2)

    def repeat(self: Array, repeats: Operand, axis: int | None = None) -> Array:
        """Repeats each element, as `outlive.repeat` does."""
        return stacking.repeat(self, repeats, axis)

    def diagonal(self: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """Returns a copy of a diagonal, as `outlive.diagonal` does."""
        return diagonals.diagonal(self, offset, axis1, axis2)

    def trace(
        self: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, **options: Any
    ) -> Array:
        """Returns the sum along a diagonal."""
        return diagonals.trace(self, offset, axis1, axis2, **_given(options))

    def astype(self: Array, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """Converts the elements to `dtype`.

        A float becomes an integer by truncating and saturating, and NaN becomes 0.
        """
        space = space_of(self)
        return (space.cast if copy else space.array)(space.array(self), dtypes.checked(dtype))

    def copy(self: Array) -> Array:
        """Returns a copy with memory of its own."""
        return self.astype(self.dtype)

    # Arithmetic.

    @property
    def real(self: Array) -> Array:
        """Returns the real parts, which for a complex array are a copy."""
        return elementwise.real(self)

    @property
    def imag(self: Array) -> Array:
        """Returns the imaginary parts, which for a complex array are a copy."""
        return elementwise.imag(self)

    def conj(self: Array) -> Array:
        """Returns the complex conjugate of each element."""
        return elementwise.conj(self)

    def clip(
        self: Array, min: Operand | None = None, max: Operand | None = None, **options: Any
    ) -> Array:
        """Limits each element to a range, as `outlive.clip` does."""
        return elementwise.clip(self, min, max, **_given(options))

    def round(self: Array, decimals: int = 0, **options: Any) -> Array:
        """Rounds each element, as `outlive.round` does."""
        return elementwise.round(self, decimals, **_given(options))

    def dot(self: Array, other: Operand) -> Array:
        """Returns the product that `outlive.dot` gives."""
        return products.dot(self, other)

    def sum(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the sum over `axis`, or over all axes."""
        return reductions.sum(self, axis, keepdims=keepdims, **_given(options))

    def prod(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the product over `axis`, or over all axes."""
        return reductions.prod(self, axis, keepdims=keepdims, **_given(options))

    def mean(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the mean over `axis`, or over all axes."""
        return reductions.mean(self, axis, keepdims=keepdims, **_given(options))

    def var(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the variance, as `outlive.var` does."""
        return reductions.var(self, axis, keepdims=keepdims, **_given(options))

    def std(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the standard deviation, as `outlive.std` does."""
        return reductions.std(self, axis, keepdims=keepdims, **_given(options))

    def max(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the greatest element over `axis`, or over all axes."""
        return reductions.max(self, axis, keepdims=keepdims, **_given(options))

    def min(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Returns the least element over `axis`, or over all axes."""
        return reductions.min(self, axis, keepdims=keepdims, **_given(options))

    def any(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Tells whether any element over `axis`, or over all axes, is true."""
        return reductions.any(self, axis, keepdims=keepdims, **_given(options))

    def all(self: Array, axis: Axes = None, *, keepdims: bool = False, **options: Any) -> Array:
        """Tells whether every element over `axis`, or over all axes, is true."""
        return reductions.all(self, axis, keepdims=keepdims, **_given(options))

    def argmax(
        self: Array, axis: int | None = None, *, keepdims: bool = False, **options: Any
    ) -> Array:
        """Returns the index of the greatest element, as `outlive.argmax` does."""
        return reductions.argmax(self, axis, keepdims=keepdims, **_given(options))

    def argmin(
        self: Array, axis: int | None = None, *, keepdims: bool = False, **options: Any
    ) -> Array:
        """Returns the index of the least element, as `outlive.argmin` does."""
        return reductions.argmin(self, axis, keepdims=keepdims, **_given(options))

    def cumsum(
        self: Array, axis: int | None = None, dtype: DTypeLike | None = None, **options: Any
    ) -> Array:
        """Returns the running sums, as `outlive.cumsum` does."""
        return cumulative.cumsum(self, axis, dtype, **_given(options))

    def cumprod(
        self: Array, axis: int | None = None, dtype: DTypeLike | None = None, **options: Any
    ) -> Array:
        """Returns the running products, as `outlive.cumprod` does."""
        return cumulative.cumprod(self, axis, dtype, **_given(options))

    def sort(self: Array, axis: int = -1, kind: str | None = None, **options: Any) -> None:
        """Sorts the array in place, as NumPy's method does."""
        self[...] = sorting.sort(self, axis, kind, **_given(options))

    def argsort(
        self: Array, axis: int | None = -1, kind: str | None = None, **options: Any
    ) -> Array:
        """Returns the indices that would sort it."""
        return sorting.argsort(self, axis, kind, **_given(options))

    def searchsorted(
        self: Array, v: Operand, side: Any = "left", sorter: Operand | None = None
    ) -> Array:
        """Returns where each of `v` belongs in this rising vector."""
        return searching.searchsorted(self, v, side, sorter)

    def nonzero(self: Array) -> tuple[Array, ...]:
        """Waits for the array, and returns the indices of the elements that are not zero."""
        return searching.nonzero(self)

    def __matmul__(self: Array, other: Operand) -> Array:
        # Small products are bound by the calls around them, so plain ones go straight through.
        if type(other) is Array is type(self) and self._job is None is other._job:
            device = self._device
            if device is other._device and not blocks.get() and current.get() is None:
                product = _core.multiply(device._session, None, self._view, other._view)
                if product is not None:
                    return Array._of(device, product)
        if not isinstance(other, (Array, *_OPERANDS)):
            return NotImplemented
        return products.matmul(self, other)

    def __rmatmul__(self: Array, other: Operand) -> Array:
        return products.matmul(other, self)

    def __divmod__(self: Array, other: Operand) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self: Array, other: Operand) -> tuple[Array, Array]:
        return self._operate("floor_divide", other, self), self._operate("remainder", other, self)

    def __neg__(self: Array) -> Array:
        return self._operate("negative", self)

    def __pos__(self: Array) -> Array:
        return self.copy()

    def __abs__(self: Array) -> Array:
        return self._operate("abs", self)

    def __invert__(self: Array) -> Array:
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
    __lshift__ = _operator("left_shift")
    __rshift__ = _operator("right_shift")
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
    __rlshift__ = _operator("left_shift", reflected=True)
    __rrshift__ = _operator("right_shift", reflected=True)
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
    __ilshift__ = _in_place("left_shift")
    __irshift__ = _in_place("right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]


def _one_shape(given: tuple[Any, ...]) -> Shape:
    return dtypes.shape_of(given[0] if len(given) == 1 else given)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """`numpy.sum(x)` calls `x.sum` with `out=None`."""
    return {name: value for name, value in options.items() if value is not None}


for _name, _member in vars(Methods).items():
    if isinstance(_member, FunctionType):
        rename(_member, _name)
        _member.__qualname__ = f"Array.{_name}"
    if isinstance(_member, FunctionType | property):
        setattr(Array, _name, _member)
