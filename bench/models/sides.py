"""The ways to run a network. Each has a process of its own, so that all can compile at once."""

import importlib
import multiprocessing
import os
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from networks import example
from row import seconds_per_call

import outlive as ol

Result = npt.NDArray[np.float32]


class Work(NamedTuple):
    network: str
    batch: int
    shrink: int
    device: str
    empty_cache: str | None = None  # A folder to use for all caches, if the first call is timed.


class Report(NamedTuple):
    title: str
    first_seconds: float  # From the module on the host to its first result there.
    result: Result
    reference: Result | None = None  # PyTorch's side also computes the network eagerly in f32.
    card: str = ""


class Side(NamedTuple):
    report: Report
    issue: Callable[[], object]  # Queues the work again.
    wait: Callable[[], object]

    def seconds(self, calls: int) -> float:
        """For each call."""
        return seconds_per_call(self.issue, self.wait, calls)


def import_pytorchs_compiler() -> None:
    """On both sides, that is start-up. Exporting imports it too."""
    importlib.import_module("torch._inductor.compile_fx")


def ours(work: Work) -> Side:
    import_pytorchs_compiler()
    module, inputs = example(work.network, work.batch, work.shrink)
    device = ol.Device(work.device)
    start = time.perf_counter()
    model = ol.from_torch(module, inputs, device=device)
    model(*inputs).numpy()
    first_seconds = time.perf_counter() - start

    arrays = [device.upload(each.numpy()) for each in inputs]
    with device.record() as graph:
        output = model(*arrays)
    graph.launch().result()
    while work.device != "cpu" and device.health().warm_spares < 2:
        time.sleep(0.01)
    result = output.numpy().astype(np.float32)
    report = Report("Outlive", first_seconds, result, card=device.info.model)
    return Side(report, graph.launch, lambda: device.synchronize().result())


def eager(work: Work) -> Side:
    return in_pytorch(work, "eager", lambda module: module)


def compiled(work: Work) -> Side:
    """Freezing folds the norms into the weights. It takes long, so a timed first call has none."""
    import_pytorchs_compiler()
    torch._inductor.config.freezing = work.empty_cache is None
    title = "compiled with empty caches" if work.empty_cache else "compiled and frozen"
    return in_pytorch(work, title, lambda x: torch.compile(x, fullgraph=True, dynamic=False))


def in_pytorch(work: Work, how: str, prepare: Callable[[Any], Any]) -> Side:
    on_gpu = work.device != "cpu"
    if on_gpu:
        torch.cuda.set_device(work.device)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = not work.empty_cache  # The first call chooses the kernels.
    float(torch.zeros((), device=work.device))  # This is start-up, as opening a Device is.
    module, given = example(work.network, work.batch, work.shrink)
    start = time.perf_counter()
    module.to(work.device, memory_format=torch.channels_last)
    inputs = [each.to(work.device) for each in given]
    inputs = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    function = prepare(module)
    result = function(*inputs).float().cpu().numpy()
    first_seconds = time.perf_counter() - start

    title = f"PyTorch {torch.__version__}, {how}"
    report = Report(title, first_seconds, result, in_f32(work))
    if not on_gpu or work.empty_cache:
        return Side(report, lambda: function(*inputs), lambda: None)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):  # Tuning cannot be captured.
        for _ in range(3):
            function(*inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        output = function(*inputs)
    graph.replay()
    report = report._replace(title=f"{title}, in a CUDA graph", result=output.float().cpu().numpy())
    # The graph holds only addresses, so the function and its tensors must live on.
    graph.tensors = function, inputs, output
    return Side(report, graph.replay, torch.cuda.synchronize)


def in_f32(work: Work) -> Result:
    module, inputs = example(work.network, work.batch, work.shrink)
    wide = [(x.float() if x.is_floating_point() else x).to(work.device) for x in inputs]
    result: Result = module.float().to(work.device)(*wide).cpu().numpy()
    return result


class SideProcess:
    """It is forked, to save the imports, so its parent must not have used a device."""

    def __init__(self, make: Callable[[Work], Side], work: Work) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=serve, args=(theirs, self._pipe, make, work))
        self._process.start()
        self._report: Report | None = None
        theirs.close()

    def report(self) -> Report:
        """Waits until it has done its work once."""
        self._report = self._report or self._receive()
        return self._report

    def seconds(self, calls: int) -> float:
        self._pipe.send(calls)
        return float(self._receive())

    def close(self) -> None:
        self._process.terminate()
        self._process.join()

    def _receive(self) -> Any:
        if isinstance(answer := self._pipe.recv(), str):
            raise RuntimeError(answer)
        return answer


def serve(
    pipe: Connection, other_end: Connection, make: Callable[[Work], Side], work: Work
) -> None:
    other_end.close()  # So that this process ends if its parent does.
    if work.empty_cache is not None:
        for name in ("OUTLIVE_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[name] = os.path.join(work.empty_cache, name)
    try:
        side = make(work)
        pipe.send(side.report)
        while True:
            pipe.send(side.seconds(pipe.recv()))
    except EOFError:
        return
    except Exception:
        pipe.send(traceback.format_exc())
