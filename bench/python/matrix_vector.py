"""The rows `cpu/matrix_vector`: a Llama's feed-forward weights times one token, beside PyTorch.

A sample is four products: 2048 x 8192 and 8192 x 2048, each with the vector on either side. They
use four matrices, so that none is still in the cache.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from row import median_and_spread, print_row

import outlive as ol

SHAPES = [(2048, 8192), (8192, 2048)]
ROUNDS = 9
CALLS = 4


def products(matrices: list[Any], short: Any, long: Any) -> list[Any]:
    return [matrices[0] @ long, matrices[1] @ short, short @ matrices[2], long @ matrices[3]]


def milliseconds(call: Callable[[], object]) -> float:
    time.sleep(0.05)  # The other side's threads spin for a while.
    call()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e3


def measure(device: ol.Device, name: str, as_json: bool) -> None:
    rng = np.random.default_rng(1)
    shapes: list[tuple[int, ...]] = [*SHAPES, *SHAPES, (2048,), (8192,)]
    hosts = [rng.random(shape, np.float32) for shape in shapes]
    *matrices, short, long = (device.upload(each).astype(getattr(ol, name)) for each in hosts)
    *tensors, theirs_short, theirs_long = (
        torch.from_numpy(each).to(getattr(torch, name)) for each in hosts
    )

    def ours(function: Callable[..., list[ol.Array]]) -> Callable[[], list[Any]]:
        return lambda: [each.numpy() for each in function(matrices, short, long)]

    def theirs(threads: int) -> Callable[[], list[Any]]:
        def call() -> list[Any]:
            torch.set_num_threads(threads)
            return products(tensors, theirs_short, theirs_long)

        return call

    own = {"eager": ours(products), "jit": ours(ol.jit(products))}
    rivals = {"PyTorch": theirs(torch.get_num_threads()), "PyTorch on one thread": theirs(1)}
    threads = torch.get_num_threads()
    for call in own.values():
        for mine, other in zip(call(), rivals["PyTorch"](), strict=True):
            np.testing.assert_allclose(mine.astype(np.float32), other.float(), rtol=2e-2)

    samples: dict[str, list[float]] = {side: [] for side in own | rivals}
    for _ in range(ROUNDS):
        for side, call in (own | rivals).items():
            samples[side].append(milliseconds(call))
    torch.set_num_threads(threads)
    baseline, best = min((statistics.median(samples[side]), side) for side in rivals)
    for side in own:
        median, spread = median_and_spread(samples[side])
        row = f"cpu/matrix_vector/{name}/{side}"
        print_row(row, median, baseline, "ms", best, spread, device.info.model, as_json)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with ol.Device("cpu", spares=0) as device:
        for name in ("float32", "bfloat16"):
            measure(device, name, options.json)


if __name__ == "__main__":
    main()
