"""Writes the table of docs/reference/manifest.md from the manifest of a build, or checks it."""

import argparse
import itertools
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference" / "manifest.md"
MARK = "<!-- The rest is written by scripts/manifest_page.py. -->\n"

Entry = dict[str, Any]


def table(entries: list[Entry]) -> str:
    every_dtype = max((entry["dtypes"] for entry in entries), key=len)

    def cell(entry: Entry) -> str:
        if entry["fidelity"] == "absent":
            return "Absent"
        dtypes = "all dtypes" if entry["dtypes"] == every_dtype else " ".join(entry["dtypes"])
        exact = " (bit-identical)" if entry["fidelity"] == "bit_identical" else ""
        return f"{entry['provider']}{exact}: {dtypes}"

    on_cuda = [entry for entry in entries if entry["backend"] == "cuda"]
    on_cpu = [entry for entry in entries if entry["backend"] == "cpu"]
    lines = ["| Library | Formulas | CUDA | CPU |", "|---|---|---|---|"]
    for (library, cuda, cpu), alike in itertools.groupby(
        zip(on_cuda, on_cpu, strict=True),
        key=lambda pair: (pair[0]["library"], cell(pair[0]), cell(pair[1])),
    ):
        formulas = ", ".join(f"`{entry['formula']}`" for entry, _ in alike)
        lines.append(f"| {library} | {formulas} | {cuda} | {cpu} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outlive", type=Path, default=ROOT / "build/release/bin/outlive")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()

    info = subprocess.run([options.outlive, "info", "--json"], stdout=subprocess.PIPE, check=True)
    old = PAGE.read_text(encoding="utf-8")
    new = old[: old.index(MARK)] + MARK + "\n" + table(json.loads(info.stdout)["manifest"])
    if not options.check:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("docs/reference/manifest.md is out of date: run python3 scripts/manifest_page.py")


if __name__ == "__main__":
    main()
