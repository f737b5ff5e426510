"""How the arguments of a specialised kernel become the parameters of its cubin."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from triton.tools.tensor_descriptor import TensorDescriptor

from ... import _core
from ..._base.errors import InvalidArgumentError, UnsupportedError
from .arguments import Pointer
from .versions import cannot_drive

_SWIZZLES = ("none", "bytes32", "bytes64", "bytes128")

# A descriptor that is passed as a pointer has flags for its padding and, in later Tritons, its
# rounding. Both are off in all that a tensor map becomes.
_DESCRIPTOR_FLAGS = 1 + hasattr(TensorDescriptor, "round_f32_to_tf32")


def _float32(number: float) -> bytes:
    return bytes(ctypes.c_float(number))  # Unlike `struct`, this overflows to infinity.


_PACK: dict[str, Callable[[Any], bytes]] = {
    **{
        name: struct.Struct("<" + letter).pack
        for name, letter in dict(
            i8="b", i16="h", i32="i", i64="q", u8="B", u16="H", u32="I", u64="Q", fp16="e", fp64="d"
        ).items()
    },
    "u1": lambda flag: bytes([(False, True).index(flag)]),
    "fp32": _float32,
    "bf16": lambda number: _float32(number)[2:],  # Triton's launcher truncates too.
}


@dataclass
class Slot:
    """An argument, or an item of a tuple, that is not compiled in."""

    title: str
    path: tuple[int, ...]
    """Its index among the arguments, and then in each tuple."""
    type: str
    """In Triton's spelling, such as "i32", "*fp16" or "tensordesc<fp16[64, 64]>"."""
    tensor_map: Mapping[str, Any] | None = None
    """What the compiler chose for a descriptor, if the GPU has tensor maps."""
    stored: bool = True
    """Whether the kernel may store through it."""

    @property
    def is_descriptor(self) -> bool:
        return self.type.startswith("tensordesc")

    @property
    def width(self) -> int:
        """How many parameters of the cubin it fills."""
        if not self.is_descriptor:
            return 1
        rank = self.type.count(",") + 1
        return 1 + 2 * rank + (0 if self.tensor_map else 2 * rank + _DESCRIPTOR_FLAGS)

    def value_in(self, values: Any) -> Any:
        for index in self.path:
            values = values[index]
        return values

    def pack(self, value: Any) -> list[_core.Argument]:
        if self.type[0] == "*":
            if value is None:
                return [_core.Argument.null()]
            if not isinstance(value, Pointer):
                raise InvalidArgumentError(f"{self.title} takes an array or None, not {value!r}")
            return [self._mark(value)(value._view)]
        if self.is_descriptor:
            return self._pack_descriptor(value)
        if isinstance(value, Pointer):
            raise InvalidArgumentError(f"{self.title} takes {self.type}, not an array")
        return [self._number(self.type, value)]

    def _mark(self, pointer: Pointer) -> Callable[[Any], _core.Argument]:
        if pointer.mark == "out":
            if not self.stored:
                raise InvalidArgumentError(f"{self.title} is never stored to, but was given as out")
            return _core.Argument.output
        may_write = self.stored and pointer.mark is None
        return _core.Argument.operand if may_write else _core.Argument.input

    def _number(self, kind: str, number: object) -> _core.Argument:
        try:
            packed = _PACK[kind](number)
        except (struct.error, OverflowError, TypeError, ValueError):
            raise InvalidArgumentError(f"{self.title} takes {kind}, not {number!r}") from None
        return _core.Argument.by_value(np.frombuffer(packed, np.uint8))

    def _pack_descriptor(self, descriptor: Any) -> list[_core.Argument]:
        base, shape, strides = descriptor.base, descriptor.shape, descriptor.strides
        if descriptor.padding != "zero" or getattr(descriptor, "round_f32_to_tf32", False):
            raise UnsupportedError(
                f"{self.title} is a tensor map, which pads with zeros and does not round; "
                "tl.make_tensor_descriptor has more options"
            )
        view = base._window(tuple(shape), tuple(strides))._view
        if self.tensor_map:
            box, swizzle = self.tensor_map["block_size"], _SWIZZLES[self.tensor_map["swizzle"]]
            packed = [self._mark(base)(_core.TensorMap(view, box, swizzle))]
        else:
            packed = [self._mark(base)(view)]
            packed += [self._number("i64", each) for each in (*shape, *strides)]
            packed += [self._number("u1", False)] * _DESCRIPTOR_FLAGS
        packed += [self._number("i32", each) for each in shape]
        return packed + [self._number("i64", each) for each in strides]


def slots_of(
    kernel: str, signature: Mapping[str, Any], tensor_maps: Sequence[Mapping[str, Any]] | None
) -> list[Slot]:
    """In the order of the cubin's parameters."""

    def leaves(title: str, path: tuple[int, ...], kind: Any) -> Iterator[Slot]:
        if isinstance(kind, tuple):
            for index, each in enumerate(kind):
                yield from leaves(f"{title}[{index}]", (*path, index), each)
        elif kind != "constexpr":
            yield Slot(title, path, kind)

    slots = [
        slot
        for index, (name, kind) in enumerate(signature.items())
        for slot in leaves(f"launch of {kernel}: {name}", (index,), kind)
    ]
    for slot in slots:
        if slot.type[0] != "*" and not slot.is_descriptor and slot.type not in _PACK:
            raise UnsupportedError(f"{slot.title} has the type {slot.type}, which cannot be passed")
    descriptors = [each for each in slots if each.is_descriptor]
    if tensor_maps and len(tensor_maps) != len(descriptors):
        raise cannot_drive(f"it gave {kernel} {len(tensor_maps)} tensor maps")
    for slot, tensor_map in zip(descriptors, tensor_maps or (), strict=False):
        if tensor_map["fp4_padded"]:
            raise UnsupportedError(
                f"{slot.title} needs a tensor map of padded 4-bit floats; make it in the kernel, "
                "with tl.make_tensor_descriptor"
            )
        slot.tensor_map = tensor_map
    return slots
