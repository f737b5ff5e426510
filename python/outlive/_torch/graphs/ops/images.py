"""Convolutions, pooling and resizing, and their backward passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .... import dnn
from ...._arrays import creation, indexing, reductions, shapes
from ...._arrays.elementwise import isnan, where
from ...._arrays.padding import pad
from ...._base.dtypes import HostArray
from ...._device.array import Array
from ...._tracing.derivatives import vjp
from ..rules import Site, along, rule

Sizes = Sequence[int]


def _pulled_back(function: Callable[[Array], Array], x: Array, cotangent: Array) -> Array:
    gradient: Array = vjp(function, x)[1](cotangent)[0]
    return gradient


@rule("convolution")
def convolution(site: Site, x: Array, weight: Array, bias: Array | None, *how: Any) -> Array:
    stride, padding, dilation, transposed, output_padding, groups = how
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return dnn.transposed_convolution(x, weight, bias, output_padding=output_padding, **options)
    return dnn.convolution(x, weight, bias, **options)


@rule("convolution_backward")
def convolution_backward(
    site: Site, cotangent: Array, x: Array, weight: Array, _: Any, *how: Any
) -> Any:
    pull = vjp(lambda x, weight: convolution(site, x, weight, None, *how[:-1]), x, weight)[1]
    return *pull(cotangent), reductions.sum(site.wide(cotangent), (0, *range(2, cotangent.ndim)))


def _batched(axes: int, function: Callable[[Array], Array], x: Array) -> Array:
    """PyTorch lets an image lack the axis of the batch."""
    return function(x) if x.ndim == axes + 2 else function(x[None])[0]


def _each_axis(axes: int, *given: Sizes) -> list[tuple[int, ...]]:
    """From a window, a stride and more. The stride is the window unless it is given."""
    return [tuple(each or given[0]) * (axes // len(each or given[0])) for each in given]


def _max_pool(axes: int, x: Array, *how: Any) -> Array:
    window, stride, padding, dilation = _each_axis(axes, *how[:4])
    pool = functools.partial(
        dnn.max_pool,
        window=window,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil_mode=how[4],
    )
    return _batched(axes, pool, x)


def _winner(windows: Array) -> Array:
    """The place in each row that PyTorch's pooling takes: the last NaN, or the first maximum."""
    last_nan = reductions.max(where(isnan(windows), creation.arange(windows.shape[-1]), -1), -1)
    return where(last_nan >= 0, last_nan, reductions.argmax(windows, -1))


def _max_pool_with_places(axes: int, site: Site, x: Array, *how: Any) -> tuple[Array, Array]:
    """A place counts the elements of one plane of the image."""
    places, inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for n, count, *sliding in zip(
        x.shape[-axes:], site.shape[-axes:], *_each_axis(axes, *how[:4]), strict=True
    ):
        window, stride, padding, dilation = sliding
        at = (np.arange(count)[:, None] * stride + np.arange(window) * dilation - padding)[:, None]
        shape = len(places) * count, -1
        places = (places[:, None, :, None] * n + at).reshape(shape)
        inside = (inside[:, None, :, None] & (at >= 0) & (at < n)).reshape(shape)

    # A place in the padding stands for the one in the image that comes before it, or else after it.
    order = np.where(inside, np.arange(inside.shape[1]), inside.argmax(1)[:, None])
    places = np.take_along_axis(places, np.maximum.accumulate(order, 1), 1)
    return _greatest_among(axes, site, x, places)


def _greatest_among(axes: int, site: Site, x: Array, places: HostArray) -> tuple[Array, Array]:
    """`places` has a row for each window."""
    planes = x.reshape(*x.shape[:-axes], math.prod(x.shape[-axes:]))
    best = creation.asarray(places)[np.arange(len(places)), _winner(planes[..., places])]
    return indexing.take_along_axis(planes, best).reshape(site.shape), best.reshape(site.shape)


@rule("max_pool2d_with_indices_backward")
def max_pool_backward(site: Site, cotangent: Array, x: Array, *others: Any) -> Array:
    def picked(x: Array) -> Array:
        planes, places = (
            y.reshape(*y.shape[:-2], math.prod(y.shape[-2:])) for y in (x, others[-1])
        )
        return indexing.take_along_axis(planes, places).reshape(cotangent.shape)

    return _pulled_back(picked, x, cotangent)


def _average_pool(axes: int, x: Array, *how: Any) -> Array:
    window, stride, padding = _each_axis(axes, *how[:3])
    pool = functools.partial(dnn.average_pool, window=window, stride=stride, ceil_mode=how[3])
    if len(how) < 6 or how[5] is None:
        return _batched(axes, functools.partial(pool, padding=padding, count_include_pad=how[4]), x)

    # The mean of a window that reaches past the end has fewer terms, so zeros fill it first.
    counts = _batched(axes, functools.partial(pool, padding=padding), x).shape[-axes:]
    reaches = zip(x.shape[-axes:], counts, window, stride, padding, strict=True)
    margins = [(p, max((count - 1) * step + w - n - p, 0)) for n, count, w, step, p in reaches]
    whole = _batched(
        axes, functools.partial(pool, ceil_mode=False), pad(x, [(0, 0)] * (x.ndim - axes) + margins)
    )
    divisor: int = how[5]
    return whole[(..., *map(slice, counts))] * (math.prod(window) / divisor)


@rule("avg_pool2d_backward")
def average_pool_backward(site: Site, cotangent: Array, x: Array, *how: Any) -> Array:
    return _pulled_back(lambda x: _average_pool(2, x, *how), x, cotangent)


@rule("adaptive_avg_pool1d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(site: Site, x: Array, counts: Sizes) -> Array:
    x = site.wide(x)
    for axis, count in reversed(list(enumerate(counts, x.ndim - len(counts)))):
        n = x.shape[axis]
        if count == 0:
            x = x[along(x, axis, slice(0))]
        elif n % count == 0:
            x = reductions.mean(
                x.reshape(*x.shape[:axis], count, n // count, *x.shape[axis + 1 :]), axis + 1
            )
        else:
            runs = [slice(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
            x = shapes.concatenate(
                [reductions.mean(x[along(x, axis, run)], axis, keepdims=True) for run in runs], axis
            )
    return x


@rule("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(site: Site, x: Array, counts: Sizes) -> tuple[Array, Array]:
    """A window that is shorter than the others repeats its last place."""
    places = np.zeros((1, 1), np.int64)
    for n, count in zip(x.shape[-len(counts) :], counts, strict=True):
        starts, ends = np.arange(count) * n // count, -(-np.arange(1, count + 1) * n // count)
        at = np.minimum(starts[:, None] + np.arange(np.max(ends - starts)), ends[:, None] - 1)
        places = (places[:, None, :, None] * n + at[:, None]).reshape(len(places) * count, -1)
    return _greatest_among(len(counts), site, x, places)


@rule("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(site: Site, cotangent: Array, x: Array) -> Array:
    return _pulled_back(
        lambda x: adaptive_average_pool(site, x, cotangent.shape[-2:]),
        site.wide(x),
        site.wide(cotangent),
    )


def _enter_pools(axes: int) -> None:
    rule(f"max_pool{axes}d")(lambda site, *given: _max_pool(axes, *given))
    rule(f"avg_pool{axes}d")(lambda site, *given: _average_pool(axes, *given))
    if axes > 1:
        rule(f"max_pool{axes}d_with_indices")(functools.partial(_max_pool_with_places, axes))


for _axes in (1, 2, 3):
    _enter_pools(_axes)


@rule("upsample_nearest1d.vec", "upsample_nearest2d.vec", "upsample_nearest3d.vec")
def nearest(site: Site, x: Array, size: Sizes | None, scale: Sequence[float] | None) -> Array:
    return dnn.resize(x, size, scale=scale)


@rule("upsample_linear1d.vec", "upsample_bilinear2d.vec", "upsample_trilinear3d.vec")
def linear(
    site: Site, x: Array, size: Sizes | None, corners: bool, scale: Sequence[float] | None
) -> Array:
    return dnn.resize(x, size, scale=scale, mode="linear", align_corners=corners)
