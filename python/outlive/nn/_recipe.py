"""What a Model and a Trainer share: tracing a function that calls layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

from .. import _core, _dtypes
from .._dtypes import CODE, DType, Tensor
from .._errors import InvalidArgumentError
from .._plan import Arguments, Traced
from .._trace import Trace
from ._optimizers import Optimizer


@dataclass(frozen=True)
class Recipe:
    seed: int
    dtype: DType
    freeze: bool = False
    share: tuple[int, int] | None = None  # Of data-parallel training: the rank, and how many.

    def trace(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        mode: str,
        optimizer: Optimizer | None = None,
    ) -> Traced:
        """With an optimizer, the first thing that `function` returns is the loss."""
        trace = Trace(self.freeze)
        trace.dtype = self.dtype
        trace.trip = trip = _core.Trip(trace.tape, self.seed, CODE[self.dtype], mode)

        if optimizer is not None and self.share is not None:
            trace.share = self.share

        def finish(outputs: list[_core.Value]) -> list[_core.Entry]:
            if optimizer is None:
                return [_core.Entry(trace.inputs, outputs, trip.updates())]
            if not outputs or outputs[0].shape:
                raise InvalidArgumentError("what is trained must return its loss, as one number")
            if not trace.tape.trained():
                raise InvalidArgumentError("what is trained calls no layer that has parameters")
            rule, limit = optimizer._rule(trace), optimizer.max_norm
            if self.share is None:
                updates = trip.updates() + rule.minimize(trace.tape, outputs[0], limit)
                return [_core.Entry(trace.inputs, outputs, updates)]
            gradients, update = rule.minimize_in_halves(trace.tape, outputs[0], limit)
            return [_core.Entry(trace.inputs, gradients, trip.updates()), update]

        return Traced(trace, function, arguments, finish)


def starting_point(traced: Traced, given: Mapping[str, npt.ArrayLike] | None) -> dict[str, Tensor]:
    """`given` must have all that is trained. Other states that it lacks start afresh."""
    tensors = traced.network.parameters()
    if given is None:
        return tensors
    if missing := [name for name in traced.trained if name not in given]:
        raise InvalidArgumentError(f"the parameters lack {', '.join(missing)}")
    for name in tensors.keys() & given.keys():
        tensors[name] = as_tensor(given[name], _dtypes.OF_CODE[tensors[name][0]])
    return tensors


def as_tensor(given: npt.ArrayLike, dtype: DType) -> Tensor:
    """Floats of another precision are converted. The network refuses any other mismatch."""
    host = _dtypes.on_host(given)
    converts = _dtypes.KIND[host.dtype] == _dtypes.KIND[dtype] == "f"
    return _dtypes.to_tensor(host.astype(dtype, copy=False) if converts else host)
