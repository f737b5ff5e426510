"""Errors in OpenAI's format, with their statuses."""

from __future__ import annotations

import logging
from typing import Any

from aiohttp import web

from ..._base.errors import Error, InvalidArgumentError, OverloadedError
from ..api.requests import ParameterError

log = logging.getLogger("outlive.serve")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CANNOT_SERVE = ("closed", "device_failed")


class RefusalError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, parameter: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.parameter = parameter

    def body(self) -> dict[str, Any]:
        usual = "invalid_request_error" if self.status < 500 else "server_error"
        kind = _TYPES.get(self.status, usual)
        return {
            "error": {
                "message": str(self),
                "type": kind,
                "param": self.parameter,
                "code": self.code,
            }
        }

    def response(self) -> web.Response:
        response = web.json_response(self.body(), status=self.status)
        if self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if self.code in ("fault", "timeout", "numerical", "device_lost"):
            # The engine has tried it several times, and each try costs all others their cache.
            response.headers["X-Should-Retry"] = "false"
        return response


def refusal_for(error: Exception) -> RefusalError:
    """What went wrong inside the server goes to its log, and not to the client."""
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, web.HTTPException):
        return RefusalError(error.status, error.reason)
    if isinstance(error, InvalidArgumentError):
        parameter = error.parameter if isinstance(error, ParameterError) else None
        return RefusalError(400, str(error), parameter=parameter)
    if isinstance(error, OverloadedError):
        return RefusalError(429, str(error), "queue_full")
    if isinstance(error, Error):
        log.error("a request failed: %s", error)
        status = 503 if error.kind in _CANNOT_SERVE else 500
        return RefusalError(status, f"the model could not finish: {error.kind}", error.kind)
    log.error("a request failed", exc_info=error)
    return RefusalError(500, "the server failed, and its log says why")
