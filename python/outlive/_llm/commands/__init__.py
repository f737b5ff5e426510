"""The commands `outlive serve`, `outlive generate` and `outlive verify`."""

from __future__ import annotations

import argparse

from ..._base.exits import exit_status
from . import generate, serve, verify

_COMMANDS = {"serve": serve, "generate": generate, "verify": verify}


def main(name: str, arguments: list[str]) -> int:
    command = _COMMANDS[name]
    parser = argparse.ArgumentParser(prog=f"outlive {name}", description=command.__doc__)
    command.add_arguments(parser)
    options = parser.parse_args(arguments)
    failure = 2 if name == "verify" else 1  # For that one, 1 means a difference.
    return exit_status(name, lambda: command.run(options), failure=failure)
