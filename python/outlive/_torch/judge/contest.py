"""All the candidates of one problem."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import threading

from .process import Run
from .referee import Referee
from .sources import Source
from .trial import Times, Trial
from .verdict import BadProblem, Crowded, Rejected, Verdict


def _seconds(times: Times, overhead: float) -> float:
    """The worker's own figure is the finer, and counts as far as the call's time bears it out.

    The overhead differs between processes by up to a third.
    """
    return max(times.model, times.call - 1.5 * overhead, overhead / 100)


class Contest:
    """The first candidate starts the referee and the reference's trial, and the last ends them."""

    def __init__(self, run: Run, problem: Source, candidates: int) -> None:
        self._run = run
        self._problem = problem
        self._left = candidates
        self._lock = threading.Lock()
        self._referee = Referee(run, problem)
        self._threads: concurrent.futures.ThreadPoolExecutor | None = None

    def judge(self, candidate: Source) -> Verdict:
        with self._lock:
            if self._threads is None:
                self._threads = concurrent.futures.ThreadPoolExecutor(2, "outlive-judge")
                self._started = self._threads.submit(self._referee.start)
                self._reference = self._threads.submit(self._try_reference)
        try:
            return self._judge(candidate)
        finally:
            with self._lock:
                self._left -= 1
                last = self._left == 0
            if last:
                self.close()

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown()
        self._referee.close()

    def _await_referee(self) -> Referee:
        self._started.result()
        return self._referee

    def _try_reference(self) -> Trial:
        """The reference is timed exactly as a candidate is, and must pass the same checks."""
        trial = Trial(self._run, self._problem, None)
        try:
            trial.hold(self._await_referee)
        except Rejected as error:
            self._await_referee()  # If this fails too, it has the plainer cause.
            cause = f"its own Model gets the verdict {error.verdict}: {error.detail}"
            if error.verdict == "wrong":
                cause += "\nIts results must depend on nothing but its weights and its inputs."
            raise BadProblem(cause) from None
        return trial

    def _judge(self, candidate: Source) -> Verdict:
        if self._reference.done():
            self._reference.result()  # A bad problem costs no more processes.
        trial = Trial(self._run, self._problem, candidate)
        verdict = Verdict(candidate.name, self._problem.name, "right")
        try:
            trial.hold(self._await_referee)
        except Rejected as error:
            verdict = dataclasses.replace(verdict, verdict=error.verdict, detail=error.detail)
        except Crowded as error:
            if self._run.jobs > 1:
                raise
            verdict = dataclasses.replace(verdict, verdict="wrong", detail=str(error))
        reference = self._reference.result()
        if verdict.verdict == "right":
            ours, theirs = (
                1e6 * _seconds(each.times, reference.overhead) for each in (trial, reference)
            )
            verdict = dataclasses.replace(
                verdict,
                detail=self._referee.doubt,
                us=round(ours, 1),
                reference_us=round(theirs, 1),
                speedup=float(f"{theirs / ours:.4g}"),
            )
        return dataclasses.replace(verdict, printed=trial.printed)
