"""The suite `tensor_core`, but for GPT-2's steps: products and attention beside PyTorch's."""

import argparse
import math
import statistics
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from accuracy import relative_error
from attention import attention_rows
from contest import Contest, Operands, Side, on_host
from products import product_rows
from row import median_and_spread, print_row

import outlive as ol

SAMPLE_SECONDS = 0.008

# One rounding to bf16 makes an error of 0.0017, and attention's gradients go through a few.
TOLERANCE = 0.008


def check(contest: Contest) -> None:
    for side in (contest.ours, *contest.rivals):
        for sample, (what, reference) in zip(side.samples, contest.reference.items(), strict=True):
            if not (error := relative_error(sample, reference)) <= TOLERANCE:
                raise ArithmeticError(f"{side.title}: the {what} has an error of {error:.3g}")


def print_errors(name: str, contest: Contest) -> None:
    """Also gives the share of the elements that are not the f64 result, rounded."""
    for i, (what, reference) in enumerate(contest.reference.items()):
        rounded = on_host(torch.tensor(reference).bfloat16())
        for side in (contest.ours, *contest.rivals):
            error, share = (
                relative_error(side.samples[i], reference),
                np.mean(side.samples[i] != rounded),
            )
            print(f"{name:46} {what:12}  error {error:.3e}  misrounded {share:7.2%}  {side.title}")


def calls_in_sample(side: Side) -> int:
    side.seconds(2)
    return math.ceil(SAMPLE_SECONDS / side.seconds(2))


def sample_of(side: Side, calls: int) -> float:
    side.seconds(calls)  # The card is slower for some milliseconds after a change of context.
    return side.seconds(calls)


def print_times(name: str, contest: Contest, device: ol.Device, rounds: int, as_json: bool) -> None:
    while device.health().warm_spares < 2:
        time.sleep(0.01)
    rivals = [(side, calls_in_sample(side)) for side in contest.rivals]
    best = min(rivals, key=lambda rival: sample_of(*rival))
    sides = (contest.ours, calls_in_sample(contest.ours)), best
    samples: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for which in (1, 0) if turn % 2 else (0, 1):
            samples[which].append(sample_of(*sides[which]) / contest.repeats * 1e6)
    median, spread = median_and_spread(samples[0])
    baseline = statistics.median(samples[1])
    print_row(name, median, baseline, "us", best[0].title, spread, device.info.model, as_json)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help="or the start of rows' names")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--errors", action="store_true", help="against f64, in place of times")
    parser.add_argument("--fast", action="store_true", help="for the rows attention/*")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = {
        **product_rows(options.shrink),
        **attention_rows("attention", "fast" if options.fast else "repeatable", options.shrink),
        **attention_rows("exact_attention", "exact_tensor_core", options.shrink),
    }
    starts = tuple(options.names or ["exact" if options.errors else ""])
    if unknown := [each for each in starts if not any(name.startswith(each) for name in rows)]:
        parser.error(f"there is no row {unknown[0]}, only {', '.join(rows)}")
    rows = {name: row for name, row in rows.items() if name.startswith(starts)}

    device = ol.Device(options.device)
    with ThreadPoolExecutor() as pool:
        plans = {name: pool.submit(row.compile, device) for name, row in rows.items()}
        if options.device != "cpu":
            torch.cuda.set_device(options.device)
        operands = Operands(device)
    failed = False
    for name, row in rows.items():
        try:
            plans[name].result()
            contest = row.prepare(operands)
            check(contest)
            if options.errors:
                print_errors(name, contest)
            else:
                print_times(name, contest, device, options.rounds, options.json)
        except Exception:  # A run is dear, so a failure costs no other row.
            print(f"bench: {name}: {traceback.format_exc()}", file=sys.stderr)
            failed, operands = True, Operands(device)
    sys.exit(failed)


if __name__ == "__main__":
    main()
