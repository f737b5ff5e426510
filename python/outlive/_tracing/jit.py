"""`jit`, over plain functions of nested containers, as in JAX."""

from __future__ import annotations

import functools
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

from .. import _core
from .._base.context import current
from .._base.errors import UnsupportedError
from .._base.statics import key_of
from .._device.array import Array
from .._device.device import Device, device_of, is_open
from .._device.job import Numerics
from .call import Call, Given
from .guards import Guards
from .plan import Arguments, Plan
from .signatures import DynamicShapes, chosen_arguments, leaves_among

__all__ = ["Jitted", "jit"]

P = ParamSpec("P")
R = TypeVar("R")

_MAX_PLANS = 64  # For each function. A plan holds its kernels and its trace.


class Jitted(Generic[P, R]):
    """A Jitted is a function that is traced and compiled once for each signature of its calls.

    It runs where its arrays live, and keeps the plans of its latest 64 signatures.

    **Arguments.** A Python number is traced, so other values use the same plan. It takes the dtype
    of the array that it meets, and a call raises OverflowError if it does not fit. Each value of a
    static argument has its own plan, and `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`, also
    inside tuples and dataclasses. A dict keeps its order, and another order is another signature.

    **Writes.** Views see a write such as `x += v`, and derivatives follow it. Each call writes to
    the caller's arguments and to the arrays that the function reaches by itself. For a NumPy
    argument, that waits. Each call also makes the function's changes to the lists, dicts and
    dataclasses among its arguments.

    **What it reads.** An Array that it reaches by itself is read anew by each call. If Python reads
    that too, as with `item()` or as a mask, each call waits for it, and traces again if it has
    changed. Each call also checks the globals, outer variables, attributes, containers and NumPy
    arrays that the function reads, and traces again after a change. The check follows the names in
    your own code, and not those in other packages. It leaves out read-only NumPy arrays. Of a NumPy
    array over 1 MiB it compares only the parts that were given to Outlive, and of a container of
    over 10,000 items only the length.
    """

    def __init__(
        self,
        function: Callable[P, R],
        numerics: Numerics | None = None,
        allow_tf32: bool = False,
        static_argnums: int | Sequence[int] = (),
        static_argnames: str | Sequence[str] = (),
        donate_argnums: int | Sequence[int] = (),
        donate_argnames: str | Sequence[str] = (),
        dynamic_shapes: Sequence[Any] | dict[str, Any] | None = None,
        device: Device | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        _core.check_numerics(numerics or "repeatable")
        self._function = function
        self._numerics = numerics
        self._allow_tf32 = allow_tf32
        self._places, self._names = chosen_arguments(
            function, "static_argnums", static_argnums, static_argnames
        )
        self._donated = chosen_arguments(
            function, "donate_argnums", donate_argnums, donate_argnames
        )
        self._dynamic = None if dynamic_shapes is None else DynamicShapes(function, dynamic_shapes)
        self._device = device
        self._plans: dict[Hashable, tuple[Plan, _core.State, Call, Guards]] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the function's plan for these arguments, and returns new arrays."""
        if (trace := current.get()) is not None:
            if self._numerics is not None:
                trace.numerics.add(self._numerics)
            trace.device = trace.device or self._device
            return self._function(*args, **kwargs)
        function, given, statics = self._split(args, kwargs)
        arguments = self._arguments(given)
        plan, state, call = self._prepare(function, arguments, given, statics)
        result: R = call.run(plan, state, arguments, given)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def plan(self, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """Returns the plan that a call with these arguments runs."""
        function, given, statics = self._split(args, kwargs)
        return self._prepare(function, self._arguments(given), given, statics)[0]

    def stablehlo(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """Returns a module whose `main` takes the arguments' leaves and then the reached arrays.

        After the results it returns the new value of each of those that the function writes.
        """
        function, given, _ = self._split(args, kwargs)
        call = Call(function, Arguments.of(*given))
        return call.traced.network.stablehlo(call.whole_entry)

    def interpret(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Computes NumPy's arrays with no device. These bits are the definition of "exact".

        For a function in "exact_tensor_core" they define that. It leaves the arguments and the
        reached arrays as they are.
        """
        function, given, _ = self._split(args, kwargs)
        arguments = Arguments.of(*given)
        call = Call(function, arguments)
        asked, _ = call.traced.trace.options(self._numerics or "fast", allow_tf32=False)
        return call.interpret(arguments, given, asked if asked == "exact_tensor_core" else "exact")

    def _arguments(self, given: Given) -> Arguments:
        arguments = Arguments.of(*given)
        return arguments if self._dynamic is None else self._dynamic.apply(arguments, given)

    def _split(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], Given, Hashable]:
        """The function of the traced arguments, those with None for the others, and a key."""
        if not (self._places or self._names):
            return self._function, (tuple(args), kwargs), ()
        placed = {i: each for i, each in enumerate(args) if i in self._places}
        named = {name: each for name, each in kwargs.items() if name in self._names}

        def function(*given: Any, **keywords: Any) -> Any:
            merged = (placed.get(i, each) for i, each in enumerate(given))
            return self._function(*merged, **(keywords | named))

        given = (
            tuple(None if i in placed else each for i, each in enumerate(args)),
            {name: None if name in named else each for name, each in kwargs.items()},
        )
        keys = (_static_key(*each) for statics in (placed, named) for each in statics.items())
        return function, given, tuple(keys)

    def _prepare(
        self, function: Callable[..., Any], arguments: Arguments, given: Given, statics: Hashable
    ) -> tuple[Plan, _core.State, Call]:
        placed = self._device is not None or any(isinstance(x, Array) for x in arguments.leaves)
        device = device_of(self._device, arguments.leaves) if placed else None
        key = (device, statics, arguments.structure, arguments.types)
        with self._lock:
            found = self._plans.pop(key, None)
            if found is not None:
                self._plans[key] = found
        if found is not None:
            plan, state, call, guards = found
            if (placed or is_open(plan.device)) and guards.hold() and call.holds():
                return plan, state, call
        guards = Guards(function)
        call = Call(function, arguments, donated=leaves_among(given, *self._donated))
        guards.settle(call.trace.taken)
        call.trace.taken.clear()
        device = device_of(device or call.trace.device, call.traced.captured)
        plan = Plan(call.traced, device, self._numerics or "repeatable", self._allow_tf32)
        state = plan._plan.load({}, False)
        with self._lock:
            self._plans[key] = plan, state, call, guards
            if len(self._plans) > _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
        return plan, state, call


def _static_key(name: object, value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError as error:
        raise UnsupportedError(
            f"the static argument {name!r} must be hashable ({error}); use a tuple or a frozen "
            "dataclass, and pass arrays as ordinary arguments"
        ) from None
    return name, key_of(value)


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    numerics: Numerics = ...,
    allow_tf32: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    donate_argnums: int | Sequence[int] = ...,
    donate_argnames: str | Sequence[str] = ...,
    dynamic_shapes: Sequence[Any] | dict[str, Any] | None = ...,
    device: Device | None = ...,
) -> Jitted[P, R]: ...


@overload
def jit(
    *,
    numerics: Numerics = ...,
    allow_tf32: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    donate_argnums: int | Sequence[int] = ...,
    donate_argnames: str | Sequence[str] = ...,
    dynamic_shapes: Sequence[Any] | dict[str, Any] | None = ...,
    device: Device | None = ...,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles `function` to fused kernels. Without a function it gives a decorator.

    With `numerics="exact"` the results have the same bits on every device; the default is
    "repeatable". Called inside another trace, it becomes part of that plan, which is then as strict
    as `numerics`, if that is given. Static arguments are not traced: they must be hashable, and
    each value of them gets a plan of its own.

    A donated array gives its memory to a result of its shape and dtype, so a result that changes a
    part of it costs only that part. It cannot be used afterwards.

    `dynamic_shapes` has an entry for each argument, in a tuple or by its name: None, or a `Dim` for
    some axes, as in `{0: batch}`. One plan then serves all their lengths.
    """
    return functools.partial(jit, **options) if function is None else Jitted(function, **options)
