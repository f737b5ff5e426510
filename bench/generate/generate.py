"""The suite `generate`: a language model in its default numerics, beside PyTorch."""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

import steps
import streams
import torch
from bench_setup import Setup

ROWS = {
    "decode": steps.decode,
    "decode_batch": steps.decode_batch,
    "prefill": steps.prefill,
    "stream_gap": streams.stream_gap,
    "serving": streams.serving,
    "decode_limit": steps.decode_limit,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")
    status = 0
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        setup = Setup(options.device, Path(scratch), options.json)
        rows = options.rows or list(ROWS)
        setup.prepare(
            {name: step for name, step in steps.baseline_steps(setup).items() if name in rows},
            {setup.large_size if row == "decode_limit" else setup.size for row in rows},
        )
        for row in rows:
            try:
                ROWS[row](setup)
            except Exception:  # The other rows are still worth having.
                traceback.print_exc()
                status = 1
            torch.cuda.empty_cache()
    return status


if __name__ == "__main__":
    sys.exit(main())
