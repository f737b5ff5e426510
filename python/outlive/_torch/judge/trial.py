"""One candidate's way through a process of its own: load, check, time."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base.dtypes import HostArray, uint8
from ..._base.errors import (
    DeviceFailedError,
    DeviceLostError,
    FaultError,
    InvalidDataError,
    OutOfMemoryError,
    RemoteError,
    StaleBufferError,
)
from ..._device.array import Array
from ..._device.future import Future
from ..._device.kernel import out
from .process import Overdue, Process, Run, phase
from .referee import Case, Referee
from .sources import Source
from .turns import Turn
from .verdict import Crowded, Rejected, shortened, without_our_frames

_FLUSHED_BYTES = 256 << 20  # More than any GPU's L2 cache.
_ENOUGH_SECONDS = 1.0  # A candidate that has been timed for this long needs only three runs.
_COLD_SECONDS = 0.01  # A shorter run shows whether the processor's caches were cold.
_MOST_HELD_BYTES = 64 << 20  # Of the cases that are drawn ahead of a candidate's timed runs.


class Times(NamedTuple):
    """Seconds of one run, or the medians of several."""

    call: float  # By the runtime's clock, which no Python can reach.
    model: float  # The model's part of that, as the worker tells it.


class Trial:
    """With no candidate it tries the reference itself, and measures what a call costs."""

    def __init__(self, run: Run, problem: Source, candidate: Source | None) -> None:
        self._run = run
        self._problem = problem
        self._candidate = candidate
        self._name = candidate.name if candidate else problem.name
        self._tickets: list[int] = []
        self._turn = Turn(run.lock)
        self._compile_seconds = 0.0
        self._flushed: Array | None = None
        self._last_run: tuple[Any, ...] = ()
        self.times = Times(0.0, 0.0)
        self.overhead = 0.0
        self.printed = ""

    def hold(self, await_referee: Callable[[], Referee]) -> None:
        """Sets `times`, or raises `Rejected`."""
        with (
            tempfile.TemporaryDirectory(prefix="outlive-", ignore_cleanup_errors=True) as folder,
            contextlib.ExitStack() as self._cleanup,
        ):
            self._folder = Path(folder)
            memory = self._cleanup.enter_context(contextlib.ExitStack())  # It is released last.
            self._start()  # No failure here is the candidate's.
            try:
                self._examine(await_referee, memory)
            except Rejected as error:
                raise Rejected(error.verdict, self._tidy(error.detail)) from None
            except (FaultError, DeviceLostError, DeviceFailedError, StaleBufferError) as error:
                # The supervisor's advice is for those who supervise a model of their own.
                detail = re.sub(r"A store into .*", "A store into an input is one", str(error))
                raise Rejected("fault", self._tidy(detail)) from None
            except OutOfMemoryError as error:
                raise Crowded(str(error)) from None

    def _tidy(self, detail: str) -> str:
        return shortened(without_our_frames(detail).replace(f"{self._folder}/", ""))

    def _examine(self, await_referee: Callable[[], Referee], memory: contextlib.ExitStack) -> None:
        with phase(self._name, "load"):
            sample = self._process.device.alloc(1, uint8)
            code = self._candidate and self._candidate.code
            self._call("load", sample, str(self._folder), self._problem.code, code)
        self._turn.release()
        with phase(self._name, "wait for the referee"):
            self._referee = await_referee()
            if self._referee.large:
                memory.enter_context(self._run.memory)
            self._turn.share()
        self._cleanup.callback(self._forget)
        with phase(self._name, "first runs"):
            self._check(self._draw(), "poisoned")
            case = self._draw()
            is_short = self._check(case, "warming").call < _COLD_SECONDS
            is_small = case.size() * self._run.rules.runs <= _MOST_HELD_BYTES
            del case
            if self._run.device.backend == "cuda":
                self._flushed = self._process.device.alloc(_FLUSHED_BYTES, uint8)
                self._flushed.synchronize().result()
        self._time(is_short, is_small)

    def _start(self) -> None:
        self._says, self._hears = (self._open_pipe(name) for name in ("says", "hears"))
        self._cleanup.callback(self._turn.release)
        with phase(self._name, "wait to start"):
            self._turn.share()
        with phase(self._name, "start"):
            self._process = Process(self._run, "runner:Runner", self._name)
        self._cleanup.callback(self._close)

    def _open_pipe(self, name: str) -> int:
        os.mkfifo(self._folder / name)
        descriptor = os.open(self._folder / name, os.O_RDWR | os.O_NONBLOCK)
        self._cleanup.callback(os.close, descriptor)
        return descriptor

    def _forget(self) -> None:
        self._turn.share()
        self._referee.forget(self._tickets)

    def _close(self) -> None:
        # A worker that failed still has its turn, so nobody is timed while its kernel runs on.
        self._turn.share()
        with phase(self._name, "close"):
            self._process.close()
        del self._process, self._flushed, self._last_run  # They hold memory of the device.
        with contextlib.suppress(OSError), open(self._folder / "printed", "rb") as file:
            self.printed = shortened(file.read(1 << 20).decode(errors="replace"))

    def _time(self, is_short: bool, is_small: bool) -> None:
        """The others wait meanwhile, so small cases are drawn before and compared after."""
        # Every speed-up rests on the reference's time, so it gets more runs.
        runs = self._run.rules.runs * (1 if self._candidate else 3)
        drawn = [self._draw_to_host() for _ in range(runs if is_small else 0)]
        unchecked: list[tuple[Case, list[Future[HostArray]]]] = []
        times: list[Times] = []
        overheads: list[float] = []
        with phase(self._name, "wait to be timed"):
            self._turn.take()
        with phase(self._name, "timed runs"):
            while len(times) < runs and (
                len(times) < 3 or sum(each.call for each in times) < _ENOUGH_SECONDS
            ):
                case = drawn.pop() if is_small else self._draw()
                outputs, took = self._launch(case, "timed", rehearse=is_short)
                times.append(took)
                if is_small:  # They leave the candidate's reach before it runs again.
                    unchecked.append((case, [each.download() for each in outputs]))
                else:
                    self._compare(case, outputs)
                if self._candidate is None:
                    overheads.append(self._launch(case, "empty", rehearse=is_short)[1].call)
                del case, outputs
        self._turn.release()
        with phase(self._name, "wait to be checked"):
            self._turn.share()
        for case, downloads in unchecked:
            self._compare(case, [each.result() for each in downloads])
        self.times = Times(*map(statistics.median, zip(*times, strict=True)))
        self.overhead = statistics.median(overheads or [0.0])

    def _draw(self) -> Case:
        case = self._referee.draw()
        self._tickets.append(case.ticket)
        return case

    def _draw_to_host(self) -> Case:
        case = self._draw()
        return case._replace(inputs=list(map(np.asarray, case.inputs)))

    def _check(self, case: Case, mode: str) -> Times:
        outputs, times = self._launch(case, mode, rehearse=False)
        self._compare(case, outputs)
        return times

    def _compare(self, case: Case, outputs: Sequence[Array | HostArray]) -> None:
        if difference := self._referee.compare(case.ticket, outputs):
            raise Rejected("wrong", difference)

    def _launch(self, case: Case, mode: str, *, rehearse: bool) -> tuple[list[Array], Times]:
        """A rehearsal repeats the last run, before the new inputs are within the worker's reach."""
        if rehearse:
            self._call("run", mode, *self._last_run)
        self._last_run = ()
        device = self._process.device
        outputs = [device.alloc(size, uint8) for size in case.output_sizes]
        inputs = [
            device.upload(each, sealed=not in_place)
            for each, in_place in zip(case.inputs, case.in_place, strict=True)
        ]
        if self._flushed is not None:
            self._flushed[...] = 0  # This is a command of the runtime, so no Python can skip it.
        self._last_run = case.layout, inputs, [out(x) for x in outputs]
        return outputs, self._call("run", mode, *self._last_run)

    def _call(self, method: str, *arguments: Any) -> Times:
        self._compiling, self._run_seconds, self._since = False, 0.0, time.monotonic()
        try:
            outcome, seconds = self._process.call(self._overdue, method, *arguments)
        except Overdue as error:
            raise Rejected("timeout", f"{self._passed_limit()}\n{error}") from None
        except (RemoteError, InvalidDataError) as error:
            raise Rejected("wrong", f"it broke the judge's code in its process: {error}") from None
        self._overdue()
        match outcome:
            case None:
                return Times(seconds, seconds)
            case float(told):
                return Times(seconds, told if 0 <= told <= seconds else seconds)
            case ("out_of_memory", str(detail)):
                raise Crowded(self._tidy(detail))
            case ("compile_error" | "wrong" | "fault" as verdict, str(detail)):
                raise Rejected(verdict, detail)
        raise Rejected("wrong", "it broke the judge's code in its process")

    def _overdue(self) -> bool:
        """Keeps the two clocks, and gives up the worker's turn while it waits for a compiler."""
        passed = time.monotonic() - self._since
        if self._compiling:
            self._compile_seconds += passed
        else:
            self._run_seconds += passed
        with contextlib.suppress(BlockingIOError):
            self._compiling = os.read(self._says, 1) == b"<"
            if self._compiling:
                self._turn.release()
            else:
                with phase(self._name, "wait after a compiler"):
                    self._turn.share()
                os.write(self._hears, b">")
        self._since = time.monotonic()
        return bool(self._passed_limit())

    def _passed_limit(self) -> str:
        rules = self._run.rules
        if self._compile_seconds > rules.compile_limit:
            return f"its compilers passed the compile limit of {rules.compile_limit:g} s"
        if self._run_seconds > rules.run_limit:
            return f"it passed the run limit of {rules.run_limit:g} s"
        return ""
