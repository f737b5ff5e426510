"""Turns whatever a user gives as a prompt into tokens."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from .._base.errors import InvalidArgumentError
from .chat import ChatTemplate, Message
from .tokenizer import Tokenizer, require_unicode

Prompt: TypeAlias = str | Sequence[int] | Sequence[Message]


def is_chat(prompt: Any) -> bool:
    return not isinstance(prompt, str) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def token_ids(tokens: Any, what: str) -> list[int]:
    try:
        kinds = set(map(type, tokens))
        if isinstance(tokens, str | bytes | Mapping) or bool in kinds:
            raise TypeError
        ids = list(tokens if kinds == {int} else map(operator.index, tokens))
    except TypeError:
        raise InvalidArgumentError(f"{what} must be a list of token ids") from None
    if ids and not 0 <= min(ids) <= max(ids) < 2**31:
        raise InvalidArgumentError(f"{what} has a number that is no token of the model's")
    return ids


class Prompter:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer(folder)
        self.template = ChatTemplate(folder, self.tokenizer)
        # The choices of one request have one prompt, which may be long.
        self._encode = functools.lru_cache(maxsize=8)(self.tokenizer.encode)

    def tokens(self, prompt: Prompt, context: int, flags: Mapping[str, bool]) -> list[int]:
        """A text that could not fit `context` is refused before it is tokenized."""
        given: Any = prompt
        if not hasattr(given, "__len__") or isinstance(given, Mapping):
            raise InvalidArgumentError("a prompt is a string, a list of tokens or one of messages")
        if is_chat(given):
            return self._encoded(self.template.render(given, flags), context, framed=False)
        if flags:
            raise InvalidArgumentError("template_flags are for messages, and not for a prompt")
        if not isinstance(given, str):
            return token_ids(given, "a prompt that is no string")
        require_unicode(given, "the prompt")
        # An empty prompt stands for the start of a text.
        start = self.template.tokens.get("bos_token", "")
        return self._encoded(given, context, framed=True) or self.tokenizer.encode(start)

    def _encoded(self, text: str, context: int, framed: bool) -> list[int]:
        if len(text) > context * self.tokenizer.longest:
            raise InvalidArgumentError(
                f"the prompt has {len(text)} characters, but the context holds {context} tokens"
            )
        return list(self._encode(text, framed=framed))
