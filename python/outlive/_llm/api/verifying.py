"""Computes a saved response again, and compares the two."""

from __future__ import annotations

import dataclasses
import json
import operator
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..._base.errors import InvalidArgumentError, InvalidDataError
from ..folder import read_object
from ..model import SHORT_DTYPES, LanguageModel
from ..prompts import Prompt
from ..settings import Settings
from ..streams import Completion, joined
from .requests import CompletionRequest, parse
from .responses import Json, ResponseWriter

EXACT = ("exact", "exact_tensor_core")


@dataclasses.dataclass(frozen=True)
class Exchange:
    """A request with the seed of its response, and that response's choices in order."""

    request: CompletionRequest
    choices: list[Json]
    numerics: Any
    dtype: str
    context: int
    """The server's, which limits an answer that has no `max_tokens`."""

    def context_needed(self) -> int | None:
        """Only the token ids tell, and the server's may take more memory than this machine has."""
        try:
            longest = max(len(x["prompt_token_ids"]) + len(x["token_ids"]) for x in self.choices)
        except (KeyError, TypeError):
            return None
        return min(max(longest + 1, 2), self.context)


def read_exchange(path: Path) -> Exchange:
    """The file is {"request": ..., "response": ...}. A streamed response is a list of chunks."""
    saved = read_object(path)
    try:
        given, response = saved["request"], saved["response"]
        chunks = response if isinstance(response, list) else [response]
        seed, numerics, dtype = (chunks[0][name] for name in ("seed", "numerics", "dtype"))
        request = parse({**given, "seed": seed}, "messages" in given)
        choices, context = _merged_choices(chunks), operator.index(chunks[0]["context"])
        if given.get("seed") not in (None, seed):
            raise InvalidArgumentError("the request and the response differ in their seeds")
        if dtype not in SHORT_DTYPES:
            raise InvalidArgumentError(f"the response's dtype is {dtype!r}")
        if [each["index"] for each in choices] != list(range(len(request.choices()))):
            raise InvalidArgumentError("the response does not have the choices that were asked for")
    except InvalidArgumentError as error:
        raise InvalidDataError(f"{path}: {error}") from None
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InvalidDataError(
            f'{path}: it is not {{"request": ..., "response": ...}} with a response of '
            f"outlive serve: {cause}"
        ) from None
    if numerics not in EXACT:
        raise InvalidArgumentError(
            f"{path}: the response was computed in {numerics!r}, whose bits no other run need "
            f"give. Only {' and '.join(EXACT)} can be verified"
        )
    return Exchange(request, choices, numerics, dtype, context)


def _merged_choices(chunks: list[Json]) -> list[Json]:
    by_index: dict[int, Json] = {}
    for chunk in chunks:
        for choice in chunk["choices"]:
            named = {"message" if name == "delta" else name: x for name, x in choice.items()}
            by_index[choice["index"]] = _merged(by_index.get(choice["index"]), named)
    return [by_index[index] for index in sorted(by_index)]


def _merged(old: Any, new: Any) -> Any:
    """Strings and lists go on from one chunk to the next."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    if isinstance(old, str | list) and new is not None:
        return old + new
    return old if new is None else new


@dataclasses.dataclass(frozen=True)
class Verdict:
    tokens: int
    logprobs: int
    """How many of these were compared, alternatives included."""
    differences: list[str]
    """The first in each field of each choice."""


def verify(exchange: Exchange, model: LanguageModel, progress: Callable[[int], object]) -> Verdict:
    request = exchange.request
    answers = [
        _again(model, prompt, settings, saved.get("token_ids"), exchange.context, progress)
        for (prompt, settings), saved in zip(request.choices(), exchange.choices, strict=True)
    ]
    writer = ResponseWriter(model, "", request, [each.prompt for each in answers])
    differences = [
        difference
        for saved, own in zip(exchange.choices, writer.whole(answers)["choices"], strict=True)
        for name in own
        for difference in _first(
            _differences(f"choices[{own['index']}].{name}", saved.get(name), own[name])
        )
    ]
    tokens = sum(len(each.tokens) for each in answers)
    others = sum(len(of_token) for each in answers for of_token in each.alternatives)
    return Verdict(tokens, tokens + others if request.logprobs else 0, differences)


def _again(
    model: LanguageModel,
    prompt: Prompt,
    settings: Settings,
    tokens: list[int] | None,
    context: int,
    progress: Callable[[int], object],
) -> Completion:
    """Without its token ids, an answer has to be generated one token at a time."""
    read = len(model.encode(prompt, settings.get("template_flags")))
    most = min(settings.get("max_tokens") or context - read, model.info.context - read)
    settings = {**settings, "max_tokens": max(most, 1)}
    stream = (
        model.replay(prompt, tokens, **settings) if tokens else model.stream(prompt, **settings)
    )
    with stream:
        pieces = []
        for piece in stream:
            pieces.append(piece)
            progress(len(piece.tokens))
        return Completion(
            **vars(joined(pieces)), prompt=stream.prompt, seed=stream.seed, numerics=stream.numerics
        )


def _first(differences: Iterator[str]) -> list[str]:
    found = next(differences, None)
    return [] if found is None else [found]


def _differences(path: str, saved: Any, own: Any) -> Iterator[str]:
    """A client may add fields of its own, so only ours are compared."""
    if isinstance(own, dict) and isinstance(saved, dict):
        for name, value in own.items():
            yield from _differences(f"{path}.{ascii(name)[1:-1]}", saved.get(name), value)
    elif isinstance(own, list) and isinstance(saved, list):
        for index, (theirs, ours) in enumerate(zip(saved, own, strict=False)):
            yield from _differences(f"{path}[{index}]", theirs, ours)
        if len(saved) != len(own):
            yield f"{path} has {len(saved)} elements, but {len(own)} were computed"
    elif isinstance(own, str) and isinstance(saved, str) and saved != own:
        start = max(len(os.path.commonprefix([saved, own])) - 20, 0)
        yield f"{path} has {_brief(saved[start:])}, but {_brief(own[start:])} was computed"
    elif saved != own:
        yield f"{path} is {_brief(saved)}, but {_brief(own)} was computed"


def _brief(value: object) -> str:
    shown = json.dumps(value)
    return shown if len(shown) <= 80 else shown[:77] + "..."
