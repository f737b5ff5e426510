"""What a result may hold besides Python's own numbers, strings, lists, tuples, sets and dicts.

The worker takes each such object apart. The caller puts it together from a class that it has
already imported, and runs none of that class's constructors.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._base.errors import UnsupportedError
from . import frameworks, wire

# Those that went to the worker by value, by their module and their qualified name.
Classes = Mapping[tuple[str, str], type]

_BASES = (collections.OrderedDict, dict, list, tuple, types.SimpleNamespace)


# The worker's pickle calls these by name, and the caller has the methods of `Builders` answer.
def value() -> None: ...
def container() -> None: ...
def container_class() -> None: ...


BUILDERS = {each.__name__: each for each in (value, container, container_class)}


def is_container(kind: type) -> bool:
    if hasattr(kind, "__del__"):
        return False
    return (
        issubclass(kind, (*_BASES, collections.UserDict, enum.Enum))
        or dataclasses.is_dataclass(kind)
        # A language model's output holds its cache of keys and values.
        or any(each.__module__ == "transformers.cache_utils" for each in kind.__mro__)
        or (kind.__module__.startswith("transformers.") and kind.__name__.endswith("Cache"))
    )


def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.name in wire.DTYPES and dtype.isnative:
        return dtype.name
    if dtype.kind in "OTV":
        raise UnsupportedError(f"an array of {dtype} cannot leave the worker; return a list")
    return dtype.str


def dtype_named(name: str) -> np.dtype[Any]:
    dtype = wire.DTYPES[name] if name in wire.DTYPES else np.dtype(name)
    dtype_name(dtype)  # No worker may have its bytes taken for Python's objects.
    return dtype


def reduce(obj: Any) -> Any:
    """As `Pickler.reducer_override`."""
    kind = type(obj)
    if kind is types.FunctionType and BUILDERS.get(obj.__name__) is obj:
        return NotImplemented
    if isinstance(obj, np.generic):
        return value, ("numpy", dtype_name(obj.dtype), obj.tobytes())
    if kind is complex:
        return value, ("complex", obj.real, obj.imag)
    if kind is range:
        return value, ("range", obj.start, obj.stop, obj.step)
    if kind.__module__ == "torch" and kind.__name__ in ("dtype", "device"):
        return value, (kind.__name__, str(obj).removeprefix("torch."))
    if isinstance(obj, type) and is_container(obj):
        return container_class, (obj.__module__, obj.__qualname__)
    if not is_container(kind):
        raise UnsupportedError(
            f"the result holds a {kind.__module__}.{kind.__qualname__}, which cannot leave the "
            "worker; return tensors, arrays, numbers, strings and None, in lists, tuples, dicts "
            "and dataclasses"
        )
    if isinstance(obj, enum.Enum):
        return container, (kind.__module__, kind.__qualname__, obj.value, {})
    items = list(
        obj.items() if isinstance(obj, dict) else obj if isinstance(obj, list | tuple) else ()
    )
    attributes = dict(getattr(obj, "__dict__", {}))
    if kind.__name__ == "BatchEncoding":  # Those are objects of the tokenizer's native library.
        attributes["_encodings"] = None
    if dataclasses.is_dataclass(obj):  # It may have slots.
        attributes |= {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    factory = obj.default_factory if isinstance(obj, collections.defaultdict) else None
    if isinstance(factory, type) and is_container(factory):
        attributes["default_factory"] = factory
    return container, (kind.__module__, kind.__qualname__, items, attributes)


def find_class(classes: Classes, module: str, name: str) -> type | None:
    """It imports nothing."""
    found = classes.get((module, name)) or functools.reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part),
        name.split("."),
        sys.modules.get(module),
    )
    return found if isinstance(found, type) else None


class Builders:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes

    def value(self, kind: str, *parts: Any) -> Any:
        if kind == "numpy":
            dtype = dtype_named(parts[0])
            return np.frombuffer(parts[1], dtype)[0] if dtype.itemsize else dtype.type()
        if kind in ("complex", "range"):
            return complex(*parts) if kind == "complex" else range(*parts)
        pytorch = frameworks.pytorch()
        return pytorch.dtype_named(*parts) if kind == "dtype" else pytorch.torch.device(*parts)

    def container_class(self, module: str, name: str) -> Any:
        kind = find_class(self._classes, module, name)
        if kind is None or not is_container(kind):
            raise UnsupportedError(
                f"the result holds a {module}.{name}, and this process has imported no container "
                "of that name; import it here too, or return a dict"
            )
        return kind

    def container(self, module: str, name: str, items: Any, attributes: dict[str, Any]) -> Any:
        kind = self.container_class(module, name)
        if issubclass(kind, enum.Enum):
            return kind(items)
        base: Any = next((each for each in _BASES if issubclass(kind, each)), object)
        if base is tuple:
            # Those that are written in C, such as the result of `torch.max`, have their own way.
            is_native = isinstance(kind.__new__, types.BuiltinMethodType)
            made = (kind if is_native else tuple).__new__(kind, items)
        else:
            made = base.__new__(kind)
            for item in items:
                base.append(made, item) if base is list else base.__setitem__(made, *item)
        for key, each in attributes.items():
            object.__setattr__(made, key, each)
        return made
