"""Primitives as nodes of a tape, while `jit`, `grad` or a model traces a function."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.context import tracing
from .._base.dtypes import CODE, KIND, DType, HostArray, Shape
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.extents import Dim, bounds
from .._base.strides import after_broadcast, after_reshape, after_slice
from .._device.array import Array, Form, Operand
from .._device.device import Device
from .._device.job import Numerics
from .aliases import Alias, Memory, Put, Take, serials
from .numbers import Numbers
from .space import Combiner, ElementFunction, Reduction, Sorted, Space, Update
from .tracer import Tracer, escaped, form_of

T = TypeVar("T")

_STRICTEST_FIRST: tuple[Numerics, ...] = ("exact", "exact_tensor_core", "repeatable", "fast")
_EXACT = frozenset(_STRICTEST_FIRST[:2])
_WRITE_TO_A_COPY = "write to a copy() of it, or use `x = x + v` or `x.at[key].set(v)`"


class Trace(Space):
    """An array that the function reaches by itself becomes an input, which each run reads anew.

    With `effects` the function may write to its inputs, and Python may read those that it reaches;
    see `Call`.
    """

    def __init__(self, effects: bool = False) -> None:
        self.tape = _core.Tape()
        self.inputs: list[_core.Value] = []
        self.captured: dict[int, tuple[Array, Tracer]] = {}
        self.trip: _core.Trip | None = None  # For layers, as is the dtype of their parameters.
        self.dtype = dtypes.float32
        self.initial: dict[str, Array] = {}  # What an imported model's variables start from.
        self.share = 0, 1  # Which part of each batch is this rank's, and of how many.
        self.numbers = Numbers()
        self.device: Device | None = None  # The first that the function names.
        self.numerics: set[Numerics] = set()  # Those of the jitted functions that it calls.
        self.reads: dict[int, tuple[Array, HostArray]] = {}  # What Python has seen, and of which.
        self.made: dict[int, _core.View] = {}  # The buffers that were uploaded meanwhile.
        self.taken: list[HostArray] = []  # The NumPy arrays that it was given, for `Guards`.
        self._stand_ins: dict[int, tuple[Array, Array]] = {}
        self._effects = effects
        self._axes: dict[str, tuple[int, int]] = {}  # The input and the axis that give each Dim.
        self._region: tuple[str, int] | None = None  # See `region`.

    def note_taken(self, host: HostArray) -> None:
        if self._effects:
            self.taken.append(host)

    def run(self, function: Callable[[], T]) -> T:
        with tracing(self):
            return function()

    @contextlib.contextmanager
    def reaching(self, pairs: Sequence[tuple[Array, Array]]) -> Iterator[None]:
        """Meanwhile, a function that reaches the first of a pair gets a copy of the second."""
        outer = self._stand_ins
        self._stand_ins = outer | {
            id(x): (kept, Tracer(self, Alias(self.value(kept)), x._form)) for x, kept in pairs
        }
        try:
            yield
        finally:
            self._stand_ins = outer

    @contextlib.contextmanager
    def region(self, operation: str) -> Iterator[None]:
        """For a function that is given to `operation`. It may write only to arrays of its own."""
        outer, self._region = self._region, (operation, next(serials))
        try:
            yield
        finally:
            self._region = outer

    def options(self, numerics: Numerics, allow_tf32: bool) -> tuple[Numerics, bool]:
        """The options of its plan: these, or the stricter ones of a function that it has called."""
        asked = {numerics, *self.numerics}
        if asked >= _EXACT:
            raise InvalidArgumentError(
                'jit: one plan cannot have the bits of both "exact" and "exact_tensor_core"; give '
                "this function and the jitted ones that it calls the same numerics"
            )
        return min(asked, key=_STRICTEST_FIRST.index), allow_tf32 and not _EXACT & self.numerics

    def input(self, dtype: DType, shape: Shape, form: Form = "array") -> Tracer:
        _require_on_tape(dtype)
        for axis, extent in enumerate(shape):
            if isinstance(extent, Dim):
                self._axes.setdefault(str(extent), (len(self.inputs), axis))
        place = self.numbers.argument(len(self.inputs)) if form == "number" else -1
        self.inputs.append(self.tape.input(f"input{len(self.inputs)}", CODE[dtype], shape))
        return Tracer(self, Alias(self.inputs[-1], self._outside()), form, place)

    def _outside(self) -> Memory:
        refusal = f"a Model or a Trainer cannot write to an array it is given; {_WRITE_TO_A_COPY}"
        memory = Memory("" if self._effects else refusal)
        memory.serial = -1  # It is older than any region, even one that reaches it first.
        return memory

    def number_of(self, extent: Dim) -> Tracer:
        axes, handle = self._axes, extent._handle
        place = self.numbers.of_leaves(
            lambda leaves: handle.at({name: leaves[i].shape[n] for name, (i, n) in axes.items()})
        )
        return Tracer(self, Alias(self.tape.value_of(extent)), "number", place)  # type: ignore[arg-type]

    def value(self, x: Array) -> _core.Value:
        return self._alias(x).read()

    def _alias(self, x: Array) -> Alias:
        own = self.adopt(x)
        assert isinstance(own, Tracer)
        return own._alias

    def wrap(self, value: _core.Value) -> Array:
        return Tracer(self, Alias(value))

    def array(self, given: Operand | Dim, dtype: DType | None = None) -> Array:
        if isinstance(given, Dim):
            given = self.number_of(given)
        if isinstance(given, Tracer) and given._form in ("number", "scalar"):
            value = self.value(given)
            if given._form == "number" and dtype is not None:
                if KIND[dtype] in "iu":  # NumPy raises if it does not fit.
                    self.numbers.step(lambda number: np.asarray(number, dtype), given._place)
                elif KIND[dtype] == "f":  # NumPy rounds an int to a Python float first.
                    value = value.cast(_core.DType.f64)
            given = self.wrap(value)
        return super().array(given, dtype)

    def adopt(self, x: Array) -> Array:
        if isinstance(x, Tracer):
            if x._trace is not self:
                raise escaped()
            return x
        if id(x) in self._stand_ins:
            return self._stand_ins[id(x)][1]
        if id(x) not in self.captured:
            own = self.input(x.dtype, x.shape, x._form)
            if id(x._base) in self.made:
                own._alias.memory.read_only = (
                    "a traced function uploads only once, so it cannot write to what it has "
                    "uploaded; make that array with `asarray`"
                )
            self.captured[id(x)] = x, own
        return self.captured[id(x)][1]

    def read(self, x: Array) -> HostArray:
        """The elements of a reached array, for Python. The trace holds only while they stay so."""
        x = self._stand_ins.get(id(x), (x,))[0]
        if not (self._effects or x.sealed):
            raise UnsupportedError(
                f"a Model or a Trainer would have Python read this {x._type()} only once; read it "
                "beforehand, or upload it with sealed=True"
            )
        with tracing(None):
            host = x.numpy()
        if not x.sealed:
            self.reads[id(x)] = x, host.copy()
        return host

    def retaken(self, x: Operand, take: Take) -> Tracer:
        """`x` through another node of the tape, which has the same elements."""
        own = self.adopt(x) if isinstance(x, Array) else self.array(x)
        alias, form = self._alias(own), form_of(x)
        place = -1
        if form == "number":
            place = x._place if isinstance(x, Tracer) else self.numbers.constant(x)
        return Tracer(self, alias.view(take, lambda _, new: new, alias.strides), form, place)

    def write(self, to: Array, value: Array | HostArray) -> None:
        if self._region is not None and self._alias(to).memory.serial < self._region[1]:
            raise UnsupportedError(
                f"a function that is given to {self._region[0]} cannot write to its arguments or "
                f"to an array from outside; {_WRITE_TO_A_COPY}, and return it"
            )
        new = self.value(self.array(value, to.dtype))
        self._alias(to).write(new if new.shape == to.shape else new.broadcast(to.shape))

    def element(self, x: Array) -> Array:
        return Tracer(self, Alias(self.value(x)), "element")

    def constant(self, host: HostArray) -> Array:
        _require_on_tape(host.dtype)
        return self.wrap(self.tape.constant(dtypes.to_tensor(host)))

    def full(self, shape: Shape, number: HostArray) -> Array:
        _require_on_tape(number.dtype)
        return self.wrap(self.tape.filled(shape, dtypes.scalar(number)))

    def arange(self, count: int) -> Array:
        return self.wrap(self.tape.arange(count))

    def apply(self, operation: str, operands: Sequence[Array | HostArray], shape: Shape) -> Array:
        values = [self.value(self.array(x)) for x in operands]
        return self.wrap(getattr(_core.Value, operation)(*values))

    def map(
        self, function: ElementFunction, operands: Sequence[Array | HostArray], shape: Shape
    ) -> Array:
        result = self.value(function(*(self.element(self.array(x)) for x in operands)))
        return self.wrap(result if result.shape == shape else result.broadcast(shape))

    def cast(self, x: Array, dtype: DType) -> Array:
        _require_on_tape(dtype)
        return self.wrap(self.value(x).cast(CODE[dtype]))

    def reduce(self, reduction: Reduction, x: Array, axes: Shape, dtype: DType) -> Array:
        value = self.value(self.array(x, dtype))
        if reduction == "argmin":  # The complement reverses the order, and never overflows.
            reverse = value.negative() if KIND[dtype] == "f" else value.invert()
            return self.wrap(reverse.argmax(axes))
        return self.wrap(getattr(value, reduction)(axes))

    def softmax(self, x: Array, axis: int, logarithm: bool) -> Array:
        return self.wrap(self.value(x).softmax(axis, logarithm))

    def _view(self, x: Array, take: Take, put: Put, strides: Shape) -> Array:
        return Tracer(self, self._alias(x).view(take, put, strides))

    def reshape(self, x: Array, shape: Shape) -> Array:
        alias = self._alias(x)
        if [n for n in x.shape if n != 1] != [n for n in shape if n != 1]:
            alias.memory.first.reshaped = True
        strides = after_reshape(x.shape, alias.strides, shape)
        if strides is None:
            copy = Alias(alias.read().reshape(shape), Memory(origin=alias.memory.first))
            return Tracer(self, copy)
        return self._view(x, lambda whole: whole.reshape(shape), _put_reshaped, strides)

    def permute(self, x: Array, order: Shape) -> Array:
        strides = self._alias(x).strides
        return self._view(
            x,
            lambda whole: whole.permute(order),
            lambda _, new: new.permute(tuple(map(order.index, range(len(order))))),
            tuple(strides[axis] for axis in order),
        )

    def broadcast(self, x: Array, shape: Shape) -> Array:
        put = _put_reshaped if math.prod(shape) == x.size else _refuse_repeated
        strides = after_broadcast(x.shape, self._alias(x).strides, shape)
        return self._view(x, lambda whole: whole.broadcast(shape), put, strides)

    def slice(self, x: Array, axis: int, places: range) -> Array:
        if len(places) < 2:
            places = range(places[0], places[0] + 1) if places else range(0)
        start, end = places.start, places[-1] + 1 if places else 0

        def indices() -> _core.Value:
            return self.value(self.arange(len(places)) * places.step + start)

        def take(whole: _core.Value) -> _core.Value:
            if places.step < 0:  # A tape slices only forwards.
                return whole.gather(indices(), axis)
            return whole.slice(axis, start, end, places.step)

        def put(old: _core.Value, new: _core.Value) -> _core.Value:
            if places.step != 1:
                return self._replaced(old, new, axis, indices())
            before, after = old.slice(axis, 0, start, 1), old.slice(axis, end, old.shape[axis], 1)
            parts = [each for each in (before, new, after) if each.shape[axis]]
            return _core.Value.concatenate(parts, axis) if parts else old

        return self._view(x, take, put, after_slice(self._alias(x).strides, axis, places))

    def dynamic_slice(self, x: Array, axis: int, part: Any) -> Array:
        """By a Python slice, where a bound or the axis is a Dim, or the end is a traced integer."""
        extent = x.shape[axis]
        step = 1 if part.step is None else operator.index(part.step)
        if step < 0:
            return self.dynamic_slice(self._flipped(x, axis), axis, _mirrored(part, step))
        start = _position(part.start, 0, extent)
        if isinstance(part.stop, Array):
            most = bounds(extent)[1]
            stop = self.value(self.array(part.stop)).cast(_core.DType.i64)
            length = stop.minimum(self.tape.value_of(extent)).subtract(self.tape.value_of(start))
            if isinstance(extent, Dim) or KIND[part.stop.dtype] not in "iu":
                raise UnsupportedError("a traced end is an integer, and slices a fixed axis")
            end = start + length.extent_from(most - start)
        else:
            end = _position(part.stop, extent, extent)
        if start == 0 and end == extent and step == 1:
            return x

        def put(old: _core.Value, new: _core.Value) -> _core.Value:
            return old.scatter(
                "set", self.value(self.arange(new.shape[axis]) * step + start), new, axis
            )

        strides = after_slice(self._alias(x).strides, axis, range(0, 2 * step, step))
        return self._view(x, lambda whole: whole.slice(axis, start, end, step), put, strides)

    def _flipped(self, x: Array, axis: int) -> Array:
        strides = after_slice(self._alias(x).strides, axis, range(0, -2, -1))
        return self._view(x, lambda whole: whole.flip(axis), lambda _, new: new.flip(axis), strides)

    def slice_at(self, x: Array, axis: int, index: Array) -> Array:
        """A slice of length 1, at a traced int64."""
        at = self.value(index)
        return self._view(
            x,
            lambda whole: whole.gather(at.reshape((1,)), axis),
            lambda old, new: old.dynamic_update(axis, at, new),
            self._alias(x).strides,
        )

    def _replaced(
        self, old: _core.Value, new: _core.Value, axis: int, indices: _core.Value
    ) -> _core.Value:
        extent = old.shape[axis]
        news = self.value(self.arange(new.shape[axis]) + extent)
        sources = self.tape.arange(extent).scatter("set", indices, news, 0)
        return _core.Value.concatenate([old, new], axis).gather(sources, axis)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        return self.wrap(_core.Value.concatenate([self.value(x) for x in parts], axis))

    def gather(self, x: Array, indices: Array, axis: int) -> Array:
        return self.wrap(self.value(x).gather(self.value(indices), axis))

    def scatter(
        self,
        update: Update,
        into: Array,
        axes: range,
        indices: Array,
        updates: Array,
        distinct: bool = False,
    ) -> None:
        shape, at = into.shape, axes.start
        joined = (*shape[:at], math.prod(shape[at : axes.stop]), *shape[axes.stop :])
        old = self.value(into).reshape(joined)
        new = old.scatter(update, self.value(indices), self.value(updates), at)
        self.write(into, self.wrap(new.reshape(shape)))

    def sort(
        self, x: Array, axis: int, descending: bool, count: int, wanted: tuple[Sorted, ...]
    ) -> list[Array]:
        values, positions = self.value(x).sort(axis, descending, count)
        return [self.wrap(values if each == "values" else positions) for each in wanted]

    def cumulative(self, combiner: Combiner, x: Array, axis: int) -> Array:
        return self.wrap(self.value(x).cumulative(combiner, axis))

    def call_kernel(self, *launch: Any) -> list[Array]:
        return [self.wrap(each) for each in _core.call_kernel(self.tape, *launch)]

    def matmul(self, a: Array, b: Array) -> Array:
        return self.wrap(self.value(a).matmul(self.value(b)))


def _require_on_tape(dtype: DType) -> None:
    if KIND[dtype] == "c" or dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(
            f"{dtype} cannot be traced; convert it with astype outside `jit` and `grad`"
        )


def _position(given: Any, default: int, extent: int) -> int:
    """A bound of a slice, counted from the front and kept within the axis."""
    if given is None:
        return default
    if isinstance(given, Array):
        raise UnsupportedError(
            "a slice that starts at a traced integer has no known length; use dynamic_slice, or "
            "dynamic_update to write"
        )
    place: Any = given if isinstance(given, Dim) else operator.index(given)
    if place < 0:
        return place + extent if place + extent >= 0 else 0
    return place if place <= extent else extent


def _mirrored(part: Any, step: int) -> Any:
    """The slice of a flipped axis that selects what a slice with a negative step does."""
    start, stop = (None if each is None else -1 - each for each in (part.start, part.stop))
    return slice(start, stop, -step)


def _put_reshaped(old: _core.Value, new: _core.Value) -> _core.Value:
    return new.reshape(old.shape)


def _refuse_repeated(old: _core.Value, new: _core.Value) -> NoReturn:
    raise InvalidArgumentError(f"a broadcast array can only be read; {_WRITE_TO_A_COPY}")
