"""The text of an answer, as its tokens come."""

from __future__ import annotations

import codecs
from collections.abc import Sequence


class Detokenizer:
    """Holds back the start of a character, and whatever may be the start of a stop string.

    It takes one token at a time, so the text does not depend on how the tokens were grouped.
    """

    def __init__(self, stops: Sequence[str], drops_first_space: bool) -> None:
        self._stops = stops
        self._longest = max(map(len, stops), default=0)
        self._drops_space = drops_first_space
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.stopped = False
        """Whether a stop string has come. The text ends before it."""

    def add(self, spelling: bytes, *, last: bool = False) -> None:
        if self._drops_space and spelling:
            spelling, self._drops_space = spelling.removeprefix(b" "), False
        start = max(len(self._held) - self._longest, 0)
        self._held += self._decoder.decode(spelling, last)
        if places := [at for stop in self._stops if (at := self._held.find(stop, start)) >= 0]:
            self._held, self.stopped = self._held[: min(places)], True

    def take(self, *, last: bool = False) -> str:
        """The text since the last call that no later token can change."""
        if last and not self.stopped:
            self.add(b"", last=True)
        held = self._held
        end = len(held)
        if not last and not self.stopped:
            for start in range(max(end - self._longest + 1, 0), end):
                if any(stop.startswith(held[start:]) for stop in self._stops):
                    end = start
                    break
        self._held = held[end:]
        return held[:end]
