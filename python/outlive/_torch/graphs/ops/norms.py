"""Norms. Each is computed in f32 at least, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...._arrays import reductions
from ...._arrays.elementwise import rsqrt
from ...._base import dtypes
from ...._device.array import Array
from ...._tracing.derivatives import stop_gradient
from ..rules import Site, converted, rule, widened

Optional = Array | None


def _wide(x: Array) -> Array:
    return widened(x, x.dtype)


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """With the mean and the variance."""
    mean = reductions.mean(_wide(x), axes, keepdims=True)
    gaps = _wide(x) - mean
    variance = reductions.mean(gaps * gaps, axes, keepdims=True)
    return gaps * rsqrt(variance + epsilon), mean, variance


def _affine(y: Array, weight: Optional, bias: Optional, shape: tuple[Any, ...]) -> Array:
    y = y if weight is None else y * converted(weight, y.dtype).reshape(shape)
    return y if bias is None else y + converted(bias, y.dtype).reshape(shape)


def _of_channels(x: Array) -> tuple[Any, ...]:
    return (x.shape[1], *[1] * (x.ndim - 2))


@rule("native_layer_norm")
def layer_norm(
    site: Site, x: Array, shape: Sequence[Any], weight: Optional, bias: Optional, epsilon: float
) -> tuple[Array, ...]:
    y, mean, variance = _standardized(x, tuple(range(x.ndim - len(shape), x.ndim)), epsilon)
    return _affine(y, weight, bias, tuple(shape)), *map(
        stop_gradient, (mean, rsqrt(variance + epsilon))
    )


@rule("rms_norm")
def rms_norm(
    site: Site, x: Array, shape: Sequence[Any], weight: Optional, epsilon: float | None
) -> Array:
    x = _wide(x)
    if epsilon is None:
        epsilon = 2.0**-52 if x.dtype == dtypes.float64 else 2.0**-23
    squares = reductions.mean(x * x, tuple(range(x.ndim - len(shape), x.ndim)), keepdims=True)
    return _affine(x * rsqrt(squares + epsilon), weight, None, tuple(shape))


@rule("native_group_norm")
def group_norm(
    site: Site, x: Array, weight: Optional, bias: Optional, *sizes: Any
) -> tuple[Array, ...]:
    batch, channels, area, groups, epsilon = sizes
    y, mean, variance = _standardized(
        x.reshape(batch, groups, channels // groups * area), (2,), epsilon
    )
    y = _affine(y.reshape(x.shape), weight, bias, _of_channels(x))
    return y, mean[..., 0], rsqrt(variance + epsilon)[..., 0]


@rule("_native_batch_norm_legit_no_training")
def fixed_batch_norm(
    site: Site,
    x: Array,
    weight: Optional,
    bias: Optional,
    mean: Array,
    variance: Array,
    _: float,
    epsilon: float,
) -> tuple[Any, ...]:
    x = _wide(x)
    factor = _affine(rsqrt(converted(variance, x.dtype) + epsilon), weight, None, (-1,))
    y = (x - converted(mean, x.dtype).reshape(_of_channels(x))) * factor.reshape(_of_channels(x))
    return _affine(y, None, bias, _of_channels(x)), *site.unused(1, 2)


def _by_batch(x: Array, weight: Optional, bias: Optional, epsilon: float) -> tuple[Array, ...]:
    y, mean, variance = _standardized(x, (0, *range(2, x.ndim)), epsilon)
    return _affine(y, weight, bias, _of_channels(x)), *(
        stop_gradient(each).reshape(-1) for each in (mean, variance)
    )


@rule("_native_batch_norm_legit.no_stats")
def batch_norm(
    site: Site, x: Array, weight: Optional, bias: Optional, *options: Any
) -> tuple[Array, ...]:
    y, mean, variance = _by_batch(x, weight, bias, epsilon := options[2])
    return y, mean, rsqrt(variance + epsilon)


@rule("_native_batch_norm_legit_functional")
def running_batch_norm(
    site: Site, x: Array, weight: Optional, bias: Optional, *others: Any
) -> tuple[Any, ...]:
    """It also gives the next running statistics."""
    means, variances, training, momentum, epsilon = others
    if not training:
        return (
            *fixed_batch_norm(site, x, weight, bias, means, variances, momentum, epsilon),
            means,
            variances,
        )
    y, mean, variance = _by_batch(x, weight, bias, epsilon)
    count = converted(x.shape[0] * math.prod(x.shape[2:]), mean.dtype)
    unbiased = variance * (count / (count - 1))
    moved = (
        _wide(old) * (1 - momentum) + new * momentum
        for old, new in [(means, mean), (variances, unbiased)]
    )
    return y, mean, rsqrt(variance + epsilon), *moved
