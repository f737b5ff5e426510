"""The suite `supervised`."""

import argparse
import importlib

ROWS = ("torch_failover", "torch_call", "judge")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")
    for row in options.rows or ROWS:
        importlib.import_module(row).run(options.device, options.json)


if __name__ == "__main__":
    main()
