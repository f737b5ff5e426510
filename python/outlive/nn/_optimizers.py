"""PyTorch's formulas. An optimizer's state is named as in "optimizer.step"."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from .. import _core
from .._base import dtypes
from .._device.array import Array
from .._spaces.trace import Trace
from .._tracing.once import in_a_trace

Schedule: TypeAlias = Callable[[Array], Array | float]


@dataclass(frozen=True)
class Optimizer:
    """`rate` is a number, or a function to trace of the step, which counts from 0 as a float64.

    With `max_norm`, all gradients are scaled alike, so that their joint norm is at most that.
    """

    rate: float | Schedule = 1e-3
    _: KW_ONLY
    max_norm: float | None = None

    def _rule(self, trace: Trace) -> _core.Optimizer:
        def rate(step: _core.Value) -> _core.Value:
            found = self.rate(trace.wrap(step)) if callable(self.rate) else self.rate
            return trace.value(trace.array(found, dtypes.float64))

        # Each class lists its fields in the order of the C++ struct.
        fields = [getattr(self, field.name) for field in dataclasses.fields(self)[2:]]
        return self._maker()(rate, *fields)

    def _maker(self) -> Callable[..., _core.Optimizer]:
        raise NotImplementedError("an optimizer is Sgd, Adam, AdamW or Muon")


@dataclass(frozen=True, kw_only=True)
class Sgd(Optimizer):
    momentum: float = 0
    nesterov: bool = False
    weight_decay: float = 0

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.sgd


@dataclass(frozen=True, kw_only=True)
class Adam(Optimizer):
    """Its weight decay is added to the gradient."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.adam


@dataclass(frozen=True, kw_only=True)
class AdamW(Optimizer):
    """Its weight decay is taken off the parameter."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.01

    def _maker(self) -> Callable[..., _core.Optimizer]:
        return _core.adamw


@dataclass(frozen=True, kw_only=True)
class Muon(Optimizer):
    """Momentum that is made nearly orthogonal. Each parameter must have two axes or more."""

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
    """`first`, and then each of `later` from its step on."""
    return _schedule(_core.piecewise, first, dict(later))


def warmup_cosine(peak: float, warmup: int, total: int, last: float = 0) -> Schedule:
    """Rises evenly over `warmup` steps, and then falls along a cosine to `last` at `total`."""
    return _schedule(_core.warmup_cosine, peak, warmup, total, last)
