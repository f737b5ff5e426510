"""From text to tokens, and from a token to its bytes."""

from __future__ import annotations

import functools
import json
import re
import secrets
from pathlib import Path
from typing import Any

from .._base.errors import (
    InvalidArgumentError,
    InvalidDataError,
    UnavailableError,
    UnsupportedError,
)
from .folder import read_object, require

_MARKUP = re.compile(r"<.+>|\[.+\]")
_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NEVER = "(?!)"


def _byte_level_alphabet() -> dict[str, int]:
    """The letters in which GPT-2 and its heirs spell bytes. Unprintable ones follow from 256 on."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {
        chr(256 + index): byte for index, byte in enumerate(others)
    }


def _any_of(spellings: list[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or _NEVER


def require_unicode(text: str, what: str) -> None:
    if found := _SURROGATE.search(text):
        raise InvalidArgumentError(
            f"{what} is not valid Unicode: it has half of a surrogate pair at {found.start()}"
        )


class Tokenizer:
    """A model's tokenizer.json.

    Control tokens are the special ones, and other added ones that look like markup, such as
    `<tool_call>`. The library is set up to know them only by secret aliases, so `encode` decides
    which spellings count. All else about them, and about the text around them, stays as it was.
    """

    def __init__(self, folder: Path) -> None:
        require("tokenizers")
        import tokenizers

        path = folder / "tokenizer.json"
        if not path.exists():
            raise UnavailableError(
                f"{folder} has no tokenizer.json. transformers writes one from older files, with "
                "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)"
            )
        description = read_object(path)
        try:
            added = description.get("added_tokens") or []
            controls = [x for x in added if x["special"] or _MARKUP.fullmatch(x["content"])]
            special = [each["content"] for each in controls if each["special"]]
            for each in controls:
                each["special"] = True
            self._library = tokenizers.Tokenizer.from_str(json.dumps(description))
        except Exception as error:  # The library raises nothing more specific.
            raise InvalidDataError(f"{path}: it describes no tokenizer: {error}") from None
        self._library.no_truncation()
        self._library.no_padding()
        self._library.encode_special_tokens = True
        self._alphabet = self._alphabet_of(path, description.get("decoder"))
        self._added = {each["content"] for each in added}
        self._special = set(map(self._library.token_to_id, special))
        self._unknown = self._library.token_to_id(description["model"].get("unk_token") or "")
        vocabulary = self._library.get_vocab()
        self._names = {token: name for name, token in vocabulary.items()}
        self.longest = max(map(len, vocabulary), default=1)
        """No token has more characters."""

        secret = secrets.token_hex(16)
        self._aliases = {x["content"]: f"<{secret}{index}>" for index, x in enumerate(controls)}
        flags = ("single_word", "lstrip", "rstrip", "normalized")
        self._library.add_tokens(
            [
                tokenizers.AddedToken(self._aliases[x["content"]], **{f: x[f] for f in flags})
                for x in controls
            ]
        )
        self._of_alias = {
            self._library.token_to_id(alias): vocabulary[name]
            for name, alias in self._aliases.items()
        }
        self._controls = set(self._of_alias.values()) - {self._unknown}
        self._control = re.compile(_any_of(list(self._aliases)))

        # `as_text` hides each letter that could start a control token behind a surrogate, which no
        # valid text has. So none can be put together from the ends of two messages either.
        starts = sorted({name[0] for name in self._aliases})
        self._hidden = {letter: chr(0xD800 + index) for index, letter in enumerate(starts)}
        self._shown = str.maketrans({hidden: letter for letter, hidden in self._hidden.items()})
        self._start = re.compile(_any_of(starts))
        markup = [name for name in self._aliases if name not in special]
        self._start_of_special = re.compile(f"(?!{_any_of(markup)})(?:{_any_of(starts)})")
        self.token_bytes = functools.cache(self._token_bytes)
        """What a token spells, a special one too. One that the tokenizer lacks spells nothing."""

    @staticmethod
    def _alphabet_of(path: Path, decoder: Any) -> dict[str, int] | None:
        """That of a byte-level vocabulary, or None for one of SentencePiece."""
        steps = (decoder.get("decoders") or [decoder]) if decoder else []
        kinds = {step["type"] for step in steps}
        if kinds == {"ByteLevel"}:
            return _byte_level_alphabet()
        if kinds and kinds <= {"Metaspace", "Replace", "ByteFallback", "Fuse", "Strip"}:
            return None
        raise UnsupportedError(
            f"{path}: its decoder is {' and '.join(sorted(kinds)) or 'missing'}, but Outlive reads "
            "only byte-level tokens and those of SentencePiece"
        )

    @property
    def starts_with_space(self) -> bool:
        """Whether the first word of a text gets a space before it, as with SentencePiece."""
        return self._alphabet is None

    def as_text(self, text: str, *, keep_markup: bool = False) -> str:
        """A string that `encode` reads as `text` with no control tokens, wherever it is put.

        With `keep_markup`, those that are not special still count.
        """
        start = self._start_of_special if keep_markup else self._start
        return start.sub(lambda found: self._hidden[found[0]], text)

    def encode(self, text: str, *, framed: bool = True) -> list[int]:
        """With `framed` it adds what the model expects around a text, such as a first token."""
        plain = self._control.sub(lambda found: self._aliases[found[0]], text)
        # Unlike `encode`, this lets other threads run.
        (encoded,) = self._library.encode_batch([plain.translate(self._shown)], False, framed)
        tokens = encoded.ids
        for token, is_frame in zip(tokens, encoded.special_tokens_mask, strict=True):
            if token in self._controls and not is_frame:
                raise InvalidArgumentError(
                    f"this tokenizer cannot spell {self._names[token]} as ordinary text"
                )
        return [self._of_alias.get(token, token) for token in tokens]

    def is_special(self, token: int) -> bool:
        return token in self._special

    def _token_bytes(self, token: int) -> bytes:
        name: str = self._names.get(token, "")
        if name in self._added:
            return name.encode()
        if self._alphabet is not None:
            spelt = [self._alphabet.get(letter) for letter in name]
            return name.encode() if None in spelt else bytes(spelt)  # type: ignore[arg-type]
        if byte := _BYTE.fullmatch(name):
            return bytes.fromhex(byte[1])
        return name.replace("\u2581", " ").encode()
