"""Lengths of axes that each run of a plan gives anew."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .. import _core
from .context import current
from .errors import UnsupportedError

__all__ = ["Dim"]


def _arithmetic(
    in_python: Callable[[Any, Any], Any], on_extents: Callable[[Any, Any], int] | None = None
) -> tuple[Callable[[Dim, Any], Any], Callable[[Dim, Any], Any]]:
    """An operator and its reflection. With anything but an integer, a Dim is a traced number."""

    def apply(a: Any, b: Any) -> Any:
        if on_extents is not None and is_extent(a) and is_extent(b):
            return on_extents(a, b)
        return in_python(as_number(a), as_number(b))

    return apply, lambda self, other: apply(other, self)


def _comparison(relation: Callable[[Any, Any], Any]) -> Callable[[Dim, Any], Any]:
    def compare(self: Dim, other: Any) -> Any:
        if not is_extent(other):
            comparable = isinstance(other, float | np.floating) or hasattr(other, "_form")
            return relation(as_number(self), other) if comparable else NotImplemented
        gap = self - other
        low, high = bounds(gap)
        answers = {relation(each, 0) for each in (low, min(max(0, low), high), high)}
        if len(answers) == 1:
            return answers.pop()
        # The package asks whether two extents are equal only to take a short cut, as in
        # broadcasting an axis of 1, and its general way is right for every length.
        own = sys._getframe(1).f_globals.get("__package__") or ""
        if relation in (operator.eq, operator.ne) and own.partition(".")[0] == "outlive":
            return relation is operator.ne
        raise UnsupportedError(
            f"how {self} compares with {other} differs from run to run, so Python cannot branch on "
            "it; use `where` or `cond`, or narrow the Dim's `min` and `max`"
        )

    return compare


class Dim:
    """A Dim is the length of an axis that may differ between calls, from `min` to `max`.

    Name it in the `dynamic_shapes` of `jit`, and one plan serves all those lengths. Axes with the
    same Dim have the same length. In the trace it appears in shapes, where it takes `+`, `-`, `*`,
    `//` and `%` with integers and other Dims. Beside arrays and floats it is a traced int.
    """

    __slots__ = ("_handle",)
    __array_ufunc__ = None  # So that NumPy's scalars leave their operators to it.

    def __new__(cls, name: str, *, max: int, min: int = 1) -> Any:
        return _core.Extent.add(Dim._of(_core.Extent(name, max, min)), 0)  # type: ignore[arg-type]

    _handle: _core.Extent

    @staticmethod
    def _of(handle: _core.Extent) -> Dim:
        made = object.__new__(Dim)
        made._handle = handle
        return made

    @property
    def min(self) -> int:
        """Returns the least length that it may have."""
        return self._handle.least

    @property
    def max(self) -> int:
        """Returns the greatest length that it may have."""
        return self._handle.most

    __add__, __radd__ = _arithmetic(operator.add, _core.Extent.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, _core.Extent.subtract)
    __mul__, __rmul__ = _arithmetic(operator.mul, _core.Extent.multiply)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _core.Extent.floor_divide)
    __mod__, __rmod__ = _arithmetic(operator.mod, _core.Extent.remainder)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self > 0 or self < 0)

    def __index__(self) -> NoReturn:
        raise UnsupportedError(
            f"this needs a fixed number, but {self} differs from run to run; use Outlive's own "
            "functions and operators on it, or leave that axis out of dynamic_shapes"
        )

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return str(self._handle)


def is_extent(x: object) -> bool:
    return isinstance(x, Dim | int | np.integer)


def bounds(extent: int | Dim) -> tuple[int, int]:
    """The least and the greatest value that it can have."""
    return (extent.min, extent.max) if isinstance(extent, Dim) else (extent, extent)


def as_number(x: Any) -> Any:
    """A Dim as a number of the open trace, and anything else as it is."""
    if not isinstance(x, Dim):
        return x
    if (trace := current.get()) is None:
        raise UnsupportedError(f"the Dim {x} has a value only inside the function that it is for")
    return trace.number_of(x)
