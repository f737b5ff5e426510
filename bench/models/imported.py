"""The suite `models`: BERT-base, ResNet-50 and ViT-B/16 through from_torch, beside PyTorch."""

import argparse
import contextlib
import math
import os
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator

# No import may start CUDA, since this process forks.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import sides
from accuracy import relative_error
from networks import NETWORKS
from row import median_and_spread, print_row
from sides import Report, Side, SideProcess, Work

SAMPLE_SECONDS = 0.03

# One rounding to f16 makes an error of 0.0002, and these networks have about a hundred in a row.
TOLERANCE = 0.01


def check(ours: Report, theirs: Report) -> None:
    assert theirs.reference is not None
    for side in (ours, theirs):
        error = relative_error(side.result, theirs.reference)
        if not error <= TOLERANCE:
            raise ArithmeticError(f"{side.title}: the result has an error of {error:.3g}")


def print_times(name: str, pair: list[SideProcess], rounds: int, as_json: bool) -> None:
    ours, theirs = (side.report() for side in pair)
    check(ours, theirs)
    calls = [math.ceil(SAMPLE_SECONDS / min(side.seconds(2), side.seconds(2))) for side in pair]
    samples: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for which in (1, 0) if turn % 2 else (0, 1):
            # The card is slower for some milliseconds after a change of context.
            pair[which].seconds(calls[which])
            samples[which].append(pair[which].seconds(calls[which]) * 1e3)
    median, spread = median_and_spread(samples[0])
    baseline = statistics.median(samples[1])
    print_row(name, median, baseline, "ms", theirs.title, spread, ours.card, as_json)


def print_import_time(work: Work, baseline: Callable[[Work], Side], as_json: bool) -> None:
    """Each side has the machine to itself, and is measured once."""

    def report_of(make: Callable[[Work], Side]) -> Report:
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            contextlib.closing(SideProcess(make, work._replace(empty_cache=folder))) as side,
        ):
            return side.report()

    ours, theirs = report_of(sides.ours), report_of(baseline)
    check(ours, theirs)
    seconds = ours.first_seconds, theirs.first_seconds
    print_row("import_time", *seconds, "s", theirs.title, 0, ours.card, as_json)


@contextlib.contextmanager
def noting_failure(name: str, failed: list[str]) -> Iterator[None]:
    """A run is dear, so a failure costs no other row."""
    try:
        yield
    except Exception:
        print(f"bench: {name}: {traceback.format_exc()}", file=sys.stderr)
        failed.append(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help="or ROW/NETWORK")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--ours", action="store_true", help="PyTorch runs eagerly, with no compile")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    batch = max(64 // options.shrink, 2)
    rows = {
        f"{row}/{network}": Work(network, size, options.shrink, options.device)
        for row, size in (("imported", batch), ("imported_single", 1))
        for network in NETWORKS
    }
    rows["import_time"] = rows["imported/bert"]
    chosen = [[x for x in rows if each in (x, x.partition("/")[0])] for each in options.names]
    if [] in chosen:
        parser.error(f"there is no row {options.names[chosen.index([])]}, only {', '.join(rows)}")
    rows = {name: rows[name] for names in chosen for name in names} or rows
    baseline = sides.eager if options.ours else sides.compiled

    failed: list[str] = []
    if (work := rows.pop("import_time", None)) is not None:
        with noting_failure("import_time", failed):
            print_import_time(work, baseline, options.json)
    with contextlib.ExitStack() as stack:
        pairs = {
            name: [
                stack.enter_context(contextlib.closing(SideProcess(make, work)))
                for make in (sides.ours, baseline)
            ]
            for name, work in rows.items()
        }
        for name, pair in pairs.items():  # Nothing is timed while anything compiles.
            for side in pair:
                with noting_failure(name, failed):
                    side.report()
        for name, pair in pairs.items():
            if name not in failed:
                with noting_failure(name, failed):
                    print_times(name, pair, options.rounds, options.json)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
