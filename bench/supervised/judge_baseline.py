"""Judges one candidate in this process, with PyTorch alone: PROBLEM CANDIDATE DEVICE LOCK.

It makes the judge's checks: a tolerance from the reference in f64, two first runs and nine timed
ones, each on new inputs and compared. The processes share one cache of Triton's, and take turns
only for their timed runs.
"""

import copy
import fcntl
import runpy
import secrets
import statistics
import sys
import time
from typing import Any

import torch


def main(problem_path: str, candidate_path: str, device: str, lock_path: str) -> None:
    torch.set_grad_enabled(False)
    synchronize = (lambda: None) if device == "cpu" else torch.cuda.synchronize
    if device != "cpu":
        torch.cuda.set_device(device)
    problem = runpy.run_path(problem_path)

    def build(model_class: Any) -> Any:
        torch.manual_seed(42)
        return model_class(*problem["get_init_inputs"]()).to(device)

    def draw() -> Any:
        torch.manual_seed(secrets.randbits(63))
        with torch.device(device):
            return problem["get_inputs"]()

    reference = build(problem["Model"])
    namespace = {"__name__": "__main__"}
    with open(candidate_path) as file:
        exec(compile(file.read(), candidate_path, "exec"), namespace)
    candidate = build(namespace["ModelNew"])

    inputs = draw()
    expected = reference(*inputs)
    precise = copy.deepcopy(reference).double()(*(each.double() for each in inputs))
    scale = float(expected.abs().mean())
    rtol = max(2e-5, 4 * float(((expected - precise).abs() / (precise.abs() + scale)).max()))
    flushed = torch.empty(0 if device == "cpu" else 256 << 20, dtype=torch.uint8, device=device)

    def timed(model: Any, inputs: Any) -> tuple[Any, float]:
        flushed.zero_()
        synchronize()
        start = time.perf_counter()
        result = model(*inputs)
        synchronize()
        return result, time.perf_counter() - start

    def speedup() -> float:
        inputs = draw()
        expected, theirs = timed(reference, inputs)
        actual, ours = timed(candidate, inputs)
        if not torch.allclose(actual, expected, rtol, rtol * scale):
            sys.exit("wrong")
        return theirs / ours

    speedup()
    speedup()
    with open(lock_path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print("right", statistics.median(speedup() for _ in range(9)))


if __name__ == "__main__":
    main(*sys.argv[1:])
