"""The `outlive` command, which is the C++ program inside this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "outlive"
    os.execv(program, ["outlive", *sys.argv[1:]])
