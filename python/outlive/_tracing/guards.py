"""Tells when Python state that a jitted function reads by itself has changed since its trace.

A trace holds the globals, the closure's variables, the attributes and the NumPy arrays that it read
as constants. The guards are found by following the names in the function's code, and in the code of
the functions that it reaches, through objects and containers. Other packages are not followed.
"""

from __future__ import annotations

import collections
import functools
import operator
import os
import site
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._base import statics
from .._base.dtypes import HostArray
from .._device.array import Array

Guard = Callable[[], bool]

_MAX_ITEMS = 10_000  # A larger container is data, of which only the length is watched.
_MAX_BYTES = 1 << 20  # Of a larger NumPy array, only the parts that the trace took are watched.
_MISSING = object()
_NUMBERS = (bool, int, float, complex, str, bytes, np.generic)
_INSTALLED = tuple(
    os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages())
)


class Guards:
    """Make it before `function` is traced, and `settle` it afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        walk = _Walk()
        walk.run(function)
        self._guards, self._large = walk.guards, walk.large

    def settle(self, taken: Iterable[HostArray]) -> None:
        """`taken` are the NumPy arrays that have become constants."""
        # What the function itself changes, such as a count of its traces, is no input of it.
        self._guards = [guard for guard in self._guards if guard()]
        self._guards += [_of_elements(x) for x in taken if id(_owner_of(x)) in self._large]

    def hold(self) -> bool:
        return all(guard() for guard in self._guards)


class _Walk:
    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self.large: set[int] = set()  # The ids of the owners of large arrays' memory.
        self._package: str | None = None  # The function's own, which may be an installed one.
        self._seen: dict[int, Any] = {}
        self._waiting: list[Any] = []
        self._names: set[str] = set()  # All that the code so far uses, as globals or attributes.
        self._owners: list[tuple[Any, set[str]]] = []  # With the names that were tried on each.

    def run(self, function: Callable[..., Any]) -> None:
        self._waiting.append(function)
        while self._waiting:
            while self._waiting:
                value = self._waiting.pop()
                if id(value) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(value)
            for owner, tried in self._owners:
                for name in self._names - tried:
                    self._follow_attribute(owner, name)
                tried.update(self._names)

    def _visit(self, value: Any) -> None:
        if value is None or isinstance(value, (*_NUMBERS, Array)):
            return
        if isinstance(value, np.ndarray):
            self._watch_elements(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType):
            self._waiting += value.__func__, value.__self__
        elif isinstance(value, functools.partial):
            self._waiting += value.func, value.args, value.keywords
        elif isinstance(value, property):
            self._waiting.append(value.fget)
        elif isinstance(value, types.ModuleType):
            if self._is_users(value.__name__, getattr(value, "__file__", None) or _INSTALLED[0]):
                self._owners.append((value, set()))
        elif isinstance(value, dict):
            self._watch_items(value, lambda: [*value, *value.values()])
        elif isinstance(value, list | tuple | set | collections.deque):
            self._watch_items(value, lambda: list(value))
        else:
            self._names |= {"__call__", "__getitem__", "__wrapped__"}
            self._owners.append((value, set()))

    def _is_users(self, module: str, path: str) -> bool:
        package = module.partition(".")[0]
        return package != "outlive" and (
            package == self._package or not path.startswith(_INSTALLED)
        )

    def _visit_function(self, function: types.FunctionType) -> None:
        # A library's function may still hold the user's, as the one that `grad` returns does.
        for cell in function.__closure__ or ():
            self._watch(functools.partial(_contents, cell))
        module = function.__globals__.get("__name__", "")
        if self._package is None and not module.startswith("outlive."):
            self._package = module.partition(".")[0]
        if not self._is_users(module, function.__code__.co_filename):
            return
        self._waiting += function.__defaults__, function.__kwdefaults__
        names = set(_names_in(function.__code__))
        self._names |= names
        for name in names:
            self._watch(functools.partial(function.__globals__.get, name, _MISSING))

    def _follow_attribute(self, owner: Any, name: str) -> None:
        """It looks where Python would, but runs no property and no `__getattr__`."""
        classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
        for holder in (owner, *classes):
            namespace = getattr(holder, "__dict__", {})
            if name not in namespace:
                continue
            if isinstance(namespace[name], types.MemberDescriptorType):
                self._watch(functools.partial(getattr, owner, name, _MISSING))
            else:
                self._watch(functools.partial(namespace.get, name, _MISSING))
            return

    def _watch(self, read: Callable[[], Any]) -> None:
        before = read()
        if before is not _MISSING:
            self._waiting.append(before)
            self.guards.append(lambda: (now := read()) is before or _is_as_good(now, before))

    def _watch_items(self, container: Any, read: Callable[[], list[Any]]) -> None:
        count = len(container)
        if count > _MAX_ITEMS:
            self.guards.append(lambda: len(container) == count)
            return
        before = read()
        self._waiting += before

        def guard() -> bool:
            now = read()
            return len(now) == len(before) and (
                all(map(operator.is_, now, before)) or all(map(_is_as_good, now, before))
            )

        if not isinstance(container, tuple):
            self.guards.append(guard)

    def _watch_elements(self, array: HostArray) -> None:
        if not array.flags.writeable or array.dtype.hasobject:
            return
        if array.nbytes > _MAX_BYTES:
            self.large.add(id(_owner_of(array)))
        else:
            self.guards.append(_of_elements(array))


def _of_elements(array: HostArray) -> Guard:
    before = array.shape, array.tobytes()
    return lambda: (array.shape, array.tobytes()) == before


def _owner_of(array: HostArray) -> HostArray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _is_as_good(now: Any, before: Any) -> bool:
    """A name that was deleted, as one is to free its memory, leaves the trace as it is."""
    if now is before or now is _MISSING:
        return True
    return isinstance(before, (*_NUMBERS, tuple)) and statics.key_of(now) == statics.key_of(before)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
