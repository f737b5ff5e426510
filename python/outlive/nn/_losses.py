"""Losses, with PyTorch's results. Those of 16-bit floats are computed and given in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from .. import _core
from .._arrays import indexing, reductions
from .._arrays.elementwise import where
from .._base import dtypes
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space
from .._spaces.trace import Trace
from .._tracing.once import in_a_trace


def _loss(
    function: Callable[[_core.Value, _core.Value], _core.Value], a: Operand, b: Operand
) -> Array:
    def record(trace: Trace) -> Array:
        first, second = trace.array(a), trace.array(b)
        if KIND[second.dtype] == "f":
            second = trace.array(second, first.dtype)
        return trace.wrap(function(trace.value(first), trace.value(second)))

    return in_a_trace(record, near=(a, b))


def squared_error(predictions: Operand, targets: Operand) -> Array:
    """The mean."""
    return _loss(_core.squared_error, predictions, targets)


def cross_entropy(
    logits: Operand,
    targets: Operand,
    *,
    weight: Operand | None = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Array:
    """Of logits [..., classes] and integer targets [...].

    `weight` holds a factor for each class. A target that equals `ignore_index` has no loss, and
    any other that is no class fails the result. `label_smoothing` is the share of each target that
    is spread over all classes. The mean divides by the total weight of the targets that count, so
    it is NaN if none does.
    """
    if weight is None and ignore_index is None and label_smoothing == 0 and reduction == "mean":
        return _loss(_core.cross_entropy, logits, targets)

    _require(reduction in ("mean", "sum", "none"), f"{reduction!r} is none of mean, sum and none")
    _require(0 <= label_smoothing <= 1, f"label_smoothing is from 0 to 1, not {label_smoothing}")
    space = space_of(logits, targets, weight)
    scores, labels = space.array(logits), space.array(targets)
    _require(
        KIND[scores.dtype] == "f" and KIND[labels.dtype] in "iu",
        f"it takes logits of floats and targets of integers, not {scores.dtype} and {labels.dtype}",
    )
    _require(
        scores.ndim > 0 and scores.shape[-1] > 0 and scores.shape[:-1] == labels.shape,
        f"the logits {scores.shape} do not suit the targets {labels.shape}",
    )
    classes, dtype = scores.shape[-1], dtypes.promote(scores.dtype, dtypes.float32)
    if weight is None:
        factors = space.full((classes,), np.ones((), dtype))
    else:
        factors = space.array(weight, dtype)
    _require(factors.shape == (classes,), f"{classes} classes have weights of {factors.shape}")

    def counted(x: Array) -> Array:
        return x if ignore_index is None else where(labels == ignore_index, 0, x)

    places = counted(labels).astype(dtypes.int64)
    # Unlike indexing, this fails at a negative target too.
    weights = space.gather(factors, places.ravel(), 0).reshape(labels.shape)
    logarithms = reductions.log_softmax(space.array(scores, dtype))
    losses = weights * -_of_targets(space, logarithms, places)
    if label_smoothing:
        of_all = reductions.sum(logarithms if weight is None else logarithms * factors, -1)
        losses = losses * (1 - label_smoothing) - of_all * (label_smoothing / classes)
    losses = counted(losses)
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / counted(weights).sum()


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise InvalidArgumentError(f"cross_entropy: {cause}")


def _of_targets(space: Space, rows: Array, places: Array) -> Array:
    """One element of each row. In a trace, a mask and its derivative join the softmax's kernel."""
    if isinstance(space, Trace):
        return where(space.arange(rows.shape[-1]) == places[..., None], rows, 0).sum(-1)
    return indexing.take_along_axis(rows, places[..., None])[..., 0]
