"""Finds the candidates, and the problem of each."""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..._base.errors import InvalidArgumentError

PathLike = str | os.PathLike[str]
Candidates = PathLike | Iterable[PathLike] | Mapping[str, str]


class Source(NamedTuple):
    name: str
    code: bytes  # Python decodes it, as it does any file of source.


class Entry(NamedTuple):
    problem: Source
    candidate: Source


def find_entries(problem: PathLike, candidates: Candidates) -> list[Entry]:
    path = None if isinstance(problem, str) and "\n" in problem else Path(problem)
    if path is not None and path.is_dir():
        problem_of = _by_number(path)
        return [Entry(problem_of(each.name), each) for each in _candidates(candidates, None)]
    only = _text("problem", problem) if path is None else _read(path, path.name)
    return [Entry(only, each) for each in _candidates(candidates, path)]


def _text(name: object, text: object) -> Source:
    if not isinstance(name, str) or not isinstance(text, str):
        raise InvalidArgumentError(
            "a mapping of candidates takes each name to its source, both as str, but it takes "
            f"{name!r} to a {type(text).__name__}"
        )
    return Source(name, text.encode(errors="backslashreplace"))


def _read(path: Path, name: str) -> Source:
    try:
        return Source(name, path.read_bytes())
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None


def _candidates(given: Candidates, problem: Path | None) -> list[Source]:
    if isinstance(given, Mapping):
        return [_text(name, text) for name, text in given.items()]
    found: dict[str, Path] = {}
    for each in [given] if isinstance(given, str | os.PathLike) else given:
        if "\n" in os.fspath(each):
            raise InvalidArgumentError("give candidates' source in a mapping, as {name: source}")
        for path in _files_in(Path(each), problem) if Path(each).is_dir() else [Path(each)]:
            found.setdefault(os.path.abspath(path), path)
    uses = collections.Counter(path.name for path in found.values())
    return [_read(p, p.name if uses[p.name] == 1 else str(p)) for p in found.values()]


def _files_in(folder: Path, problem: Path | None) -> list[Path]:
    files = [
        path
        for path in sorted(folder.glob("*.py"))
        if path.is_file()
        and not path.name.startswith((".", "__"))
        and not (problem and path.samefile(problem))
    ]
    if not files:
        raise InvalidArgumentError(f"{folder} holds no candidate: no file ends in .py")
    return files


def _by_number(folder: Path) -> Callable[[str], Source]:
    """Pairs files as KernelBench names them: level1/19_ReLU.py is the problem of
    level_1_problem_19_sample_0_kernel.py. `folder` holds the levels, or is one."""
    known: dict[Path, Source] = {}
    own_level = re.fullmatch(r"level(\d+)", folder.resolve().name)

    def problem_of(candidate: str) -> Source:
        named = re.search(r"level_(\d+)_problem_(\d+)", Path(candidate).name)
        if named is None:
            raise InvalidArgumentError(
                f"the name {candidate} does not tell which problem of {folder} it is for: name it "
                "like level_1_problem_19_sample_0_kernel.py, or give the problem's own file"
            )
        level, number = map(int, named.groups())
        home = folder / f"level{level}"
        if own_level and int(own_level[1]) == level:
            home = folder
        paths = sorted(home.glob(f"{number}_*.py"))
        if len(paths) != 1:
            raise InvalidArgumentError(
                f"{candidate} needs one problem {home}/{number}_*.py, but there are {len(paths)}"
            )
        if paths[0] not in known:
            known[paths[0]] = _read(paths[0], f"level{level}/{paths[0].name}")
        return known[paths[0]]

    return problem_of
