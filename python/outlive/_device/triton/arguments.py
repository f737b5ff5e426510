"""A launch's arguments, in the forms that Triton and a kernel's hooks expect."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from triton.tools.tensor_descriptor import TensorDescriptor

from ..._base import dtypes
from ..._base.errors import InvalidArgumentError, UnsupportedError
from ..array import Array
from ..kernel import TensorMap, Use, check_use

Mark: TypeAlias = Literal["in", "out"] | None


class Pointer(Array):
    """An array with its mark, and with the methods of a tensor that Triton and hooks call."""

    __slots__ = ("mark",)

    mark: Mark

    @staticmethod
    def to(array: Array, mark: Mark) -> Pointer:
        made = object.__new__(Pointer)
        made._view, made.mark = array._usable(), mark
        made._device, made._job = array._device, None  # It has just been found usable here.
        made._base, made._offset = array._base, array._offset
        if made.dtype.kind == "c":
            raise UnsupportedError(f"Triton has no dtype {made.dtype}; pass `real` and `imag`")
        return made

    def data_ptr(self) -> int:
        """Only a worker knows the address. This has the same remainder by 256."""
        return self._view.byte_offset

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        return self._view.strides if axis is None else self._view.strides[axis]

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.itemsize

    def zero_(self) -> Pointer:
        self[...] = np.zeros((), self.dtype)
        return self


def adapted(given: object) -> Any:
    """Arrays become pointers, tensor maps descriptors, and NumPy's numbers Python's."""
    if type(given) in (int, float, bool) or given is None or isinstance(given, Pointer):
        return given
    check_use(given)
    mark: Mark = None
    if isinstance(given, Use):
        mark = "out" if given.overwritten else "in"
        given = given.array
    if isinstance(given, Array):
        return Pointer.to(given, mark)
    if isinstance(given, TensorMap):
        return _descriptor(given, mark)
    if isinstance(given, tuple):
        return _like(given, map(adapted, given))
    if isinstance(given, np.generic):
        return given.item()
    if isinstance(given, TensorDescriptor):
        raise InvalidArgumentError("for a TensorDescriptor, pass ol.TensorMap(array, block_shape)")
    if hasattr(given, "data_ptr") or hasattr(given, "__dlpack__"):
        raise InvalidArgumentError(
            f"a kernel cannot take a {type(given).__name__}; Device.upload and from_dlpack make "
            "an array of it"
        )
    return given


def pointers_in(values: Iterable[object]) -> Iterator[Pointer]:
    for value in values:
        if isinstance(value, tuple):
            yield from pointers_in(value)
        elif isinstance(value, TensorDescriptor):
            yield value.base
        elif isinstance(value, Pointer):
            yield value


def with_pointers(value: Any, change: Callable[[Pointer], Pointer]) -> Any:
    """An argument in which `change` has replaced each pointer."""
    if isinstance(value, tuple):
        return _like(value, (with_pointers(each, change) for each in value))
    if isinstance(value, TensorDescriptor):
        value = copy.copy(value)
        value.base = change(value.base)
    return change(value) if isinstance(value, Pointer) else value


def _like(model: tuple[Any, ...], items: Iterable[object]) -> tuple[Any, ...]:
    made: tuple[Any, ...] = getattr(model, "_make", tuple)(items)  # A named tuple has `_make`.
    return made


def _descriptor(given: TensorMap, mark: Mark) -> Any:
    if given.swizzle != "none":
        raise InvalidArgumentError("Triton chooses the swizzle of a tensor map, so give it none")
    base, box = Pointer.to(given.array, mark), list(dtypes.shape_of(given.box))
    if len(box) != base.ndim:
        raise InvalidArgumentError(f"the box {box} needs an extent for each axis of {base._type()}")
    try:
        return TensorDescriptor(base, list(base.shape), list(base._view.strides), box)
    except (AssertionError, ValueError) as error:
        raise InvalidArgumentError(
            f"Triton takes no tensor map of {base._type()} with the box {box}: {error}"
        ) from None
