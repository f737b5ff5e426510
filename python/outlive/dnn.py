"""The layers of neural networks as functions, with PyTorch's layouts and results.

An image is [batch, channels, spatial axes...]. Each function is one library command, and in a trace
it is differentiable, which is how its gradients are reached.
"""

from __future__ import annotations

import math

from ._arrays import elementwise, reductions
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
    "layer_norm", "max_pool", "rms_norm",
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
    if len(numbers) not in (1, spatial) or min(numbers) < (name != "padding"):
        raise invalid(f"the {name} {given} does not suit an image of {x.shape}")
    return numbers * (spatial // len(numbers))


def _sliding(
    x: Array, stride: ShapeLike, padding: ShapeLike, dilation: ShapeLike
) -> dict[str, Shape]:
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    return {name: _each_axis(name, each, x) for name, each in given.items()}


def _slid(x: Array, window: Shape, sliding: dict[str, Shape]) -> Shape:
    axes = zip(x.shape[2:], window, *sliding.values(), strict=True)
    return tuple(
        max((n + 2 * pad - gap * (w - 1) - 1) // step + 1, 0) for n, w, step, pad, gap in axes
    )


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
    """A cross-correlation. The weight is [output channels, input channels / groups, window...]."""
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


def _pool(
    pool: str,
    x: Operand,
    window: ShapeLike,
    stride: ShapeLike | None,
    padding: ShapeLike,
    dilation: ShapeLike,
) -> Array:
    space, own = _floats(x)
    extents = _each_axis("window", window, own)
    sliding = _sliding(own, extents if stride is None else stride, padding, dilation)
    if isinstance(space, Trace):
        return space.wrap(getattr(space.value(own), f"{pool}_pool")(extents, *sliding.values()))
    assert isinstance(space, Eager)
    y = space.empty((*own.shape[:2], *_slid(own, extents, sliding)), own.dtype)
    space.issue("dnn::Pooling", x=own, y=y, pool=pool, window=extents, **sliding)
    return y


def max_pool(
    x: Operand,
    window: ShapeLike,
    *,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
) -> Array:
    """By default the stride is the window."""
    return _pool("max", x, window, stride, padding, dilation)


def average_pool(
    x: Operand, window: ShapeLike, *, stride: ShapeLike | None = None, padding: ShapeLike = 0
) -> Array:
    """Padding counts as zeros."""
    return _pool("average", x, window, stride, padding, 1)


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    mask: Operand | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """softmax(scale q k^T + mask) v, of [batch, heads, tokens, features].

    A mask of bool hides a key where it is False. One of floats is added to the scores, and hides a
    key where it is -inf. A hidden key and its value have no effect, even if they hold a NaN. The
    heads of k and v may each serve several of q's. A query that sees no key gives zeros.
    """
    space, own = _floats(q, k, v, mask)
    keys, values = space.array(k, own.dtype), space.array(v, own.dtype)
    if {own.ndim, keys.ndim, values.ndim} != {4}:
        shapes = f"{own.shape}, {keys.shape} and {values.shape}"
        raise InvalidArgumentError(f"attention takes arrays with four axes, not {shapes}")
    bias = None if mask is None else space.array(mask)
    if bias is not None and KIND[bias.dtype] != "b":
        if KIND[bias.dtype] != "f":
            raise InvalidArgumentError(
                f"attention's mask is of {bias.dtype}, but must be of bool, where False hides a "
                "key, or of floats, which are added to the scores. For a tokenizer's ones and "
                "zeros of [batch, keys], pass mask[:, None, None, :] != 0"
            )
        bias = space.array(bias, own.dtype)
    if isinstance(space, Trace):
        hiding = None if bias is None else space.value(bias)
        value = space.value
        return space.wrap(value(own).attention(value(keys), value(values), causal, hiding, scale))
    assert isinstance(space, Eager)
    if bias is not None:
        if KIND[bias.dtype] == "b":
            bias = elementwise.where(bias, own.dtype.type(0), -math.inf)
        bias = bias.reshape(*[1] * (4 - bias.ndim), *bias.shape)
    y = space.empty((*own.shape[:3], values.shape[3]), own.dtype)
    space.issue(
        "dnn::Attention", q=own, k=keys, v=values, y=y, bias=bias, scale=scale, causal=causal
    )
    return y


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
    """Over the `last_axes`, whose shape the parameters have."""
    space, own = _floats(x, weight, bias)
    parameters = {"weight": weight, "bias": bias}
    return _norm("LayerNorm", space, own, epsilon, parameters, last_axes=_trailing(own, last_axes))


def rms_norm(
    x: Operand, weight: Operand | None = None, *, last_axes: int = 1, epsilon: float = 1e-5
) -> Array:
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
    space, own = _floats(x, weight, bias)
    if own.ndim < 2 or groups < 1 or own.shape[1] % groups:
        raise invalid(f"the channels of {own.shape} do not make {groups} groups")
    return _norm("GroupNorm", space, own, epsilon, {"weight": weight, "bias": bias}, groups=groups)


def instance_norm(
    x: Operand, weight: Operand | None = None, bias: Operand | None = None, *, epsilon: float = 1e-5
) -> Array:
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
    """In training it uses the batch's statistics, and moves the running ones in place.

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
