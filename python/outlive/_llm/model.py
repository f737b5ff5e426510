"""A published language model on a device."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

from .. import _core
from .._base import dtypes
from .._base.dtypes import DType, DTypeLike
from .._device.device import Device
from .._device.job import Numerics
from .detokenizer import Detokenizer
from .folder import folder_of
from .prompts import Prompt, Prompter, is_chat, token_ids
from .settings import Settings, for_engine, stop_strings
from .streams import Completion, TextStream

if TYPE_CHECKING:
    from typing_extensions import Unpack

SHORT_DTYPES = {"bf16": dtypes.bfloat16, "f16": dtypes.float16, "f32": dtypes.float32}


class LanguageModel:
    """Generates text in batches that change with each step, and goes on through faults.

    `model` is a name on the Hugging Face hub, or a folder with config.json, tokenizer.json and
    safetensors. `device` is a Device, or the name of one that it opens for itself. `dtype` is by
    default that of the weights. The other options are those of the C++ `llm::EngineOptions`, with
    None for the default. `progress` shows a bar on a terminal while the weights load.

    A prompt is a string, a list of token ids, or a list of messages with a "role" and a "content".
    In both exact numerics an answer depends on its prompt and its settings alone. Any thread may
    call.
    """

    @dataclass(frozen=True)
    class Info:
        """The model, and the options with their defaults filled in."""

        architecture: str
        parameters: int
        vocabulary: int
        end_tokens: list[int]
        dtype: DType
        numerics: Numerics
        context: int
        batch: int
        chunk: int
        cache_tokens: int
        queue_limit: int

    @dataclass(frozen=True)
    class Statistics:
        """The first four describe the present, and the others count from the start."""

        running: int
        waiting: int
        pages: int
        pages_in_use: int
        accepted: int
        refused: int
        failed: int
        steps: int
        prompt_tokens: int
        shared_tokens: int
        """Found in the cache, and so not computed."""
        generated_tokens: int
        evictions: int
        recoveries: int
        """The times that a step failed, as by a fault, and the cache was repaired."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: Device | str = "auto",
        dtype: DTypeLike | None = None,
        *,
        numerics: Numerics | None = None,
        revision: str | None = None,
        context: int | None = None,
        batch: int | None = None,
        chunk: int | None = None,
        cache_tokens: int | None = None,
        queue_limit: int | None = None,
        share_prefixes: bool = True,
        progress: bool = True,
    ) -> None:
        from tqdm.auto import tqdm  # It loads asyncio, which `import outlive` does without.

        if isinstance(dtype, str):
            dtype = SHORT_DTYPES.get(dtype, dtype)
        options = dict(
            dtype=None if dtype is None else dtypes.CODE[dtypes.checked(dtype)],
            numerics=numerics,
            context=context,
            batch=batch,
            chunk=chunk,
            cache_tokens=cache_tokens,
            queue_limit=queue_limit,
            share_prefixes=share_prefixes,
        )
        self.name = os.fspath(model)
        folder = folder_of(model, revision)
        self._prompter = Prompter(folder)
        hidden = None if progress else True
        with (
            contextlib.ExitStack() as owned,
            tqdm(desc="Loading", unit="B", unit_scale=True, leave=False, disable=hidden) as bar,
        ):
            self.device = device if isinstance(device, Device) else Device(device)
            if self.device is not device:
                owned.push(self.device)

            def show(loaded: int, total: int) -> None:
                bar.total = total
                bar.update(loaded - bar.n)
                if loaded == total:
                    bar.set_description("Compiling")

            self._engine = _core.engine(self.device._session, os.fsencode(folder), options, show)
            self._owned = owned.pop_all()
        fields = self._engine.info()
        self.info = LanguageModel.Info(dtype=dtypes.OF_CODE[fields.pop("dtype")], **fields)

    def stream(self, prompt: Prompt, **settings: Unpack[Settings]) -> TextStream:
        """Starts one answer, and never waits. If the queue is full it raises OverloadedError."""
        return self._start(prompt, settings)

    @overload
    def generate(self, prompts: Prompt, **settings: Unpack[Settings]) -> Completion: ...
    @overload
    def generate(
        self, prompts: Sequence[Prompt], **settings: Unpack[Settings]
    ) -> list[Completion] | Any: ...
    def generate(self, prompts: Any, **settings: Unpack[Settings]) -> Any:
        """Waits for the whole answer to one prompt, or for those to a list of any length."""
        if not _are_several(prompts):
            with self.stream(prompts, **settings) as stream:
                return stream.result()
        ahead = self.info.batch + min(self.info.queue_limit, 3 * self.info.batch)
        streams: collections.deque[TextStream] = collections.deque()
        answers = []
        try:
            for prompt in prompts:
                if len(streams) == ahead:
                    answers.append(streams[0].result())
                    streams.popleft()
                streams.append(self.stream(prompt, **settings))
            return answers + [stream.result() for stream in streams]
        finally:
            for stream in streams:
                stream.cancel()

    def replay(
        self, prompt: Prompt, tokens: Sequence[int], **settings: Unpack[Settings]
    ) -> TextStream:
        """Draws each token again after those of `tokens` before it, to check an answer.

        It reads them as it does a prompt, which is far quicker than generating them. If the answer
        is right, it gives what `stream` gave. One that was cut short ends as "cancelled".
        """
        return self._start(prompt, settings, token_ids(tokens, "an answer"))

    def encode(self, prompt: Prompt, template_flags: Mapping[str, bool] | None = None) -> list[int]:
        """Gives a prompt's tokens. A string may spell control tokens, but a message stays text."""
        return self._prompter.tokens(prompt, self.info.context, template_flags or {})

    def token_bytes(self, token: int) -> bytes:
        """Gives what a token spells, which may be a part of a character."""
        return self._prompter.tokenizer.token_bytes(token)

    @property
    def can_chat(self) -> bool:
        """This says whether the model has a chat template, and so takes messages."""
        return self._prompter.template.exists

    def statistics(self) -> LanguageModel.Statistics:
        """Counts its requests, tokens and pages."""
        self.device._session.refuse_forked_child()
        return LanguageModel.Statistics(**self._engine.statistics())

    def failure(self) -> str | None:
        """Says why it has stopped for good, if it has."""
        self.device._session.refuse_forked_child()
        return self._engine.failure()

    def close(self) -> None:
        """Fails the unfinished streams, frees the memory, and closes a device that it opened."""
        self.device._session.refuse_forked_child()
        self._engine.close()
        self._owned.close()

    def __enter__(self) -> LanguageModel:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<outlive.LanguageModel {self.name!r} on {self.device.name}>"

    def _start(
        self, prompt: Prompt, settings: Settings, answer: list[int] | None = None
    ) -> TextStream:
        self.device._session.refuse_forked_child()
        request, stops = for_engine(settings), stop_strings(settings)
        tokens = self.encode(prompt, settings.get("template_flags"))
        engine, tokenizer = self._engine, self._prompter.tokenizer
        return TextStream(
            self.device,
            engine,
            engine.submit(tokens, request)
            if answer is None
            else engine.replay(tokens, request, answer),
            tokens,
            self.info.numerics,
            Detokenizer(stops, drops_first_space=tokenizer.starts_with_space and is_chat(prompt)),
            lambda token: b"" if tokenizer.is_special(token) else tokenizer.token_bytes(token),
        )


def _are_several(prompts: Any) -> bool:
    """One prompt that is no string is a list of tokens or of messages."""
    if isinstance(prompts, str | Mapping) or not hasattr(prompts, "__len__"):
        return False
    first = next(iter(prompts), "")
    return not isinstance(first, Mapping) and bool(
        getattr(first, "ndim", hasattr(first, "__len__"))
    )
