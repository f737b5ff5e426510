"""Runs clang-tidy on the files named, with the compile commands of build/release.

Most of its time goes into parsing the standard library, so files with the same flags are joined and
checked as one. Joining may cause a complaint, so a file that draws one is checked again by itself,
and a batch that does not compile is halved.
"""

import bisect
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = [str(ROOT / "build/tools/bin/clang-tidy"), "--quiet"]
BATCH = 40

COMPLAINT = re.compile(r"^((\S+):(\d+):\d+: error: .*)", re.MULTILINE)
INCLUDED = re.compile(r'^#include "(.*)"', re.MULTILINE)
PRIVATE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DEFINED = re.compile(
    r"^(?!using \w+::|template )\w[^(={;:\n]*?(?:::[^(={;:\n]*?)*\b(\w+) ?(?:[(={;[]|final|: )",
    re.M,
)

Flags = tuple[str, ...]


def flags_by_file() -> dict[Path, Flags]:
    """Without g++'s precompiled headers. A unity file stands for the files that it includes."""
    found: dict[Path, Flags] = {}
    for entry in json.loads((ROOT / "build/release/compile_commands.json").read_text()):
        unwanted = r" -fpch-preprocess| -include \S*cmake_pch.hxx| -o \S+ -c .*"
        flags = tuple(shlex.split(re.sub(unwanted, "", entry["command"]))[1:])
        file = Path(entry["file"])
        included = INCLUDED.findall(file.read_text()) if file.parent.name == "Unity" else [file]
        for each in included:
            found.setdefault(Path(each), flags)
    return found


def batches_of(files: list[Path]) -> list[list[Path]]:
    """Two files that define one private name are kept apart."""
    batches: list[tuple[list[Path], set[str]]] = []
    for file in files:
        text = file.read_text()
        names = set(DEFINED.findall("".join(PRIVATE.findall(text)))) - {"TEST", "TEST_P"}
        names |= set(re.findall(r"^int (main)\(", text, re.MULTILINE))
        for batch, taken in batches:
            if len(batch) < BATCH and not names & taken:
                batch.append(file)
                taken.update(names)
                break
        else:
            batches.append(([file], names))
    return [batch for batch, _ in batches]


def settings_of(file: Path) -> Path:
    """The nearest folder with a .clang-tidy."""
    return next(folder for folder in file.parents if (folder / ".clang-tidy").exists())


def complaints(files: list[Path], flags: Flags) -> str:
    folders = {f"-iquote{file.parent}" for file in files}
    # The joined file seems to lie beside its parts, so that their folder's settings apply.
    beside = settings_of(files[0]) / "joined.cpp"
    with tempfile.TemporaryDirectory() as scratch:
        joined, overlay = Path(scratch, "joined.cpp"), Path(scratch, "overlay.json")
        joined.write_text("".join(file.read_text() for file in files))
        entry = {"name": str(beside), "type": "file", "external-contents": str(joined)}
        overlay.write_text(
            json.dumps({"version": 0, "use-external-names": False, "roots": [entry]})
        )
        together = [
            str(beside),
            f"--vfsoverlay={overlay}",
            "--checks=-readability-duplicate-include",
            "--extra-arg=-Wno-shadow",
        ]
        command = [*TIDY, *(together if files[1:] else map(str, files)), "--", *flags, *folders]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    if not files[1:]:
        return f"{done.stdout}{done.stderr}{files[0]} failed\n"
    found = COMPLAINT.findall(done.stdout)
    if not found or "[clang-diagnostic-error]" in done.stdout:
        half = len(files) // 2
        return complaints(files[:half], flags) + complaints(files[half:], flags)
    ends = list(itertools.accumulate(file.read_text().count("\n") for file in files))
    own = {bisect.bisect_left(ends, int(line)) for _, path, line in found if path == str(beside)}
    of_headers = "".join(f"{whole}\n" for whole, path, _ in found if path != str(beside))
    return of_headers + "".join(complaints([files[index]], flags) for index in sorted(own))


def main() -> None:
    flags = flags_by_file()
    groups: dict[tuple[Flags, Path], list[Path]] = defaultdict(list)
    for name in sys.argv[1:]:
        file = Path(name).resolve()
        # A file that this build leaves out takes the flags of the nearest that it has.
        nearest = max(flags, key=lambda other: len(os.path.commonprefix([str(file), str(other)])))
        groups[flags[nearest], settings_of(file)].append(file)
    work = [(batch, own) for (own, _), files in groups.items() for batch in batches_of(files)]
    work.sort(key=lambda each: -len(each[0]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda each: complaints(*each), work))
    sys.exit(report or None)


if __name__ == "__main__":
    main()
