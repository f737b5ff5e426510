"""A supervised process of the judge, which holds either a referee or a candidate."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import pkgutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..._device.status import DeviceInfo
from ..remote import ForkServer, Supervised
from .turns import DeviceLock
from .verdict import Rules, Stopped

_log = logging.getLogger("outlive.judge")


@dataclasses.dataclass(frozen=True)
class Run:
    """What all the threads of one run share."""

    server: ForkServer
    device: DeviceInfo
    rules: Rules
    jobs: int
    lock: DeviceLock = dataclasses.field(default_factory=DeviceLock)
    memory: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    """Is held by whoever runs a problem that is too large to run `jobs` times at once."""
    stopped: threading.Event = dataclasses.field(default_factory=threading.Event)

    def check(self) -> None:
        if self.stopped.is_set():
            raise Stopped


class Overdue(Exception):
    """A call has taken too long. The message holds the worker's stack, if that is known."""


class _Target:
    """Stands for an object of the package `worker`, which the caller must not import."""

    def __init__(self, kind: str, label: str) -> None:
        self.__name__ = label  # For the supervisor's messages.
        self._kind = kind
        self._object: Any = None

    def __call__(self, method: str, *arguments: Any) -> Any:
        if self._object is None:
            self._object = pkgutil.resolve_name(self._kind)()
        return getattr(self._object, method)(*arguments)


class Process:
    def __init__(self, run: Run, kind: str, label: str) -> None:
        """`kind` names a class in the package `worker`, as in "runner:Runner"."""
        run.check()
        self._run = run
        self._safe = Supervised(
            _Target(f"{__package__}.worker.{kind}", ascii(label)),
            server=run.server,
            device=run.device.name,
            spares=0,
            streams=1,
            in_flight_limit=32,
            max_restarts=0,
            heartbeat_timeout=60,  # Compilers may fill every core.
            close_timeout=0,
        )
        self.device = self._safe.device
        self._pid = self.device.health().worker_pid

    def call(self, overdue: Callable[[], bool], method: str, *arguments: Any) -> tuple[Any, float]:
        """Gives the result and the call's seconds. It asks `overdue` every few milliseconds."""
        self._run.check()
        future = self._safe.submit(method, *arguments)
        with contextlib.suppress(TimeoutError):
            future.exception(timeout=0.01)
        while not future.done():
            self._run.check()
            if overdue():
                self.device.restart()
                raise Overdue(future.exception() or "")
            time.sleep(0.002)
        return future.result(), future.elapsed()

    def close(self) -> None:
        """Ends the worker, and any compiler or other process that it has left behind."""
        self._safe.close()
        if not self._pid:
            return
        # The worker led a session of its own, which even ninja's process groups stay in.
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == self._pid:
                    os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def phase(who: str, what: str) -> Iterator[None]:
    """Logs how long a step takes."""
    start = time.monotonic()
    try:
        yield
    finally:
        _log.debug("%s: %s took %.3f s", who, what, time.monotonic() - start)
