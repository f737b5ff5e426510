"""The row `python_matmul`: 64 x 64 products, one by one, beside PyTorch and CuPy."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from row import median_and_spread, print_row

import outlive as ol

CALLS = 20_000
ROUNDS = 15


class Side(NamedTuple):
    upload: Callable[[npt.NDArray[np.float32]], Any]
    download: Callable[[Any], npt.NDArray[Any]]  # It waits for all the work before it.


def sides_on(device: ol.Device) -> dict[str, Side]:
    def download(x: ol.Array) -> npt.NDArray[Any]:
        device.synchronize().result()
        return x.numpy()

    sides = {"Outlive": Side(device.upload, download)}
    if device.name == "cpu":
        return sides | {"NumPy": Side(np.array, np.asarray)}

    import cupy
    import torch

    cupy.cuda.Device(device.info.ordinal).use()
    return sides | {
        "PyTorch": Side(lambda x: torch.tensor(x, device=device.name), lambda x: x.cpu().numpy()),
        "CuPy": Side(cupy.array, cupy.asnumpy),
    }


def microseconds_per_product(side: Side, a: Any, b: Any, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        product = a @ b
    side.download(product)
    return (time.perf_counter() - start) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    device = ol.Device(options.device, libraries=["blas"])
    while device.health().warm_spares < 2:
        time.sleep(0.01)
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, 64, 64)).astype(np.float32)
    sides = sides_on(device)
    operands = {name: (side.upload(a), side.upload(b)) for name, side in sides.items()}
    for name, (x, y) in operands.items():
        np.testing.assert_allclose(sides[name].download(x @ y), a @ b, atol=1e-4, err_msg=name)

    samples: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(ROUNDS):
        for name in reversed(sides) if turn % 2 else sides:
            microseconds_per_product(sides[name], *operands[name], calls=10)
            samples[name].append(microseconds_per_product(sides[name], *operands[name], CALLS))

    ours, spread = median_and_spread(samples.pop("Outlive"))
    rivals = {name: statistics.median(each) for name, each in samples.items()}
    best = min(rivals, key=rivals.__getitem__)
    model = device.info.model
    print_row(
        "python_matmul", ours, rivals[best], "us", best, spread, model, options.json, **rivals
    )


if __name__ == "__main__":
    main()
