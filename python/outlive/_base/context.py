"""The trace that is open in this thread or task, and what may not happen while it is."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .errors import UnsupportedError

if TYPE_CHECKING:
    from .._spaces.trace import Trace

current: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    """Opens `trace`. With None, operations go to their devices even if a trace is open."""
    token = current.set(trace)
    try:
        yield
    finally:
        current.reset(token)


def refuse_in_trace(what: str) -> None:
    if current.get() is not None:
        raise UnsupportedError(
            f"{what} cannot be traced: it would happen once, while tracing, and not at each call; "
            "move it outside `jit` and `grad`, or record the whole step with `Device.record`"
        )
