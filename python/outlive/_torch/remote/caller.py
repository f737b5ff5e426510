"""Sends calls to a device's workers. The caller's side."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._base.context import refuse_in_trace
from ..._base.errors import FaultError, RemoteError, UnsupportedError
from ..._device.array import Array
from ..._device.commands import Commands
from ..._device.device import Device
from ..._device.future import Future
from ..._device.job import Block
from . import answers, exceptions, frameworks, wire
from .requests import RecordedRequest, Request
from .wire import Purpose


class Call(NamedTuple):
    name: str  # For messages and traces.
    path: tuple[str, ...] | Callable[[Any], object]  # Of attributes, or a function of the target.
    positional: Sequence[Any]
    named: Mapping[str, Any]


class CallFuture(Future[Any]):
    """The outcome of a call of a supervised target."""

    __slots__ = ("_answer", "_caches", "_caller", "_number", "_value")

    def __init__(
        self,
        caller: Caller,
        number: int,
        caches: list[Any],
        pending: _core.Pending,
        answer: _core.RemoteAnswer,
    ) -> None:
        super().__init__(caller.device, pending)
        self._caller = caller
        self._number = number
        self._caches = caches
        self._answer = answer
        self._value: list[Any] = []

    def result(self, timeout: float | None = None) -> Any:
        if not self._value:
            contents = self._contents(timeout)
            value, caches = answers.Reader(contents, self._caller.classes).load()
            for given, filled in zip(self._caches, caches, strict=True):
                vars(given).update(vars(filled))
            self._value.append(value)
        return self._value[0]

    def elapsed(self) -> float:
        """Waits, and gives the seconds for which the worker ran the call and its kernels."""
        self._contents(None)
        return self._answer.elapsed()

    def _contents(self, timeout: float | None) -> answers.Contents:
        try:
            super().result(timeout)
        except FaultError as error:
            raise exceptions.explained(error) from None
        except RemoteError as error:
            contents = self._answer.contents()
            if not len(contents):  # The exception was an earlier call's, which left no input.
                raise
            self._caller.end_loans(self._number, contents)
            raise exceptions.rebuilt(error, contents, self._caller.classes) from None
        contents = self._answer.contents()
        self._caller.end_loans(self._number, contents)
        return contents


class Caller:
    """Any thread may call."""

    def __init__(self, device: Device, is_module: bool, uses_torch: bool) -> None:
        self.device = device
        self.is_module = is_module
        self.classes: dict[tuple[str, str], type] = {}
        self._loaded_classes: frozenset[type] = frozenset()  # Every worker has these.
        self._uses_torch = uses_torch
        self._numbers = itertools.count(1)
        self._ordering = threading.RLock()
        # The target may keep a tensor over an Array, whose memory then must not be reused.
        self._loans: dict[int, list[_core.View]] = {}
        # After a hardware error this is stale, as the weights are, so that calls fail.
        self._witness = device.upload(np.zeros(1, np.uint8), sealed=True)._view
        self._trials: dict[bytes, answers.Contents] = {}

    def settings(self) -> list[Any] | None:
        return frameworks.torch_state().settings() if "torch" in sys.modules else None

    def submit(self, call: Call, options: _core.SubmitOptions) -> CallFuture:
        request = self._pickle(Request(self.device), call)
        memory, header = request.write(self.device, Purpose.CALL)
        seed = frameworks.torch_state().draw_seed() if self._uses_torch else 0
        with self._ordering:
            number = next(self._numbers)
            command = self._command(call.name, request, memory, header, number, seed)
            future = CallFuture(
                self, number, request.caches, *command.submit(self.device._session, options)
            )
            if any(request.operands):
                self._loans[number] = list(itertools.chain(*request.operands))
        if self._loans:
            future.add_done_callback(_look_at)
        return future

    def end_loans(self, number: int, contents: answers.Contents) -> None:
        """Lets go of the arrays that the worker no longer held when it gave this answer."""
        if self._loans:
            held = answers.calls_held(contents)
            for earlier in itertools.takewhile(number.__ge__, list(self._loans)):
                if earlier not in held:
                    self._loans.pop(earlier, None)

    def set_up(
        self, name: str, request: Request, purpose: Purpose, extra: bytes = b""
    ) -> answers.Contents:
        """Runs a call now and, if it succeeds, in each spare from now on."""
        self.classes.update(request.classes)
        memory, header = request.write(self.device, purpose)
        with self._ordering:
            number = next(self._numbers)
            command = self._command(name, request, memory, header, number, 0, extra)
            future = CallFuture(
                self, number, request.caches, *command.try_as_set_up(self.device._session)
            )
        contents = future._contents(None)
        command.keep_as_set_up(self.device._session)
        if purpose == Purpose.LOAD:
            self._loaded_classes = frozenset(request.classes.values())
        return contents

    def warm_up(self, call: Call) -> None:
        self.set_up(call.name, self._pickle(Request(self.device), call), Purpose.WARM_UP)

    def record(self, call: Call, block: Block) -> Any:
        """Adds the call to a job or a graph, and gives its result with Arrays for the tensors.

        A trial on sample values shows what those are, and warms up each worker for the call.
        """
        trial = RecordedRequest(self.device, lambda x: self._sample_for(x, block))
        key = self._pickle(trial, call).pickled()
        if key not in self._trials:
            self._trials[key] = answers.without_data(self.set_up(call.name, trial, Purpose.WARM_UP))
        contents = self._trials[key]

        request = RecordedRequest(self.device, lambda x: x)
        self._pickle(request, call, answers.pickle_in(contents))

        def output(contents: answers.Contents, reference: wire.Reference) -> Array:
            _, _, dtype, shape, *_ = reference
            if dtype not in wire.DTYPES:
                raise UnsupportedError(f"{call.name} returns {dtype}, which no Array can hold")
            array = Commands(self.device).empty(shape, wire.DTYPES[dtype])
            request.operands[wire.OUTPUT].append(array._usable())
            return array

        result = answers.Reader(contents, self.classes, output).load()[0]
        memory, header = request.write(self.device, Purpose.RECORDED)
        self._command(call.name, request, memory, header).add_to(block.draft)
        return result

    def _sample_for(self, x: Array, block: Block) -> Array:
        sample = block.samples.get(id(x), np.zeros((), x.dtype))
        return self.device.upload(np.broadcast_to(sample, x.shape), sealed=True)

    def _pickle(self, request: Request, call: Call, expected: bytes | None = None) -> Request:
        refuse_in_trace("a supervised call")
        mode = None
        if "torch" in sys.modules:
            mode = frameworks.torch_state().mode(
                self.device.info.backend, may_record=not self.is_module
            )
        request.known = self._loaded_classes
        # The last list is filled while the others are pickled.
        request.dump((call.path, call.positional, call.named, mode, expected, request.caches))
        self.classes.update(request.classes)
        return request

    def _command(
        self,
        name: str,
        request: Request,
        memory: _core.View,
        header: wire.Header,
        number: int = 0,
        seed: int = 0,
        extra: bytes = b"",
    ) -> _core.RemoteCall:
        inputs, outputs, updates = request.operands
        inputs = [memory, *inputs, self._witness]
        header = wire.Header(*header[:3], number, seed, len(inputs), len(inputs) + len(outputs))
        return _core.RemoteCall(
            self.device._session, name, inputs, outputs, updates, header.pack() + extra
        )


def _look_at(future: Any) -> None:
    """So that loans end even if nobody asks for the result."""
    with contextlib.suppress(Exception):
        future._contents(None)
