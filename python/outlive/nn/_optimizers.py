"""PyTorch's formulas. An optimizer's state is named as in "optimizer.step"."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._base import dtypes, trees
from .._base.errors import InvalidArgumentError
from .._device.array import Array
from .._spaces.dispatch import space_of
from .._spaces.trace import Trace
from .._tracing.once import in_a_trace

Schedule: TypeAlias = Callable[[Array], Array | float]


@dataclass(frozen=True)
class Optimizer:
    """This is the base class of the optimizers, and has the options that they share.

    `rate` is a number, or a function to trace of the step, which counts from 0 as a float64.

    With `max_norm`, all gradients are scaled alike, so that their joint norm is at most that.
    With `accumulate`, each step adds its gradients to a sum, and only each so many-th moves the
    parameters, by their mean. The parameters or scopes that `frozen` names stay as they are, with
    no moments and no decay.
    """

    rate: float | Schedule = 1e-3
    _: KW_ONLY
    max_norm: float | None = None
    accumulate: int = 1
    frozen: str | Sequence[str] = ()

    def init(self, parameters: Any) -> dict[str, Any]:
        """Returns its state before the first `update`, for any tree of parameters."""
        if self.accumulate != 1 or self.frozen:
            raise InvalidArgumentError(
                "`accumulate` and `frozen` are for a Trainer or a Model; on a tree, add the "
                "gradients yourself, and leave out what is frozen"
            )
        leaves = trees.tree_leaves(parameters)
        space = space_of(*leaves)

        def zeros(x: Array) -> Array:
            return space.full(x.shape, np.zeros((), dtypes.promote(x.dtype, dtypes.float32)))

        moments = {
            name: trees.tree_map(zeros, parameters) for name in self._rule(Trace()).moments()
        }
        return {"step": space.full((), np.zeros((), np.int64)), **moments}

    def update(
        self, parameters: Any, gradients: Any, state: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """Returns the next parameters and the next state. Inside `jit`, it costs one pass."""

        def record(trace: Trace, parameters: Any, gradients: Any, state: dict[str, Any]) -> Any:
            structure, rule = trees.flatten(parameters)[1], self._rule(trace)

            def values(tree: Any) -> list[_core.Value]:
                return [
                    trace.value(trace.array(x))
                    for x in trees.leaves_like(structure, tree, "update")
                ]

            def tree(values: list[_core.Value]) -> Any:
                return trees.unflatten(structure, map(trace.wrap, values))

            slopes = values(gradients)
            slopes = slopes if self.max_norm is None else _core.clip_by_norm(slopes, self.max_norm)
            if set(state) != {"step", *rule.moments()}:
                raise InvalidArgumentError(
                    "`update` needs the state that this optimizer's `init` gave"
                )
            moments = {name: values(state[name]) for name in rule.moments()}
            moved, step, moments = rule.advance(
                trace.value(trace.array(state["step"])), moments, values(parameters), slopes
            )
            return tree(moved), {
                "step": trace.wrap(step),
                **{name: tree(each) for name, each in moments.items()},
            }

        result: tuple[Any, dict[str, Any]] = in_a_trace(record, parameters, gradients, state)
        return result

    def _rule(self, trace: Trace) -> _core.Optimizer:
        def rate(step: _core.Value) -> _core.Value:
            found = self.rate(trace.wrap(step)) if callable(self.rate) else self.rate
            return trace.value(trace.array(found, dtypes.float64))

        # Each class lists its fields in the order of the C++ struct.
        fields = [getattr(self, field.name) for field in dataclasses.fields(self)[4:]]
        return self._maker()(rate, *fields)

    def _maker(self) -> Callable[..., _core.Optimizer]:
        raise NotImplementedError("an optimizer is Sgd, Adam, AdamW or Muon")


@dataclass(frozen=True, kw_only=True)
class Sgd(Optimizer):
    """This is stochastic gradient descent, with optional momentum."""

    momentum: float = 0
    nesterov: bool = False
    weight_decay: float = 0

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.sgd


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """This is Adam, whose weight decay is added to the gradient."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.adam


@dataclass(frozen=True, kw_only=True)
class AdamW(Optimizer):
    """This is Adam with a weight decay that is taken off the parameter."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.01

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.adamw


@dataclass(frozen=True, kw_only=True)
class Muon(Optimizer):
    """This is momentum that is made nearly orthogonal. Each parameter needs two axes or more."""

    momentum: float = 0.95
    nesterov: bool = True
    weight_decay: float = 0.1
    iterations: int = 5

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.muon


def _schedule(function: Callable[..., _core.Value], *fields: Any) -> Schedule:
    def at(trace: Trace, step: Array) -> Array:
        return trace.wrap(function(trace.value(trace.array(step, dtypes.float64)), *fields))

    return lambda step: in_a_trace(at, step)


def piecewise(first: float, later: Mapping[int, float]) -> Schedule:
    """Returns a rate that is `first`, and then each of `later` from its step on."""
    return _schedule(_core.piecewise, first, dict(later))


def warmup_cosine(peak: float, warmup: int, total: int, last: float = 0) -> Schedule:
    """Returns a rate that rises evenly to `peak`, and then falls along a cosine.

    It rises over `warmup` steps, and reaches `last` at the step `total`.
    """
    return _schedule(_core.warmup_cosine, peak, warmup, total, last)
