"""The process that makes a problem's inputs, runs its reference and compares results."""

from __future__ import annotations

import contextlib
import itertools
import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._base.dtypes import HostArray, uint8
from ..._base.errors import Error, OutOfMemoryError
from ..._device.array import Array
from ..._device.kernel import in_, out
from .process import Overdue, Process, Run, phase
from .sources import Source
from .turns import Turn
from .verdict import BadProblem, Crowded


class Case(NamedTuple):
    """Inputs for one run. Each tensor travels as an array of bytes."""

    ticket: int
    layout: bytes  # Only workers read it.
    inputs: Sequence[Array | HostArray]
    in_place: list[bool]  # Whether the reference writes to each input.
    output_sizes: list[int]

    def size(self) -> int:
        return sum(each.nbytes for each in self.inputs) + sum(self.output_sizes)


class Referee:
    """Any thread may use it, in its own turn on the device."""

    def __init__(self, run: Run, problem: Source) -> None:
        self._run = run
        self._problem = problem
        self._process: Process | None = None
        self._tickets = itertools.count()
        self.large = False
        self.doubt = ""

    def start(self) -> None:
        run, name = self._run, self._problem.name
        turn = Turn(run.lock)
        try:
            turn.share()
            with phase(name, "start of the referee"):
                self._process = Process(run, "reference:Reference", name)
            turn.release()
            with run.memory, phase(name, "calibration"):  # Its size is not yet known.
                turn.share()
                sample = self._process.device.alloc(1, uint8)
                tolerance = run.rules.rtol, run.rules.atol
                footprint, self.doubt = self._call("load", sample, *self._problem, *tolerance)
        finally:
            turn.release()
        self.large = footprint * run.jobs > run.device.total_memory // 4

    def draw(self) -> Case:
        """Makes new inputs. The reference's results for them stay in the referee."""
        assert self._process is not None
        ticket = next(self._tickets)
        sizes = self._call("draw", ticket, secrets.randbits(63))
        inputs = [self._process.device.alloc(size, uint8) for size in sizes]
        layout, in_place, output_sizes = self._call("solve", ticket, [out(x) for x in inputs])
        return Case(ticket, layout, inputs, in_place, output_sizes)

    def compare(self, ticket: int, outputs: Sequence[Array | HostArray]) -> str:
        """Says how a candidate's outputs differ from the reference's, if they do."""
        assert self._process is not None
        copies = [self._process.device.upload(each) for each in outputs]
        for each in copies:
            each.synchronize().result()  # This fails if the candidate's worker has just died.
        return str(self._call("compare", ticket, [in_(each) for each in copies]))

    def forget(self, tickets: list[int]) -> None:
        assert self._process is not None
        with contextlib.suppress(BadProblem):  # The next case will tell.
            self._call("forget", tickets, self.large)
        if self.large:
            self._process.device.trim()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            turn = Turn(self._run.lock)
            try:
                turn.share()
                process.close()
            finally:
                turn.release()

    def _call(self, method: str, *arguments: Any) -> Any:
        assert self._process is not None
        limit = self._run.rules.compile_limit
        end = time.monotonic() + limit
        try:
            (kind, value), _ = self._process.call(
                lambda: time.monotonic() > end, "attempt", method, *arguments
            )
        except Overdue as error:
            raise BadProblem(f"it passed the compile limit of {limit:g} s: {error}") from None
        except OutOfMemoryError:
            raise
        except Error as error:
            raise BadProblem(str(error)) from None
        if kind == "out_of_memory":
            raise Crowded(value)
        if kind == "failed":
            raise BadProblem(value)
        return value
