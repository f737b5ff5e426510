"""Draws the ratios in the benchmarks' tables, for figures.py."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

# These rows ran on no GPU, or have Outlive itself as their baseline.
LEFT_OUT = re.compile("cpu/|observed/|exact$|cached_token/")

WIDTH = 870
LEFT = 340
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
