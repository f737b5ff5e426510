"""The server's life: its socket, its signals and its end."""

from __future__ import annotations

import asyncio
import contextlib
import signal
import socket
import time
from collections.abc import AsyncIterator

from aiohttp import web

from ..._base.errors import InvalidArgumentError, UnavailableError
from ..model import LanguageModel
from .access import is_loopback
from .app import Server
from .refusals import log

_BETWEEN_LOOKS = 0.05


def bound_socket(host: str, port: int, key: str | None) -> socket.socket:
    """It does not listen yet, so that a port that is taken is found before the model loads."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, _, _, _, address = found[0]
        if key is None and not is_loopback(str(address[0])):
            raise InvalidArgumentError(
                f"other machines could reach {host}, so it needs an API key: set OUTLIVE_API_KEY"
            )
        with contextlib.ExitStack() as stack:
            bound = stack.enter_context(socket.socket(family))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
            stack.pop_all()
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"cannot listen on {host}, port {port}: {error}") from None
    return bound


def url_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def listening(server: Server, bound: socket.socket) -> AsyncIterator[None]:
    runner = web.AppRunner(
        server.app,
        access_log=None,
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=620,  # Longer than the usual load balancers keep an idle connection.
        shutdown_timeout=1,
    )
    await runner.setup()
    try:
        await web.SockSite(runner, bound, backlog=1024).start()
        yield
    finally:
        await runner.cleanup()


async def serve(
    model: LanguageModel, name: str, bound: socket.socket, key: str | None, drain_seconds: float
) -> None:
    """Serves until a signal has drained it. If the model stops for good, this raises."""
    server = Server(model, name, key)
    deadline = float("inf")

    def drain() -> None:
        nonlocal deadline
        deadline = 0 if server.monitor.draining else time.monotonic() + drain_seconds
        server.monitor.draining = True
        log.info("draining %d requests; another signal ends them at once", server.unfinished)

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, drain)
    async with listening(server, bound):
        print(f"Serving {name} at {url_of(bound)}", flush=True)
        while not server.monitor.draining or (server.unfinished and time.monotonic() < deadline):
            if server.monitor.status() == "failed":
                raise UnavailableError(f"the model has stopped: {model.failure() or model.device}")
            await asyncio.sleep(_BETWEEN_LOOKS)
        # What is still unfinished gets an error, and not a connection that just closes.
        await asyncio.to_thread(model.close)
