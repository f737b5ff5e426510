"""What the rows of the suite `generate` share."""

import dataclasses
import functools
from pathlib import Path
from typing import Literal

import numpy as np
from llamas import CONFIGS, write_llama
from rival import Rivals, Step

import outlive as ol

CACHE_TOKENS = 1 << 16


@dataclasses.dataclass(eq=False)
class Setup:
    """A GPU runs the 1B. The CPU runs the 135M, with fewer steps and requests."""

    device: str
    scratch: Path
    as_json: bool

    def __post_init__(self) -> None:
        on_cpu = self.device == "cpu"
        self.size = "135m" if on_cpu else "1b"
        self.large_size = "135m" if on_cpu else "8b"
        self.batch = 16 if on_cpu else 64
        self.steps = 16 if on_cpu else 64
        self.scale = 8 if on_cpu else 1
        """The rows of many streams divide their counts and lengths by this."""
        self.random = np.random.default_rng(0)
        self.own = ol.Device(self.device)
        self.card = self.own.info.model
        self.folder = functools.cache(self._folder)
        self.model = functools.cache(self._model)

    def prepare(self, steps: dict[str, Step], sizes: set[str]) -> None:
        """Compiles for both sides at once, so that nothing compiles while a row is timed."""
        self.rivals = Rivals(self.folder(self.size), self.device, steps)
        for size in sorted(sizes):
            self.model(size)
            self.model(size, "fast")
        self.rivals.wait()

    def prompt(self, length: int) -> list[int]:
        """A new one each time, so that none shares a page with another."""
        tokens: list[int] = self.random.integers(256, 49_152, length).tolist()
        return tokens

    def _folder(self, size: str) -> Path:
        return write_llama(self.scratch / size, CONFIGS[size], self.device)

    def _model(self, size: str, numerics: Literal["fast"] | None = None) -> ol.LanguageModel:
        one_stream = size == "8b"
        return ol.LanguageModel(
            self.folder(size),
            self.own,
            numerics=numerics,
            batch=1 if one_stream else self.batch,
            cache_tokens=8192 if one_stream else CACHE_TOKENS,
        )
