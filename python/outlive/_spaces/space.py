"""Where an operation happens: on a device at once, or on the tape of a trace.

The package's functions hold NumPy's rules, and are written once over these few primitives.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from .._base import dtypes
from .._base.dtypes import DType, HostArray, Shape
from .._device.array import Array, Operand

Reduction: TypeAlias = Literal["sum", "prod", "max", "min", "mean", "logsumexp", "argmax", "argmin"]
ElementFunction: TypeAlias = Callable[..., Array]
Combiner: TypeAlias = Literal["add", "multiply", "maximum", "minimum"]
Update: TypeAlias = Literal["set"] | Combiner
Sorted: TypeAlias = Literal["values", "positions"]


class Space(abc.ABC):
    """Its primitives take its own arrays, with dtypes, shapes and axes that have been checked."""

    def array(self, given: Operand, dtype: DType | None = None) -> Array:
        """`given` as one of its own, with no copy if it is that already."""
        if not isinstance(given, Array):
            if isinstance(given, list | tuple) and arrays_in(given):
                parts = [self.array(each, dtype) for each in given]
                dtype = dtype or dtypes.common(each.dtype for each in parts)
                rows = [self.reshape(self.array(x, dtype), (1, *x.shape)) for x in parts]
                return self.concatenate(rows, 0)
            host = dtypes.on_host(given, dtype)
            return self.constant(host) if host.ndim else self.full((), host)
        own = self.adopt(given)
        return own if dtype is None or dtype == own.dtype else self.cast(own, dtype)

    @abc.abstractmethod
    def adopt(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def write(self, to: Array, value: Array | HostArray) -> None:
        """`value` has the shape of `to`, or is a host's number of its dtype."""

    @abc.abstractmethod
    def element(self, x: Array) -> Array:
        """A copy of an array with no axes, which cannot be written."""

    @abc.abstractmethod
    def constant(self, host: HostArray) -> Array: ...

    @abc.abstractmethod
    def full(self, shape: Shape, number: HostArray) -> Array: ...

    @abc.abstractmethod
    def arange(self, count: int) -> Array:
        """As int64."""

    @abc.abstractmethod
    def apply(self, operation: str, operands: Sequence[Array | HostArray], shape: Shape) -> Array:
        """The tape's elementwise operation of that name, with operands that broadcast to `shape`.

        A host array is one number, and the mask of `where` comes last.
        """

    @abc.abstractmethod
    def map(
        self, function: ElementFunction, operands: Sequence[Array | HostArray], shape: Shape
    ) -> Array:
        """The same for a function that is made of such operations, in one pass.

        Its operands may differ in dtype. `elementwise.applying.composite` says how to write one.
        """

    @abc.abstractmethod
    def cast(self, x: Array, dtype: DType) -> Array: ...

    @abc.abstractmethod
    def reduce(self, reduction: Reduction, x: Array, axes: Shape, dtype: DType) -> Array:
        """Of the elements converted to `dtype`. The result lacks `axes`, which rise."""

    @abc.abstractmethod
    def softmax(self, x: Array, axis: int, logarithm: bool) -> Array: ...

    @abc.abstractmethod
    def reshape(self, x: Array, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def permute(self, x: Array, order: Shape) -> Array: ...

    @abc.abstractmethod
    def broadcast(self, x: Array, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def slice(self, x: Array, axis: int, places: range) -> Array: ...

    @abc.abstractmethod
    def concatenate(self, parts: Sequence[Array], axis: int) -> Array: ...

    @abc.abstractmethod
    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        """By a vector of int64. One that is negative or past the end fails the work."""

    @abc.abstractmethod
    def scatter(
        self,
        update: Update,
        into: Array,
        axes: range,
        indices: Array,
        updates: Array,
        distinct: bool = False,
    ) -> None:
        """Updates `into` in place, in the order of a vector of int64. No array is empty.

        An index counts over `axes` in row-major order, and `updates` has one axis in their place.
        `distinct` promises that no index occurs twice.
        """

    @abc.abstractmethod
    def sort(
        self, x: Array, axis: int, descending: bool, count: int, wanted: tuple[Sorted, ...]
    ) -> list[Array]:
        """The first `count` elements in stable order, or their positions, as each is `wanted`."""

    @abc.abstractmethod
    def cumulative(self, combiner: Combiner, x: Array, axis: int) -> Array: ...

    @abc.abstractmethod
    def matmul(self, a: Array, b: Array) -> Array:
        """Of matrices, or of batches of them with the same shape."""


def arrays_in(operands: Sequence[object]) -> list[object]:
    """The arrays among them, also inside lists."""
    found: list[object] = []
    for each in operands:
        if isinstance(each, Array):
            found.append(each)
        elif isinstance(each, list | tuple):
            found += arrays_in(each)
    return found
