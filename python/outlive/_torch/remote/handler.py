"""Serves calls of the target. The worker's side."""

from __future__ import annotations

import faulthandler
import functools
import gc
import os
import pickle
import signal
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ... import _core
from ..._base.errors import InvalidDataError
from . import exceptions, frameworks, wire
from .answers import Answer
from .arguments import Arguments
from .place import Loan, Place

_NO_ANSWER = 0, -1
_MOST_CACHED_BYTES = 256 << 20


class _ContextLostError(Exception):
    """A fault has ended the CUDA context. The worker reports it once the call returns."""


class Handler:
    """The methods `start` and `call` are those of the C++ `Handler`."""

    def __init__(self) -> None:
        self._target: Any = None
        self._settings: list[Any] | None = None
        self._torch: Any = None
        self._set_ups: set[int] = set()
        self._loans: weakref.WeakValueDictionary[int, Loan] = weakref.WeakValueDictionary()
        self._last_words: BaseException | None = None
        _outlast_service_signals()
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    def start(self, backend: str, ordinal: int, stack_file: int, stack_signal: int) -> None:
        self._place = Place(backend, ordinal)
        self._stack_file = stack_file
        faulthandler.enable(stack_file)
        faulthandler.register(stack_signal, stack_file, chain=True)

    def call(
        self,
        addresses: list[int],
        parameters: bytes,
        room: tuple[int, int],
        synchronize: Callable[[], bool],
    ) -> tuple[int, int, bool]:
        def wait() -> None:
            if not synchronize():
                raise _ContextLostError

        try:
            answer = self._serve(wire.Header.unpack(parameters), parameters, addresses, wait)
            return *(answer.write(room, self._loans) if answer else _NO_ANSWER), False
        except BaseException as error:
            # PyTorch gives a fault many names, so only the context can tell.
            if not synchronize():
                self._note_fault(error)
                return *_NO_ANSWER, True
            answer = exceptions.answer_for(error)
            ran_out = exceptions.lacks_memory(type(error))
        if ran_out:  # Or there would be no room for new spares.
            _limit_cached_memory()
        return *answer.write(room, self._loans), True

    def _note_fault(self, error: BaseException) -> None:
        self._last_words = error  # Freeing its tensors would use the dead context.
        if not isinstance(error, _ContextLostError):
            text = f"The fault was noticed here:\n{exceptions.traceback_of(error)}"
            os.write(self._stack_file, text.encode(errors="backslashreplace"))

    def _serve(
        self, header: wire.Header, parameters: bytes, addresses: list[int], wait: Callable[[], None]
    ) -> Answer | None:
        if header.purpose == wire.Purpose.CALL:
            answer = self._run(header, addresses)[0]
        elif header.purpose == wire.Purpose.RECORDED:
            self._store(*self._run(header, addresses), addresses[header.first_output :], wait)
            return None
        elif header.number in self._set_ups:
            return None
        elif header.purpose == wire.Purpose.LOAD:
            answer = self._load(header, addresses, pickle.loads(parameters[wire.HEADER_SIZE :]))
        else:
            answer = self._run(header, addresses)[0]
        wait()  # The result may come from any stream.
        if header.purpose != wire.Purpose.CALL:
            self._set_ups.add(header.number)
            _limit_cached_memory()
        return answer

    def _load(
        self, header: wire.Header, addresses: list[int], extra: tuple[set[int], list[Any] | None]
    ) -> Answer:
        shared, self._settings = extra
        if "torch" in sys.modules:
            self._torch_state()
        self._target = Arguments(self._place, header, addresses, shared).load()
        self._place.choose_framework(self._target)
        if "torch" in sys.modules:
            self._torch_state()  # The loading may have been the first to import PyTorch.
            frameworks.pytorch().finish_move(self._target)
        # All workers start from the fork server's state, and must not draw the same numbers.
        for name in ("numpy.random", "cupy.random"):
            if name in sys.modules and (name != "cupy.random" or self._place.backend == "cuda"):
                sys.modules[name].seed()
        gc.freeze()  # Collections then pass over the model.
        answer = Answer()
        answer.dump(None)
        return answer

    def _torch_state(self) -> Any:
        """The first call gives PyTorch the caller's settings and our device."""
        if self._torch is None:
            torch_state = frameworks.torch_state()
            if self._settings is not None:
                torch_state.apply(self._settings)
            torch_state.seed(int.from_bytes(os.urandom(7), "little"), self._place.torch_device)
            self._torch = torch_state
        return self._torch

    def _run(self, header: wire.Header, addresses: list[int]) -> tuple[Answer, bytes | None]:
        """Also gives the pickle that a recorded call's result is expected to have."""
        arguments = Arguments(self._place, header, addresses)
        path, positional, named, mode, expected, caches = arguments.load()
        if len(addresses) > 2:  # The request and the witness are always there.
            self._loans[header.number] = arguments.loan
        if callable(path):  # A warm-up that is a function of the target. Its result is not wanted.
            function = functools.partial(_without_result, path, self._target)
        else:
            method = functools.reduce(getattr, path, self._target)
            function = functools.partial(method, *positional, **named)
        if mode is not None and "torch" in sys.modules:
            if header.seed:
                self._torch_state().seed(header.seed, self._place.torch_device)
            result = self._torch_state().run_in(mode, self._place.backend, function)
        else:
            result = function()
        answer = Answer()
        answer.dump((result, caches))
        return answer, expected

    def _store(
        self, answer: Answer, expected: bytes | None, outputs: list[int], wait: Callable[[], None]
    ) -> None:
        if answer.pickled() != expected:
            raise InvalidDataError(
                "a call in a batch, a job or a recording must always return the same containers, "
                "shapes, dtypes and plain values, and this result differs from the first"
            )
        wait()
        for address, (reference, x) in zip(outputs, answer.leaves, strict=True):
            self._place.store(address, reference, x)
        wait()


def _limit_cached_memory() -> None:
    """A little is kept, since allocating waits for the driver while it ends a lost worker."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > _MOST_CACHED_BYTES:
        torch.cuda.empty_cache()


def _without_result(function: Callable[[Any], object], target: Any) -> None:
    function(target)


def _outlast_service_signals() -> None:
    """They are for the caller. Unlike ignoring them, this leaves the target's children mortal."""
    signals = _core.service_signals()

    def set_handlers(handler: Any) -> None:
        for each in signals:
            signal.signal(each, handler)
            signal.siginterrupt(each, False)

    set_handlers(lambda *_: None)
    os.register_at_fork(after_in_child=lambda: set_handlers(signal.SIG_DFL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
