"""Hands news from the library's threads to Python callables, on one thread of its own."""

import itertools
import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from .. import _core

_addresses = itertools.count()
_readers: dict[int, Callable[[Any], object]] = {}
_started: dict[int, threading.Thread] = {}  # By process, since a forked child needs another.


def listen(reader: Callable[[Any], object]) -> int:
    """An address whose letters go to `reader`, in order, until it is forgotten."""
    address = next(_addresses)
    _readers[address] = reader
    if os.getpid() not in _started:
        thread = threading.Thread(target=_deliver, name="outlive-callbacks", daemon=True)
        if _started.setdefault(os.getpid(), thread) is thread:
            thread.start()
    return address


def forget(address: int) -> None:
    _readers.pop(address, None)


def _deliver() -> None:
    while os.eventfd_read(_core.inbox_bell()):
        _open(_core.take_letters())


# A function of its own, so that no reader stays referenced while the thread sleeps.
def _open(letters: list[tuple[int, object]]) -> None:
    for address, letter in letters:
        try:
            if reader := _readers.get(address):
                reader(letter)
        except BaseException:
            logging.getLogger("outlive").exception("a callback failed")
