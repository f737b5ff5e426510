"""What a request may say besides its prompt."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .._base.errors import InvalidArgumentError
from .prompts import token_ids
from .tokenizer import require_unicode

MOST_STOPS = 16
LONGEST_STOP = 256


class Settings(TypedDict, total=False):
    """None stands for the default."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    repetition_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    stop_tokens: Sequence[int] | None
    ignore_end: bool | None
    alternatives: int | None
    template_flags: Mapping[str, bool] | None


_WHOLE = ("max_tokens", "top_k", "seed", "alternatives")
_REAL = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "repetition_penalty")


def for_engine(settings: Settings) -> dict[str, Any]:
    """With an entry for each setting. This checks their types, and the engine their ranges."""
    given: dict[str, Any] = dict.fromkeys(Settings.__annotations__)
    if unknown := sorted(settings.keys() - given.keys()):
        raise InvalidArgumentError(f"{unknown[0]!r} is none of the settings {', '.join(given)}")
    given.update(settings)
    for name in _WHOLE + _REAL:
        if given[name] is not None:
            given[name] = _number(name, given[name])
    if given["stop_tokens"] is not None:
        given["stop_tokens"] = token_ids(given["stop_tokens"], "stop_tokens")
    if not isinstance(given["ignore_end"], bool | None):
        raise InvalidArgumentError("ignore_end must be true or false")
    return given


def _number(name: str, value: Any) -> float:
    whole = name in _WHOLE
    if isinstance(value, bool) or not isinstance(
        value, numbers.Integral if whole else numbers.Real
    ):
        raise InvalidArgumentError(f"{name} must be a {'whole ' if whole else ''}number")
    number: Any = value
    if not -(2**63) <= number < 2 ** (64 if name == "seed" else 63):
        raise InvalidArgumentError(f"{name} is out of range")
    return int(number) % 2**64 if name == "seed" else int(number) if whole else float(number)


def stop_strings(settings: Settings) -> list[str]:
    given = settings.get("stop")
    stops = [given] if isinstance(given, str) else () if given is None else given
    if (
        not isinstance(stops, Sequence)
        or len(stops) > MOST_STOPS
        or not all(isinstance(each, str) and 0 < len(each) <= LONGEST_STOP for each in stops)
    ):
        raise InvalidArgumentError(
            f"stop must be up to {MOST_STOPS} strings of 1 to {LONGEST_STOP} characters"
        )
    for each in stops:
        require_unicode(each, "a stop string")
    return list(stops)
