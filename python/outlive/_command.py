"""The `outlive` command. Apart from `outlive judge`, it is the C++ program inside this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] == ["judge"]:
        from ._torch.judge import command

        sys.exit(command.main(sys.argv[2:]))
    program = Path(__file__).parent / "bin" / "outlive"
    os.execv(program, ["outlive", *sys.argv[1:]])
