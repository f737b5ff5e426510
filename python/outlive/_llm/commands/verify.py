"""Computes a saved response again, on any device, and says whether each bit agrees.

The exit status is 0 if all do, 1 if any differs, and 2 if it could not tell.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
from pathlib import Path

from tqdm import tqdm

from ..api.verifying import read_exchange, verify
from ..model import LanguageModel
from .options import add_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help='JSON: {"request": ..., "response": ...}')
    add("--json", action="store_true", help="print one line of JSON")


def run(options: argparse.Namespace) -> int:
    exchange = read_exchange(options.file)
    with (
        LanguageModel(
            options.model,
            options.device,
            exchange.dtype,
            numerics=exchange.numerics,
            revision=options.revision,
            context=exchange.context_needed(),
        ) as model,
        tqdm(desc="Verifying", unit="token", leave=False, disable=None) as bar,
    ):
        verdict = verify(exchange, model, bar.update)
    if options.json:
        print(json.dumps({"agrees": not verdict.differences, **dataclasses.asdict(verdict)}))
    elif verdict.differences:
        print("The response differs.", *verdict.differences, sep="\n")
    else:
        print(
            f"Each bit agrees: {verdict.tokens} tokens and {verdict.logprobs} log-probabilities, "
            f"in {exchange.dtype} and {exchange.numerics}, on {model.device.name}."
        )
    return 1 if verdict.differences else 0
