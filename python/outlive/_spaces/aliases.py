"""Writes to traced arrays, as new values.

A node of a tape never changes. So a write to a view gives a new value to each array between that
view and the one that owns the memory, and any other view is taken anew when it is next read.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeAlias

from .._base.dtypes import Shape
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.strides import row_major
from .._core import Value

# A view's value from its parent's; and the parent's new value from its old one and the view's.
Take: TypeAlias = Callable[[Value], Value]
Put: TypeAlias = Callable[[Value, Value], Value]


serials = itertools.count()  # They tell which of two memories was made first.


class Memory:
    """What a traced array shares with its views."""

    __slots__ = ("differentiated", "origin", "read_only", "reshaped", "serial", "touched", "writes")

    def __init__(self, read_only: str = "", origin: Memory | None = None) -> None:
        self.serial = next(serials)
        self.writes = 0
        self.read_only = read_only  # The error that a write gets, if it gets one.
        self.differentiated: list[Alias] = []  # The views that are arguments of an open derivative.
        # Whether a reshape gives a view or a copy depends on strides, and a trace assumes that its
        # inputs are contiguous. A copy by a reshape names the memory that it came from.
        self.origin = origin
        self.reshaped = False
        self.touched = False  # This memory, or such a copy of it, was written.

    @property
    def first(self) -> Memory:
        return self.origin or self


class Alias:
    """A traced array's way to its memory, and the value that it last found there."""

    __slots__ = ("_parent", "_put", "_strides", "_take", "_writes", "last", "memory")

    _put: Put
    _take: Take

    def __init__(self, value: Value, memory: Memory | None = None) -> None:
        self.last = value
        self.memory = memory or Memory()
        self._writes = self.memory.writes
        self._parent: Alias | None = None
        self._strides: Shape | None = None

    @property
    def strides(self) -> Shape:
        return row_major(self.last.shape) if self._strides is None else self._strides

    def view(self, take: Take, put: Put, strides: Shape) -> Alias:
        made = Alias(take(self.read()), self.memory)
        made._parent, made._take, made._put, made._strides = self, take, put, strides
        return made

    def read(self) -> Value:
        outdated, alias = [], self
        while alias._writes != self.memory.writes and alias._parent is not None:
            outdated.append(alias)
            alias = alias._parent
        value = alias.last
        for each in reversed(outdated):
            each.last = value = each._take(value)
            each._writes = self.memory.writes
        return value

    def write(self, value: Value) -> None:
        memory = self.memory
        if memory.read_only:
            raise InvalidArgumentError(memory.read_only)
        alias, values = self, {self: value}
        while (parent := alias._parent) is not None:
            values[parent] = alias._put(parent.read(), values[alias])
            alias = parent
        if any(each not in values for each in memory.differentiated):
            raise UnsupportedError(
                "a function cannot write to memory that it is also differentiated by under "
                "another name; differentiate by a copy()"
            )
        memory.writes += 1
        memory.first.touched = True
        for alias, new in values.items():
            alias.last, alias._writes = new, memory.writes
