"""The command `outlive judge`."""

from __future__ import annotations

import argparse
import sys

from ..._base.exits import exit_status
from .judging import judge
from .verdict import Rules, Verdict


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="outlive judge",
        description="Gives each candidate for a KernelBench problem a verdict and a speed-up, as a "
        "line of JSON. It runs their code, and is no security sandbox.",
    )
    add = parser.add_argument
    add("problem", metavar="PROBLEM", help="the file with Model, or KernelBench's folder of levels")
    add("candidates", metavar="CANDIDATE", nargs="+", help="a file with ModelNew, or a folder")
    add("-o", "--output", metavar="FILE", help="also append the lines here, and resume from it")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("-j", "--jobs", type=int, metavar="N", help="candidates at once (default: half the cores)")
    add("--rtol", type=float, help="relative tolerance (default: measured on the reference)")
    add("--atol", type=float, help="absolute tolerance (default: rtol times the mean magnitude)")
    add("--runs", type=int, metavar="N", default=Rules.runs, help="timed runs (default: 9)")
    for name, what in (("run_limit", "each run"), ("compile_limit", "a candidate's compilers")):
        default = getattr(Rules, name)
        text = f"for {what} (default: {default:g})"
        add(
            "--" + name.replace("_", "-"), type=float, metavar="SECONDS", default=default, help=text
        )
    add("-v", "--verbose", action="store_true", help="copy what candidates print to standard error")
    return parser


def main(arguments: list[str]) -> int:
    options = vars(_parser().parse_args(arguments))
    verbose = options.pop("verbose")

    def show(verdict: Verdict) -> None:
        print(verdict.json(), flush=True)
        for line in verdict.printed.splitlines() if verbose else ():
            # A terminal would obey a candidate's control characters.
            text = f"{verdict.candidate}: {line}"
            print("".join(each if each.isprintable() else " " for each in text), file=sys.stderr)

    def run() -> int:
        judge(**options, on_verdict=show)
        return 0

    hint = "; the same command resumes" if options["output"] else ""
    return exit_status("judge", run, hint=hint)
