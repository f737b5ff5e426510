"""The commands `outlive serve`, `outlive generate` and `outlive verify`."""

from __future__ import annotations

import argparse
import os
import signal
import sys

from ..._base.errors import Error
from . import generate, serve, verify

_COMMANDS = {"serve": serve, "generate": generate, "verify": verify}


def main(name: str, arguments: list[str]) -> int:
    command = _COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"outlive {name}", description=command.__doc__)
    command.add_arguments(parser)
    options = parser.parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int = command.run(options)
    except KeyboardInterrupt:
        print(f"outlive {name}: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits.
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        print(f"outlive {name}: {error}", file=sys.stderr)
        return 2 if name == "verify" else 1  # For that one, 1 means a difference.
    return status
