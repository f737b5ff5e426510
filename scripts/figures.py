"""Writes the benchmarks' tables, their chart and the README's figures from `bench/run --json`.

Of two lines with one name, the later counts. A row that the files lack keeps its figures, and so
does the prose around the tables. With no file, only the chart and the README follow the tables.
"""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chart

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference/benchmarks.md"
README = ROOT / "README.md"

SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
TIME = re.compile(r"[\d.]+ (µs|ms|s)\b")
OURS = ("Outlive", "On")
BASELINES = ("Baseline", "Off", "PyTorch", "JAX", "CuPy", "cuBLAS")

Result = dict[str, Any]  # One line of the JSON.
Row = dict[str, str]  # The cells of a table's row, by their columns' titles.


def read_results(files: list[Path]) -> dict[str, Result]:
    results = {}
    for file in files:
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith("{"):  # A log may have other lines between them.
                result = json.loads(line)
                results["gpt2" if result["name"] == "gpt2_tuned" else result["name"]] = result
    return results


def rows_of(lines: list[str]) -> Iterator[tuple[int, str, Row]]:
    """Gives the place, the name and the cells of each row in the tables that start with "Row"."""
    titles: list[str] = []
    for place, line in enumerate(lines):
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if not cells or cells[0] == "Row":
            titles = cells
        elif titles and cells[0].startswith("`"):
            yield place, cells[0].strip("`"), dict(zip(titles, cells, strict=True))


def digits(value: float, count: int) -> str:
    """Rounds to `count` significant digits, but keeps all those before the point."""
    return f"{value:.{max(0, count - 1 - math.floor(math.log10(value)))}f}"


def figures_of(row: Row, result: Result) -> Row:
    # A ratio near 1 needs a fourth digit to show the difference.
    close = abs(result["ratio"] - 1) < 0.05

    def time(value: float) -> str:
        return f"{digits(value, 4 if close else 3)} {result['unit'].replace('us', 'µs')}"

    columns = [title for title in row if title in BASELINES]
    # The further figures name each form of each tool, as in "jax+unrolled".
    forms = {
        title: [
            value for key, value in result.items() if key.split("+")[0].lower() == title.lower()
        ]
        for title in columns
        if title != "Baseline"
    }
    if not any(forms.values()):
        forms[columns[0]] = [result["baseline"]]
    figures = {title: time(min(values)) if values else "" for title, values in forms.items()}
    figures |= {title: time(result["ours"]) for title in OURS if title in row}
    if "Ratio" in row:
        ratio = result["ratio"]
        figures["Ratio"] = f"{ratio:.{3 if close or ratio < 0.1 else 2}f}"
    return figures


def with_results(page: str, results: dict[str, Result]) -> str:
    lines = page.split("\n")
    unused = set(results)
    for place, name, row in rows_of(lines):
        result = results.get(name.removeprefix("runtime/"))
        if result is None or result["baseline"] is None:
            continue
        if not name.startswith("cpu/") and result["device"] not in page:
            sys.exit(f"{name} ran on {result['device']}, which {PAGE.name} does not name")
        lines[place] = "| " + " | ".join((row | figures_of(row, result)).values()) + " |"
        unused.remove(name.removeprefix("runtime/"))
    if unused:
        print("These have no row or no baseline:", ", ".join(sorted(unused)), file=sys.stderr)
    return "\n".join(lines)


def with_headlines(readme: str, page: str) -> str:
    """A row of the README names its benchmark in a comment, and starts two cells with its times."""
    rows = {name: row for _, name, row in rows_of(page.split("\n"))}

    def seconds(cell: str) -> float:
        number, unit = cell.split()
        return float(number) * SECONDS[unit]

    def headline(match: re.Match[str]) -> str:
        row = rows[match[1]]
        baseline = min((row[title] for title in BASELINES if row.get(title)), key=seconds)
        return f"<!-- {match[1]} --> | {row['Outlive']} | {baseline}"

    return re.sub(rf"<!-- (\S+) --> \| {TIME.pattern} \| {TIME.pattern}", headline, readme)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    page = with_results(PAGE.read_text(encoding="utf-8"), read_results(parser.parse_args().files))
    readme = with_headlines(README.read_text(encoding="utf-8"), page)
    drawn = chart.chart(chart.ratios_by_section(page))
    for path, text in (PAGE, page), (PAGE.with_suffix(".svg"), drawn), (README, readme):
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
