"""Writes a response, whole or as the chunks of a stream."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from typing import Any

from ... import _core
from ..model import SHORT_DTYPES, LanguageModel
from ..streams import Piece
from .requests import CompletionRequest

Json = dict[str, Any]

_IMPOSSIBLE = -9999.0  # JSON has no infinity, and OpenAI sends this in its place.


def _finite(logprob: float) -> float:
    return _IMPOSSIBLE if logprob == float("-inf") else logprob


def short_dtype(model: LanguageModel) -> str:
    return next(name for name, dtype in SHORT_DTYPES.items() if dtype == model.info.dtype)


class ResponseWriter:
    """`prompts` has the tokens of each choice's prompt."""

    def __init__(
        self,
        model: LanguageModel,
        name: str,
        request: CompletionRequest,
        prompts: Sequence[list[int]],
    ) -> None:
        self._model = model
        self._request = request
        self._prompts = prompts
        self._started: set[int] = set()
        self._characters = [0] * len(prompts)  # Of each choice so far.
        self._generated = 0
        self._head = {
            "id": ("chatcmpl-" if request.is_chat else "cmpl-") + secrets.token_hex(12),
            "created": int(time.time()),
            "model": name,
            "system_fingerprint": f"outlive-{_core.version}",
            "numerics": model.info.numerics,
            "dtype": short_dtype(model),
            "context": model.info.context,
            "seed": request.seed,
        }

    def whole(self, answers: Sequence[Piece]) -> Json:
        choices = [self._choice(index, each, "message") for index, each in enumerate(answers)]
        kind = "chat.completion" if self._request.is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices, "usage": self._usage()}

    def chunk(self, index: int, piece: Piece) -> Json:
        chunk = self._chunk_with([self._choice(index, piece, "delta")])
        return chunk | {"usage": None} if self._request.usage_in_stream else chunk

    def usage_chunk(self) -> Json:
        return self._chunk_with([]) | {"usage": self._usage()}

    def _chunk_with(self, choices: list[Json]) -> Json:
        kind = "chat.completion.chunk" if self._request.is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices}

    def _usage(self) -> Json:
        read = sum(map(len, self._prompts[:: self._request.n]))
        return {
            "prompt_tokens": read,
            "completion_tokens": self._generated,
            "total_tokens": read + self._generated,
        }

    def _choice(self, index: int, piece: Piece, key: str) -> Json:
        request, is_first = self._request, index not in self._started
        self._started.add(index)
        self._generated += len(piece.tokens)
        choice: Json = {"index": index, "logprobs": None, "finish_reason": piece.finish}
        if request.is_chat:
            choice[key] = ({"role": "assistant"} if is_first else {}) | {"content": piece.text}
        else:
            choice["text"] = piece.text
        if request.logprobs and request.is_chat:
            choice["logprobs"] = {"content": self._chat_logprobs(piece)}
        elif request.logprobs:
            choice["logprobs"] = self._completion_logprobs(index, piece)
        if request.token_ids:
            choice["token_ids"] = piece.tokens
            if is_first:
                choice["prompt_token_ids"] = self._prompts[index]
        return choice

    def _name(self, token: int) -> str:
        return self._model.token_bytes(token).decode(errors="backslashreplace")

    def _chat_logprobs(self, piece: Piece) -> list[Json]:
        def entry(token: int, logprob: float) -> Json:
            spelling = list(self._model.token_bytes(token))
            return {"token": self._name(token), "logprob": _finite(logprob), "bytes": spelling}

        return [
            entry(token, logprob) | {"top_logprobs": [entry(*other) for other in others]}
            for token, logprob, others in zip(
                piece.tokens, piece.logprobs, piece.alternatives, strict=True
            )
        ]

    def _completion_logprobs(self, index: int, piece: Piece) -> Json:
        offsets = []
        for token in piece.tokens:
            offsets.append(self._characters[index])
            # Each byte of UTF-8 starts a character, unless its first two bits are 10.
            self._characters[index] += sum(x >> 6 != 2 for x in self._model.token_bytes(token))

        def by_name(others: list[tuple[int, float]]) -> Json:
            named: Json = {}
            for token, logprob in others:
                named.setdefault(self._name(token), _finite(logprob))
            return named

        return {
            "tokens": list(map(self._name, piece.tokens)),
            "token_logprobs": list(map(_finite, piece.logprobs)),
            "top_logprobs": list(map(by_name, piece.alternatives)),
            "text_offset": offsets,
        }
