"""Losses whose decompositions have another gradient than PyTorch gives them."""

from __future__ import annotations

from ...._arrays import reductions
from ...._arrays.elementwise import log, log1p, maximum
from ...._device.array import Array
from ...._tracing.derivatives import stop_gradient
from ..rules import Site, rule

_NONE, _MEAN = 0, 1  # ATen's codes of a reduction. The third is the sum.


@rule("binary_cross_entropy")
def binary_cross_entropy(
    site: Site, chances: Array, targets: Array, weight: Array | None, reduction: int
) -> Array:
    """Its value and its slope are bounded, so a chance of 0 or 1 gives no NaN."""
    x, y = site.wide(chances), site.wide(targets)
    fixed = stop_gradient(x)
    site.require((fixed >= 0) & (fixed <= 1))
    value = (y - 1) * maximum(log1p(-fixed), -100) - y * maximum(log(fixed), -100)
    slope = (fixed - y) / maximum((1 - fixed) * fixed, 1e-12)
    losses: Array = value + (x - fixed) * stop_gradient(slope)
    losses = losses if weight is None else losses * site.wide(weight)
    if reduction == _NONE:
        return losses
    return reductions.mean(losses) if reduction == _MEAN else reductions.sum(losses)
