"""Derivatives of plain functions of nested containers, as in JAX."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np

from .. import _core
from .._base import dtypes, trees
from .._base.context import current
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError
from .._device.array import Array, Operand
from .._spaces.trace import Trace
from .._spaces.tracer import Tracer, form_of
from .once import Once, in_a_trace

__all__ = ["grad", "hessian", "jacfwd", "jacrev", "jvp", "stop_gradient", "value_and_grad", "vjp"]

P = ParamSpec("P")


def stop_gradient(x: Any, /) -> Any:
    """Returns a copy whose derivative is zero."""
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

    def jacobian(self, forward: bool) -> list[list[Array]]:
        """For each output and each input, with the axes of the first and then of the second."""
        outputs, inputs = self.outputs, self.inputs
        if forward:
            columns = [self._for_each_direction(x, _core.jvp, outputs, [x]) for x in inputs]
            blocks = [[each[i].T for each in columns] for i in range(len(outputs))]
        else:
            blocks = [self._for_each_direction(y, _core.vjp, [y], inputs) for y in outputs]
        return [
            [block.reshape((*y.shape, *x.shape)) for block, x in zip(row, inputs, strict=True)]
            for row, y in zip(blocks, outputs, strict=True)
        ]

    def _for_each_direction(
        self, of: _core.Value, product: Callable[..., list[_core.Value]], *ends: list[_core.Value]
    ) -> list[Array]:
        """Matrices, with a row for the product with each unit vector of the shape of `of`."""
        size = math.prod(of.shape)
        places = self.trace.arange(size)
        basis = (
            self.trace.value(places[:, None] == places).cast(of.dtype).reshape((size, *of.shape))
        )
        rows = _core.vmap(lambda direction: product(*ends, direction), [basis])
        return [self.trace.wrap(x.reshape((size, math.prod(x.shape[1:])))) for x in rows]


def value_and_grad(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """Returns a function that gives the value of `function`, one number, and its gradient.

    With `has_aux`, `function` returns a pair whose first is that number. Outside `jit`, each call
    traces `function` again.
    """

    def derive(call: _Linearized) -> tuple[Any, Any]:
        if call.structure is not None or call.outputs[0].shape:
            raise InvalidArgumentError(f"a gradient is of one number, not of {call.result}")
        gradients = call.pull(np.ones(()))
        value = (call.result, call.aux) if has_aux else call.result
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return _by_arguments(function, argnums, has_aux, derive)


def _by_arguments(
    function: Callable[P, Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    derive: Callable[[_Linearized], Any],
) -> Callable[P, Any]:
    """A function that gives `derive` of a call of `function`, by the arguments in `argnums`."""
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(function, updated=())
    def derived(*args: P.args, **kwargs: P.kwargs) -> Any:
        if any(not -len(args) <= place < len(args) for place in places):
            raise InvalidArgumentError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments"
            )

        def partial(*chosen: Any) -> Any:
            merged: Any = list(args)
            for place, each in zip(places, chosen, strict=True):
                merged[place] = each
            return function(*merged, **kwargs)

        return in_a_trace(
            lambda trace, *primals: derive(_Linearized(trace, partial, primals, has_aux)),
            *(args[place] for place in places),
            near=(args, kwargs),
        )

    return derived


def _jacobian(
    function: Callable[P, Any], argnums: int | Sequence[int], has_aux: bool, forward: bool
) -> Callable[P, Any]:
    def derive(call: _Linearized) -> Any:
        rows = (trees.unflatten(call.primal_structure, row) for row in call.jacobian(forward))
        found = trees.unflatten(
            call.structure, (x[0] if isinstance(argnums, int) else x for x in rows)
        )
        return (found, call.aux) if has_aux else found

    return _by_arguments(function, argnums, has_aux, derive)


def jacrev(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """Returns a function that gives the Jacobian, a row at a time. It suits few outputs."""
    return _jacobian(function, argnums, has_aux, forward=False)


def jacfwd(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """Returns a function that gives the Jacobian, a column at a time. It suits few inputs."""
    return _jacobian(function, argnums, has_aux, forward=True)


def hessian(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """Returns a function that gives all second derivatives."""
    return jacfwd(jacrev(function, argnums, has_aux), argnums, has_aux)


def grad(
    function: Callable[P, Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """Returns a function that gives the gradient of `function`, whose result is one number.

    With `has_aux`, `function` returns a pair, and the new one gives the gradient and the second.
    """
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
    """Returns `function(*primals)`, its Jacobian times `tangents` and, with `has_aux`, the
    extra."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise InvalidArgumentError("jvp takes a tuple of primals and a tuple of tangents")

    def derive(trace: Trace, at: Sequence[Any], along: Sequence[Any]) -> tuple[Any, ...]:
        along = trees.tree_map(_copy_of, along)  # The function may write to them.
        call = _Linearized(trace, function, at, has_aux)
        return (call.result, call.push(along), *([call.aux] if has_aux else []))

    return in_a_trace(derive, primals, tangents)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `function(*primals)`, and a function from its cotangent to one for each primal.

    With `has_aux` it also returns the extra. Outside `jit`, that function computes `function`
    again.
    """
    if (open_trace := current.get()) is not None:
        call = _Linearized(open_trace, function, primals, has_aux)
        return (call.result, call.pull, *([call.aux] if has_aux else []))

    def forward(trace: Trace, at: Sequence[Any]) -> tuple[Any, Any]:
        call = _Linearized(trace, function, at, has_aux)
        return call.result, call.aux

    # The function itself, or its caller, may write to any of these before the derivative is taken.
    kept = trees.tree_map(_copy_of, primals)
    first = Once(forward, (primals,))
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
