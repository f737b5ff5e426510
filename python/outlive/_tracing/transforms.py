"""`jit` and the derivatives, over plain functions of nested containers, as in JAX."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from .. import _core
from .._base import dtypes, trees
from .._base.context import current
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.statics import key_of
from .._device.array import Array, Operand
from .._device.device import Device, device_of, is_open
from .._device.job import Numerics
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer, form_of
from .call import Call, Given
from .guards import Guards
from .plan import Arguments, Plan

__all__ = ["Jitted", "grad", "jit", "jvp", "stop_gradient", "value_and_grad", "vjp"]

P = ParamSpec("P")
R = TypeVar("R")

_MAX_PLANS = 64  # For each function. A plan holds its kernels and its trace.


class Jitted(Generic[P, R]):
    """A function that is traced and compiled once for each signature that it is called with.

    It runs where its arrays live. An array that it reaches by itself is read anew by each call,
    and it is traced again if a variable, an attribute or a NumPy array that it reads has changed.
    What it writes to its arguments, and to the arrays that it reaches, is written by each call.
    """

    def __init__(
        self,
        function: Callable[P, R],
        numerics: Numerics | None = None,
        allow_tf32: bool = False,
        static_argnums: int | Sequence[int] = (),
        static_argnames: str | Sequence[str] = (),
        device: Device | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        _core.check_numerics(numerics or "repeatable")
        self._function = function
        self._numerics = numerics
        self._allow_tf32 = allow_tf32
        self._places, self._names = _static_arguments(function, static_argnums, static_argnames)
        self._device = device
        self._plans: dict[Hashable, tuple[Plan, _core.State, Call, Guards]] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if (trace := current.get()) is not None:
            if self._numerics is not None:
                trace.numerics.add(self._numerics)
            trace.device = trace.device or self._device
            return self._function(*args, **kwargs)
        function, given, statics = self._split(args, kwargs)
        arguments = Arguments.of(*given)
        plan, state, call = self._prepare(function, arguments, statics)
        result: R = call.run(plan, state, arguments, given)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def plan(self, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """What a call with these arguments runs."""
        function, given, statics = self._split(args, kwargs)
        return self._prepare(function, Arguments.of(*given), statics)[0]

    def stablehlo(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """One module, whose `main` takes the arguments' leaves and then the arrays it reaches.

        After the results it returns the new value of each of those that the function writes.
        """
        function, given, _ = self._split(args, kwargs)
        traced = Call(function, Arguments.of(*given)).traced
        return traced.network.stablehlo(traced.entry)

    def interpret(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """NumPy's arrays, computed with no device. These bits are the definition of "exact".

        It leaves the arguments and the reached arrays as they are.
        """
        function, given, _ = self._split(args, kwargs)
        arguments = Arguments.of(*given)
        return Call(function, arguments).interpret(arguments, given)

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
        self, function: Callable[..., Any], arguments: Arguments, statics: Hashable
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
        call = Call(function, arguments)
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


def _static_arguments(
    function: Callable[..., Any], numbers: int | Sequence[int], names: str | Sequence[str]
) -> tuple[set[int], set[str]]:
    """An argument is static whether it is given by its place or by its name."""
    places = {numbers} if isinstance(numbers, int) else set(numbers)
    keywords = {names} if isinstance(names, str) else set(names)
    if any(place < 0 for place in places):
        raise InvalidArgumentError(f"static_argnums count from 0, and cannot be {numbers}")
    if places or keywords:
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            if each.kind is each.POSITIONAL_OR_KEYWORD and (
                place in places or each.name in keywords
            ):
                places.add(place)
                keywords.add(each.name)
    return places, keywords


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    numerics: Numerics = ...,
    allow_tf32: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    device: Device | None = ...,
) -> Jitted[P, R]: ...


@overload
def jit(
    *,
    numerics: Numerics = ...,
    allow_tf32: bool = ...,
    static_argnums: int | Sequence[int] = ...,
    static_argnames: str | Sequence[str] = ...,
    device: Device | None = ...,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles `function` to fused kernels. Without a function it gives a decorator.

    With `numerics="exact"` the results have the same bits on every device; the default is
    "repeatable". Called inside another trace, it becomes part of that plan, which is then as strict
    as `numerics`, if that is given. Static arguments are not traced: they must be hashable, and
    each value of them gets a plan of its own.
    """
    return functools.partial(jit, **options) if function is None else Jitted(function, **options)


def stop_gradient(x: Any, /) -> Any:
    """A copy, with a derivative of zero."""
    trace = current.get()

    def stopped(leaf: Any) -> Any:
        if trace is None or not isinstance(leaf, Array):
            return _copy_of(leaf)
        if not isinstance(leaf, Tracer) or leaf._form == "array":
            made = trace.wrap(trace.value(leaf).stop_gradient())
            return trace.element(made) if leaf._form == "element" else made
        return trace.retaken(leaf, _core.Value.stop_gradient)

    return trees.tree_map(stopped, x)


def _copy_of(leaf: Any) -> Any:
    """What a later write to `leaf` leaves alone."""
    can_change = isinstance(leaf, Array | np.ndarray) and form_of(leaf) == "array"
    return leaf.copy() if can_change else leaf


def in_a_trace(function: Callable[..., R], *given: Any, near: Any = ()) -> R:
    """`function(trace, *given)`, in the open trace or else in a new one that is compiled and run.

    There `given` are inputs, so that other values of them find the same kernels in the cache.
    """
    if (open_trace := current.get()) is not None:
        return function(open_trace, *given)
    result: R = _Once(function, given, near).run()
    return result


class _Once:
    """`function(trace, *given)`, compiled for one run."""

    def __init__(
        self, function: Callable[..., Any], given: tuple[Any, ...], near: Any = ()
    ) -> None:
        trace = Trace(effects=True)
        self._given = given
        self._arguments = Arguments.of(given, {})
        self.call = Call(functools.partial(function, trace), self._arguments, trace)
        arrays = [*trees.tree_leaves((given, near)), *self.call.traced.captured]
        placed = any(isinstance(each, Array) for each in arrays)
        device = device_of(None if placed else trace.device, arrays)
        self._plan = Plan(self.call.traced, device, "repeatable", False)
        self._state = self._plan._plan.load({}, False)

    def run(self) -> Any:
        return self.call.run(self._plan, self._state, self._arguments, (self._given, {}))


class _Linearized:
    """One call of a function in the open trace, on nodes that nothing else uses."""

    def __init__(
        self, trace: Trace, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
    ) -> None:
        self.trace = trace
        leaves, self.primal_structure = trees.flatten(tuple(primals))
        inputs = [self._fresh(each) for each in leaves]
        self.inputs = [each._value for each in inputs]
        own = trees.unflatten(self.primal_structure, inputs)
        watch = trees.Watch(own)
        for each in inputs:
            each._alias.memory.differentiated.append(each._alias)
        try:
            self.result = function(*own)
        finally:
            for each in inputs:
                each._alias.memory.differentiated.pop()
        edits, new = watch.edits()
        if edits.places:
            parts = trees.parts_of(tuple(primals))
            edits.check(parts)
            edits.apply(parts, new)
        self.aux = None
        if has_aux:
            if not isinstance(self.result, tuple | list) or len(self.result) != 2:
                raise InvalidArgumentError("with has_aux, the function must return a pair")
            self.result, self.aux = self.result
        leaves, self.structure = trees.flatten(self.result)
        self.outputs = [trace.value(trace.array(each)) for each in leaves]

    def _fresh(self, leaf: Operand) -> Tracer:
        """On a node of its own, so that a derivative by it leaves out other uses of `leaf`."""
        own = self.trace.retaken(leaf, lambda value: value.with_derivative_of(value))
        if KIND[own.dtype] != "f":
            raise InvalidArgumentError(f"a derivative is with respect to floats, not {own._type()}")
        return own

    def _like(
        self, name: str, structure: trees.Node | None, tree: Any, values: list[_core.Value]
    ) -> list[_core.Value]:
        leaves = trees.leaves_like(structure, tree, name)
        return [
            self.trace.value(self.trace.array(leaf, dtypes.OF_CODE[value.dtype]))
            for leaf, value in zip(leaves, values, strict=True)
        ]

    def pull(self, cotangent: Any) -> Any:
        cotangents = self._like("vjp", self.structure, cotangent, self.outputs)
        found = _core.vjp(self.outputs, self.inputs, cotangents)
        return trees.unflatten(self.primal_structure, map(self.trace.wrap, found))

    def push(self, tangents: Sequence[Any]) -> Any:
        given = self._like("jvp", self.primal_structure, tuple(tangents), self.inputs)
        found = _core.jvp(self.outputs, self.inputs, given)
        return trees.unflatten(self.structure, map(self.trace.wrap, found))


def value_and_grad(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """A function that gives the value of `function`, one number, and its gradient.

    With `has_aux`, `function` returns a pair whose first is that number. Outside `jit`, each call
    traces `function` again.
    """
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def both(*args: P.args, **kwargs: P.kwargs) -> tuple[Any, Any]:
        if any(not -len(args) <= place < len(args) for place in places):
            raise InvalidArgumentError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments"
            )

        def partial(*chosen: Any) -> Any:
            merged: Any = list(args)
            for place, each in zip(places, chosen, strict=True):
                merged[place] = each
            return function(*merged, **kwargs)

        def derive(trace: Trace, *primals: Any) -> tuple[Any, Any]:
            call = _Linearized(trace, partial, primals, has_aux)
            if call.structure is not None or call.outputs[0].shape:
                raise InvalidArgumentError(f"a gradient is of one number, not of {call.result}")
            gradients = call.pull(np.ones(()))
            value = (call.result, call.aux) if has_aux else call.result
            return value, gradients[0] if isinstance(argnums, int) else gradients

        return in_a_trace(derive, *(args[place] for place in places), near=(args, kwargs))

    return both


def grad(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """A function that gives the gradient alone or, with `has_aux`, the gradient and the extra."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: P.args, **kwargs: P.kwargs) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`function(*primals)`, its Jacobian times `tangents` and, with `has_aux`, the extra."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise InvalidArgumentError("jvp takes a tuple of primals and a tuple of tangents")

    def derive(trace: Trace, at: Sequence[Any], along: Sequence[Any]) -> tuple[Any, ...]:
        along = trees.tree_map(_copy_of, along)  # The function may write to them.
        call = _Linearized(trace, function, at, has_aux)
        return (call.result, call.push(along), *([call.aux] if has_aux else []))

    return in_a_trace(derive, primals, tangents)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, a function from a cotangent of that to one for each primal and, with
    `has_aux`, the extra. Outside `jit`, that function computes `function` again.
    """
    if (open_trace := current.get()) is not None:
        call = _Linearized(open_trace, function, primals, has_aux)
        return (call.result, call.pull, *([call.aux] if has_aux else []))

    def forward(trace: Trace, at: Sequence[Any]) -> tuple[Any, Any]:
        call = _Linearized(trace, function, at, has_aux)
        return call.result, call.aux

    # The function itself, or its caller, may write to any of these before the derivative is taken.
    kept = trees.tree_map(_copy_of, primals)
    first = _Once(forward, (primals,))
    trace = first.call.trace
    reached = {id(x): x for x, _ in (*trace.captured.values(), *trace.reads.values())}
    copies = [(x, _copy_of(x)) for x in reached.values() if not x.sealed]
    result, aux = first.run()

    def backward(trace: Trace, at: Sequence[Any], cotangent: Any) -> Any:
        with trace.reaching(copies):
            own = trees.tree_map(_copy_of, at)
            return _Linearized(trace, function, own, has_aux).pull(cotangent)

    return (
        result,
        lambda cotangent: in_a_trace(backward, kept, cotangent),
        *([aux] if has_aux else []),
    )
