"""Random draws: NumPy's `Generator` on a device, and functions of a key that can be traced.

A draw is a function of a seed and a position, by Philox4x32-10. It has the same bits on every
device, which are not NumPy's.
"""

from __future__ import annotations

import math
import operator
import secrets
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._arrays import creation, elementwise, indexing, reductions, shapes, sorting
from ._base import dtypes
from ._base.calls import invalid, normalize_axis_index
from ._base.dtypes import CODE, KIND, DTypeLike, Shape, ShapeLike, float64, int64
from ._base.errors import InvalidArgumentError, UnsupportedError
from ._device.array import Array, Operand
from ._device.device import Device, device_of
from ._device.job import Block, block_of
from ._spaces.dispatch import eager_for, space_of
from ._spaces.eager import Eager
from ._spaces.space import Space
from ._spaces.trace import Trace
from ._tracing.once import in_a_trace

__all__ = [
    "Generator", "categorical", "default_rng", "fold_in", "key", "next_key", "normal",
    "permutation", "split", "uniform",
]  # fmt: skip

Size = ShapeLike | None

# New keys come from places this far along their parent's sequence, which no draw of it reaches.
_FOR_SPLIT, _FOR_FOLD_IN = 2**62, -(2**62)


class Generator:
    """A Generator has the methods of NumPy's, with numbers as parameters. Any thread may call.

    Its position is on the host, so it outlives faults, and a job that draws can be replayed. Each
    launch of a graph that draws is given the next positions: as many as it could use, if it has
    branches or loops. A Batcher takes one seed from it, and then draws on its own.
    """

    def __init__(self, device: Device, seed: int | None = None) -> None:
        self.device = device
        self._lock = threading.Lock()
        self._state: Array | None = None  # Where a graph finds the position of its launch.
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts again, for its graphs too. Without a seed it takes one from the system."""
        chosen = secrets.randbits(64) if seed is None else _seed(seed)
        with self._lock:
            self._key = chosen, 0

    def random(self, size: Size = None, dtype: DTypeLike = float64) -> Array:
        """Draws floats from 0 up to but without 1."""
        return self._draw("Uniform", size, dtype)

    def uniform(
        self, low: float = 0, high: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        """Draws floats from `low` up to but without `high`."""
        return self._draw("Uniform", size, dtype, low=low, high=high)

    def standard_normal(self, size: Size = None, dtype: DTypeLike = float64) -> Array:
        """Draws from the normal distribution with mean 0 and deviation 1."""
        return self._draw("Normal", size, dtype)

    def normal(
        self, loc: float = 0, scale: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        """Draws from the normal distribution with mean `loc` and deviation `scale`."""
        return self._draw("Normal", size, dtype, mean=loc, deviation=scale)

    def lognormal(
        self, mean: float = 0, sigma: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        """Draws the exponentials of normal numbers with this mean and deviation."""
        return self._draw("LogNormal", size, dtype, mean=mean, deviation=sigma)

    def exponential(self, scale: float = 1, size: Size = None, dtype: DTypeLike = float64) -> Array:
        """Draws from the exponential distribution whose mean is `scale`."""
        return self._draw("Exponential", size, dtype, scale=scale)

    def standard_cauchy(self, size: Size = None, dtype: DTypeLike = float64) -> Array:
        """Draws from the Cauchy distribution with median 0 and scale 1."""
        return self._draw("Cauchy", size, dtype)

    def gamma(
        self, shape: float, scale: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        """Draws from the gamma distribution."""
        return self._draw("Gamma", size, dtype, shape=shape, scale=scale)

    def beta(self, a: float, b: float, size: Size = None, dtype: DTypeLike = float64) -> Array:
        """Draws from the beta distribution."""
        return self._draw("Beta", size, dtype, a=a, b=b)

    def poisson(self, lam: float = 1, size: Size = None, dtype: DTypeLike = int64) -> Array:
        """Draws counts from the Poisson distribution whose mean is `lam`."""
        return self._draw("Poisson", size, dtype, mean=lam)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Array:
        """Draws integers from `low` up to `high`, which is included only with `endpoint`."""
        first, last = (0, low) if high is None else (low, high)
        return self._draw("Integers", size, dtype, low=first, high=operator.index(last) + endpoint)

    def choice(
        self, a: int | Operand, size: Size = None, replace: bool = True, p: Operand | None = None
    ) -> Array:
        """Draws from `a` along its first axis. The weights `p` need not sum to 1."""
        if not replace:
            raise UnsupportedError("choice draws only with replacement")
        space = self._space(a, p)
        among = None if isinstance(a, int | np.integer) else space.array(a)
        count = operator.index(a) if among is None else len(among)  # type: ignore[arg-type]
        if p is None:
            places = self.integers(count, size=size)
        else:
            weights = space.array(p)
            if weights.shape != (count,):
                raise InvalidArgumentError(f"choice: {count} items have weights of {weights.shape}")
            weights = space.array(weights, dtypes.inexact(weights.dtype))
            places = self._draw("Discrete", size, int64, weights=weights)
        return places if among is None else indexing.take(among, places, 0)

    def categorical(self, logits: Operand, size: Size = None, axis: int = -1) -> Array:
        """Draws as the function of that name does, whose `shape` is `size` here."""
        return _categorical(self._space(logits), self.random, logits, axis, size)

    def permutation(self, x: int | Operand, axis: int = 0) -> Array:
        """Returns `x` with `axis` in random order, or the integers below `x` in such an order."""
        return _permutation(self._space(x), self.random, x, axis)

    def _space(self, *operands: object) -> Eager:
        return eager_for("a Generator's draw", *operands, device=self.device)

    def _draw(self, law: str, size: Size, dtype: DTypeLike, **fields: Any) -> Array:
        if any(np.ndim(each) for name, each in fields.items() if name != "weights"):
            raise UnsupportedError("the parameters of a law are numbers, not arrays")
        space = self._space()
        to = space.empty(() if size is None else dtypes.shape_of(size), dtypes.checked(dtype))
        with self._lock:
            if (recording := self._recording()) is None:
                space.issue(f"random::{law}", to=to, **fields, key=self._key)
                self._advance(to.size)
                return to
            if self._state is None:
                state = _core.allocate(space.session, None, CODE[dtypes.uint64], (2,))
                self._state = Array._of(self.device, state)
            space.issue(f"random::{law}", to=to, **fields, state=self._state)
            recording.draws[self] += to.size
        return to

    def _reserve(self, count: int) -> None:
        """Gives the next `count` positions to the graph that is about to be launched."""
        with self._lock:
            if (recording := self._recording()) is None:
                assert self._state is not None
                Eager(self.device).write(self._state, np.array(self._key, np.uint64))
                self._advance(count)
            else:
                recording.draws[self] += count

    def _recording(self) -> Block | None:
        block = block_of(self.device)
        return block if block is not None and block.job is None else None

    def _advance(self, count: int) -> None:
        self._key = self._key[0], (self._key[1] + int(count)) % 2**64


def default_rng(seed: int | None = None, *, device: Device | None = None) -> Generator:
    """Returns a Generator on `device`. Without a seed it takes one from the system."""
    return Generator(device_of(device), seed)


def _seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise InvalidArgumentError(f"a seed is from 0 to 2**64 - 1, not {seed}")
    return int(seed)


def key(seed: int, *, device: Device | None = None) -> Array:
    """Returns the key at the start of a seed's sequence. It is two int64, a seed and a position."""
    return creation.asarray(np.array([_seed(seed), 0], np.uint64).view(np.int64), device=device)


def _of_key(name: str, key: Array, shape: ShapeLike, dtype: DTypeLike) -> Array:
    def draw(trace: Trace) -> Array:
        method = getattr(trace.value(trace.array(key)), name)
        return trace.wrap(method(CODE[dtypes.checked(dtype)], dtypes.shape_of(shape)))

    return in_a_trace(draw, near=key)


def uniform(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    """Draws floats from 0 up to but without 1. The same key gives the same draws."""
    return _of_key("uniform", key, shape, dtype)


def normal(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    """Draws from the standard normal distribution. The same key gives the same draws."""
    return _of_key("normal", key, shape, dtype)


def next_key(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    """Returns the key that follows a `uniform` or `normal` draw of this shape and dtype."""
    return _of_key("next_key", key, shape, dtype)


def split(key: Array, num: ShapeLike = 2) -> Array:
    """Returns new keys, along new first axes of the length or the shape `num`.

    Their draws are independent of each other's and of those of `key`. A larger `num` gives the same
    keys first.
    """
    counts = shapes.extents_of(num)
    return _integers(_digest(key, _FOR_SPLIT), (*counts, 2))


def fold_in(key: Array, data: int | Array) -> Array:
    """Returns a new key for each integer of 64 bits, such as a step, which may be traced.

    It is independent of `key`, and of the keys that `split` gives.
    """
    number = space_of(key, data).array(data)
    if number.shape or KIND[number.dtype] not in "iu":
        raise invalid(f"the data is one integer, not {number._type()}")
    in_the_seed = number.astype(int64) * np.array([1, 0])
    return _integers(_digest(key, _FOR_FOLD_IN) ^ in_the_seed, (2,))


def categorical(key: Array, logits: Operand, axis: int = -1, shape: Size = None) -> Array:
    """Draws int64 indices along `axis`, whose probabilities are the softmax of `logits`.

    The other axes broadcast to `shape`, if that is given. A logit of -inf is never drawn, unless
    all are. The first NaN, or else the first +inf, is always drawn.
    """

    def fractions(extents: Shape) -> Array:
        bits = _integers(_checked(key), extents, words=2)
        return (bits.astype(float64) + 0.5) * 2.0**-48

    return _categorical(space_of(key, logits), fractions, logits, axis, shape)


def permutation(key: Array, x: int | Operand, axis: int = 0) -> Array:
    """Returns `x` with `axis` in random order, or the integers below `x` in such an order."""
    return _permutation(space_of(key, x), lambda shape: _integers(_checked(key), shape), x, axis)


def _checked(key: Array) -> Array:
    own = space_of(key).array(key)
    if own.shape != (2,) or own.dtype != int64:
        raise invalid(f"a key is int64[2], as from `key` or a row of `split`, not {own._type()}")
    return own


def _integers(key: Array, shape: Shape, words: int = 3) -> Array:
    """Uniform int64, each made of the top 24 bits of so many words. Three fill all of its bits."""
    space, draws = space_of(key), (math.prod(shape), words)
    if isinstance(space, Eager):  # The command has the bits of `uniform`, and needs no plan.
        fractions = space.empty(draws, dtypes.float32)
        space.issue("random::Uniform", to=fractions, state=space.cast(key, dtypes.uint64))
    else:
        fractions = uniform(key, draws)
    digits = (fractions * 2.0**24).astype(int64)
    return (digits * 2 ** (24 * np.arange(words))).sum(-1).reshape(shape)


def _digest(key: Array, distance: int) -> Array:
    """A key with a sequence of its own.

    Keys that differ only in their position share one sequence. If new keys were read straight from
    it, `key` and `next_key(key)` would have some in common.
    """
    return _integers(_checked(key) + np.array([0, distance]), (2,))


def _categorical(
    space: Space, fractions: Callable[[Shape], Array], logits: Operand, axis: int, size: Size
) -> Array:
    """The greatest logit after Gumbel noise is added.

    In float64 the noise has its far tail, and the last bits of a logarithm, in which plans may
    differ, decide about one draw in 10^15.
    """
    own = space.array(logits)
    if KIND[own.dtype] not in "iuf":
        raise invalid(f"the logits are real numbers, not {own.dtype}")
    own = shapes.moveaxis(own, normalize_axis_index(axis, own.ndim), -1)
    batch, classes = own.shape[:-1], own.shape[-1]
    shape = batch if size is None else shapes.extents_of(size)
    if classes == 0:
        raise invalid(f"axis {axis} of the logits has no classes")
    if elementwise.broadcast_shapes("categorical", batch, shape) != shape:
        raise invalid(f"logits for the shape {batch} do not broadcast to {shape}")
    noise = elementwise.log(-elementwise.log(fractions((*shape, classes))))
    return reductions.argmax(space.array(own, float64) - noise, -1)


def _permutation(
    space: Space, ranks: Callable[[Shape], Array], x: int | Operand, axis: int
) -> Array:
    """The order that sorts random numbers, which have so many bits that hardly any are equal."""
    if isinstance(x, int | np.integer):
        return sorting.argsort(ranks(shapes.extents_of(x)))
    own = space.array(x)
    if not own.ndim:
        raise invalid("it takes an array with an axis, or a Python int that is not traced")
    axis = normalize_axis_index(axis, own.ndim)
    return indexing.take(own, sorting.argsort(ranks((own.shape[axis],))), axis)
