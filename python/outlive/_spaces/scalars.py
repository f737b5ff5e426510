"""What a function of single elements computes with, where the package's functions are out of reach.

The arguments of such a function are traced arrays with no axes, which have all the operators.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._base import dtypes
from .._base.context import current
from .._base.dtypes import DType, Shape
from .._device.array import Array


class Complex(Array):
    """A complex number in such a function. A tape has none, so it is two traced real numbers."""

    __slots__ = ("imag", "real")

    real: Array
    imag: Array
    _form = "element"

    def __init__(self, real: Array, imag: Array) -> None:
        self.real = real
        self.imag = imag

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def dtype(self) -> DType:
        return dtypes.promote(self.real.dtype, dtypes.complex64)

    def __repr__(self) -> str:
        return f"Traced({self._type()})"


def parts_of(x: Array) -> tuple[Array, ...]:
    return (x.real, x.imag) if isinstance(x, Complex) else (x,)


def by_parts(function: Callable[[Array], Array], x: Array) -> Array:
    return Complex(function(x.real), function(x.imag)) if isinstance(x, Complex) else function(x)


def primitive(operation: str, *operands: Array | float) -> Array:
    """The tape's operation of that name. Python's numbers take the dtype of the first array."""
    trace = current.get()
    assert trace is not None
    dtype = next(x.dtype for x in operands if isinstance(x, Array))
    given = [x if isinstance(x, Array) else np.asarray(x, dtype) for x in operands]
    return trace.apply(operation, given, ())


def where(mask: Array, a: Array | float, b: Array | float) -> Array:
    """At least one of `a` and `b` is an array."""
    return primitive("where", a, b, mask)


def with_derivative_of(y: Array, x: Array) -> Array:
    """The value of `y`, and the derivative of `x`, which has the same shape."""
    return primitive("with_derivative_of", y, x)


def without_derivative(x: Array) -> Array:
    return primitive("stop_gradient", x)


def number(value: float, like: Array) -> Array:
    """A constant with the dtype of `like`."""
    trace = current.get()
    assert trace is not None
    return trace.full((), np.asarray(value, like.dtype))
