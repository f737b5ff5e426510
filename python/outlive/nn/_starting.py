"""Matching the parameters that a Model or a Trainer is given with those that its layers need."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence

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
    tensors: dict[str, Tensor] = {}
    if given is None:
        parts += wanted
    else:
        unused = dtypes.to_tensor(0)  # An error lists only the names of these.
        tensors = {x: as_tensor(given[x], wanted[x]) if x in wanted else unused for x in given}
        learned = {*traced.trained, *imported}
        parts += _excused([name for name in wanted if name not in learned], tensors, parts)

    # An imported model has no initializers, so its parts start afresh from its own values.
    names = _names_within(parts, wanted)
    tensors |= {x: dtypes.to_tensor(imported[x].numpy()) for x in names if x in imported}
    return _core.starting_point(traced.network, tensors, [x for x in names if x not in imported])


def _names_within(parts: Iterable[str], names: Iterable[str]) -> list[str]:
    """A part that covers no name stays as it is, for the network to refuse."""
    covered: dict[str, list[str]] = {part: [] for part in parts}
    for name in names:
        for scope in itertools.accumulate(name.split("."), "{}.{}".format):
            covered.get(scope, []).append(name)
    return [name for part, within in covered.items() for name in within or [part]]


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
