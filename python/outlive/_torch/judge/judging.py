"""A run over many candidates, several at a time."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import dataclasses
import hashlib
import importlib.util
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from ..._base.errors import ClosedError, InvalidArgumentError, UnavailableError
from ..._device.status import DeviceInfo, auto_name, devices
from ..remote import ForkServer
from .results import Results
from .sources import Candidates, Entry, PathLike, Source, find_entries
from .verdict import BadProblem, Crowded, Rules, Verdict

# The driver makes and ends one context at a time, and is the quicker the fewer queues each has.
_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "2", "CUDA_DEVICE_MAX_COPY_CONNECTIONS": "1"}


class Judge:
    """Judges candidates as KernelBench writes them. It runs their code, and is no sandbox.

    It imports PyTorch once, in a process of its own, so keep it for as long as candidates come.
    `jobs` candidates are at work at once: by default one for every two cores, and at most 16.
    """

    def __init__(self, device: str = "auto", *, jobs: int | None = None) -> None:
        if jobs is None:
            jobs = min(max(len(os.sched_getaffinity(0)) // 2, 1), 16)
        if not isinstance(jobs, int) or jobs < 1:
            raise InvalidArgumentError(f"jobs must be a whole number from 1 up, not {jobs!r}")
        for module in ("torch", "cloudpickle", "tqdm"):
            if importlib.util.find_spec(module) is None:
                raise UnavailableError(f"the judge needs {module}: pip install 'outlive[torch]'")
        self.jobs = jobs
        self._device = _device_called(device)
        self._server: ForkServer | None = None
        self._running = threading.Lock()  # Two runs at once would disturb each other's times.
        self._closed = False

    def __enter__(self) -> Judge:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    def close(self) -> None:
        """Waits for a run that another thread has begun, and ends the judge's process."""
        with self._running:
            self._closed = True
            self._server = None

    def run(
        self,
        problem: PathLike,
        candidates: Candidates,
        *,
        output: PathLike | None = None,
        on_verdict: Callable[[Verdict], object] | None = None,
        progress: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        runs: int = Rules.runs,
        run_limit: float = Rules.run_limit,
        compile_limit: float = Rules.compile_limit,
    ) -> list[Verdict]:
        """Gives a verdict for each candidate, in their order.

        `problem` is a file, its source, or a folder of KernelBench's levels. `candidates` are files
        and folders, or a mapping from names to source. As each ends, its verdict is appended to
        the file `output` and passed to `on_verdict`. Those that `output` already holds are not
        judged again. `progress` draws a bar, if standard error is a terminal.

        If a problem itself fails, this raises `InvalidArgumentError` once the others are done.

        **Running.** Both classes are built on the host, and run from the same seed in each run.
        Inputs keep the dtypes and strides that `get_inputs` gives them. PyTorch has its default
        settings and one thread. Contexts have two compute queues and one copy queue, which makes
        them quicker to start, unless `CUDA_DEVICE_MAX_CONNECTIONS` and
        `CUDA_DEVICE_MAX_COPY_CONNECTIONS` say otherwise. If `jobs` runs of a problem would need
        over a quarter of the device's memory, its candidates run one at a time. One that runs out
        of memory is judged again at the end, alone. The logger "outlive.judge" has the time of each
        step, at the level DEBUG.

        **Limits.** `run_limit` is the seconds for loading and for each run. Waits for Triton's
        compiler and for `subprocess.run` do not count. `compile_limit` is for the sum of those
        waits, and for each step of the referee. Ctrl-C ends all candidates and their compilers,
        though in the first seconds it waits for PyTorch's import. The command then exits with 130.

        **Tolerance.** By default `rtol` is four times the reference's greatest error against itself
        in f64, relative to an element's magnitude plus the mean magnitude, and at most 0.1. It is
        at least 2e-5 for f32, 1e-11 for f64, and two units in the last place for narrower types. A
        reference that draws random numbers, or cannot run in f64, gets those least values. `atol`
        is `rtol` times the mean magnitude of the result.

        **Times.** There are `runs` timed runs, though three are enough once they have taken a
        second. The reference is timed once for each problem, with three times as many. A run of
        under 10 ms is first rehearsed on the previous inputs, so that the processor's caches are
        warm. The runtime times each whole call in C++, where no Python can reach. A call also costs
        about half a millisecond and the copy of its results, which is measured in the reference's
        process. The worker times `forward` alone, and that figure counts only as far as the call's
        time, less one and a half times that cost, bears it out. So a candidate that rewrites the
        judge's code in its process could gain that much, and no more.

        **Resuming.** A candidate is skipped if `output` has a line with its name and its digest,
        which covers the candidate, the problem, the tolerances, `runs`, the limits and the device's
        model. After a change the new line is appended, so the last line for a name counts. An
        unfinished last line is dropped.
        """
        from tqdm import tqdm

        rules = Rules(rtol, atol, runs, run_limit, compile_limit)
        entries = find_entries(problem, candidates)
        verdicts: dict[Entry, Verdict] = {}
        counts: collections.Counter[str] = collections.Counter()
        with self._running, contextlib.ExitStack() as stack:
            if self._closed:
                raise ClosedError("the judge has been closed")
            results = None
            if output is not None:
                results = stack.enter_context(contextlib.closing(Results(output)))
            bar = stack.enter_context(
                tqdm(total=len(entries), unit="candidate", disable=None if progress else True)
            )

            def report(entry: Entry, verdict: Verdict) -> None:
                verdicts[entry] = verdict
                counts[verdict.verdict] += 1
                if on_verdict is not None:
                    with tqdm.external_write_mode():
                        on_verdict(verdict)
                bar.set_postfix(counts, refresh=False)
                bar.update()

            def record(entry: Entry, verdict: Verdict) -> None:
                verdict = dataclasses.replace(verdict, digest=self._digest(entry, rules))
                if results is not None:
                    results.add(verdict)
                report(entry, verdict)

            for entry in entries:
                known = results and results.find(entry.candidate.name, self._digest(entry, rules))
                if known:
                    report(entry, known)
            failures: dict[Source, Exception] = {}
            # What ran out of memory beside other candidates is tried again alone.
            for jobs in (self.jobs, 1):
                left = [e for e in entries if e not in verdicts and e.problem not in failures]
                failures |= self._judge_all(left, rules, jobs, record) if left else {}
        if failures:
            causes = (f"the problem {each.name} fails: {why}" for each, why in failures.items())
            raise InvalidArgumentError("\n".join(causes))
        return [verdicts[entry] for entry in entries]

    def _judge_all(
        self,
        entries: list[Entry],
        rules: Rules,
        jobs: int,
        record: Callable[[Entry, Verdict], None],
    ) -> dict[Source, Exception]:
        """Records the verdicts, and returns the problems that failed."""
        # These would add a tenth to the time of `import outlive`.
        from .contest import Contest
        from .process import Run

        run = Run(self._open_server(), self._device, rules, jobs)
        groups = collections.defaultdict(list)
        for entry in entries:
            groups[entry.problem].append(entry)
        contests = {problem: Contest(run, problem, len(group)) for problem, group in groups.items()}
        failures: dict[Source, Exception] = {}
        ended: queue.SimpleQueue[concurrent.futures.Future[Verdict]] = queue.SimpleQueue()
        threads = concurrent.futures.ThreadPoolExecutor(jobs, "outlive-judge")
        try:
            pending = {
                threads.submit(contests[problem].judge, entry.candidate): entry
                for problem, group in groups.items()
                for entry in group
            }
            for future in pending:
                future.add_done_callback(ended.put)
            while pending:
                try:
                    future = ended.get(timeout=0.1)  # Ctrl-C may have come to another thread.
                except queue.Empty:
                    continue
                entry = pending.pop(future)
                try:
                    verdict = future.result()
                except (BadProblem, Crowded) as error:
                    if isinstance(error, BadProblem) or jobs == 1:
                        failures.setdefault(entry.problem, error)
                else:
                    record(entry, verdict)
        finally:
            run.stopped.set()
            threads.shutdown(cancel_futures=True)
            for contest in contests.values():
                contest.close()
        return failures

    def _digest(self, entry: Entry, rules: Rules) -> str:
        settings = [each if each is None else float(each) for each in dataclasses.astuple(rules)]
        parts = entry.problem.code, entry.candidate.code, settings, self._device.model
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    def _open_server(self) -> ForkServer:
        if self._server is None:
            on_cpu = self._device.backend == "cpu"
            environment = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}
            environment |= {name: os.environ.get(name, count) for name, count in _QUEUES.items()}
            self._server = ForkServer([f"{__package__}.worker.preload"], environment=environment)
        return self._server


def judge(
    problem: PathLike,
    candidates: Candidates,
    *,
    device: str = "auto",
    jobs: int | None = None,
    **options: Any,
) -> list[Verdict]:
    """Opens a `Judge` for one run, and returns its verdicts. The options are those of `run`."""
    with Judge(device, jobs=jobs) as opened:
        return opened.run(problem, candidates, **options)


def _device_called(name: str) -> DeviceInfo:
    wanted = auto_name() if name == "auto" else "cuda:0" if name == "cuda" else name
    present = {each.name: each for each in devices()}
    if wanted not in present:
        raise InvalidArgumentError(f"there is no device {name!r}; there are: {', '.join(present)}")
    return present[wanted]
