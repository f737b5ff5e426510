"""The layers of neural networks as functions, with PyTorch's layouts and results.

An image is [batch, channels, spatial axes...]. Each function but `resize` is one library command.
In a trace each is differentiable, which is how its gradients are reached.
"""

from __future__ import annotations

import math

import numpy as np

from . import _core
from ._arrays import elementwise, reductions
from ._arrays.padding import pad
from ._arrays.resizing import resize
from ._attention import attention
from ._base import dtypes
from ._base.calls import called, invalid
from ._base.dtypes import KIND, Shape, ShapeLike
from ._base.errors import InvalidArgumentError, UnsupportedError
from ._device.array import Array, Operand
from ._spaces.dispatch import space_of
from ._spaces.eager import Eager
from ._spaces.space import Space
from ._spaces.trace import Trace

__all__ = [
    "attention", "average_pool", "batch_norm", "convolution", "group_norm", "instance_norm",
    "layer_norm", "max_pool", "resize", "rms_norm", "transposed_convolution",
]  # fmt: skip


def _floats(*operands: Operand | None) -> tuple[Space, Array]:
    """The first operand, whose dtype the others are given."""
    space = space_of(*operands)
    assert operands[0] is not None
    x = space.array(operands[0])
    if KIND[x.dtype] != "f":
        raise UnsupportedError(f"{called()} takes floats, not {x.dtype}; use astype")
    return space, x


def _like(space: Space, x: Array, given: Operand | None) -> Array | None:
    return None if given is None else space.array(given, x.dtype)


def _each_axis(name: str, given: ShapeLike, x: Array) -> Shape:
    numbers = dtypes.shape_of(given)
    spatial = x.ndim - 2
    if not 1 <= spatial <= 3:
        raise invalid(f"an image has 1 to 3 spatial axes, and this one is {x.shape}")
    if len(numbers) not in (1, spatial) or min(numbers) < ("padding" not in name):
        raise invalid(f"the {name} {given} does not suit an image of {x.shape}")
    return numbers * (spatial // len(numbers))


def _sliding(
    x: Array, stride: ShapeLike, padding: ShapeLike, dilation: ShapeLike
) -> dict[str, Shape]:
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    return {name: _each_axis(name, each, x) for name, each in given.items()}


def _slid(x: Array, window: Shape, sliding: dict[str, Shape], ceil_mode: bool = False) -> Shape:
    """The number of windows along each spatial axis."""
    counts = []
    for n, w, step, margin, gap in zip(x.shape[2:], window, *sliding.values(), strict=True):
        last = (n + 2 * margin - gap * (w - 1) - 1 + (step - 1 if ceil_mode else 0)) // step
        starts_outside = ceil_mode and last * step >= n + margin
        counts.append(max(last if starts_outside else last + 1, 0))
    return tuple(counts)


def _spans(counts: Shape, window: Shape, sliding: dict[str, Shape]) -> Shape:
    """How much of an image so many windows span along each spatial axis, without the padding."""
    axes = zip(counts, window, *sliding.values(), strict=True)
    return tuple(
        (n - 1) * step + gap * (w - 1) + 1 - 2 * margin for n, w, step, margin, gap in axes
    )


def _extended(x: Array, extents: Shape, filler: float = 0) -> Array:
    """Filled at the end of each spatial axis that is shorter than its extent here."""
    extra = [max(wanted - n, 0) for wanted, n in zip(extents, x.shape[2:], strict=True)]
    return pad(x, [(0, n) for n in (0, 0, *extra)], constant_values=filler) if any(extra) else x


def _by_channel(x: Array, values: Array) -> Array:
    return values.reshape(x.shape[1], *[1] * (x.ndim - 2))


def convolution(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlates `x` with a weight of [output channels, inputs / groups, window...]."""
    space, own = _floats(x, weight, bias)
    kernel, offset = space.array(weight, own.dtype), _like(space, own, bias)
    sliding = _sliding(own, stride, padding, dilation)
    if kernel.ndim != own.ndim:
        raise InvalidArgumentError(
            f"convolution: the shapes {own.shape} and {kernel.shape} do not fit"
        )
    if isinstance(space, Trace):
        y = space.wrap(space.value(own).convolution(space.value(kernel), *sliding.values(), groups))  # type: ignore[call-arg,arg-type]
        return y if offset is None else y + _by_channel(y, offset)
    assert isinstance(space, Eager)
    y = space.empty(
        (own.shape[0], kernel.shape[0], *_slid(own, kernel.shape[2:], sliding)), own.dtype
    )
    space.issue(
        "dnn::Convolution", x=own, weight=kernel, y=y, bias=offset, groups=groups, **sliding
    )
    return y


def transposed_convolution(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    *,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Array:
    """Returns the gradient of a `convolution` by its image, where `x` is that of its result.

    The weight is [input channels, output channels / groups, window...]. With a stride, images of
    several sizes give one size of result, and `output_padding` is added to the least of them.
    """
    space, own = _floats(x, weight, bias)
    kernel, offset = space.array(weight, own.dtype), _like(space, own, bias)
    sliding = _sliding(own, stride, padding, dilation)
    extra = _each_axis("output_padding", output_padding, own)
    channels, window = own.shape[1], kernel.shape[2:]
    if kernel.ndim != own.ndim or kernel.shape[0] != channels or groups < 1 or channels % groups:
        raise invalid(
            f"the image {own.shape} and the weight {kernel.shape} do not make {groups} groups"
        )
    if any(
        n >= max(both)
        for n, *both in zip(extra, sliding["stride"], sliding["dilation"], strict=True)
    ):
        raise invalid(f"the output_padding {extra} must be less than the stride or the dilation")
    least = _spans(own.shape[2:], window, sliding)
    extents = tuple(n + more for n, more in zip(least, extra, strict=True))
    if min(*extents, *window, *own.shape[2:]) < 1:
        raise invalid(
            f"the image {own.shape}, the weight {kernel.shape} and the padding {padding} leave "
            "no result"
        )
    shape = (own.shape[0], kernel.shape[1] * groups, *extents)
    if offset is not None and offset.shape != shape[1:2]:
        raise invalid(f"the bias is {offset.shape}, and the result {shape} needs {shape[1:2]}")

    y = (
        space.empty(shape, own.dtype)
        if isinstance(space, Eager)
        else space.full(shape, np.zeros((), own.dtype))
    )
    # An output_padding of a whole stride makes room for windows that `x` has no element for.
    own = _extended(own, _slid(y, window, sliding))
    if isinstance(space, Trace):
        forward = convolution(y, kernel, groups=groups, **sliding)
        y = space.wrap(*_core.vjp([space.value(forward)], [space.value(y)], [space.value(own)]))
    else:
        assert isinstance(space, Eager)
        space.issue(
            "dnn::ConvolutionInputGradient", weight=kernel, dy=own, dx=y, groups=groups, **sliding
        )
    return y if offset is None else y + _by_channel(y, offset)


def _pool(
    pool: str,
    x: Operand,
    window: ShapeLike,
    stride: ShapeLike | None,
    padding: ShapeLike,
    dilation: ShapeLike,
    ceil_mode: bool,
) -> Array:
    space, own = _floats(x)
    extents = _each_axis("window", window, own)
    sliding = _sliding(own, extents if stride is None else stride, padding, dilation)
    if isinstance(space, Trace):
        return _traced_pool(space, pool, own, extents, sliding, ceil_mode)
    assert isinstance(space, Eager)
    y = space.empty((*own.shape[:2], *_slid(own, extents, sliding, ceil_mode)), own.dtype)
    space.issue(
        "dnn::Pooling", x=own, y=y, pool=pool, window=extents, ceil_mode=ceil_mode, **sliding
    )
    return y


def _traced_pool(
    trace: Trace, pool: str, x: Array, window: Shape, sliding: dict[str, Shape], ceil_mode: bool
) -> Array:
    """A tape has only whole windows, and its averages count the padding."""

    def whole(image: Array) -> Array:
        method = getattr(trace.value(image), "max_pool" if pool == "max" else "average_pool")
        return trace.wrap(method(window, *sliding.values()))

    if not ceil_mode and pool != "average_unpadded":
        return whole(x)
    if 0 in x.shape[2:]:
        raise invalid(f"an image of {x.shape} has nothing to pool")
    counts = _slid(x, window, sliding, ceil_mode)
    spans = _spans(counts, window, sliding)
    if pool == "max":
        return whole(_extended(x, spans, -math.inf))
    y = whole(_extended(_wide(x), spans))
    axes = zip(x.shape[2:], counts, window, sliding["stride"], sliding["padding"], strict=True)
    for axis, (n, count, w, step, margin) in enumerate(axes, 2):
        starts, border = np.arange(count) * step - margin, margin if pool == "average" else 0
        counted = np.minimum(starts + w, n + border) - np.maximum(starts, -border)
        if (counted < w).any():
            y = y * trace.array((w / counted).reshape(-1, *[1] * (x.ndim - 1 - axis)), y.dtype)
    return trace.array(y, x.dtype)


def max_pool(
    x: Operand,
    window: ShapeLike,
    *,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
) -> Array:
    """Returns the greatest element of each window.

    By default the stride is the window.

    `ceil_mode` keeps a last window that starts in the image and runs past the padding.
    """
    return _pool("max", x, window, stride, padding, dilation, bool(ceil_mode))


def average_pool(
    x: Operand,
    window: ShapeLike,
    *,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """Returns the mean of each window.

    Padding counts as zeros if `count_include_pad`. What lies past the padding never counts.
    """
    pool = "average" if count_include_pad else "average_unpadded"
    return _pool(pool, x, window, stride, padding, 1, bool(ceil_mode))


def _wide(x: Array) -> Array:
    return space_of(x).array(x, dtypes.promote(x.dtype, dtypes.float32))


def _standardize(x: Array, axes: Shape, epsilon: float, centre: bool = True) -> Array:
    gaps = x - reductions.mean(x, axes, keepdims=True) if centre else x
    return gaps / elementwise.sqrt(reductions.mean(gaps * gaps, axes, keepdims=True) + epsilon)


def _norm(
    command: str,
    space: Space,
    x: Array,
    epsilon: float,
    parameters: dict[str, Operand | None],
    **fields: int,
) -> Array:
    """Parameters are of the `last_axes`, or else of the channels."""
    shape = x.shape[x.ndim - fields["last_axes"] :] if "last_axes" in fields else x.shape[1:2]
    given: dict[str, Array] = {}
    for name, each in parameters.items():
        if each is not None:
            own = space.array(each)
            keeps = x.dtype.itemsize == 2 and own.dtype == dtypes.float32
            given[name] = own if keeps else space.array(own, x.dtype)
            if own.shape != shape:
                raise invalid(f"the {name} is {own.shape}, and {x.shape} needs {shape}")
    if isinstance(space, Eager):
        y = space.empty(x.shape, x.dtype)
        space.issue(f"dnn::{command}", x=x, y=y, epsilon=epsilon, **given, **fields)
        return y

    if "last_axes" not in fields:
        given = {name: _by_channel(x, each) for name, each in given.items()}
    y = _wide(x)
    if "last_axes" in fields:
        axes = tuple(range(x.ndim - fields["last_axes"], x.ndim))
        y = _standardize(y, axes, epsilon, centre=command == "LayerNorm")
    elif "groups" in fields:
        grouped = y.reshape(
            x.shape[0], fields["groups"], math.prod(x.shape[1:]) // fields["groups"]
        )
        y = _standardize(grouped, (2,), epsilon).reshape(x.shape)
    elif fields["training"]:
        y = _standardize(y, (0, *range(2, x.ndim)), epsilon)
    else:
        spread = elementwise.sqrt(_wide(given["running_variance"]) + epsilon)
        y = (y - given["running_mean"]) / spread
    y = y * given["weight"] if "weight" in given else y
    return space.array(y + given["bias"] if "bias" in given else y, x.dtype)


def _trailing(x: Array, last_axes: int) -> int:
    if not 1 <= last_axes <= x.ndim:
        raise invalid(f"the shape {x.shape} has no last {last_axes} axes")
    return last_axes


def layer_norm(
    x: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    last_axes: int = 1,
    epsilon: float = 1e-5,
) -> Array:
    """Normalizes over the `last_axes`, whose shape the parameters have."""
    space, own = _floats(x, weight, bias)
    parameters = {"weight": weight, "bias": bias}
    return _norm("LayerNorm", space, own, epsilon, parameters, last_axes=_trailing(own, last_axes))


def rms_norm(
    x: Operand, weight: Operand | None = None, *, last_axes: int = 1, epsilon: float = 1e-5
) -> Array:
    """Divides by the root mean square over the `last_axes`, and multiplies by `weight`."""
    space, own = _floats(x, weight)
    return _norm(
        "RmsNorm", space, own, epsilon, {"weight": weight}, last_axes=_trailing(own, last_axes)
    )


def group_norm(
    x: Operand,
    groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
) -> Array:
    """Normalizes each of `groups` runs of channels of each image."""
    space, own = _floats(x, weight, bias)
    if own.ndim < 2 or groups < 1 or own.shape[1] % groups:
        raise invalid(f"the channels of {own.shape} do not make {groups} groups")
    return _norm("GroupNorm", space, own, epsilon, {"weight": weight, "bias": bias}, groups=groups)


def instance_norm(
    x: Operand, weight: Operand | None = None, bias: Operand | None = None, *, epsilon: float = 1e-5
) -> Array:
    """Normalizes each channel of each image."""
    _, own = _floats(x, weight, bias)
    return group_norm(own, math.prod(own.shape[1:2]), weight, bias, epsilon=epsilon)


def batch_norm(
    x: Operand,
    running_mean: Operand | None = None,
    running_variance: Operand | None = None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
) -> Array:
    """Normalizes each channel over the batch and the spatial axes.

    In training it uses the batch's statistics, and moves the running ones in place.

    A trace cannot move them, so there `nn.BatchNorm` keeps the running statistics.
    """
    space, own = _floats(x, running_mean, running_variance, weight, bias)
    running = {"running_mean": running_mean, "running_variance": running_variance}
    given = [each for each in running.values() if each is not None]
    if own.ndim < 2 or len(given) == 1 or not (training or given):
        raise InvalidArgumentError(
            "batch_norm needs an axis of channels, and both running statistics unless training"
        )
    suitable = (own.dtype, dtypes.promote(own.dtype, dtypes.float32))
    writable = all(type(each) is Array and each.dtype in suitable for each in given)
    if training and given and not (writable and isinstance(space, Eager)):
        raise UnsupportedError(f"batch_norm can move only untraced arrays of {own.dtype}")
    parameters = {"weight": weight, "bias": bias, **running}
    return _norm("BatchNorm", space, own, epsilon, parameters, training=training, momentum=momentum)  # type: ignore[arg-type]
