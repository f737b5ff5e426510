"""Random draws: NumPy's `Generator` on a device, and functions of a key that can be traced.

A draw is a function of a seed and a position, by Philox4x32-10. It has the same bits on every
device, which are not NumPy's.
"""

from __future__ import annotations

import operator
import secrets
import threading
from typing import Any

import numpy as np

from . import _core
from ._arrays import creation, indexing
from ._base import dtypes
from ._base.dtypes import CODE, DTypeLike, ShapeLike, float64, int64
from ._base.errors import InvalidArgumentError, UnsupportedError
from ._device.array import Array, Operand
from ._device.device import Device, device_of
from ._device.job import Block, block_of
from ._spaces.dispatch import eager_for
from ._spaces.eager import Eager
from ._spaces.trace import Trace
from ._tracing.transforms import in_a_trace

__all__ = ["Generator", "default_rng", "key", "next_key", "normal", "uniform"]

Size = ShapeLike | None


class Generator:
    """The methods of NumPy's, whose parameters are numbers here. Any thread may call.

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
        return self._draw("Uniform", size, dtype)

    def uniform(
        self, low: float = 0, high: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        return self._draw("Uniform", size, dtype, low=low, high=high)

    def standard_normal(self, size: Size = None, dtype: DTypeLike = float64) -> Array:
        return self._draw("Normal", size, dtype)

    def normal(
        self, loc: float = 0, scale: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        return self._draw("Normal", size, dtype, mean=loc, deviation=scale)

    def lognormal(
        self, mean: float = 0, sigma: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        return self._draw("LogNormal", size, dtype, mean=mean, deviation=sigma)

    def exponential(self, scale: float = 1, size: Size = None, dtype: DTypeLike = float64) -> Array:
        return self._draw("Exponential", size, dtype, scale=scale)

    def standard_cauchy(self, size: Size = None, dtype: DTypeLike = float64) -> Array:
        return self._draw("Cauchy", size, dtype)

    def gamma(
        self, shape: float, scale: float = 1, size: Size = None, dtype: DTypeLike = float64
    ) -> Array:
        return self._draw("Gamma", size, dtype, shape=shape, scale=scale)

    def beta(self, a: float, b: float, size: Size = None, dtype: DTypeLike = float64) -> Array:
        return self._draw("Beta", size, dtype, a=a, b=b)

    def poisson(self, lam: float = 1, size: Size = None, dtype: DTypeLike = int64) -> Array:
        return self._draw("Poisson", size, dtype, mean=lam)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Array:
        first, last = (0, low) if high is None else (low, high)
        return self._draw("Integers", size, dtype, low=first, high=operator.index(last) + endpoint)

    def choice(
        self, a: int | Operand, size: Size = None, replace: bool = True, p: Operand | None = None
    ) -> Array:
        """Along the first axis. The weights `p` need not sum to 1."""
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
    return Generator(device_of(device), seed)


def _seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise InvalidArgumentError(f"a seed is from 0 to 2**64 - 1, not {seed}")
    return int(seed)


def key(seed: int, *, device: Device | None = None) -> Array:
    """Two int64: the seed, and a position in its sequence."""
    return creation.asarray(np.array([_seed(seed), 0], np.uint64).view(np.int64), device=device)


def _of_key(name: str, key: Array, shape: ShapeLike, dtype: DTypeLike) -> Array:
    def draw(trace: Trace) -> Array:
        method = getattr(trace.value(trace.array(key)), name)
        return trace.wrap(method(CODE[dtypes.checked(dtype)], dtypes.shape_of(shape)))

    return in_a_trace(draw, near=key)


def uniform(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    """From 0 up to but without 1. The same key gives the same draws."""
    return _of_key("uniform", key, shape, dtype)


def normal(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    return _of_key("normal", key, shape, dtype)


def next_key(key: Array, shape: ShapeLike = (), dtype: DTypeLike = dtypes.float32) -> Array:
    """The key that follows either draw of this shape and dtype."""
    return _of_key("next_key", key, shape, dtype)
