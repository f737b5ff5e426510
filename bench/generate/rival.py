"""The baseline's steps. Each has a process of its own, so that all can compile at once."""

import concurrent.futures
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from static_llama import StaticLlama, compiled, timed

_SPAWN = multiprocessing.get_context("spawn")

_timers: dict[str, Callable[[], float]] = {}  # A rival's process has one.


class Step(NamedTuple):
    batch: int
    positions: range  # Of each sequence's tokens.
    cache_tokens: int
    calls: int  # Of a sample.


class Rivals:
    def __init__(self, folder: Path, device: str, steps: dict[str, Step]) -> None:
        self._tuning = _SPAWN.Lock()
        self._processes = {
            name: concurrent.futures.ProcessPoolExecutor(
                1, _SPAWN, _take_turns_at_tuning, (self._tuning,)
            )
            for name in steps
        }
        self._ready = {
            name: self._processes[name].submit(_prepare, name, folder, device, step)
            for name, step in steps.items()
        }

    def wait(self) -> None:
        concurrent.futures.wait(self._ready.values())

    def seconds(self, name: str) -> float:
        """For each call."""
        self._ready[name].result()
        return self._processes[name].submit(_sample, name).result()

    def close(self, name: str) -> None:
        self._processes.pop(name).shutdown()


def _take_turns_at_tuning(lock: Any) -> None:
    """Inductor picks kernels by their times, which another's trials would disturb."""
    from torch._inductor.runtime.benchmarking import benchmarker

    measure = benchmarker.benchmark_gpu

    def alone(*args: Any, **kwargs: Any) -> Any:
        with lock:
            return measure(*args, **kwargs)

    benchmarker.benchmark_gpu = alone


def _prepare(name: str, folder: Path, device: str, step: Step) -> None:
    torch.set_grad_enabled(False)
    model = StaticLlama(folder, device)
    cache = model.new_cache(step.batch, step.cache_tokens)
    tokens = torch.randint(256, 49_152, (step.batch, len(step.positions)), device=device)
    positions = torch.tensor(step.positions, device=device)
    call = compiled(lambda: model.logits(tokens, positions, cache).argmax(-1), device)
    _timers[name] = timed(call, device, step.calls)


def _sample(name: str) -> float:
    _timers[name]()  # The card is slower for some milliseconds after a change of context.
    return _timers[name]()
