"""Serves a language model with OpenAI's API. Its streams go on through a fault."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os

from ..._base.errors import InvalidArgumentError
from ..._device.device import Device
from ..._device.status import auto_name
from ..folder import require
from ..model import LanguageModel
from .options import add_arithmetic, add_model, whole_number

_SIZES = {
    "context": "the most tokens of a prompt and its answer (default: all that fit)",
    "batch": "requests that are served at once (default: 64 on a GPU, 16 on the CPU)",
    "chunk": "tokens of prompts in one step (default: 2048 on a GPU, 256 on the CPU)",
    "cache_tokens": "the size of the cache (default: by the free memory)",
    "queue_limit": "requests that may wait beside a full batch (default: 1024)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_arithmetic(parser)
    add = parser.add_argument
    add(
        "--host", default="127.0.0.1", help="any but loopback needs an API key (default: 127.0.0.1)"
    )
    add("--port", type=whole_number(0, 65535), default=8000, help="0 picks one (default: 8000)")
    add(
        "--api-key", metavar="KEY", help="other users can see this; they cannot see OUTLIVE_API_KEY"
    )
    add("--name", help="what clients call the model (default: MODEL)")
    for name, meaning in _SIZES.items():
        add("--" + name.replace("_", "-"), type=whole_number(0), metavar="N", help=meaning)
    add("--no-shared-prefixes", action="store_true", help="no prompt reuses another's pages")
    add("--max-restarts", type=whole_number(0), metavar="N", help="unexplained deaths in a minute")
    add(
        "--drain", type=whole_number(0), default=25, metavar="S", help="after SIGTERM (default: 25)"
    )


def _key_of(options: argparse.Namespace) -> str | None:
    given: str | None = options.api_key
    key = os.environ.pop("OUTLIVE_API_KEY", None)  # The workers and compilers have no use for it.
    if (key := key if given is None else given) is None:
        return None
    if not (key := key.strip()) or not key.isascii() or not key.isprintable():
        raise InvalidArgumentError("the API key must be printable ASCII, and not empty")
    return key


def run(options: argparse.Namespace) -> int:
    require("aiohttp")
    from ..server import running

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("outlive").setLevel(logging.INFO)
    key = _key_of(options)
    name = auto_name() if options.device == "auto" else options.device
    on_cpu = name == "cpu"  # Where one step of a large model takes many seconds.
    with (
        running.bound_socket(options.host, options.port, key) as bound,
        Device(
            name,
            max_restarts=options.max_restarts,
            stall_after=60 if on_cpu else None,
            run_limit=None if on_cpu else 60,
            log=True,
        ) as device,
        LanguageModel(
            options.model,
            device,
            options.dtype,
            numerics=options.numerics,
            revision=options.revision,
            share_prefixes=not options.no_shared_prefixes,
            **{size: getattr(options, size) for size in _SIZES},
        ) as model,
    ):
        logging.getLogger("outlive").info("%s on %s", model.info, device.info.model)
        asyncio.run(running.serve(model, options.name or options.model, bound, key, options.drain))
    return 0
