"""Lets candidates share the device, except while one of them is timed."""

from __future__ import annotations

import threading
from typing import Literal


class DeviceLock:
    """A readers-writer lock that keeps nobody waiting while the device is shared.

    So candidates go on side by side until each has come to its timed runs, or to a compiler. Then
    all who wait to be timed go, one by one, before the device is shared again.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sharing = 0
        self._waiting = 0
        self._taken = False

    def acquire_shared(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._sharing or not (self._taken or self._waiting))
            self._sharing += 1

    def acquire_exclusive(self) -> None:
        with self._changed:
            self._waiting += 1
            self._changed.wait_for(lambda: not (self._taken or self._sharing))
            self._waiting -= 1
            self._taken = True

    def release(self) -> None:
        with self._changed:
            if self._taken:
                self._taken = False
            else:
                self._sharing -= 1
            self._changed.notify_all()


class Turn:
    """How one worker holds the lock."""

    def __init__(self, lock: DeviceLock) -> None:
        self._lock = lock
        self._held: Literal["shared", "exclusive"] | None = None

    def share(self) -> None:
        """Makes sure that no other worker is being timed. An exclusive turn stays so."""
        if self._held is None:
            self._lock.acquire_shared()
            self._held = "shared"

    def take(self) -> None:
        """Waits until no other worker uses the device."""
        self.release()
        self._lock.acquire_exclusive()
        self._held = "exclusive"

    def release(self) -> None:
        if self._held is not None:
            self._held = None
            self._lock.release()
