"""Layers, with PyTorch's layouts, defaults and results.

A layer is a name and sizes. Its parameters, such as "hidden.weight", belong to the Model or the
Trainer that calls it, so two layers with one name share them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .. import _core
from .._base import dtypes
from .._base.context import current
from .._base.dtypes import CODE, KIND, DTypeLike, ShapeLike, shape_of
from .._base.errors import InvalidArgumentError
from .._core import Initializer
from .._device.array import Array, Operand
from .._spaces.trace import Trace


def _open(what: str) -> tuple[Trace, _core.Trip]:
    trace = current.get()
    if trace is None or trace.trip is None:
        raise InvalidArgumentError(f"{what} can be called only by an nn.Model or an nn.Trainer")
    return trace, trace.trip


def _layer(method: str, name: str, x: Operand, *fields: Any) -> Array:
    trace, trip = _open(f"the layer {name!r}")
    own = trace.array(x)
    if KIND[own.dtype] == "f" and own.dtype.itemsize > trace.dtype.itemsize:
        own = trace.cast(own, trace.dtype)  # NumPy's data is float64 unless it is told otherwise.
    return trace.wrap(getattr(trip, method)(name, trace.value(own), *fields))


def parameter(name: str, shape: ShapeLike, initializer: Initializer) -> Array:
    """Returns a parameter to train, for a layer of your own."""
    trace, trip = _open("parameter")
    return trace.wrap(trip.parameter(name, shape_of(shape), initializer))


def draw_batch(*data: Operand, size: int, name: str = "batch") -> tuple[Array, ...]:
    """Draws the same `size` rows of each array, on the device, with replacement, at each step.

    The ranks of a World make the same draw, and each gets an equal part of it.
    """
    trace, trip = _open("draw_batch")
    arrays = [trace.array(each) for each in data]
    counts = {each.shape[:1] for each in arrays}
    if len(counts) != 1 or counts == {()}:
        shapes = [each.shape for each in arrays]
        raise InvalidArgumentError(f"draw_batch needs arrays with equally many rows, not {shapes}")
    rows = trace.wrap(trip.draw_indices(name, arrays[0].shape[0], size))
    rank, ranks = trace.share
    if ranks > 1:
        if size % ranks:
            raise InvalidArgumentError(f"{ranks} ranks cannot share a batch of {size}")
        rows = trace.slice(rows, 0, range(rank * size // ranks, (rank + 1) * size // ranks))
    return tuple(trace.gather(each, rows, 0) for each in arrays)


@dataclass(frozen=True)
class Linear:
    """This layer multiplies [..., inputs] by a weight of [outputs, inputs], and adds a bias."""

    name: str
    inputs: int
    outputs: int
    _: KW_ONLY
    bias: bool = True
    initializer: Initializer | None = None

    def __call__(self, x: Operand) -> Array:
        """Returns [..., outputs]."""
        initializer = self.initializer or Initializer()
        return _layer("linear", self.name, x, self.inputs, self.outputs, self.bias, initializer)


@dataclass(frozen=True)
class Embedding:
    """This layer looks up a row of `width` numbers for each of `count` indices."""

    name: str
    count: int
    width: int
    _: KW_ONLY
    initializer: Initializer | None = None

    def __call__(self, indices: Operand) -> Array:
        """Returns the row of each index."""
        initializer = self.initializer or Initializer.normal(0, 1)
        return _layer("embedding", self.name, indices, self.count, self.width, initializer)


@dataclass(frozen=True)
class Conv2d:
    """This layer convolves images of [batch, inputs, height, width]."""

    name: str
    inputs: int
    outputs: int
    window: ShapeLike
    _: KW_ONLY
    stride: ShapeLike = 1
    padding: ShapeLike = 0
    dilation: ShapeLike = 1
    groups: int = 1
    bias: bool = True
    initializer: Initializer | None = None

    def __call__(self, x: Operand) -> Array:
        """Returns the convolution of `x`."""
        sliding = map(shape_of, (self.window, self.stride, self.padding, self.dilation))
        rest = self.groups, self.bias, self.initializer or Initializer()
        return _layer("conv2d", self.name, x, self.inputs, self.outputs, *sliding, *rest)


@dataclass(frozen=True)
class BatchNorm:
    """This layer normalizes each channel of [batch, channels, ...].

    Training uses the batch's statistics and moves the running ones, which evaluation uses.
    """

    name: str
    channels: int
    _: KW_ONLY
    epsilon: float = 1e-5
    momentum: float = 0.1

    def __call__(self, x: Operand) -> Array:
        """Returns `x`, normalized."""
        return _layer("batch_norm", self.name, x, self.channels, self.epsilon, self.momentum)


@dataclass(frozen=True)
class LayerNorm:
    """This layer normalizes over the last axis."""

    name: str
    width: int
    _: KW_ONLY
    epsilon: float = 1e-5

    def __call__(self, x: Operand) -> Array:
        """Returns `x`, normalized."""
        return _layer("layer_norm", self.name, x, self.width, self.epsilon)


@dataclass(frozen=True)
class RmsNorm:
    """This layer divides by the root mean square over the last axis, and scales by a weight."""

    name: str
    width: int
    _: KW_ONLY
    epsilon: float = 1e-5

    def __call__(self, x: Operand) -> Array:
        """Returns `x`, normalized."""
        return _layer("rms_norm", self.name, x, self.width, self.epsilon)


@dataclass(frozen=True)
class Dropout:
    """This layer zeroes elements at random, and scales up the others.

    In training each call draws a new mask. In evaluation it does nothing.
    """

    name: str
    probability: float = 0.5

    def __call__(self, x: Operand) -> Array:
        """Returns `x`, with elements dropped if this is training."""
        return _layer("dropout", self.name, x, self.probability)


@dataclass(frozen=True)
class MultiHeadAttention:
    """This layer is self-attention over [batch, tokens, width].

    `cache` is [batch, most tokens], for a Model that is decoding. Setting the state "position" to
    0 empties it.
    """

    name: str
    width: int
    heads: int = 1
    _: KW_ONLY
    key_heads: int | None = None
    causal: bool = False
    bias: bool = True
    rope_base: float | None = None
    cache: tuple[int, int] | None = None

    def __call__(self, x: Operand) -> Array:
        """Returns an array of the shape of `x`."""
        options = self.key_heads, self.causal, self.bias, self.rope_base, self.cache
        return _layer("attention", self.name, x, self.width, self.heads, *options)


@dataclass(frozen=True)
class Gpt:
    """This is the transformer of GPT-2, which takes integers [batch, tokens] to logits.

    `compute` is the dtype of its products. `cache` is the batch of a Model that is decoding.
    """

    name: str
    _: KW_ONLY
    vocabulary: int
    context: int
    layers: int
    width: int
    heads: int = 1
    compute: DTypeLike | None = None
    cache: int | None = None

    def __call__(self, tokens: Operand) -> Array:
        """Returns the logits of the token after each of `tokens`."""
        sizes = self.vocabulary, self.context, self.layers, self.width, self.heads
        compute = None if self.compute is None else CODE[dtypes.checked(self.compute)]
        return _layer("gpt", self.name, tokens, *sizes, compute, self.cache)


class Sequential:
    """It applies layers, or any functions of an array, one after another."""

    def __init__(self, *layers: Callable[[Array], Array]) -> None:
        self.layers = layers

    def __call__(self, x: Any) -> Array:
        """Returns the result of the last layer."""
        for layer in self.layers:
            x = layer(x)
        result: Array = x
        return result
