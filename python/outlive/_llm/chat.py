"""A model's chat template, which runs in Jinja's sandbox."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .._base.errors import InvalidArgumentError, InvalidDataError
from .folder import read_object, read_text, require
from .tokenizer import Tokenizer, require_unicode

Message = Mapping[str, str]

ROLES = ("system", "user", "assistant")
_NAMED_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token")


def _raise_exception(message: object) -> NoReturn:
    raise InvalidArgumentError(f"the model's chat template refuses these messages: {message}")


def _to_json(value: object, **options: Any) -> str:
    """Jinja's own would escape for HTML."""
    options.setdefault("ensure_ascii", False)
    return json.dumps(value, **options)


def _settings_in(folder: Path) -> dict[str, Any]:
    files = (folder / "special_tokens_map.json", folder / "tokenizer_config.json")
    found = [read_object(path) for path in files if path.exists()]
    return {name: value for each in found for name, value in each.items() if value is not None}


def _source_in(folder: Path, settings: dict[str, Any]) -> object:
    if (folder / "chat_template.jinja").exists():
        return read_text(folder / "chat_template.jinja")
    source = settings.get("chat_template")
    if isinstance(source, list):
        named = [each for each in source if isinstance(each, dict)]
        return next((x.get("template") for x in named if x.get("name") == "default"), None)
    return source


class ChatTemplate:
    """Turns messages into the tokens of a prompt.

    The template gets no clock, so that a prompt depends on its request alone.
    """

    def __init__(self, folder: Path, tokenizer: Tokenizer) -> None:
        settings = _settings_in(folder)
        self._tokenizer = tokenizer
        self._template: Any = None
        self.tokens: dict[str, str] = {}
        """The spellings of `bos_token` and its like."""
        for name in _NAMED_TOKENS:
            token = settings.get(name)
            token = token.get("content") if isinstance(token, dict) else token
            if isinstance(token, str):
                self.tokens[name] = token
        if (source := _source_in(folder, settings)) is not None:
            self._compile(folder, str(source))

    def _compile(self, folder: Path, source: str) -> None:
        require("jinja2")
        import jinja2.ext
        import jinja2.meta
        import jinja2.sandbox

        class Generation(jinja2.ext.Extension):
            """A tag that marks the assistant's words for training, and changes no text."""

            tags = {"generation"}  # noqa: RUF012

            def parse(self, parser: Any) -> Any:
                next(parser.stream)
                return parser.parse_statements(("name:endgeneration",), drop_needle=True)

        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _raise_exception
        try:
            self._template = environment.from_string(source)
            self._variables = jinja2.meta.find_undeclared_variables(environment.parse(source))
        except (jinja2.TemplateError, RecursionError) as error:
            raise InvalidDataError(f"{folder}: its chat template is malformed: {error}") from None

    @property
    def exists(self) -> bool:
        return self._template is not None

    def render(self, messages: Sequence[Message], flags: Mapping[str, bool]) -> str:
        """For the tokenizer's `encode`. It ends where the assistant's answer starts."""
        if not self.exists:
            raise InvalidArgumentError("this model has no chat template, so it takes only a prompt")
        if not messages:
            raise InvalidArgumentError("there must be at least one message")
        given = {"messages": list(map(self._checked, messages)), "add_generation_prompt": True}
        given |= {"tools": None, "documents": None, **self.tokens}
        for name, value in flags.items():
            if name in given or name not in self._variables or not isinstance(value, bool):
                raise InvalidArgumentError(
                    f"the chat template has no flag {name!r} that is true or false"
                )
        try:
            return str(self._template.render({**given, **flags}))
        except InvalidArgumentError:
            raise
        except Exception as error:  # A template can raise whatever its operators do.
            raise InvalidArgumentError(f"the model's chat template failed: {error}") from None

    def _checked(self, message: Message) -> dict[str, str]:
        if not isinstance(message, Mapping) or set(message) != {"role", "content"}:
            raise InvalidArgumentError("a message has a role and a content, and nothing else")
        role, content = message["role"], message["content"]
        if role not in ROLES:
            raise InvalidArgumentError(f"a message's role is one of {', '.join(ROLES)}")
        if not isinstance(content, str):
            raise InvalidArgumentError("a message's content must be a string")
        require_unicode(content, "a message")
        # A model writes markup such as <think> itself, and its template looks for that.
        text = self._tokenizer.as_text(content, keep_markup=role == "assistant")
        return {"role": role, "content": text}
