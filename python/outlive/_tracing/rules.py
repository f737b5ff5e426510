"""Functions whose derivatives are not taken in the usual way, with JAX's signatures."""

from __future__ import annotations

import contextvars
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from .. import _core
from .._base import trees
from .._base.context import current
from .._base.dtypes import KIND, OF_CODE
from .._base.errors import InvalidArgumentError
from .._device.array import Array
from .._spaces.trace import Trace
from . import regions
from .regions import Values

__all__ = ["custom_vjp", "remat"]

P = ParamSpec("P")
R = TypeVar("R")

# A rule is traced with its function, and may call that again. Each such call serves one more order
# of derivative, and the next past this one is refused.
_MAX_ORDER = 3
_open_rules: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar(
    "rules", default=()
)


def remat(fun: Callable[P, R]) -> Callable[P, R]:
    """Returns `fun` with a gradient that computes it again, and keeps nothing from inside it.

    That trades time for memory, and changes no bit of `exact`'s results.
    """

    @functools.wraps(fun, updated=())
    def recomputed(*args: P.args, **kwargs: P.kwargs) -> R:
        if (trace := current.get()) is None:
            return fun(*args, **kwargs)
        found: list[Any] = []

        def record() -> Values:
            found.extend(trees.flatten(regions.call(trace, "remat", lambda: fun(*args, **kwargs))))
            return [trace.value(each) for each in found[0] if isinstance(each, Array)]

        made = map(trace.wrap, _core.remat(trace.tape, record))
        leaves, structure = found
        result: R = trees.unflatten(
            structure, (next(made) if isinstance(x, Array) else x for x in leaves)
        )
        return result

    return recomputed


class custom_vjp(Generic[P, R]):
    """It wraps a function whose reverse derivative you give with `defvjp`.

    The arguments in `nondiff_argnums` may be anything, and the backward function gets them first.
    """

    def __init__(self, fun: Callable[P, R], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._function: Callable[..., R] = fun
        self._static = sorted(nondiff_argnums)
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Gives the function its rule.

        `fwd` takes the arguments, and returns the result and residuals. `bwd` takes those and
        the result's cotangent, and returns a tuple with a cotangent, or None, for each argument.
        """
        self._rule = fwd, bwd

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function, which has the rule of `defvjp` as its derivative."""
        if self._rule is None:
            raise InvalidArgumentError("custom_vjp: call defvjp before the function")
        if (trace := current.get()) is None:
            return self._function(*args, **kwargs)
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        use = _Use(trace, bound.args, bound.kwargs, self._static)
        if _open_rules.get().count(self) == _MAX_ORDER:
            why = f"custom_vjp: a rule that calls its own function serves {_MAX_ORDER} orders"
            plain = use.forward(self._function, use.values)
            values = [_core.refusing_derivative(each, use.values, why) for each in plain]
        else:
            token = _open_rules.set((*_open_rules.get(), self))
            try:
                values = _core.custom_vjp(
                    functools.partial(use.forward, self._function),
                    functools.partial(use.residuals, self._rule[0]),
                    functools.partial(use.backward, self._rule[1]),
                    use.values,
                )
            finally:
                _open_rules.reset(token)
        result: R = regions.tree_of(trace, use.result_structure, values)
        return result


class _Use:
    """One call of a `custom_vjp`, between its trees and the tape's lists."""

    result_structure: trees.Node | None

    def __init__(
        self, trace: Trace, args: tuple[Any, ...], keywords: dict[str, Any], static: list[int]
    ) -> None:
        self._trace, self._keywords = trace, keywords
        self._static = {place: args[place] for place in static}
        self._given = tuple(x for place, x in enumerate(args) if place not in static)
        leaves, self._structure = trees.flatten(self._given)
        self._numbers = [regions.is_number(each) for each in leaves]
        self.values = regions.values_of(trace, "custom_vjp", leaves)

    def _call(self, function: Callable[..., Any], values: Values) -> Any:
        args = list(regions.tree_of(self._trace, self._structure, values, self._numbers))
        for place, each in self._static.items():
            args.insert(place, each)
        return regions.call(self._trace, "custom_vjp", lambda: function(*args, **self._keywords))

    def forward(self, function: Callable[..., Any], values: Values) -> Values:
        leaves, self.result_structure = trees.flatten(self._call(function, values))
        return regions.values_of(self._trace, "custom_vjp", leaves)

    def residuals(self, function: Callable[..., Any], values: Values) -> Values:
        result = self._call(function, values)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InvalidArgumentError("custom_vjp: fwd must return the result and its residuals")
        self._kept, self._kept_structure = trees.flatten(result[1])
        return [self._trace.value(each) for each in self._kept if isinstance(each, Array)]

    def backward(self, function: Callable[..., Any], values: Values) -> Values:
        trace, given = self._trace, iter(values)
        kept = [
            regions.tree_of(trace, None, [next(given)], [regions.is_number(x)])
            if isinstance(x, Array)
            else x
            for x in self._kept
        ]
        residuals = trees.unflatten(self._kept_structure, kept)
        cotangent = regions.tree_of(trace, self.result_structure, list(given))
        found = regions.call(
            trace, "custom_vjp", function, *self._static.values(), residuals, cotangent
        )
        if not isinstance(found, tuple | list) or len(found) != len(self._given):
            raise InvalidArgumentError(
                f"custom_vjp: bwd must return a tuple of {len(self._given)}, one for each argument"
            )
        cotangents = trees.broadcast_prefix(found, self._given, "custom_vjp's bwd")
        return [self._cotangent(*pair) for pair in zip(cotangents, self.values, strict=True)]

    def _cotangent(self, given: Any, argument: _core.Value) -> _core.Value:
        trace, dtype = self._trace, OF_CODE[argument.dtype]
        if given is None or KIND[dtype] != "f":
            return trace.value(trace.full(argument.shape, np.zeros((), dtype)))
        return trace.value(trace.array(given, dtype))
