"""The file of verdicts, from which a run is resumed."""

from __future__ import annotations

import fcntl
import json
import os

from ..._base.errors import InvalidArgumentError
from .sources import PathLike
from .verdict import Verdict

_OPENING = b'{"candidate": '


class Results:
    """A file of JSON lines that only grows, apart from a last line that was left unfinished."""

    def __init__(self, path: PathLike) -> None:
        self._path = os.fspath(path)
        self._known: dict[tuple[str, str], Verdict] = {}
        try:
            self._file = open(path, "a+b")  # noqa: SIM115
        except OSError as error:
            raise InvalidArgumentError(f"cannot write {self._path}: {error.strerror}") from None
        try:
            if os.path.isfile(path):
                self._resume()
        except BaseException:
            self.close()
            raise

    def _resume(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidArgumentError(
                f"another run is writing {self._path}: wait for it, or choose another file"
            ) from None
        self._file.seek(0)
        line = b"\n"
        for number, line in enumerate(self._file, 1):
            if not line.strip():
                continue
            try:
                verdict = Verdict(**json.loads(line))
                self._known[verdict.candidate, verdict.digest] = verdict
            except (ValueError, TypeError):
                if not line.endswith(b"\n") and _OPENING.startswith(line[: len(_OPENING)]):
                    self._file.truncate(self._file.tell() - len(line))
                    return
                raise InvalidArgumentError(
                    f"line {number} of {self._path} is not a verdict: mend it, or choose another "
                    "file for the output"
                ) from None
        if not line.endswith(b"\n"):
            self._file.write(b"\n")

    def find(self, candidate: str, digest: str) -> Verdict | None:
        return self._known.get((candidate, digest))

    def add(self, verdict: Verdict) -> None:
        self._file.write(verdict.json().encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()
