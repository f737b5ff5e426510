"""Draws docs/reference/benchmarks.svg from the tables in docs/reference/benchmarks.md."""

import argparse
import re
import sys
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

DOCS = Path(__file__).resolve().parents[1] / "docs" / "reference"

# These rows ran on no GPU, or have Outlive itself as their baseline.
LEFT_OUT = re.compile("cpu/|observed/|exact$|cached_token/")

WIDTH = 820
LEFT = 290
SCALE = 400  # Pixels for a ratio of 1.
LINE = 18
INK = "#24292f"

Rows = list[tuple[str, str]]


def ratios_by_section(page: str) -> dict[str, Rows]:
    """Of the tables whose last column is the ratio."""
    sections: dict[str, Rows] = {}
    for section in page.split("\n## ")[1:]:
        title = section.splitlines()[0]
        for table in re.findall(r"^\| Row .* Ratio \|\n((?:\|.*\n)+)", section, re.MULTILINE):
            for name, ratio in re.findall(r"^\| `(.+?)` .*\| ([\d.]+) \|$", table, re.MULTILINE):
                if not LEFT_OUT.match(name):
                    sections.setdefault(title, []).append((name.removeprefix("runtime/"), ratio))
    return sections


def chart(sections: dict[str, Rows]) -> str:
    height = LINE * (4 + sum(len(rows) + 1 for rows in sections.values()))
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}")
    svg.set("style", f"font: 12px sans-serif; fill: {INK}")

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text

    add("rect", width=WIDTH, height=height, fill="white")
    add("text", "Outlive's time over its baseline's: shorter is better", x=LEFT, y=LINE)
    y = 2 * LINE
    for title, rows in sections.items():
        y += LINE
        add("text", title, x=8, y=y, font_weight="bold")
        for name, ratio in rows:
            y += LINE
            length = round(SCALE * float(ratio))
            colour = "#2f6fb0" if float(ratio) < 1 else "#9aa5b1"
            add("text", name, x=20, y=y)
            add("rect", x=LEFT, y=y - 11, width=length, height=14, fill=colour)
            add("text", ratio, x=LEFT - 44, y=y)
    add("path", d=f"M{LEFT + SCALE} {2 * LINE + 4}V{y + 8}", stroke=INK, stroke_dasharray=3)
    add("text", "the baseline", x=LEFT + SCALE, y=y + LINE + 4, text_anchor="middle")
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    drawn = chart(ratios_by_section((DOCS / "benchmarks.md").read_text(encoding="utf-8")))
    path = DOCS / "benchmarks.svg"
    if not parser.parse_args().check:
        path.write_text(drawn, encoding="utf-8")
    elif drawn != path.read_text(encoding="utf-8"):
        sys.exit("docs/reference/benchmarks.svg is out of date: run python3 scripts/chart.py")


if __name__ == "__main__":
    main()
