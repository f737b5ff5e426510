"""Answers one request for completions."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from ..api.requests import CompletionRequest, parse
from ..api.responses import Json, ResponseWriter
from ..model import LanguageModel
from ..streams import Piece, TextStream, joined
from .monitoring import Monitor
from .refusals import RefusalError, refusal_for

MOST_BODY_BYTES = 4 << 20

# How long a client may take to send its body, and how long it may leave an answer unread.
PATIENCE = 60.0


@dataclass
class Notes:
    """What the log says of a request, besides its path."""

    user: str | None = None
    status: int | None = None
    """Where a stream fails after its header has gone."""


@dataclass(frozen=True)
class _Answer:
    request: CompletionRequest
    streams: list[TextStream]
    writer: ResponseWriter
    arrival: float
    notes: Notes


def require_model(asked: str | None, name: str) -> None:
    if asked not in (None, name):
        raise RefusalError(
            404, f"this server has only the model {name}", "model_not_found", "model"
        )


class Completions:
    def __init__(self, model: LanguageModel, name: str, monitor: Monitor) -> None:
        self._model = model
        self._name = name
        self._monitor = monitor

    async def answer(self, http: web.Request, is_chat: bool, notes: Notes) -> web.StreamResponse:
        """A client that goes away cancels this, and with it the streams."""
        if self._monitor.draining:
            raise RefusalError(503, "the server is shutting down", "draining")
        body = await _body_of(http)
        arrival = time.monotonic()
        # A long prompt takes a while to tokenize, and other clients' streams go on meanwhile.
        starting = asyncio.ensure_future(asyncio.to_thread(self._start, body, is_chat))
        try:
            request, streams = await asyncio.shield(starting)
            notes.user = request.user
            writer = ResponseWriter(self._model, self._name, request, [x.prompt for x in streams])
            respond = self._streamed if request.stream else self._whole
            return await respond(http, _Answer(request, streams, writer, arrival, notes))
        finally:
            starting.add_done_callback(_cancel_streams)

    def _start(self, body: bytes, is_chat: bool) -> tuple[CompletionRequest, list[TextStream]]:
        try:
            given = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise RefusalError(400, f"the body is not valid JSON: {error}") from None
        request = parse(given, is_chat)
        require_model(request.model, self._name)
        with contextlib.ExitStack() as started:
            streams = [
                started.enter_context(self._model.stream(prompt, **settings))
                for prompt, settings in request.choices()
            ]
            started.pop_all()
        return request, streams

    async def _read(self, answer: _Answer, take: Callable[[int, Piece], Awaitable[None]]) -> None:
        """Gives `take` the pieces of all choices as they come. If one fails, all are given up."""
        heard = False

        async def read_one(index: int) -> None:
            nonlocal heard
            async for piece in answer.streams[index]:
                if not heard:
                    heard = True
                    self._monitor.first_token.add(time.monotonic() - answer.arrival)
                await take(index, piece)

        readers = [asyncio.ensure_future(read_one(i)) for i in range(len(answer.streams))]
        try:
            await asyncio.gather(*readers)
        finally:
            for reader in readers:
                reader.cancel()
        self._monitor.duration.add(time.monotonic() - answer.arrival)

    async def _whole(self, http: web.Request, answer: _Answer) -> web.StreamResponse:
        pieces: list[list[Piece]] = [[] for _ in answer.streams]

        async def keep(index: int, piece: Piece) -> None:
            pieces[index].append(piece)

        await self._read(answer, keep)
        text = await asyncio.to_thread(
            lambda: json.dumps(answer.writer.whole(list(map(joined, pieces))))
        )
        response = web.Response(text=text, content_type="application/json")
        await response.prepare(http)
        await _patiently(http, response.write_eof())
        return response

    async def _streamed(self, http: web.Request, answer: _Answer) -> web.StreamResponse:
        response = web.StreamResponse(
            # The last keeps nginx from collecting the events.
            headers={
                "Content-Type": "text/event-stream",
                "Cache-Control": "no-cache",
                "X-Accel-Buffering": "no",
            }
        )
        await response.prepare(http)
        writing = asyncio.Lock()

        async def send(data: Json | str) -> None:
            line = data if isinstance(data, str) else json.dumps(data)
            async with writing:
                await _patiently(http, response.write(f"data: {line}\n\n".encode()))

        try:
            await self._read(answer, lambda index, piece: send(answer.writer.chunk(index, piece)))
        except ConnectionError:
            raise
        except Exception as error:
            refusal = refusal_for(error)
            answer.notes.status = refusal.status
            await send(refusal.body())
            return response
        if answer.request.usage_in_stream:
            await send(answer.writer.usage_chunk())
        await send("[DONE]")
        return response


async def _body_of(http: web.Request) -> bytes:
    too_large = RefusalError(413, f"a body may have at most {MOST_BODY_BYTES} bytes", "too_large")
    if (http.content_length or 0) > MOST_BODY_BYTES:
        raise too_large
    if http.headers.get("Content-Encoding", "identity") != "identity":
        raise RefusalError(415, "the body must not be compressed")
    try:
        return await asyncio.wait_for(http.read(), PATIENCE)
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except asyncio.TimeoutError:
        raise RefusalError(408, f"the body did not arrive within {PATIENCE:g} s") from None


async def _patiently(http: web.Request, writing: Coroutine[Any, Any, None]) -> None:
    """Cuts the connection of a client that has stopped reading."""
    if (transport := http.transport) is None:
        writing.close()
        raise ConnectionResetError("the client has gone")
    timer = asyncio.get_running_loop().call_later(PATIENCE, transport.abort)
    try:
        await writing
    finally:
        timer.cancel()


def _cancel_streams(starting: asyncio.Future[tuple[CompletionRequest, list[TextStream]]]) -> None:
    if not starting.cancelled() and starting.exception() is None:
        for stream in starting.result()[1]:
            stream.cancel()
