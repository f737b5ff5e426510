"""The arguments that the commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import get_args

from ..._device.job import Numerics
from ..model import SHORT_DTYPES


def whole_number(least: int, most: int = 2**31) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"it must be from {least} to {most}")
        return int(text)

    return number


def add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a name on the Hugging Face hub, or a folder")
    add("--revision", metavar="R", help="a branch, tag or commit on the hub")
    add("--device", default="auto", metavar="D", help="auto, cpu, cuda or cuda:N (default: auto)")


def add_arithmetic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dtype", choices=SHORT_DTYPES, help="(default: that of the weights)")
    parser.add_argument(
        "--numerics",
        choices=get_args(Numerics),
        help="(default: exact_tensor_core if the card has it, exact on the CPU, else repeatable)",
    )
