"""The suite `eager`: one operation on large arrays, and a chain of small ones, beside PyTorch."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from row import median_and_spread, print_row

import outlive as ol

ROUNDS = 9
COLUMNS = 16_384


class Operands(NamedTuple):
    """Of one side."""

    matrix: Any
    flat: Any
    row: Any
    halves: tuple[Any, Any]
    order: Any
    small: tuple[Any, Any]


class Row(NamedTuple):
    ours: Callable[[Operands], Any]
    theirs: Callable[[Operands], Any] | None = None  # If PyTorch spells it otherwise.
    tolerance: float = 0  # As a share of the largest result.
    calls: int = 20


def chain(library: Any, a: Any, b: Any) -> Any:
    x = (a + b) * 2.0 - a
    x = library.tanh(x) * b + 1.0
    return (library.exp(x) / 3.0 * a - b).sum()


ROWS = {
    "eager/broadcast_multiply": Row(lambda x: x.matrix * x.row),
    "eager/bf16_add": Row(lambda x: x.halves[0] + x.halves[1]),
    "eager/gelu": Row(lambda x: ol.gelu(x.flat), lambda x: torch.nn.functional.gelu(x.flat), 1e-6),
    "eager/argmax": Row(lambda x: x.matrix.argmax(1)),
    "eager/var": Row(lambda x: x.matrix.var(1), lambda x: x.matrix.var(1, correction=0), 1e-5),
    "eager/gather": Row(lambda x: x.matrix[x.order]),
    "eager/mask": Row(lambda x: x.flat[x.flat > 2]),
    "eager/sort": Row(lambda x: ol.sort(x.flat), lambda x: x.flat.sort().values, calls=10),
    "eager/argsort": Row(
        lambda x: ol.argsort(x.flat), lambda x: x.flat.argsort(stable=True), calls=10
    ),
    "eager/cumsum": Row(lambda x: ol.cumsum(x.flat), lambda x: x.flat.cumsum(0), 1e-4),
    "eager/top_k": Row(lambda x: ol.top_k(x.matrix, 50)[0], lambda x: x.matrix.topk(50).values),
    "eager_small": Row(
        lambda x: chain(ol, *x.small), lambda x: chain(torch, *x.small), 1e-5, calls=2_000
    ),
}


class Side(NamedTuple):
    operands: Operands
    download: Callable[[Any], npt.NDArray[Any]]
    wait: Callable[[], object]


def sides_on(device: ol.Device, rows: int) -> tuple[Side, Side]:
    rng = np.random.default_rng(1)
    matrix = rng.standard_normal((rows, COLUMNS), np.float32)
    row, order = rng.standard_normal(COLUMNS, np.float32), rng.permutation(rows)
    small = rng.uniform(-1, 1, (2, 1_000)).astype(np.float32)

    def operands(upload: Callable[[Any], Any], halve: Callable[[Any], Any]) -> Operands:
        x, a, b = upload(matrix), upload(small[0]), upload(small[1])
        halves = halve(x), halve(x * x)
        return Operands(x, x.ravel(), upload(row), halves, upload(order), (a, b))

    ours = Side(
        operands(device.upload, lambda x: x.astype(ol.bfloat16)),
        lambda x: (x.astype(ol.float32) if x.dtype == ol.bfloat16 else x).numpy(),
        lambda: device.synchronize().result(),
    )
    theirs = Side(
        operands(lambda x: torch.tensor(x, device=device.name), lambda x: x.bfloat16()),
        lambda x: (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy(),
        lambda: device.name == "cpu" or torch.cuda.synchronize(device.name),
    )
    return ours, theirs


def microseconds_per_call(side: Side, function: Callable[[Operands], Any], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(side.operands)
    side.wait()
    return (time.perf_counter() - start) / calls * 1e6


def measure(name: str, row: Row, sides: tuple[Side, Side], model: str, as_json: bool) -> None:
    pairs = list(zip(sides, (row.ours, row.theirs or row.ours), strict=True))
    ours, theirs = (side.download(function(side.operands)) for side, function in pairs)
    if ours.shape != theirs.shape or not (
        np.abs(ours - theirs).max() <= row.tolerance * np.abs(theirs).max()
    ):
        raise SystemExit(f"{name}: Outlive and PyTorch give different results")

    samples: tuple[list[float], list[float]] = [], []
    for turn in range(ROUNDS):
        for which in (1, 0) if turn % 2 else (0, 1):
            microseconds_per_call(*pairs[which], calls=10)
            samples[which].append(microseconds_per_call(*pairs[which], row.calls))
    median, spread = median_and_spread(samples[0])
    print_row(name, median, statistics.median(samples[1]), "us", "PyTorch", spread, model, as_json)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--rows", type=int, default=4_096, help="of the large arrays")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    # On the command line of bench/run, a row follows the name of its suite.
    names = [each if each in ROWS else each.removeprefix("eager/") for each in options.names]
    if unknown := set(names) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")

    device = ol.Device(options.device)
    while device.health().warm_spares < 2:
        time.sleep(0.01)
    sides = sides_on(device, options.rows)
    for name in names or ROWS:
        measure(name, ROWS[name], sides, device.info.model, options.json)


if __name__ == "__main__":
    main()
