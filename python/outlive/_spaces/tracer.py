"""What a traced function gets in place of arrays and numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import named
from .._base.context import current
from .._base.dtypes import KIND, DType, Shape
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Form, Operand
from .._device.device import Device
from .aliases import Alias
from .numbers import require_exact_as_float, require_whole_power, traceable

if TYPE_CHECKING:
    from .trace import Trace

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt,
    "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
}  # fmt: skip
_BITWISE: dict[str, Callable[..., Any]] = {
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip
_IN_PYTHON: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "power": operator.pow, "negative": operator.neg, "abs": operator.abs,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
    "invert": operator.invert, "maximum": max, "minimum": min, **_COMPARISONS, **_BITWISE,
}  # fmt: skip


class Tracer(Array):
    """Stands for an array while its function is traced: a dtype and a shape, and no elements."""

    __slots__ = ("_alias", "_form", "_place", "_trace")

    def __init__(self, trace: Trace, alias: Alias, form: Form = "array", place: int = -1) -> None:
        self._trace = trace
        self._alias = alias
        self._form = form
        self._place = place  # Of one of Python's numbers, in the trace's Numbers.

    @property
    def _value(self) -> _core.Value:
        return self._alias.read()

    @property
    def shape(self) -> Shape:
        return self._alias.last.shape

    @property
    def dtype(self) -> DType:
        return dtypes.OF_CODE[self._alias.last.dtype]

    @property
    def device(self) -> Device:
        """None until the function names one, which suits any `device=` keyword."""
        return self._trace.device  # type: ignore[return-value]

    @property
    def strides(self) -> Shape:
        self._usable()

    @property
    def sealed(self) -> bool:
        return False

    def numpy(self) -> NoReturn:
        self._usable()

    def _usable(self) -> NoReturn:
        if self._trace is not current.get():
            raise escaped()
        cause = (
            f"a traced {self._type()} has no elements yet, so Python cannot read it or branch on "
            "it, and only the differentiable operations take it; see `where`, `asarray` and "
            "`static_argnums`"
        )
        raise UnsupportedError(named(cause))

    def _operate(self, name: str, *operands: Operand) -> Array:
        """An operator gives a number of numbers, and one of NumPy's if any of them is."""
        forms = {form_of(each) for each in operands}
        if forms == {"number"}:
            return self._as_in_python(name, operands)
        result = super()._operate(name, *operands)
        assert isinstance(result, Tracer)
        return result._as_scalar() if forms <= {"number", "scalar"} else result

    def _as_scalar(self) -> Tracer:
        return Tracer(self._trace, Alias(self._value), "scalar")

    def _as_in_python(self, name: str, operands: tuple[Any, ...]) -> Array:
        trace, function = self._trace, _IN_PYTHON[name]
        places = [
            each._place if isinstance(each, Tracer) else trace.numbers.constant(each)
            for each in operands
        ]
        given = [x.dtype if isinstance(x, Tracer) else dtypes.WEAK[type(x)] for x in operands]
        dtype = dtypes.common(given)
        if name in _COMPARISONS:
            for place, own in zip(places, given, strict=True):
                if KIND[own] == "i" and KIND[dtype] == "f":
                    trace.numbers.step(require_exact_as_float, place)
        elif name == "power" and type(operands[1]) is int and operands[1] < 0:
            dtype = dtypes.float64
        elif name not in _BITWISE:
            dtype = dtypes.common([dtype, dtypes.int64])  # Python counts with a bool.
        if name == "power" and KIND[dtype] == "i" and isinstance(operands[1], Tracer):
            trace.numbers.step(require_whole_power, places[1])
        if name not in _COMPARISONS and name != "divide" and KIND[dtype] == "i":
            for each in operands:
                traceable(each)
        own_operands = (
            trace.array(trace.array(x), dtype) if isinstance(x, Tracer) else x for x in operands
        )
        result = super()._operate(name, *own_operands)
        place = trace.numbers.step(lambda *numbers: traceable(function(*numbers)), *places)
        return Tracer(trace, Alias(trace.value(result)), "number", place)

    def __pos__(self) -> Array:
        return self * 1 if self._form in ("number", "scalar") else self.copy()

    def __repr__(self) -> str:
        return f"Traced({self._type()})"

    def _repr_html_(self) -> str:
        return f"<code>{self!r}</code>"


def form_of(operand: object) -> Form:
    if isinstance(operand, Array):
        return operand._form
    if type(operand) in dtypes.WEAK:
        return "number"
    return "scalar" if isinstance(operand, np.generic | int | float | complex) else "array"


def refuse_widening(operands: Sequence[Any]) -> None:
    """For operands that promote to float64. It is a mistake if one of NumPy's scalars alone takes
    16-bit arrays there, since the rest of the plan would silently follow.
    """
    scalars = [x for x in operands if form_of(x) == "scalar"]
    arrays = [x for x in operands if form_of(x) in ("array", "element")]
    found = {getattr(x, "dtype", None) for x in arrays}
    narrow = found & {dtypes.float16, dtypes.bfloat16}
    if scalars and narrow and found <= narrow | {dtypes.bool_, dtypes.int8, dtypes.uint8}:
        raise UnsupportedError(
            f"the NumPy scalar {scalars[-1]!r} would turn a traced {narrow.pop()} array into "
            "float64; make it a Python number, as with float(...) or math.sqrt(...), or convert "
            "the array with astype if float64 is meant"
        )


def escaped() -> InvalidArgumentError:
    return InvalidArgumentError("a traced array was kept past the end of its trace; return it")
