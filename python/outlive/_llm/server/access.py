"""Who may use the server."""

from __future__ import annotations

import hmac
import ipaddress

from aiohttp import web

from .refusals import RefusalError

# Probes cannot send a key, and the page has to load before it can ask for one.
_OPEN_PATHS = ("/", "/health")


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def admit(request: web.Request, key: str | None) -> None:
    if key is None:
        _require_local(request)
    elif request.path not in _OPEN_PATHS:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        right = hmac.compare_digest(given.strip().encode(errors="surrogateescape"), key.encode())
        if scheme.lower() != "bearer" or not right:
            raise RefusalError(401, "the API key is missing or wrong", "invalid_api_key")


def _require_local(request: web.Request) -> None:
    """A page from anywhere can make its reader's browser send requests to loopback.

    Those name the page's site as their origin, or as their host if its name now points here.
    """
    host = request.host.lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    is_local = name == "localhost" or is_loopback(name)
    if not is_local or request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
        raise RefusalError(
            403, "without an API key, this server answers only to localhost and to its own page"
        )
