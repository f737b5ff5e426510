"""Operations on each element, with NumPy's broadcasting and promotion."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import called, rename
from .._base.context import current
from .._base.dtypes import CODE, KIND, DType, HostArray, Shape
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.extents import as_number
from .._device.array import Array, Operand
from .._device.job import blocks
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.loops import map_loop, primitive_function
from .._spaces.space import ElementFunction, Space
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer, refuse_widening

__all__ = [
    "abs",
    "add",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "clip",
    "conj",
    "cos",
    "divide",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor_divide",
    "gelu",
    "gelu_tanh",
    "greater",
    "greater_equal",
    "imag",
    "invert",
    "isfinite",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "not_equal",
    "power",
    "real",
    "relu",
    "remainder",
    "sigmoid",
    "silu",
    "sin",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tanh",
    "where",
]

Rule = Callable[[DType], DType]

# For each primitive, the loops that its calls so far have needed, by the types of their operands.
# Another such call goes straight to its loop, in C++.
shortcuts: dict[str, _core.Shortcut] = collections.defaultdict(_core.Shortcut)
_core.prepare_shortcuts(Array, current.get, blocks.get)


def broadcast_shapes(operation: str, *shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    result = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, extent in enumerate(shape, -len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(str, shapes))
                raise InvalidArgumentError(
                    f"{called(operation)}: the shapes {listed} do not broadcast"
                )
    return tuple(result)


def _unify(
    space: Space, operands: Sequence[Operand], rule: Rule, comparing: bool = False
) -> list[Array | HostArray]:
    """The operands in one dtype, with numbers left on the host."""
    given: list[Operand] = []
    strong: list[DType] = []
    weak: list[DType] = []
    for each in map(as_number, operands):
        if type(each) in dtypes.WEAK:
            given.append(each)
            weak.append(dtypes.WEAK[type(each)])
        elif isinstance(each, Array) and each._form == "number":
            given.append(each)
            weak.append(each.dtype)
        else:
            x = dtypes.on_host(each) if isinstance(each, np.generic) else space.array(each)
            given.append(x)
            strong.append(x.dtype)
    dtype = rule(dtypes.common(strong, weak))
    if dtype == dtypes.float64 and isinstance(space, Trace) and not comparing:
        refuse_widening(operands)
    with np.errstate(over="ignore"):
        return [
            space.array(x, dtype) if isinstance(x, Array) else np.asarray(x, dtype) for x in given
        ]


def _same(dtype: DType) -> DType:
    return dtype


def _require_kind(operation: str, kinds: str, dtype: DType) -> None:
    if KIND[dtype] not in kinds or dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{called(operation)} does not take {dtype}; use astype")


def _map(
    space: Space,
    function: ElementFunction,
    operands: Sequence[Operand],
    unified: Sequence[Array | HostArray],
    shortcut: _core.Shortcut,
) -> Array:
    """Runs `function` on the `unified` operands. If no array had to be converted for that, the
    shortcut can serve the next such call.
    """
    shape = broadcast_shapes(function.__name__, *(x.shape for x in unified))
    result = space.map(function, unified, shape)
    pairs = zip(operands, unified, strict=True)
    if isinstance(space, Eager) and all(own is x or not isinstance(own, Array) for x, own in pairs):
        loop = map_loop(function, *(x.dtype for x in unified))
        shortcut.learn(loop, CODE[unified[0].dtype], tuple(operands))
    return result


def _apply(
    operation: str,
    kinds: str,
    *operands: Operand,
    rule: Rule = _same,
    comparing: bool = False,
    for_masks: str | None = None,
) -> Array:
    """The tape's operation of this name. All calls with one name promote by one rule."""
    shortcut = shortcuts[operation]
    made: Array | None = shortcut.run(*operands)
    if made is not None:
        return made
    space = space_of(*operands)
    unified = _unify(space, operands, rule, comparing)
    if for_masks and KIND[unified[0].dtype] == "b":
        operation = for_masks
    else:
        _require_kind(operation, kinds, unified[0].dtype)
    return _map(space, primitive_function(operation), operands, unified, shortcut)


def composite(kinds: str, rule: Rule = _same) -> Callable[[ElementFunction], ElementFunction]:
    """Makes a function of arrays from one of single elements.

        @composite("f", dtypes.inexact)
        def logaddexp(a: Array, b: Array, /) -> Array:
            larger = maximum(a, b)
            return where(a == b, a + math.log(2), larger + log1p(exp(-abs(a - b))))

    The operands are broadcast, and promoted as NumPy would to one dtype, which `rule` may change.
    A dtype whose letter in `KIND` is not among `kinds` is refused. The function gets them all as
    traced arrays of that dtype, and may use the operators and any elementwise function, composite
    ones too. It may branch on a dtype, but not on a value or a shape.

    In a trace it runs inline, so it has derivatives. Otherwise it is traced once for each dtype,
    and becomes one kernel that makes one pass and has the bits of the trace in `exact`. Each step
    rounds to its dtype, so widen 16-bit floats with `astype` to round only once. A complex operand
    has `real` and `imag`, and `scalars.Complex(real, imag)` makes a complex result.

    For operands that must keep their own dtypes, call `Space.map`.
    """

    def decorate(function: ElementFunction) -> ElementFunction:
        shortcut = _core.Shortcut()

        @functools.wraps(function)
        def of_arrays(*operands: Operand) -> Array:
            made: Array | None = shortcut.run(*operands)
            if made is not None:
                return made
            space = space_of(*operands)
            unified = _unify(space, operands, rule)
            _require_kind(function.__name__, kinds, unified[0].dtype)
            return _map(space, function, operands, unified, shortcut)

        rename(cast(FunctionType, of_arrays), function.__name__)
        return of_arrays

    return decorate


def _counting(dtype: DType) -> DType:
    return dtypes.int8 if KIND[dtype] == "b" else dtype


def _dividing(dtype: DType) -> DType:
    return dtype if KIND[dtype] in "fc" else dtypes.float64


def add(a: Operand, b: Operand, /) -> Array:
    return _apply("add", "iufc", a, b, for_masks="maximum")


def subtract(a: Operand, b: Operand, /) -> Array:
    return _apply("subtract", "iufc", a, b)


def multiply(a: Operand, b: Operand, /) -> Array:
    return _apply("multiply", "iufc", a, b, for_masks="minimum")


def divide(a: Operand, b: Operand, /) -> Array:
    return _apply("divide", "fc", a, b, rule=_dividing)


def floor_divide(a: Operand, b: Operand, /) -> Array:
    return _apply("floor_divide", "iuf", a, b, rule=_counting)


def remainder(a: Operand, b: Operand, /) -> Array:
    return _apply("remainder", "iuf", a, b, rule=_counting)


def power(a: Operand, b: Operand, /) -> Array:
    """Where an array of integers holds a negative exponent, the quotient is truncated."""
    if type(b) is int and isinstance(a, Array) and KIND[a.dtype] != "b":
        if b < 0 and KIND[a.dtype] in "iu":
            raise InvalidArgumentError(f"power: {a.dtype} cannot be raised to {b}; use astype")
        if b == 2:  # Exact, and its derivative needs no logarithm.
            return multiply(a, a)
    return _apply("power", "iufc", a, b, rule=_counting)


def maximum(a: Operand, b: Operand, /) -> Array:
    return _apply("maximum", "biuf", a, b)


def minimum(a: Operand, b: Operand, /) -> Array:
    return _apply("minimum", "biuf", a, b)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """A Python int past the range of the dtype of `x` is no bound. At a bound, the derivative is
    that of `x`.
    """
    space = space_of(x, min, max)
    result = space.array(x)
    if min is None and max is None:
        return result.copy()
    if KIND[result.dtype] in "iu":
        limits = np.iinfo(result.dtype)
        min, max = _bounded(min, "maximum", limits.min), _bounded(max, "minimum", limits.max)
    given = [each for each in (min, max) if each is not None]
    unified = _unify(space, [result, *given], _same)
    result = smooth = space.array(unified.pop(0))
    differentiable = isinstance(space, Trace) and KIND[result.dtype] == "f"
    for present, limit, beyond in ((min, maximum, less), (max, minimum, greater)):
        if present is not None:
            bound = unified.pop(0)
            bound = bound if isinstance(bound, Array) else bound[()]
            result = limit(result, bound)
            if differentiable:  # `maximum` would share the derivative with the bound at a tie.
                smooth = where(beyond(smooth, bound), bound, smooth)
    if differentiable:
        assert isinstance(space, Trace)
        return space.wrap(space.value(result).with_derivative_of(space.value(smooth)))
    return result


def _bounded(bound: Any, operation: str, limit: int) -> Any:
    if type(bound) is int:
        return (max if operation == "maximum" else min)(bound, limit)
    if isinstance(bound, Tracer) and bound._form == "number" and KIND[bound.dtype] == "i":
        return bound._operate(operation, bound, limit)
    return bound


def bitwise_and(a: Operand, b: Operand, /) -> Array:
    return _apply("bitwise_and", "biu", a, b)


def bitwise_or(a: Operand, b: Operand, /) -> Array:
    return _apply("bitwise_or", "biu", a, b)


def bitwise_xor(a: Operand, b: Operand, /) -> Array:
    return _apply("bitwise_xor", "biu", a, b)


def invert(x: Operand, /) -> Array:
    return _apply("invert", "biu", x)


_RELATIONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
}


def _compare(operation: str, kinds: str, a: Operand, b: Operand) -> Array:
    if not (type(a) is Array is type(b) and a._view.dtype is b._view.dtype):
        space = space_of(a, b)
        a, b = (
            x if isinstance(x, Array | np.generic) or type(x) in dtypes.WEAK else space.array(x)
            for x in (a, b)
        )
        if _is_whole(a) and _is_whole(b):
            return _compare_integers(space, operation, a, b)
    return _apply(operation, kinds, a, b, comparing=True)


def _is_whole(x: Operand) -> bool:
    if isinstance(x, Array):
        return KIND[x.dtype] in "biu"
    return isinstance(x, int | np.integer | np.bool_)


def _compare_integers(space: Space, operation: str, a: Any, b: Any) -> Array:
    """By their values, also where no dtype holds both."""
    holds = _RELATIONS[operation]
    sides: list[Any] = [space.array(x) if isinstance(x, Array) else int(x) for x in (a, b)]
    arrays = [x for x in sides if isinstance(x, Array)]
    if not arrays:
        return space.full((), np.asarray(holds(*sides)))
    dtype = dtypes.common(x.dtype for x in arrays)

    def compare(operation: str, dtype: DType, *operands: Operand) -> Array:
        return _apply(operation, "biu", *operands, rule=lambda _: dtype, comparing=True)

    if KIND[dtype] == "f":  # One side is uint64, and the other has a sign.
        signed = next(x for x in arrays if KIND[x.dtype] == "i")
        if_negative = holds(*(-1 if x is signed else 0 for x in sides))
        return where(less(signed, 0), if_negative, compare(operation, dtypes.uint64, *sides))
    least, most = (0, 1) if KIND[dtype] == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if all(isinstance(x, Array) or least <= x <= most for x in sides):
        return compare(operation, dtype, *sides)
    # All elements give one answer. It still comes from the array, so that it fails if that has.
    answer = holds(*(0 if isinstance(x, Array) else x for x in sides))
    return compare("equal" if answer else "not_equal", dtype, *arrays, *arrays)


def equal(a: Operand, b: Operand, /) -> Array:
    return _compare("equal", "biufc", a, b)


def not_equal(a: Operand, b: Operand, /) -> Array:
    return _compare("not_equal", "biufc", a, b)


def less(a: Operand, b: Operand, /) -> Array:
    return _compare("less", "biuf", a, b)


def less_equal(a: Operand, b: Operand, /) -> Array:
    return _compare("less_equal", "biuf", a, b)


def greater(a: Operand, b: Operand, /) -> Array:
    return less(b, a)


def greater_equal(a: Operand, b: Operand, /) -> Array:
    return less_equal(b, a)


def isnan(x: Operand, /) -> Array:
    return not_equal(x, x)


@composite("biufc")
def isfinite(x: Array, /) -> Array:
    return equal(subtract(x, x), 0) if KIND[x.dtype] in "fc" else equal(x, x)


def where(condition: Operand, a: Operand, b: Operand, /) -> Array:
    made: Array | None = shortcuts["where"].run(a, b, condition)
    if made is not None:
        return made
    space = space_of(condition, a, b)
    unified = _unify(space, (a, b), _same)
    _require_kind("where", "biufc", unified[0].dtype)
    unified.append(space.array(condition, dtypes.bool_))
    return _map(space, primitive_function("where"), (a, b, condition), unified, shortcuts["where"])


def negative(x: Operand, /) -> Array:
    return _apply("negative", "iufc", x)


def abs(x: Operand, /) -> Array:
    own = space_of(x).array(x)
    return own.copy() if KIND[own.dtype] in "bu" else _apply("absolute", "ifc", own)


@composite("iufc", _counting)
def square(x: Array, /) -> Array:
    return multiply(x, x)


def real(x: Operand, /) -> Array:
    """Of a complex array, a copy."""
    own = space_of(x).array(x)
    return _apply("real", "c", own) if KIND[own.dtype] == "c" else own


def imag(x: Operand, /) -> Array:
    space = space_of(x)
    own = space.array(x)
    if KIND[own.dtype] == "c":
        return _apply("imag", "c", own)
    return space.full(own.shape, np.zeros((), own.dtype))


def conj(x: Operand, /) -> Array:
    own = space_of(x).array(x)
    return _apply("conjugate", "c", own) if KIND[own.dtype] == "c" else own.copy()


def _function(name: str, kinds: str = "f", about: str | None = None) -> Callable[[Operand], Array]:
    def function(x: Operand, /) -> Array:
        return _apply(name, kinds, x, rule=dtypes.inexact)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = about
    return function


sqrt = _function("sqrt", "fc")
exp = _function("exp", "fc")
log = _function("log", "fc")
expm1 = _function("expm1")
log1p = _function("log1p")
tanh = _function("tanh")
sin = _function("sin")
cos = _function("cos")
erf = _function("erf")
sigmoid = _function("sigmoid")
silu = _function("silu")
softplus = _function("softplus")
gelu = _function("gelu")
gelu_tanh = _function("gelu_tanh", about="The approximation of gelu by tanh.")


def relu(x: Operand, /) -> Array:
    return _apply("relu", "iuf", x)
