#!/usr/bin/env python3
"""Checks that the folders of src/ and the packages of python/outlive depend one way.

It prints each include or import that points to a later layer, and each cycle of Python modules.
An import inside a function counts. One under TYPE_CHECKING does not, since it never runs.

Usage: layers.py [ROOT]
"""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

# The lowest comes first.
FOLDERS = (
    "math", "core", "os", "actor", "autodiff", "codegen", "command", "toolchain", "backend",
    "worker", "device", "plan", "io", "nn", "service", "llm", "cli",
)  # fmt: skip
PACKAGES = (
    "_base", "_device", "_spaces", "_arrays", "_tracing", "linalg", "fft", "sparse", "random",
    "_attention", "dnn", "_distributed", "nn", "_torch", "_serving", "_llm", "_command", "__main__",
    "__init__",
)  # fmt: skip

# An entry point has the place of the latest folder that it may include.
ENTRY_POINTS = {"worker/main": "service"}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def points_up(order: Sequence[str], own: str, other: str) -> bool:
    return own in order and other in order and order.index(other) > order.index(own)


def unplaced(order: Sequence[str], names: set[str], root: str) -> Iterator[str]:
    for name in sorted(names - set(order)):
        yield f"{root}/{name} has no place in the order of scripts/layers.py"


def check_cpp(root: Path) -> Iterator[str]:
    src = root / "src"
    files = sorted(path for path in src.glob("*/**/*") if path.is_file())
    yield from unplaced(FOLDERS, {path.relative_to(src).parts[0] for path in files}, "src")
    for path in files:
        parts = path.relative_to(src).parts
        own = ENTRY_POINTS.get("/".join(parts[:2]), parts[0])
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            beside = (path.parent / include[1]).resolve()
            is_relative = beside.is_file() and beside.is_relative_to(src)
            other = (beside.relative_to(src) if is_relative else Path(include[1])).parts[0]
            if points_up(FOLDERS, own, other):
                yield f"{path.relative_to(root)}:{number}: {parts[0]} includes the later {other}"


def imports_in(nodes: Sequence[ast.AST]) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            yield from imports_in(node.orelse)
        else:
            yield from imports_in(list(ast.iter_child_nodes(node)))


def files_imported(node: ast.Import | ast.ImportFrom, path: Path, package: Path) -> Iterator[Path]:
    """For each name, the module that it is, or else the one that it is taken from."""
    start = package.parent
    prefix: list[str] = []
    if isinstance(node, ast.ImportFrom):
        start = path.parents[node.level - 1] if node.level else start
        prefix = node.module.split(".") if node.module else []
    for alias in node.names:
        named = start.joinpath(*prefix, *alias.name.split("."))
        if named == package / "_core":  # The extension lies below everything.
            continue
        for module in (named, named.parent):
            candidates = (module / "__init__.py", module.parent / f"{module.name}.py")
            found = next((each for each in candidates if each.is_file()), None)
            if found is not None and found.is_relative_to(package):
                yield found
                break


def check_python(root: Path) -> Iterator[str]:
    package = root / "python/outlive"
    layer = {
        path: path.relative_to(package).parts[0].removesuffix(".py")
        for path in sorted(package.rglob("*.py"))
    }
    yield from unplaced(PACKAGES, set(layer.values()), "python/outlive")
    graph: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    for path, own in layer.items():
        for node in imports_in(ast.parse(path.read_text()).body):
            for other in sorted(set(files_imported(node, path, package))):
                if points_up(PACKAGES, own, layer[other]):
                    where = f"{path.relative_to(root)}:{node.lineno}"
                    yield f"{where}: {own} imports from the later {layer[other]}"
                else:
                    graph.add(path, other)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        cycle = (str(path.relative_to(package)) for path in reversed(error.args[1]))
        yield f"python/outlive has a cycle of imports: {' -> '.join(cycle)}"


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]).resolve()
    findings = [*check_cpp(root), *check_python(root)]
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
