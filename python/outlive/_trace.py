"""Primitives as nodes of a tape, while `jit`, `grad` or a model traces a function."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar

from . import _core, _dtypes
from ._array import Array
from ._dtypes import CODE, KIND, DType, HostArray, Shape
from ._errors import InvalidArgumentError, UnsupportedError
from ._space import Reduction, Space

if TYPE_CHECKING:
    from ._device import Device

T = TypeVar("T")

current: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)

_OF_MASKS = {"bitwise_and": "minimum", "bitwise_or": "maximum", "bitwise_xor": "not_equal"}


class Tracer(Array):
    """Stands for an array while its function is traced: a dtype and a shape, and no elements."""

    __slots__ = ("_trace", "_value", "_weak")

    def __init__(self, trace: Trace, value: _core.Value, weak: bool = False) -> None:
        self._trace = trace
        self._value = value
        self._weak = weak  # It came from one of Python's numbers, and is promoted like one.

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> DType:
        return _dtypes.OF_CODE[self._value.dtype]

    @property
    def device(self) -> Device:
        self._usable()

    @property
    def strides(self) -> Shape:
        self._usable()

    @property
    def sealed(self) -> bool:
        return False

    def _usable(self) -> NoReturn:
        if self._trace is not current.get():
            raise _escaped()
        raise UnsupportedError(
            f"a traced {self._type()} has no elements yet, so Python cannot read it or branch on "
            "it, and only the differentiable operations take it; see `where` and `static_argnums`"
        )

    def __repr__(self) -> str:
        return f"Traced({self._type()})"

    def _repr_html_(self) -> str:
        return f"<code>{self!r}</code>"


class Trace(Space):
    """An array that the function reaches by itself becomes an input, which each run reads anew."""

    def __init__(self) -> None:
        self.tape = _core.Tape()
        self.inputs: list[_core.Value] = []
        self.captured: dict[int, tuple[Array, Tracer]] = {}
        self.trip: _core.Trip | None = None  # For layers, as is the dtype of their parameters.
        self.dtype = _dtypes.float32
        self.share = 0, 1  # Which part of each batch is this rank's, and of how many.

    def run(self, function: Callable[[], T]) -> T:
        token = current.set(self)
        try:
            return function()
        finally:
            current.reset(token)

    def input(self, dtype: DType, shape: Shape, weak: bool = False) -> Tracer:
        _require_on_tape(dtype)
        self.inputs.append(self.tape.input(f"input{len(self.inputs)}", CODE[dtype], shape))
        return Tracer(self, self.inputs[-1], weak)

    def value(self, x: Array) -> _core.Value:
        own = self.adopt(x)
        assert isinstance(own, Tracer)
        return own._value

    def wrap(self, value: _core.Value) -> Array:
        return Tracer(self, value)

    def adopt(self, x: Array) -> Array:
        if isinstance(x, Tracer):
            if x._trace is not self:
                raise _escaped()
            return x
        if id(x) not in self.captured:
            self.captured[id(x)] = x, self.input(x.dtype, x.shape)
        return self.captured[id(x)][1]

    def constant(self, host: HostArray) -> Array:
        _require_on_tape(host.dtype)
        return self.wrap(self.tape.constant(_dtypes.to_tensor(host)))

    def full(self, shape: Shape, number: HostArray) -> Array:
        _require_on_tape(number.dtype)
        return self.wrap(self.tape.filled(shape, _dtypes.scalar(number)))

    def arange(self, count: int) -> Array:
        return self.wrap(self.tape.arange(count))

    def apply(
        self, operation: str, operands: Sequence[Array | HostArray], result: DType, shape: Shape
    ) -> Array:
        on_masks = KIND[operands[0].dtype] == "b"
        name = _OF_MASKS.get(operation, operation) if on_masks else operation
        if not hasattr(_core.Value, name) or (name == "invert" and not on_masks):
            raise UnsupportedError(f"{operation} of {operands[0].dtype} cannot be traced")
        return self.wrap(getattr(_core.Value, name)(*(self.value(self.array(x)) for x in operands)))

    def cast(self, x: Array, dtype: DType) -> Array:
        _require_on_tape(dtype)
        return self.wrap(self.value(x).cast(CODE[dtype]))

    def reduce(self, reduction: Reduction, x: Array, axes: Shape) -> Array:
        return self.wrap(getattr(self.value(x), reduction)(axes))

    def softmax(self, x: Array, axis: int, logarithm: bool) -> Array:
        return self.wrap(self.value(x).softmax(axis, logarithm))

    def reshape(self, x: Array, shape: Shape) -> Array:
        return self.wrap(self.value(x).reshape(shape))

    def permute(self, x: Array, order: Shape) -> Array:
        return self.wrap(self.value(x).permute(order))

    def broadcast(self, x: Array, shape: Shape) -> Array:
        return self.wrap(self.value(x).broadcast(shape))

    def slice(self, x: Array, axis: int, places: range) -> Array:
        if len(places) < 2:
            places = range(places[0], places[0] + 1) if places else range(0)
        if places.step < 0:  # A tape slices only forwards.
            return self.gather(x, self.arange(len(places)) * places.step + places.start, axis)
        end = places[-1] + 1 if places else 0
        return self.wrap(self.value(x).slice(axis, places.start, end, places.step))

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return self.wrap(_core.Value.concatenate([self.value(x) for x in parts], axis))

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        return self.wrap(self.value(x).gather(self.value(indices), axis))

    def scatter(self, x: Array, indices: Array, updates: Array, add: bool) -> Array:
        into = self.value(x).scatter_add if add else self.value(x).scatter
        return self.wrap(into(self.value(indices), self.value(updates)))

    def matmul(self, a: Array, b: Array) -> Array:
        return self.wrap(self.value(a).matmul(self.value(b)))


def _require_on_tape(dtype: DType) -> None:
    if KIND[dtype] == "c" or dtype == _dtypes.uint64 or dtype in _dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{dtype} cannot be traced")


def _escaped() -> InvalidArgumentError:
    return InvalidArgumentError("a traced array was kept past the end of its trace; return it")
