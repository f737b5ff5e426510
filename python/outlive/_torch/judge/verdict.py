"""What the judge says of a candidate, and the rules that it goes by."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from pathlib import Path
from typing import Literal

from ..._base.errors import InvalidArgumentError

Kind = Literal["right", "wrong", "compile_error", "fault", "timeout"]


@dataclasses.dataclass(frozen=True)
class Verdict:
    """It holds what the judge says of one candidate."""

    candidate: str
    problem: str
    verdict: Kind
    detail: str = ""
    """Why it is not right, or what casts doubt on its being so."""
    us: float | None = None
    """The median time of a right candidate's runs, in microseconds."""
    reference_us: float | None = None
    speedup: float | None = None
    digest: str = ""
    """A hash of both sources, the rules and the device, by which a run is resumed."""
    printed: str = dataclasses.field(default="", repr=False, compare=False)
    """What it wrote to its standard output and error. The JSON leaves this out."""

    def json(self) -> str:
        """Returns it as one line of JSON, without the fields that have no value."""
        fields = dataclasses.asdict(self) | {"printed": ""}
        return json.dumps({key: value for key, value in fields.items() if value not in (None, "")})


@dataclasses.dataclass(frozen=True)
class Rules:
    rtol: float | None = None
    atol: float | None = None
    runs: int = 9
    run_limit: float = 30.0
    compile_limit: float = 600.0

    def __post_init__(self) -> None:
        for name in ("rtol", "atol"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise InvalidArgumentError(f"{name} must be a number from 0 up, not {value!r}")
        for name in ("run_limit", "compile_limit"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and value > 0):
                raise InvalidArgumentError(f"{name} must be more than 0 seconds, not {value!r}")
        if not (isinstance(self.runs, int) and self.runs >= 1):
            raise InvalidArgumentError(f"runs must be a whole number from 1 up, not {self.runs!r}")


class Rejected(Exception):
    """The candidate is not right."""

    def __init__(self, verdict: Kind, detail: str) -> None:
        super().__init__(verdict, detail)
        self.verdict: Kind = verdict
        self.detail = detail


class Crowded(Exception):
    """Memory ran out, for which another candidate may be to blame."""


class BadProblem(Exception):
    """The problem cannot be used, so none of its candidates gets a verdict."""


class Stopped(Exception):
    """The run has been interrupted."""


def without_our_frames(text: str) -> str:
    """Takes Outlive's own frames out of the tracebacks and stacks in `text`."""
    package = re.escape(str(Path(__file__).parents[2]))
    frame = rf'^  File "(?:{package}/|<string>").*\n?(?:    .*\n?)*'
    return re.sub(rf"{frame}|^Extension modules: .*", "", text, flags=re.MULTILINE).strip()


def shortened(text: str, limit: int = 8000) -> str:
    """Keeps both ends, since a compiler's cause comes first and a traceback's last."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"
