"""Turns functions of single elements into the loops of strided kernels.

A function is traced once for each list of dtypes. Its loop then serves every device, shape and
layout, and is kept for good, so the function must not be made anew for each call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import _core
from .._base import dtypes
from .._base.dtypes import CODE, KIND, DType, HostArray, Shape
from .._base.errors import UnsupportedError
from .._device.array import Array
from . import complex as complex_numbers
from . import complex_functions
from .scalars import Complex, parts_of, primitive
from .space import ElementFunction
from .trace import Trace
from .tracer import Tracer

Step = Callable[..., Sequence[Array]]

_OF_COMPLEX = complex_numbers.PRIMITIVES | complex_functions.PRIMITIVES


class Reducer(NamedTuple):
    """A reduction, as functions of single elements. A state is a sequence of numbers, and states
    are combined in the pairwise order of `exact`.
    """

    name: str
    term: Step  # From the operands to a state.
    combine: Step  # From two states, the earlier first, to a state.
    finish: Step  # From the last state, and then the finishing operands, to the results.
    apply: Step | None = None  # From those, and then the operands, to a result for each element.
    cuda_functions: bool = False  # Whether a GPU uses its own `exp` and `log`, which are faster.


class ElementTrace(Trace):
    """The trace of one such function. It alone has complex numbers."""

    def argument(self, dtype: DType) -> Array:
        if KIND[dtype] != "c":
            return self.input(dtype, (), "element")
        part = dtypes.real_part(dtype)
        return Complex(self.input(part, ()), self.input(part, ()))

    def adopt(self, x: Array) -> Array:
        if not isinstance(x, Tracer | Complex):
            raise UnsupportedError("a function of single elements gets its arrays as arguments")
        return x if isinstance(x, Complex) else super().adopt(x)

    def element(self, x: Array) -> Array:
        return x if isinstance(x, Complex) else super().element(x)

    def full(self, shape: Shape, number: HostArray) -> Array:
        if KIND[number.dtype] != "c":
            return super().full(shape, number)
        return Complex(self.full(shape, number.real), self.full(shape, number.imag))

    def cast(self, x: Array, dtype: DType) -> Array:
        if KIND[dtype] == "c":
            part = dtypes.real_part(dtype)
            return Complex(self.cast(x.real, part), self.cast(x.imag, part))
        if not isinstance(x, Complex):
            return super().cast(x, dtype)
        return x != 0 if KIND[dtype] == "b" else self.cast(x.real, dtype)

    def apply(self, operation: str, operands: Sequence[Array | HostArray], shape: Shape) -> Array:
        if KIND[operands[0].dtype] != "c":
            return super().apply(operation, operands, shape)
        return _OF_COMPLEX[operation](*map(self.array, operands))

    def map(
        self, function: ElementFunction, operands: Sequence[Array | HostArray], shape: Shape
    ) -> Array:
        return function(*(self.element(self.array(x)) for x in operands))


def _traced(function: Step, given: Sequence[DType]) -> tuple[_core.ElementFunction, list[DType]]:
    """The function on a tape, and the dtypes of its results."""
    trace = ElementTrace()
    arguments = [trace.argument(dtype) for dtype in given]
    results = trace.run(lambda: function(*arguments))
    outputs = [trace.value(part) for x in results for part in parts_of(x)]
    entry = _core.Entry(trace.inputs, outputs, [])
    return _core.ElementFunction(trace.tape.finish(), entry), [x.dtype for x in results]


@functools.cache
def map_loop(function: ElementFunction, *operands: DType) -> _core.MapLoop:
    traced, results = _traced(lambda *x: [function(*x)], operands)
    return _core.MapLoop(function.__name__.lstrip("_"), traced, [CODE[results[0]]])


@functools.cache
def primitive_function(operation: str) -> ElementFunction:
    """The function that is nothing but the tape's operation of this name."""

    def function(*operands: Array) -> Array:
        return primitive(operation, *operands)

    function.__name__ = operation
    return function


@functools.cache
def reduction_loop(
    reducer: Reducer, operands: tuple[DType, ...], finishing: tuple[DType, ...] = ()
) -> _core.ReductionLoop:
    term, state = _traced(reducer.term, operands)
    count = len(state)
    combine, _ = _traced(lambda *x: reducer.combine(x[:count], x[count:]), state + state)
    finish, results = _traced(reducer.finish, [*state, *finishing])
    steps = [term, combine, finish]
    if reducer.apply is not None:
        apply, results = _traced(reducer.apply, [*results, *operands])
        steps.append(apply)
    codes = [CODE[dtype] for dtype in results]
    return _core.ReductionLoop(reducer.name, steps, codes, reducer.cuda_functions)
