"""`jit` and the derivatives, over plain functions of nested containers, as in JAX."""

from __future__ import annotations

import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from . import _core, _dtypes, _trace, _trees
from ._array import Array, Operand
from ._dtypes import KIND
from ._errors import InvalidArgumentError
from ._job import Numerics
from ._plan import Arguments, Plan, Traced
from ._trace import Trace, Tracer

if TYPE_CHECKING:
    from ._device import Device

P = ParamSpec("P")
R = TypeVar("R")

_MAX_PLANS = 64  # For each function. A plan holds its kernels and its trace.


class Jitted(Generic[P, R]):
    """A function that is traced and compiled once for each signature that it is called with.

    It runs where its arrays live. An array that it reaches by itself is read anew by each call;
    all else that it reads, NumPy's arrays included, is fixed when it is traced.
    """

    def __init__(
        self,
        function: Callable[P, R],
        numerics: Numerics = "repeatable",
        allow_tf32: bool = False,
        static_argnums: int | Sequence[int] = (),
        static_argnames: str | Sequence[str] = (),
        device: Device | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        _core.check_numerics(numerics)
        self._function = function
        self._options = numerics, allow_tf32
        self._places, self._names = _statics(function, static_argnums, static_argnames)
        self._device = device
        self._plans: dict[Hashable, tuple[Plan, _core.State]] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _trace.current.get() is not None:
            return self._function(*args, **kwargs)
        plan, state, arguments = self._prepare(args, kwargs)
        result: R = plan._run(state, arguments)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def plan(self, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """What a call with these arguments runs."""
        return self._prepare(args, kwargs)[0]

    def stablehlo(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """One module, whose `main` takes the arguments' leaves and then the arrays it reaches."""
        function, arguments, _ = self._split(args, kwargs)
        traced = Traced(Trace(), function, arguments)
        return traced.network.stablehlo(traced.entry)

    def interpret(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """NumPy's arrays, computed with no device. These bits are the definition of "exact"."""
        function, arguments, _ = self._split(args, kwargs)
        traced = Traced(Trace(), function, arguments)
        return traced.results(traced.network.interpret(traced.entry, traced.tensors(arguments)))

    def _split(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], Arguments, Hashable]:
        """The function of the traced arguments, those arguments, and the others as a key."""
        placed = {i: each for i, each in enumerate(args) if i in self._places}
        named = {name: kwargs[name] for name in sorted(self._names & kwargs.keys())}

        def function(*given: Any, **keywords: Any) -> Any:
            merged = (placed.get(i, each) for i, each in enumerate(given))
            return self._function(*merged, **keywords, **named)

        arguments = Arguments.of(
            [None if i in placed else each for i, each in enumerate(args)],
            {name: each for name, each in kwargs.items() if name not in named},
        )
        # With their types, since 1 == 1.0 == True.
        key = tuple((name, type(each), each) for name, each in (*placed.items(), *named.items()))
        return function, arguments, key

    def _prepare(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Plan, _core.State, Arguments]:
        from ._device import device_of, is_open

        function, arguments, statics = self._split(args, kwargs)
        placed = self._device is not None or any(isinstance(x, Array) for x in arguments.leaves)
        device = device_of(self._device, arguments.leaves) if placed else None
        key = (device, statics, arguments.structure, arguments.types)
        with self._lock:
            found = self._plans.pop(key, None)
            if found is not None and (placed or is_open(found[0].device)):
                self._plans[key] = found
                return *found, arguments
        traced = Traced(Trace(), function, arguments)
        plan = Plan(traced, device_of(device, traced.captured), *self._options)
        found = plan, plan._plan.load({}, False)
        with self._lock:
            self._plans[key] = found
            if len(self._plans) > _MAX_PLANS:
                del self._plans[next(iter(self._plans))]
        return *found, arguments


def _statics(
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

    With `numerics="exact"` the results have the same bits on every device. Static arguments are
    not traced: they must be hashable, and each value of them gets a plan of its own.
    """
    return functools.partial(jit, **options) if function is None else Jitted(function, **options)


def stop_gradient(x: Any, /) -> Any:
    """The same elements, with a derivative of zero."""
    trace = _trace.current.get()
    if trace is None:
        return x
    return _trees.tree_map(
        lambda leaf: trace.wrap(trace.value(trace.array(leaf)).stop_gradient()), x
    )


def in_a_trace(function: Callable[..., R], *given: Any, near: Any = ()) -> R:
    """`function(trace, *given)`, in the open trace or else in a new one that is compiled and run.

    There `given` are inputs, so that other values of them find the same kernels in the cache.
    """
    if (open_trace := _trace.current.get()) is not None:
        return function(open_trace, *given)
    from ._device import device_of

    trace = Trace()
    arguments = Arguments.of(given, {})
    traced = Traced(trace, functools.partial(function, trace), arguments)
    device = device_of(None, [*_trees.tree_leaves((given, near)), *traced.captured])
    plan = Plan(traced, device, "repeatable", False)
    result: R = plan._run(plan._plan.load({}, False), arguments)
    return result


class _Linearized:
    """One call of a function in the open trace, on nodes that nothing else uses."""

    def __init__(
        self, trace: Trace, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
    ) -> None:
        self.trace = trace
        leaves, self.primal_structure = _trees.flatten(tuple(primals))
        inputs = [self._fresh(each) for each in leaves]
        self.result = function(*_trees.unflatten(self.primal_structure, inputs))
        self.aux = None
        if has_aux:
            if not isinstance(self.result, tuple | list) or len(self.result) != 2:
                raise InvalidArgumentError("with has_aux, the function must return a pair")
            self.result, self.aux = self.result
        leaves, self.structure = _trees.flatten(self.result)
        self.inputs = [each._value for each in inputs]
        self.outputs = [trace.value(trace.array(each)) for each in leaves]

    def _fresh(self, leaf: Operand) -> Tracer:
        own = self.trace.array(leaf)
        if KIND[own.dtype] != "f":
            raise InvalidArgumentError(f"a derivative is with respect to floats, not {own._type()}")
        weak = own._weak or type(leaf) is float
        return Tracer(self.trace, self.trace.value(own).fresh(), weak)

    def _like(
        self, name: str, structure: _trees.Node | None, tree: Any, values: list[_core.Value]
    ) -> list[_core.Value]:
        leaves = _trees.leaves_like(structure, tree, name)
        return [
            self.trace.value(self.trace.array(leaf, _dtypes.OF_CODE[value.dtype]))
            for leaf, value in zip(leaves, values, strict=True)
        ]

    def pull(self, cotangent: Any) -> Any:
        cotangents = self._like("vjp", self.structure, cotangent, self.outputs)
        found = _core.vjp(self.outputs, self.inputs, cotangents)
        return _trees.unflatten(self.primal_structure, map(self.trace.wrap, found))

    def push(self, tangents: Sequence[Any]) -> Any:
        given = self._like("jvp", self.primal_structure, tuple(tangents), self.inputs)
        found = _core.jvp(self.outputs, self.inputs, given)
        return _trees.unflatten(self.structure, map(self.trace.wrap, found))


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
        call = _Linearized(trace, function, at, has_aux)
        return (call.result, call.push(along), *([call.aux] if has_aux else []))

    return in_a_trace(derive, primals, tangents)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, a function from a cotangent of that to one for each primal and, with
    `has_aux`, the extra. Outside `jit`, that function computes `function` again.
    """
    if (open_trace := _trace.current.get()) is not None:
        call = _Linearized(open_trace, function, primals, has_aux)
        return (call.result, call.pull, *([call.aux] if has_aux else []))
    # The caller may write to its arrays before it asks.
    kept = _trees.tree_map(lambda x: x.copy() if isinstance(x, Array | np.ndarray) else x, primals)

    def forward(trace: Trace, at: Sequence[Any]) -> tuple[Any, Any]:
        call = _Linearized(trace, function, at, has_aux)
        return call.result, call.aux

    def backward(trace: Trace, at: Sequence[Any], cotangent: Any) -> Any:
        return _Linearized(trace, function, at, has_aux).pull(cotangent)

    result, aux = in_a_trace(forward, kept)
    return (
        result,
        lambda cotangent: in_a_trace(backward, kept, cotangent),
        *([aux] if has_aux else []),
    )
