"""Operators that keep elements within bounds, with PyTorch's gradients at those bounds."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ...._arrays import elementwise as each
from ...._base.dtypes import KIND
from ...._device.array import Array
from ..rules import Site, converted, rule, with_slopes


@functools.cache
def _has_slope_at_bounds() -> bool:
    """Releases of PyTorch differ in this, so the one that is installed is asked."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros((), dtype=torch.float32, device="cpu", requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(0, 1), x)[0] == 1)


def _inside(x: Array, low: Array | None, high: Array | None, closed: bool) -> Any:
    """A NaN never is."""
    less = each.less_equal if closed else each.less
    return (low is None or less(low, x)) & (high is None or less(x, high))


def _widened(site: Site, *bounds: Any) -> list[Array | None]:
    return [None if bound is None else site.wide(bound) for bound in bounds]


@rule("clamp")
def clamp(site: Site, x: Array, *bounds: Any) -> Array:
    x, (low, high) = site.wide(x), _widened(site, *bounds)
    return with_slopes(each.clip(x, low, high), (x, _inside(x, low, high, _has_slope_at_bounds())))


@rule("clamp.Tensor")
def clamp_by_tensors(site: Site, x: Array, *bounds: Array | None) -> Array:
    x, (low, high) = site.wide(x), _widened(site, *bounds)
    y = each.clip(x, low, high)
    if KIND[y.dtype] != "f":
        return y
    if low is not None and high is not None:
        return with_slopes(y, *zip((x, low, high), _shares(x, low, high), strict=True))
    bound = high if low is None else low
    assert bound is not None
    if not _has_slope_at_bounds():
        return (each.minimum if low is None else each.maximum)(x, bound)
    beyond = x > bound if low is None else x < bound
    return with_slopes(y, (x, _inside(x, low, high, closed=True)), (bound, beyond))


def _shares(x: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """How much of the gradient each of the three gets."""
    if _has_slope_at_bounds():
        return (x >= low) & (x <= high), (x < low) & (low < high), (x > high) | (high < low)
    at_low, at_high = ((x == bound) & (low < high) for bound in (low, high))
    return (
        each.where(at_low | at_high, 0.5, ~((x < low) | (x > high))),
        each.where(at_low, 0.5, (x < low) & (low <= high)),
        each.where(at_high, 0.5, ((x > high) & (low <= high)) | (high < low)),
    )


@rule("hardtanh")
def hardtanh(site: Site, x: Array, low: Any, high: Any) -> Array:
    """It has no slope at its ends, in any release."""
    low, high = converted(low, site.dtype), converted(high, site.dtype)
    return each.where(x <= low, low, each.where(x >= high, high, x))


def _ramp(x: Array) -> Array:
    """It rises from 0 to 6 between -3 and 3, and has no slope at its ends."""
    return with_slopes(each.clip(x + 3, 0, 6), (x, abs(x) < 3))


@rule("hardsigmoid")
def hardsigmoid(site: Site, x: Array) -> Array:
    return _ramp(site.wide(x)) / 6


@rule("hardswish")
def hardswish(site: Site, x: Array) -> Array:
    return site.wide(x) * _ramp(site.wide(x)) / 6
