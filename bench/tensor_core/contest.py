"""What each row of the suite `tensor_core` is made of."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt
import torch
from row import seconds_per_call

import outlive as ol

Sample = npt.NDArray[np.float64]

# A prime, so that no two rows of a matrix are the same.
POOL_SIZE = 4_194_319


class Side(NamedTuple):
    """One way to do a row's work, which it has done once."""

    title: str
    issue: Callable[[], object]  # Queues the work again.
    wait: Callable[[], object]
    samples: list[Sample]  # A part of each result.

    def seconds(self, calls: int) -> float:
        """For each call."""
        return seconds_per_call(self.issue, self.wait, calls)


class Contest(NamedTuple):
    ours: Side
    rivals: list[Side]
    reference: dict[str, Sample]  # The same parts of the results, computed in f64.
    repeats: int = 1  # How often one call of a side does the work.


class Operands:
    """Makes the same normal numbers in bf16 for both sides, by repeating a pool of them."""

    def __init__(self, device: ol.Device) -> None:
        self.device = device
        pool = np.random.default_rng(1).standard_normal(POOL_SIZE, np.float32)
        self._ours = device.upload(pool).astype(ol.bfloat16)
        self._theirs = torch.tensor(pool, device=device.name).bfloat16()
        self._start = 0

    def draw(self, shape: tuple[int, ...]) -> tuple[ol.Array, torch.Tensor]:
        start = self._start = (self._start + 1_000_003) % POOL_SIZE
        stop = start + math.prod(shape)
        turns = math.ceil(stop / POOL_SIZE)
        ours = ol.broadcast_to(self._ours, (turns, POOL_SIZE)).reshape(-1)
        theirs = self._theirs.repeat(turns)
        return ours[start:stop].reshape(shape).copy(), theirs[start:stop].reshape(shape).clone()

    def our_side(self, graph: ol.Graph, samples: Callable[[], list[Any]]) -> Side:
        graph.launch().result()
        parts = [each.astype(ol.float32).numpy().astype(np.float64) for each in samples()]
        return Side("Outlive", graph.launch, lambda: self.device.synchronize().result(), parts)

    def their_side(self, title: str, issue: Callable[[], object], samples: list[Any]) -> Side:
        name = self.device.name
        parts = [on_host(each) for each in samples]
        return Side(title, issue, lambda: name == "cpu" or torch.cuda.synchronize(name), parts)


class Row(Protocol):
    def compile(self, device: ol.Device) -> None:
        """Makes our plan. Several threads do so at once."""

    def prepare(self, operands: Operands) -> Contest: ...


def on_host(x: torch.Tensor) -> Sample:
    sample: Sample = x.detach().double().cpu().numpy()
    return sample
