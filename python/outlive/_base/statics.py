"""Keys for the values that a trace takes as they are: static arguments, and the keys of dicts."""

from __future__ import annotations

import dataclasses
import decimal
import enum
import struct
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

_PLAIN = frozenset({str, int, bool, bytes, type(None)})


def key_of(value: Any, outer: tuple[int, ...] = ()) -> Hashable:
    """Equal only for values that a function cannot tell apart, whereas 1 == 1.0 == True, and
    0.0 == -0.0, also inside containers. `outer` has the ids of the objects that hold `value`.
    """
    kind: Any = type(value)
    if kind in _PLAIN or isinstance(value, enum.Enum):
        return kind, value
    if id(value) in outer:
        return outer.index(id(value))
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, range | slice | decimal.Decimal):
        return kind, repr(value)

    def keys(parts: Any) -> Hashable:
        return tuple(key_of(each, (*outer, id(value))) for each in parts)

    if isinstance(value, tuple | list | frozenset | set):
        return kind, keys(value)
    if isinstance(value, Mapping):
        return kind, keys(value.keys()), keys(value.values())
    if kind.__eq__ is object.__eq__ or not isinstance(value, Hashable):
        return _Same(value)
    # Its own `==` probably compares its attributes, and so has the faults of theirs.
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
    else:
        slots = (name for each in kind.__mro__ for name in vars(each).get("__slots__", ()))
        names = [*getattr(value, "__dict__", ()), *(x for x in slots if not x.startswith("__"))]
    return kind, value, keys(getattr(value, name, None) for name in names)


class _Same:
    """Equal for one object, which it keeps alive so that no other gets its id."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value
