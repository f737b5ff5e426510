"""An answer of a language model, piece by piece or whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .. import _core
from .._device.device import Device
from .._device.future import Future
from .detokenizer import Detokenizer

Finish: TypeAlias = Literal["stop", "length", "cancelled"]


@dataclass(frozen=True)
class Piece:
    """A piece is what an answer has gained. It prints as its text, which splits no character."""

    text: str
    tokens: list[int]
    logprobs: list[float]
    """The natural logarithm of each token's probability, before any penalty or temperature."""
    alternatives: list[list[tuple[int, float]]]
    """For each token, as many of the likeliest as were asked for, each with its logprob."""
    finish: Finish | None
    """Why the answer ends here, if it does."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Completion(Piece):
    """This is a whole answer, with all that is needed besides its settings to compute it again."""

    prompt: list[int]
    seed: int
    numerics: str


def joined(pieces: Iterable[Piece]) -> Piece:
    parts = list(pieces)
    return Piece(
        "".join(each.text for each in parts),
        [token for each in parts for token in each.tokens],
        [logprob for each in parts for logprob in each.logprobs],
        [others for each in parts for others in each.alternatives],
        parts[-1].finish if parts else None,
    )


class TextStream:
    """Gives the pieces of one answer, to `for` or to `async for`.

    The model does not wait for its reader, so a slow one gets longer pieces. Leaving its `with`
    block or dropping it cancels the request. It has one reader at a time.
    """

    def __init__(
        self,
        device: Device,
        engine: _core.Engine,
        tokens: _core.TokenStream,
        prompt: list[int],
        numerics: str,
        text: Detokenizer,
        spell: Callable[[int], bytes],
    ) -> None:
        self.prompt = prompt
        """Its tokens."""
        self.seed = tokens.seed()
        """The one that was given, or else the one that was picked."""
        self.numerics = numerics
        self._device = device
        self._engine = engine  # Which must run for as long as someone may read.
        self._tokens = tokens
        self._text = text
        self._spell = spell
        self._next: Future[Any] | None = None
        self._ended = False

    def result(self) -> Completion:
        """Waits for the end, and returns all that has not been read."""
        return Completion(
            **vars(joined(self)), prompt=self.prompt, seed=self.seed, numerics=self.numerics
        )

    def cancel(self) -> None:
        """Ends it, and frees its pages. Any thread may call."""
        self._tokens.cancel()

    def __enter__(self) -> TextStream:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.cancel()

    def __iter__(self) -> TextStream:
        return self

    def __next__(self) -> Piece:
        if self._ended:
            raise StopIteration
        return self._piece(*self._news().result())

    def __aiter__(self) -> TextStream:
        return self

    async def __anext__(self) -> Piece:
        if self._ended:
            raise StopAsyncIteration
        news = self._news()
        try:
            return self._piece(*await news)
        except BaseException:
            if news.done() and news.exception() is not None:
                self._next = None
            raise

    def _news(self) -> Future[Any]:
        """A wait that was interrupted is taken up again, so that no token is lost."""
        self._device._session.refuse_forked_child()
        if self._next is None:
            self._next = Future(self._device, self._tokens.next())
        return self._next

    def _piece(self, samples: list[Any], finish: Finish | None) -> Piece:
        self._next = None
        for index, (token, _, _) in enumerate(samples):
            if finish != "stop" or index + 1 < len(samples):  # A stop token is no part of the text.
                self._text.add(self._spell(token))
            if self._text.stopped:
                del samples[index + 1 :]
                self.cancel()
                break
        text = self._text.take(last=finish is not None)
        finish = "stop" if self._text.stopped else finish
        self._ended = finish is not None
        tokens, logprobs, alternatives = ([each[i] for each in samples] for i in range(3))
        return Piece(text, tokens, logprobs, alternatives, finish)
