"""The outcome of work that a device has been given."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from .. import _core
from .._base.calls import reword
from .._base.errors import Error
from . import inbox

if TYPE_CHECKING:
    from .device import Device
    from .job import Job

__all__ = ["Future"]

T = TypeVar("T")


class Future(Generic[T]):
    """A Future is the outcome of work that has been submitted.

    It resolves exactly once. Any thread may wait for it, and any coroutine may await it.

    Waits let other threads run, and answer Ctrl-C. Dropping a future neither waits for its work
    nor stops it. Cancelling a task that awaits it cancels it too, as with a future of asyncio, and
    `asyncio.shield` prevents that.
    """

    __slots__ = ("_convert", "_device", "_job", "_pending")

    def __init__(
        self,
        device: Device,
        pending: _core.Pending,
        convert: Callable[[Any], T] = lambda value: value,
        job: Job | None = None,
    ) -> None:
        self._device = device  # Which stays open for as long as someone may wait.
        self._pending = pending
        self._convert = convert
        self._job = job

    def done(self) -> bool:
        """Tells whether it has resolved, without waiting."""
        return not self._unsent() and self._pending.wait(0)

    def result(self, timeout: float | None = None) -> T:
        """Waits, then returns the value or raises the error.

        After `timeout` seconds it raises the built-in TimeoutError, and the work goes on.
        """
        if not self._sent().wait(timeout):
            raise TimeoutError(f"the work has not ended within {timeout} s")
        try:
            value = self._pending.result()
        except Error as error:
            reword(error, self._device)
            raise
        return self._convert(value)

    def exception(self, timeout: float | None = None) -> Error | None:
        """Waits, then returns the error, if there is one."""
        self._sent()
        try:
            self.result(timeout)
        except Error as error:
            return error
        return None

    def cancel(self) -> bool:
        """Resolves it as cancelled, unless it has resolved, and returns whether it did.

        A job that has not reached the worker is withdrawn. One that has still runs.
        """
        return self._sent().cancel()

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Calls it on Outlive's thread for callbacks, where a slow one holds up the others."""
        pending = self._sent()

        def hear(_: None) -> None:
            inbox.forget(address)
            callback(self)

        address = inbox.listen(hear)
        pending.notify(address)

    def __await__(self) -> Generator[Any, None, T]:
        while not self.done():
            try:
                yield self._wakeup()
            except GeneratorExit:  # Whoever awaited it has only been dropped.
                raise
            except BaseException as error:
                self.throw(error)
        return self.result()

    # These three make it a coroutine, which a task drives directly. Through `__await__` alone it
    # would never hear of a task that is cancelled before its first step, as by a timeout of 0.

    def send(self, value: None, /) -> object:
        """Lets asyncio drive it as a coroutine. You need not call this."""
        if self.done():
            raise StopIteration(self.result())
        return self._wakeup()

    def throw(self, error: BaseException, /) -> NoReturn:
        """Lets asyncio raise an error in it, as in a coroutine. You need not call this."""
        import asyncio

        if isinstance(error, asyncio.CancelledError) and not self._unsent() and not self.done():
            self.cancel()
        raise error

    def close(self) -> None:
        """Lets asyncio close it as a coroutine. The work goes on."""

    def _wakeup(self) -> object:
        """What a task waits for until this future is done."""
        import asyncio  # A program that awaits has loaded it, and others need not.

        loop = asyncio.get_running_loop()
        ended: asyncio.Future[None] = loop.create_future()

        def wake() -> None:
            if not ended.done():
                ended.set_result(None)

        def hear(_: Future[T]) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(wake)

        self.add_done_callback(hear)
        return next(ended.__await__())

    def __repr__(self) -> str:
        return f"<outlive.{type(self).__name__}: {'done' if self.done() else 'pending'}>"

    def _unsent(self) -> bool:
        return self._job is not None and self._job._unsent()

    def _sent(self) -> _core.Pending:
        if self._job is not None:
            self._job._sent()
        return self._pending


def interruptibly(call: Callable[[], T]) -> T:
    """For a call that computes for long. After Ctrl-C it goes on, and its result is dropped."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    # Not an executor's thread, for which the interpreter's exit would wait.
    thread = threading.Thread(target=run, name="outlive-call", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # A signal that comes just before, or to another thread, does not wake it.
    return outcome.result()
