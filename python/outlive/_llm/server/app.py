"""The server's routes."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import json
import re
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from ..api.responses import Json
from ..model import LanguageModel
from . import access
from .completions import MOST_BODY_BYTES, Completions, Notes, require_model
from .monitoring import SERVING, Monitor
from .refusals import log, refusal_for

_CLIENT_LEFT = 499  # As nginx logs it.


def _policy_for(page: str) -> str:
    """Lets the browser run the page's own script and style, and nothing else."""

    def digest(tag: str) -> str:
        (code,) = re.findall(f"<{tag}>(.*?)</{tag}>", page, re.DOTALL)
        return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; script-src {digest('script')}; style-src {digest('style')}; "
        "connect-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'"
    )


class Server:
    """Serves `model` under `name`. With a `key`, only the page and /health are open to all."""

    def __init__(self, model: LanguageModel, name: str, key: str | None) -> None:
        self.monitor = Monitor(model, name, needs_key=key is not None)
        self.unfinished = 0
        """The requests for completions that are being answered."""
        self._key = key
        self._completions = Completions(model, name, self.monitor)
        self._page = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
        self._card: Json = {
            "id": name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "outlive",
            "max_model_len": model.info.context,
        }
        self.app = web.Application(client_max_size=MOST_BODY_BYTES + 1, middlewares=[self._guard])
        self.app.add_routes(
            [
                web.get("/", self._show_page),
                web.get("/health", self._health),
                web.get("/metrics", self._metrics),
                web.get("/v1/models", self._models),
                web.get("/v1/models/{name:.+}", self._one_model),
                web.post("/v1/completions", self._complete),
                web.post("/v1/chat/completions", self._complete),
            ]
        )

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        try:
            access.admit(request, self._key)
            return await handler(request)
        except Exception as error:
            return refusal_for(error).response()

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        start, notes, status = time.monotonic(), Notes(), _CLIENT_LEFT
        self.unfinished += 1
        try:
            is_chat = request.path.endswith("/chat/completions")
            response = await self._completions.answer(request, is_chat, notes)
            status = notes.status or response.status
        except ConnectionError:
            raise asyncio.CancelledError from None
        except Exception as error:
            response = refusal_for(error).response()
            status = response.status
        finally:
            self.unfinished -= 1
            self.monitor.responses[status] += 1
            user = "" if notes.user is None else f" for {json.dumps(notes.user[:100])}"
            log.info("%s %d in %.3f s%s", request.path, status, time.monotonic() - start, user)
        return response

    async def _show_page(self, request: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _policy_for(self._page)}
        return web.Response(text=self._page, content_type="text/html", headers=headers)

    async def _health(self, request: web.Request) -> web.Response:
        health = self.monitor.health()
        return web.json_response(health, status=200 if health["status"] in SERVING else 503)

    async def _metrics(self, request: web.Request) -> web.Response:
        kind = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=self.monitor.metrics().encode(), headers=kind)

    async def _models(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._card]})

    async def _one_model(self, request: web.Request) -> web.Response:
        require_model(request.match_info["name"], self._card["id"])
        return web.json_response(self._card)
