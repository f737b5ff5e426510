"""Losses, with PyTorch's results. Those of 16-bit floats are computed and given in float32."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .. import _core
from .._arrays import indexing, reductions
from .._arrays.elementwise import where
from .._base import dtypes
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.space import Space
from .._spaces.trace import Trace


def _widened(space: Space, x: Array) -> Array:
    return x if x.dtype == dtypes.float64 else space.array(x, dtypes.float32)


def squared_error(predictions: Operand, targets: Operand) -> Array:
    """Returns the mean of the squared differences."""
    space = space_of(predictions, targets)
    guesses, wanted = space.array(predictions), space.array(targets)
    if KIND[wanted.dtype] == "f":
        wanted = space.array(wanted, guesses.dtype)
    if isinstance(space, Trace):
        return space.wrap(_core.squared_error(space.value(guesses), space.value(wanted)))
    if guesses.shape != wanted.shape:
        raise InvalidArgumentError(
            f"squared_error: the shapes {guesses.shape} and {wanted.shape} differ"
        )
    if "c" in (KIND[guesses.dtype], KIND[wanted.dtype]):
        raise UnsupportedError("squared_error does not take complex numbers")
    guesses = _widened(space, guesses)
    error = guesses - space.array(wanted, guesses.dtype)
    return reductions.mean(error * error)


def cross_entropy(
    logits: Operand,
    targets: Operand,
    *,
    weight: Operand | None = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Array:
    """Returns the cross-entropy of logits [..., classes] and integer targets [...].

    `weight` holds a factor for each class. A target that equals `ignore_index` has no loss, and
    any other that is no class fails the result. `label_smoothing` is the share of each target that
    is spread over all classes. The mean divides by the total weight of the targets that count, so
    it is NaN if none does.
    """
    _require(reduction in ("mean", "sum", "none"), f"{reduction!r} is none of mean, sum and none")
    _require(0 <= label_smoothing <= 1, f"label_smoothing is from 0 to 1, not {label_smoothing}")
    space = space_of(logits, targets, weight)
    scores, labels = space.array(logits), space.array(targets)
    if KIND[scores.dtype] in "biu":
        scores = _widened(space, scores)
    _require(
        KIND[scores.dtype] == "f" and KIND[labels.dtype] in "iu",
        f"it takes logits of floats and targets of integers, not {scores.dtype} and {labels.dtype}",
    )
    _require(
        scores.ndim > 0 and scores.shape[-1] > 0 and scores.shape[:-1] == labels.shape,
        f"the logits {scores.shape} do not suit the targets {labels.shape}",
    )
    plain = weight is None and ignore_index is None and label_smoothing == 0 and reduction == "mean"
    if plain and isinstance(space, Trace):
        return space.wrap(_core.cross_entropy(space.value(scores), space.value(labels)))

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
