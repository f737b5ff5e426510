"""A candidate's worker. The candidate can change all of this, so no verdict of right comes
from here, and no time that the caller's clock does not bear out."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import torch

from ...remote import torch_state
from . import models
from .compilers import Compilers, share_triton_launchers
from .tensors import Form, Layout, Tensor, map_leaves, map_tensors, take_apart

Failure = tuple[str, str]

_FOLDERS = (
    "TMPDIR",
    "TRITON_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUPY_CACHE_DIR",
)


def _move_into(folder: Path) -> None:
    """Gives the candidate files of its own, for its builds and for what it prints."""
    os.chdir(folder)
    for name in _FOLDERS:
        (folder / name.lower()).mkdir()
        os.environ[name] = str(folder / name.lower())
    tempfile.tempdir = None
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    # An environment that has not been activated has ninja beside its interpreter.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    printed = os.open("printed", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(printed, descriptor)
    os.close(printed)
    sys.stdout = sys.stderr = open(  # noqa: SIM115
        1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
    )
    warnings.filterwarnings("ignore", message=".*use_deterministic_algorithms")


class Runner:
    def __init__(self) -> None:
        self._model: Any = None
        self._stand_in: Any = None  # The result of an empty run.
        self._clock = time.perf_counter

    def load(
        self, sample: Tensor, folder: str, problem: bytes, candidate: bytes | None
    ) -> Failure | None:
        """With no candidate, it loads the problem's own model."""
        self._folder = Path(folder)
        if (self._folder / "printed").exists():
            return "fault", "it ended its process"
        models.detach_from_caller()
        share_triton_launchers()
        _move_into(self._folder)
        self._device = sample.device
        self._is_reference = candidate is None
        self._synchronize = torch._C._cuda_synchronize if sample.is_cuda else lambda: None
        if sample.is_cuda:
            torch.cuda.init()
        self._compilers = Compilers(self._folder, self._synchronize)
        try:
            # As in KernelBench, the candidate sees the problem's names.
            module = models.new_module("candidate")
            self._execute(problem, "problem.py", module)
            get_init_inputs = module.get_init_inputs
            if candidate is not None:
                vars(module).pop("ModelNew", None)
                self._execute(candidate, "candidate.py", module)
            model_class = models.require(module, "Model" if candidate is None else "ModelNew")
            self._model = models.build(model_class, get_init_inputs, self._device)
        except BaseException as error:
            return self._failure("compile_error", error)
        return None

    def run(
        self, mode: str, case: bytes, inputs: list[Tensor], outputs: list[Tensor]
    ) -> Failure | float:
        """Gives the model's own seconds, which the caller holds against the call's.

        A "poisoned" run fills new tensors with NaN. Only it and a "warming" run may compile. An
        "empty" run does all that a "timed" one does, except to call the model.
        """
        if self._model is None:
            return "fault", "it ended its process"
        layout: Layout = pickle.loads(case)
        memories = iter(inputs)
        arguments = map_leaves(
            lambda leaf: leaf.view(next(memories)) if isinstance(leaf, Form) else leaf,
            layout.arguments,
        )
        torch.set_grad_enabled(False)
        self._compilers.announced = mode in ("poisoned", "warming")
        torch_state.seed(models.WEIGHT_SEED, self._device)
        try:
            start = self._clock()
            if mode == "empty":
                result = self._stand_in
            elif mode == "poisoned":
                result = self._forward_poisoned(arguments)
            else:
                result = self._model(*arguments)
            self._synchronize()
            seconds = self._clock() - start
            outline, tensors = take_apart(result)
            if outline != layout.outline and mode != "empty":
                return "wrong", f"it returns {outline}, not {layout.outline}"
            for tensor, form, memory in zip(tensors, layout.outputs, outputs, strict=True):
                if tensor.shape == form.shape:  # It may not be in an empty run.
                    form.view(memory).copy_(tensor)
        except BaseException as error:
            return self._failure(
                "compile_error" if self._compilers.caused(error) else "wrong", error
            )
        if self._is_reference and mode == "warming":
            # The result may be a view of an input, whose memory is the worker's only for this call.
            self._stand_in = map_tensors(torch.clone, result)
        return seconds

    def _execute(self, code: bytes, name: str, module: Any) -> None:
        path = self._folder / name
        path.write_bytes(code)  # Triton reads a kernel's source from its file.
        models.execute(code, str(path), module)

    def _forward_poisoned(self, arguments: Any) -> Any:
        # In this mode PyTorch fills what torch.empty gives, in extensions too. The public switch
        # would import its compiler, which takes seconds.
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        try:
            return self._model(*arguments)
        finally:
            torch._C._set_deterministic_algorithms(False)

    def _failure(self, verdict: str, error: BaseException) -> Failure:
        self._synchronize()  # After a fault this raises, and the supervisor takes over.
        detail = models.explain(error)
        cause = error.__cause__ or error
        if isinstance(cause, subprocess.CalledProcessError) and not cause.output:
            # A verbose build has printed its compiler's messages, and not kept them.
            detail += "\n" + (self._folder / "printed").read_text(errors="replace")[-6000:]
        return "out_of_memory" if models.is_out_of_memory(error) else verdict, detail
