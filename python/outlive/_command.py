"""The `outlive` command. What does not need Python is the C++ program inside this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name == "judge":
        from ._torch.judge import command

        sys.exit(command.main(sys.argv[2:]))
    if name in ("serve", "generate", "verify"):
        from ._llm import commands

        sys.exit(commands.main(name, sys.argv[2:]))
    program = Path(__file__).parent / "bin" / "outlive"
    os.execv(program, ["outlive", *sys.argv[1:]])
