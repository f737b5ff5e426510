"""Continues a text, or answers a message, and prints the answer as it comes."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ..api.requests import parse
from ..api.responses import Json, ResponseWriter
from ..folder import read_text
from ..model import LanguageModel
from .options import add_arithmetic, add_model

_SETTINGS = {
    "temperature": (float, "0 takes the likeliest token (default: 0)"),
    "top_k": (int, "draw from so many of the likeliest tokens"),
    "top_p": (float, "draw from the likeliest tokens that make up this probability"),
    "repetition_penalty": (float, "above 1, a token is less likely to come again"),
    "seed": (int, "(default: a new one)"),
    "max_tokens": (int, "(default: 128)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_arithmetic(parser)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?", metavar="PROMPT", help="the text")
    source.add_argument("--prompt", help="the same")
    source.add_argument("--prompt-file", type=Path, metavar="FILE", help="the same, in UTF-8")
    add = parser.add_argument
    add("--chat", action="store_true", help="send the text as a user's message")
    for name, (kind, meaning) in _SETTINGS.items():
        add("--" + name.replace("_", "-"), type=kind, metavar="N", help=meaning)
    add("--stop", action="append", metavar="TEXT", help="end before this; may be repeated")
    add("--json", action="store_true", help="print the request and response, for outlive verify")
    parser.set_defaults(temperature=0, max_tokens=128)


def _body_of(options: argparse.Namespace) -> Json:
    """The request that the server would get for these options."""
    text = options.text if options.prompt is None else options.prompt
    if options.prompt_file is not None:
        text = read_text(options.prompt_file)
    body: Json = {"model": options.model}
    if options.chat:
        body |= {"messages": [{"role": "user", "content": text}], "logprobs": True}
    else:
        body |= {"prompt": text, "logprobs": 0}
    given = {name: getattr(options, name) for name in (*_SETTINGS, "stop")}
    return body | {"return_token_ids": True} | {k: x for k, x in given.items() if x is not None}


def _for_terminal(text: str) -> str:
    """A terminal would obey a model's control characters."""
    return "".join("\ufffd" if _is_control(letter) else letter for letter in text)


def _is_control(letter: str) -> bool:
    return letter not in "\n\t" and (letter < " " or "\x7f" <= letter <= "\x9f")


def run(options: argparse.Namespace) -> int:
    body = _body_of(options)
    request = parse(body, options.chat)
    ((prompt, settings),) = request.choices()
    with LanguageModel(
        options.model,
        options.device,
        options.dtype,
        numerics=options.numerics,
        revision=options.revision,
        batch=1,
    ) as model:
        stream = model.stream(prompt, **settings)
        if options.json:
            writer = ResponseWriter(model, options.model, request, [stream.prompt])
            print(json.dumps({"request": body, "response": writer.whole([stream.result()])}))
            return 0
        for piece in stream:
            text = _for_terminal(piece.text) if sys.stdout.isatty() else piece.text
            print(text, end="", flush=True)
        print()
        if options.temperature != 0 and options.seed is None:
            print(f"seed {stream.seed}", file=sys.stderr)
    return 0
