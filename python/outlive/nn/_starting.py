"""Matching the parameters that a Model or a Trainer is given with those that its layers need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.dtypes import DType, Tensor
from .._tracing.plan import Traced

_OPTIMIZER = "optimizer."
_KEY = "key"
_CACHE = ("keys", "values", "position")


def dtypes_of(traced: Traced) -> dict[str, DType]:
    """The dtypes of all parameters and states, by name."""
    return {name: dtypes.OF_CODE[code] for name, code in _core.variables(traced.network).items()}


def starting_point(
    traced: Traced, given: Mapping[str, npt.ArrayLike] | None, fresh: str | Sequence[str]
) -> _core.StartingPoint:
    """Takes all from `given`, except the parts that `fresh` names and those that weights lack."""
    wanted = dtypes_of(traced)
    parts = [fresh] if isinstance(fresh, str) else list(fresh)
    imported = traced.trace.initial
    if given is None:
        own = {name: dtypes.to_tensor(each.numpy()) for name, each in imported.items()}
        return _core.starting_point(
            traced.network, own, [*parts, *(x for x in wanted if x not in own)]
        )
    unused = dtypes.to_tensor(0)  # An error lists only the names of these.
    tensors = {
        name: as_tensor(given[name], wanted[name]) if name in wanted else unused for name in given
    }
    trained = set(traced.trained)
    states = [name for name in wanted if name not in trained]
    return _core.starting_point(traced.network, tensors, parts + _excused(states, tensors, parts))


def _excused(states: list[str], given: Mapping[str, Tensor], fresh: list[str]) -> list[str]:
    """The states that may start afresh unasked, since they say nothing about what was learned.

    An optimizer's state and the attention's caches are each given whole or not at all. The random
    keys are needed only by a run that resumes, which would otherwise repeat its first batches.
    """
    optimizer = [name for name in states if name.startswith(_OPTIMIZER)]
    caches = [name for name in states if name.rpartition(".")[2] in _CACHE]
    keys = [name for name in states if name.rpartition(".")[2] == _KEY]
    resumes = (
        bool(optimizer)
        and _OPTIMIZER[:-1] not in fresh
        and any(name.startswith(_OPTIMIZER) for name in given)
    )
    excused = [] if resumes else optimizer + [name for name in keys if name not in given]
    return excused if any(name in given for name in caches) else excused + caches


def as_tensor(given: npt.ArrayLike, dtype: DType) -> Tensor:
    """Floats of another precision are converted. The network refuses any other mismatch."""
    host = dtypes.on_host(given)
    converts = dtypes.KIND[host.dtype] == dtypes.KIND[dtype] == "f"
    return dtypes.to_tensor(host.astype(dtype, copy=False) if converts else host)
