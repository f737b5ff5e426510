"""The row `judge`: 40 Triton candidates, four of which fault, beside a new process for each."""

import argparse
import collections
import concurrent.futures
import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from row import print_row

import outlive as ol

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "judge" / "kernelbench"
PROBLEM = EXAMPLES / "problem.py"


def write_candidates(folder: Path, count: int) -> dict[Path, str]:
    """Gives the verdict that each must get. No two kernels have the same key in Triton's cache."""
    expected = {}
    for number in range(count):
        faults = number % 10 == 5
        file, kernel = (
            ("stores_to_null.py", "store_at")
            if faults
            else ("fused_in_triton.py", "scaled_softmax")
        )
        path = folder / f"{number:02}.py"
        path.write_text((EXAMPLES / file).read_text().replace(kernel, f"{kernel}_{number}"))
        expected[path] = "fault" if faults else "right"
    return expected


@contextlib.contextmanager
def cold_cache(folder: Path) -> Iterator[None]:
    before = os.environ.get("TRITON_CACHE_DIR")
    os.environ["TRITON_CACHE_DIR"] = str(folder)
    try:
        yield
    finally:
        del os.environ["TRITON_CACHE_DIR"]
        if before is not None:
            os.environ["TRITON_CACHE_DIR"] = before


def time_ours(expected: dict[Path, str], device: str, jobs: int | None) -> tuple[float, int]:
    """Gives the seconds, which include the fork server's start, and how many ran at once."""
    start = time.perf_counter()
    with ol.Judge(device, jobs=jobs) as judge:
        verdicts = judge.run(PROBLEM, list(expected), progress=False)
    seconds = time.perf_counter() - start
    for verdict, kind in zip(verdicts, expected.values(), strict=True):
        assert verdict.verdict == kind, verdict
    times = sorted(each.us for each in verdicts if each.us is not None)
    logging.getLogger("outlive.judge").info(
        f"{seconds:.1f} s with {judge.jobs} at once; one kernel took {times[0]} to {times[-1]} "
        f"us, with a median of {times[len(times) // 2]}; the reference {verdicts[0].reference_us}"
    )
    return seconds, judge.jobs


def time_baseline(expected: dict[Path, str], device: str, jobs: int, lock: Path) -> float:
    script = Path(__file__).with_name("judge_baseline.py")
    environment = os.environ | ({"TRITON_INTERPRET": "1"} if device == "cpu" else {})

    def judge_one(path: Path) -> None:
        command = [sys.executable, str(script), str(PROBLEM), str(path), device, str(lock)]
        ended = subprocess.run(
            command, capture_output=True, text=True, env=environment, check=False
        )
        faulted = ended.returncode < 0 or "illegal memory access" in ended.stderr
        kind = "fault" if faulted else ended.stdout.partition(" ")[0]
        assert kind == expected[path], (path, ended.stdout, ended.stderr)

    start = time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(jobs) as threads:
        list(threads.map(judge_one, expected))
    return time.perf_counter() - start


class Phases(logging.Handler):
    """Sums what the judge logs of its steps."""

    def __init__(self) -> None:
        super().__init__()
        self.start = time.time()
        self.steps: dict[str, list[tuple[float, float]]] = collections.defaultdict(list)

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (_, str(step), float(seconds)):
                self.steps[step].append((seconds, record.created - self.start))
            case _:
                print(record.getMessage(), file=sys.stderr)

    def show(self) -> None:
        print(f"{'step':24}count     sum  median   worst  first ended", file=sys.stderr)
        for step, entries in self.steps.items():
            times = sorted(seconds for seconds, _ in entries)
            figures = sum(times), times[len(times) // 2], times[-1], entries[0][1]
            row = f"{step:24}{len(times):5}" + "".join(f"{each:8.3f}" for each in figures)
            print(row, file=sys.stderr)


def run(
    device: str,
    as_json: bool,
    *,
    jobs: int | None = None,
    count: int = 40,
    phases: bool = False,
    ours_only: bool = False,
) -> None:
    with ol.Device(device, spares=0) as opened:
        info = opened.info
    # Neither side should be the one that reads the libraries from the disk.
    subprocess.run([sys.executable, "-c", "import torch, triton"], check=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        expected = write_candidates(folder, count)
        log, steps = logging.getLogger("outlive.judge"), Phases()
        if phases:
            log.setLevel(logging.DEBUG)
            log.addHandler(steps)
        with cold_cache(folder / "ours"):
            ours, jobs = time_ours(expected, info.name, jobs)
        if phases:
            steps.show()
        if ours_only:
            return
        with cold_cache(folder / "theirs"):
            baseline = time_baseline(expected, info.name, jobs, folder / "lock")
    baseline_is = f"a new PyTorch process for each, {jobs} at once"
    print_row("judge", ours, baseline, "s", baseline_is, 0.0, info.model, as_json)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--json", action="store_true", dest="as_json")
    parser.add_argument("--jobs", type=int, help="candidates at once, on both sides")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--phases", action="store_true", help="print where our time goes")
    parser.add_argument("--ours", action="store_true", dest="ours_only", help="skip the baseline")
    options = vars(parser.parse_args())
    options["phases"] |= options["ours_only"]
    run(**options)


if __name__ == "__main__":
    main()
