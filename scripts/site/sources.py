"""Lays out the site's sources in WORK/source: sources.py WORK

The README is the front page, and its table of pages is the site's navigation. Files keep their
places in the checkout, so the links that work there work here too.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import cpp_pages
import python_pages

ROOT = Path(__file__).resolve().parents[2]
LINK = re.compile(r"(?<=\]\()[\w./-]*\w(?=[#)])")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def relinked(page: Path, source: Path) -> str:
    """Points links to headers at their reference, and brings along the other files it links."""

    def relink(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if target.is_relative_to(cpp_pages.INCLUDE):
            return os.path.relpath(ROOT / f"cpp/{cpp_pages.page_of(target)}.rst", page.parent)
        if target.suffix != ".md":
            copy = source / target.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(target, copy)
        return link[0]

    return LINK.sub(relink, page.read_text(encoding="utf-8"))


def navigation(caption: str, pages: Iterable[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""])


def write_reference(folder: Path, title: str, pages: dict[str, str]) -> None:
    for name, text in pages.items():
        write(folder / f"{name}.rst", text)
    listed = "\n".join(["```{toctree}", ":maxdepth: 1", *pages, "```"])
    write(folder / "index.md", f"# {title}\n\n{listed}\n")


def main(work: Path) -> None:
    source = work / "source"
    python, lacking = python_pages.pages()
    cpp_pages.simplify(work / "xml")
    declarations = cpp_pages.compounds(work / "xml")
    lacking += cpp_pages.undocumented(declarations)
    if lacking:
        sys.exit("These are public, and have no comment:\n  " + "\n  ".join(lacking))
    write_reference(source / "python", "Python API", python)
    write_reference(source / "cpp", "C++ API", cpp_pages.pages(declarations))

    readme = ROOT / "README.md"
    for page in {*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")} - {readme}:
        write(source / page.relative_to(ROOT), relinked(page, source))

    front = relinked(readme, source)
    for part, links in re.findall(r"^\| ([^|]+) \| (\[.*) \|$", front, re.MULTILINE):
        if part == "Internals":
            front += navigation("API reference", ["python/index", "cpp/index"])
        front += navigation(part, LINK.findall(links))
    write(source / "index.md", front)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
