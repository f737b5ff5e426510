"""Serves NumPy's own functions and ufuncs when they are given an Array.

Each goes to the package's function of the same name. If there is none, or it refuses the arguments,
NumPy computes on host copies, as it would for any object that has `__array__`.
"""

from __future__ import annotations

import contextvars
import dis
import sys
from collections.abc import Callable, Collection, Sequence
from types import FrameType
from typing import Any

import numpy as np

from .._base.context import current
from .._base.errors import Error, InvalidArgumentError, UnsupportedError
from .._device.array import Array
from .._device.job import block_of
from .._spaces.tracer import Tracer, form_of
from .standard import namespace

_SUBMODULES = {"numpy": None, "numpy.fft": "fft", "numpy.linalg": "linalg"}

# Where the package has only the array API's name for one of NumPy's functions.
_STANDARD_NAMES = {"amax": "max", "amin": "min", "around": "round"}

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

# Set while one of NumPy's functions runs, whose code expects NumPy's arrays from those it calls.
_on_host = contextvars.ContextVar("on_host", default=False)


def _counterpart(module: str, name: str) -> Callable[..., Any] | None:
    if _on_host.get() or module not in _SUBMODULES:
        return None
    submodule = _SUBMODULES[module]
    ours = getattr(namespace(), submodule) if submodule else namespace()
    for each in (name, _STANDARD_NAMES.get(name, name)):
        if each in ours.__all__:
            return getattr(ours, each)  # type: ignore[no-any-return]
    return None


def _either(name: str, ours: Callable[[], Any] | None, numpys: Callable[[], Any]) -> Any:
    """If both refuse, our own error says more than one about a traced array that was read."""
    refusal: Exception | None = None
    if ours is not None:
        try:
            return ours()
        except (TypeError, ValueError) as error:
            refusal = error
    try:
        return numpys()
    except (TypeError, ValueError) as error:
        if isinstance(refusal, Error | np.exceptions.AxisError):
            raise refusal from None
        if isinstance(error, UnsupportedError) and current.get() is not None:
            why = f"refuses these arguments ({refusal})" if refusal else "has no such function"
            raise UnsupportedError(
                f"{name} cannot be traced: NumPy would read the array, and Outlive {why}"
            ) from error
        raise


def call_function(
    x: Array, function: Any, types: Collection[type], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`Array.__array_function__`."""
    if any(_is_foreign(each, "__array_function__") for each in types):
        return NotImplemented
    ours = _counterpart(function.__module__, function.__name__)
    if not hasattr(function, "_implementation"):  # It makes a new array, and was given `like=x`.
        if ours is None or kwargs.pop("order", "C") != "C":
            return NotImplemented
        return ours(*args, **(kwargs | {"device": getattr(x, "_device", None)}))

    def numpys() -> Any:
        # In a trace nothing could be read, so whatever NumPy's code calls is still ours to serve.
        token = _on_host.set(not isinstance(x, Tracer))
        try:
            return function._implementation(*args, **kwargs)
        finally:
            _on_host.reset(token)

    name = f"{function.__module__}.{function.__name__}"
    return _either(name, None if ours is None else lambda: ours(*args, **kwargs), numpys)


def call_ufunc(
    x: Array, ufunc: np.ufunc, method: str, inputs: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`Array.__array_ufunc__`."""
    outs = kwargs.get("out", ())
    if any(_is_foreign(type(each), "__array_ufunc__") for each in (*inputs, *outs)):
        return NotImplemented
    name = ufunc.__name__
    is_plain = method == "__call__" and getattr(np, name, None) is ufunc
    function = _counterpart("numpy", name) if is_plain else None
    to = outs[0] if len(outs) == 1 else None
    if isinstance(to, np.ndarray) and _cannot_wait(x) and _is_operator(sys._getframe(2)):
        outs, to = (), None  # So `ndarray += x` rebinds the name, as `x += ...` does for a number.

    def ours() -> Any:
        assert function is not None
        given = [_as_scalar(each) for each in inputs] if ufunc in _COMPARISONS else inputs
        result = function(*given, **{key: each for key, each in kwargs.items() if key != "out"})
        return _like_numpys(result, given) if to is None else _store(name, result, to)

    def numpys() -> Any:
        if any(isinstance(each, Array) for each in (inputs[:1] if method == "at" else outs)):
            raise UnsupportedError(f"numpy.{name} would write only to a host copy of the array")
        options = {key: _host_copy(each) for key, each in kwargs.items()}
        return getattr(ufunc, method)(*map(_host_copy, inputs), **options)

    on_device = function is not None and (not outs or isinstance(to, Array))
    title = f"numpy.{name}" if method == "__call__" else f"numpy.{name}.{method}"
    return _either(title, ours if on_device else None, numpys)


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether it is another library's array, which then gets its turn."""
    usual = getattr(np.ndarray, protocol)
    return not issubclass(kind, Array) and getattr(kind, protocol, usual) is not usual


def _cannot_wait(x: Array) -> bool:
    return isinstance(x, Tracer) or current.get() is not None or block_of(x.device) is not None


def _is_operator(frame: FrameType) -> bool:
    """Whether the frame is at `a += b`, which NumPy passes on as it does `add(a, b, out=a)`."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("BINARY_OP", "INPLACE_"))


def _host_copy(given: Any) -> Any:
    return given.numpy() if isinstance(given, Array) else given


def _as_scalar(given: Any) -> Any:
    """NumPy passes on `scalar < x` with the scalar made into an array."""
    if type(given) is not np.ndarray or given.ndim:
        return given
    if (trace := current.get()) is not None:
        trace.note_taken(given)
    return given[()]


def _like_numpys(result: Any, inputs: Sequence[Any]) -> Any:
    """Of numbers, a ufunc gives one of NumPy's scalars."""
    if isinstance(result, Tracer) and all(form_of(x) in ("number", "scalar") for x in inputs):
        return result._as_scalar()
    return result


def _store(name: str, result: Array, to: Array) -> Array:
    if not np.can_cast(result.dtype, to.dtype, "same_kind"):
        raise InvalidArgumentError(
            f"{name}: the result, {result._type()}, does not fit in out, {to._type()}"
        )
    to[...] = result
    return to
