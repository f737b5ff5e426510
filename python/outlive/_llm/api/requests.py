"""Reads the body of a request for a completion. What we do not honour is refused."""

from __future__ import annotations

import secrets
from dataclasses import dataclass
from typing import Any, cast

from ..._base.errors import InvalidArgumentError
from ..chat import Message
from ..prompts import Prompt
from ..settings import Settings

MOST_CHOICES = 128

# These are accepted only with a value that asks for nothing.
_NEUTRAL: dict[str, list[object]] = {
    "logit_bias": [{}],
    "store": [False],
    "tools": [[]],
    "tool_choice": ["none"],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "echo": [False],
    "best_of": [1],
    "suffix": [""],
}


class ParameterError(InvalidArgumentError):
    def __init__(self, parameter: str | None, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


@dataclass(frozen=True)
class CompletionRequest:
    is_chat: bool
    model: str | None
    prompts: list[Prompt]
    n: int
    seed: int
    settings: Settings
    """Without the seed."""
    logprobs: bool
    token_ids: bool
    stream: bool
    usage_in_stream: bool
    user: str | None

    def choices(self) -> list[tuple[Prompt, Settings]]:
        """Choice i of each prompt is what that prompt alone gives with the seed plus i."""
        return [
            (prompt, {**self.settings, "seed": (self.seed + i) % 2**64})
            for prompt in self.prompts
            for i in range(self.n)
        ]


class _Fields:
    """A JSON object whose fields are taken out one by one. Null counts as absent."""

    def __init__(self, given: object, path: str = "") -> None:
        if not isinstance(given, dict):
            raise ParameterError(path or None, f"{path or 'the body'} must be a JSON object")
        self._left = {name: value for name, value in given.items() if value is not None}
        self._prefix = path and f"{path}."

    def refuse(self, name: str, why: str) -> ParameterError:
        shown = self._prefix + ascii(name[:100])[1:-1]
        return ParameterError(shown, f"{shown} {why}")

    def take(self, name: str, kinds: tuple[type, ...], wanted: str, required: bool = False) -> Any:
        value = self._left.pop(name, None)
        if value is None and required:
            raise self.refuse(name, "is required")
        if value is not None and type(value) not in kinds:
            raise self.refuse(name, f"must be {wanted}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.take(name, (bool,), "true or false"))

    def whole(self, name: str, least: int, most: int) -> int | None:
        # Some languages have one kind of number, and write 16 as 16.0. A larger one may be rounded.
        given = self._left.get(name)
        if isinstance(given, float) and given.is_integer() and abs(given) < 2**53:
            self._left[name] = int(given)
        return cast("int | None", self._within(name, (int,), "a whole number", least, most))

    def number(self, name: str, least: float, most: float) -> float | None:
        return self._within(name, (int, float), "a number", least, most)

    def _within(
        self, name: str, kinds: tuple[type, ...], kind: str, least: float, most: float
    ) -> float | None:
        wanted = f"{kind} from {least} to {most}"
        value: float | None = self.take(name, kinds, wanted)
        if value is not None and not least <= value <= most:
            raise self.refuse(name, f"must be {wanted}")
        return value

    def finish(self, neutral: dict[str, list[object]] | None = None) -> None:
        for name, value in self._left.items():
            if value not in (neutral or {}).get(name, ()):
                raise self.refuse(name, "is not supported, and this server ignores nothing")


def parse(body: object, is_chat: bool) -> CompletionRequest:
    """A request with no seed is given one."""
    fields = _Fields(body)
    settings = _settings(fields)
    prompts, logprobs = (_chat if is_chat else _completion)(fields, settings)
    n = fields.whole("n", 1, MOST_CHOICES) or 1
    if n * len(prompts) > MOST_CHOICES:
        raise fields.refuse("n", f"times the number of prompts must be at most {MOST_CHOICES}")
    seed = fields.whole("seed", -(2**63), 2**64 - 1)
    stream = fields.flag("stream")
    options = fields.take("stream_options", (dict,), "an object")
    if options is not None and not stream:
        raise fields.refuse("stream_options", "needs stream to be true")
    stream_options = _Fields(options or {}, "stream_options")
    request = CompletionRequest(
        is_chat=is_chat,
        model=fields.take("model", (str,), "a string"),
        prompts=prompts,
        n=n,
        seed=secrets.randbits(53) if seed is None else seed,  # JavaScript keeps so many bits.
        settings=settings,
        logprobs=logprobs,
        token_ids=fields.flag("return_token_ids"),
        stream=stream,
        usage_in_stream=stream_options.flag("include_usage"),
        user=fields.take("user", (str,), "a string"),
    )
    stream_options.finish({"include_obfuscation": [False]})
    fields.finish(_NEUTRAL)
    return request


def _settings(fields: _Fields) -> Settings:
    return {
        "max_tokens": fields.whole("max_tokens", 1, 2**31),
        "temperature": fields.number("temperature", 0, 2),
        "top_p": fields.number("top_p", 0, 1),
        "top_k": max(fields.whole("top_k", -1, 2**31) or 0, 0),  # Other servers use -1 for all.
        "presence_penalty": fields.number("presence_penalty", -2, 2),
        "frequency_penalty": fields.number("frequency_penalty", -2, 2),
        "repetition_penalty": fields.number("repetition_penalty", 0.01, 100),
        "stop": fields.take("stop", (str, list), "a string or a list of those"),
        "stop_tokens": fields.take("stop_token_ids", (list,), "a list of token ids"),
        "ignore_end": fields.flag("ignore_eos"),
    }


def _completion(fields: _Fields, settings: Settings) -> tuple[list[Prompt], bool]:
    wanted = "a string, a list of token ids, or a list of either"
    given = fields.take("prompt", (str, list), wanted, required=True)
    prompts = [given] if isinstance(given, str) or not given or type(given[0]) is int else given
    for each in prompts:
        if not isinstance(each, str | list) or (each and isinstance(each[0], dict)):
            raise fields.refuse("prompt", f"must be {wanted}")
    settings["max_tokens"] = settings["max_tokens"] or 16
    settings["alternatives"] = fields.whole("logprobs", 0, 20)
    return prompts, settings["alternatives"] is not None


def _chat(fields: _Fields, settings: Settings) -> tuple[list[Prompt], bool]:
    given = fields.take("messages", (list,), "a list of messages", required=True)
    if not given:
        raise fields.refuse("messages", "must hold at least one message")
    most = fields.whole("max_completion_tokens", 1, 2**31)
    if most is not None and settings["max_tokens"] not in (None, most):
        raise fields.refuse("max_completion_tokens", "differs from max_tokens")
    settings["max_tokens"] = most or settings["max_tokens"]
    settings["template_flags"] = fields.take("chat_template_kwargs", (dict,), "an object")
    settings["alternatives"] = fields.whole("top_logprobs", 0, 20)
    logprobs = fields.flag("logprobs")
    if settings["alternatives"] and not logprobs:
        raise fields.refuse("top_logprobs", "needs logprobs to be true")
    messages = [_message(each, f"messages[{index}]") for index, each in enumerate(given)]
    return [messages], logprobs


def _message(given: object, path: str) -> Message:
    fields = _Fields(given, path)
    role = fields.take("role", (str,), "a string", required=True)
    if role not in ("system", "developer", "user", "assistant"):
        raise fields.refuse("role", "must be system, developer, user or assistant")
    content = fields.take("content", (str, list), "a string or a list of parts", required=True)
    fields.finish({"tool_calls": [[]], "annotations": [[]]})
    if isinstance(content, list):
        content = "\n".join(_part(x, f"{path}.content[{i}]") for i, x in enumerate(content))
    return {"role": "system" if role == "developer" else role, "content": content}


def _part(given: object, path: str) -> str:
    fields = _Fields(given, path)
    if fields.take("type", (str,), "a string", required=True) != "text":
        raise fields.refuse("type", "must be text")
    text: str = fields.take("text", (str,), "a string", required=True)
    fields.finish()
    return text
