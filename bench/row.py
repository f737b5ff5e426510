"""Times and prints a benchmark's row, as bench/row.cpp does."""

import json
import statistics
import time
from collections.abc import Callable


def print_row(
    name: str,
    ours: float,
    baseline: float,
    unit: str,
    baseline_is: str,
    spread: float,
    device: str,
    as_json: bool,
    **more: float,
) -> None:
    """`more` are further figures, which only the JSON has."""
    row = {
        "name": name,
        "ours": ours,
        "baseline": baseline,
        "unit": unit,
        "baseline_is": baseline_is,
        "ratio": ours / baseline,
        "spread": spread,
        "device": device,
    }
    text = (
        "{name:20} {ours:10.3f} against {baseline:10.3f} {unit}  ratio {ratio:<8.4g} "
        "spread {spread:6.1%}  {baseline_is}"
    )
    print(json.dumps(row | more) if as_json else text.format(**row), flush=True)


def median_and_spread(samples: list[float]) -> tuple[float, float]:
    low, median, high = statistics.quantiles(samples)
    return median, (high - low) / median


def seconds_per_call(issue: Callable[[], object], wait: Callable[[], object], calls: int) -> float:
    """Queues the work so many times, and then waits for it."""
    start = time.perf_counter()
    for _ in range(calls):
        issue()
    wait()
    return (time.perf_counter() - start) / calls
