"""Takes items through stages that overlap."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from .._base.errors import ClosedError, Error, InvalidArgumentError
from .._device.future import Future

__all__ = ["Pipeline"]

Outcome: TypeAlias = concurrent.futures.Future[Any]


class Pipeline:
    """A Pipeline takes items through a series of functions, so that their work overlaps.

    Each stage has a thread, and sees the items one at a time and in order.

    A stage that returns a Future goes on to its next item, and the next stage gets the result. An
    item that fails skips later stages. At most `capacity` items are between a push and a pop.

    Any thread may call, but no stage. The end of its `with` block waits for the stages that are
    running, and cancels all other work, with the Futures that stages have returned.
    """

    def __init__(self, *stages: Callable[[Any], Any], capacity: int = 8) -> None:
        if capacity < 1 or not stages or not all(map(callable, stages)):
            raise InvalidArgumentError("a Pipeline needs a positive capacity, and functions")
        # One more waits for the Future that the last may return.
        self._stages = [
            (stage, concurrent.futures.ThreadPoolExecutor(1, "outlive-stage"))
            for stage in (*stages, lambda result: result)
        ]
        self._capacity = capacity
        self._inside: collections.deque[Outcome] = collections.deque()
        self._returned: set[Future[Any]] = set()  # By a stage, and not yet taken by the next.
        self._closed = False
        self._ended = False
        self._changed = threading.Condition()
        self._process = os.getpid()

    def push(self, item: Any) -> bool:
        """Waits for room, and adds an item. Once the pipeline is closed it returns False."""
        with self._guard():
            self._changed.wait_for(lambda: self._closed or len(self._inside) < self._capacity)
            return self.try_push(item)

    def try_push(self, item: Any) -> bool:
        """Adds an item without waiting. It returns False if the pipeline is full or closed."""
        with self._guard():
            if self._closed or len(self._inside) >= self._capacity:
                return False
            (first, thread), *rest = self._stages
            outcome = thread.submit(self._run, first, item)
            for stage, thread in rest:
                outcome = thread.submit(self._run_after, outcome, stage)
            self._inside.append(outcome)
            outcome.add_done_callback(self._notify)
            return True

    def pop(self) -> Outcome | None:
        """Waits for the oldest item, whose `result()` then returns or raises at once.

        It returns None once the pipeline is closed and empty.
        """
        with self._guard():
            self._changed.wait_for(lambda: self._inside[0].done() if self._inside else self._closed)
            self._changed.notify_all()
            return self._inside.popleft() if self._inside else None

    def __iter__(self) -> Iterator[Outcome]:
        return iter(self.pop, None)

    def close(self) -> None:
        """Refuses more items. Those inside go on."""
        with self._guard():
            self._closed = True
            self._changed.notify_all()

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()
        for _, thread in self._stages:
            thread.shutdown(wait=False, cancel_futures=True)
        with self._changed:
            self._ended = True
            for future in self._returned:
                _cancel(future)
            self._returned.clear()
        for _, thread in self._stages:
            thread.shutdown()

    def _run(self, stage: Callable[[Any], Any], item: Any) -> Any:
        result = stage(item)
        if isinstance(result, Future):
            with self._changed:
                if self._ended:
                    _cancel(result)
                else:
                    self._returned.add(result)
        return result

    def _run_after(self, earlier: Outcome, stage: Callable[[Any], Any]) -> Any:
        item = earlier.result()
        if isinstance(future := item, Future):
            try:
                item = future.result()
            finally:
                with self._changed:
                    self._returned.discard(future)
        return self._run(stage, item)

    def _notify(self, _: Outcome) -> None:
        with self._changed:
            self._changed.notify_all()

    def _guard(self) -> threading.Condition:
        if os.getpid() != self._process:
            raise ClosedError("this Pipeline's threads are in the parent of this forked process")
        return self._changed


def _cancel(future: Future[Any]) -> None:
    with contextlib.suppress(Error):  # A job that was never submitted has nothing to cancel.
        future.cancel()
