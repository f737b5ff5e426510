"""A Python process that imports modules once, and then makes workers by forking itself."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import NoReturn

from ... import _core
from ..._base.errors import InvalidArgumentError
from . import frameworks

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import main; main(sys.argv[2:])"
)

_is_server = False  # Or one of its workers.


class ForkServer:
    """It starts importing `modules` at once, with `environment` on top of this process's.

    Devices may share one. It ends when neither they nor this object need it.
    """

    def __init__(
        self, modules: Iterable[str], environment: Mapping[str, str] | None = None
    ) -> None:
        if _is_server:
            raise InvalidArgumentError(
                "a worker cannot supervise anything itself; if a module does so as it is imported, "
                "move that call into a function"
            )
        # PyTorch then counts the GPUs without starting CUDA.
        variables = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", **(environment or {})}
        self._process = _core.ForkServer(_command(modules), list(variables.items()))


def _command(modules: Iterable[str]) -> list[str]:
    path = json.dumps([each for each in sys.path if isinstance(each, str)])
    names = sorted(set(modules), key=lambda name: (name != "torch", name))
    return [sys.executable, "-c", _BOOTSTRAP, path, *names]


def _package(module: str) -> str:
    return module.partition(".")[0]


def main(modules: list[str]) -> None:
    global _is_server  # noqa: PLW0603
    _is_server = True
    del sys.argv[1:]
    for name in modules:
        # A module that fails here fails again in the worker, which tells the caller why.
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)
        if torch := sys.modules.get("torch"):
            # OpenMP would hang in a worker if a later import ran on several threads.
            torch.set_num_threads(1)
        if _cuda_has_started():
            _start_again([each for each in modules if _package(each) != _package(name)])
    # No worker then reads our files, which an upgrade may replace while a service runs.
    from .handler import Handler

    if "torch" in sys.modules:
        frameworks.torch_state()
    gc.freeze()  # Or each worker's first collection would copy all the pages that it shares.
    _core.fork_workers(_fork, Handler)


def _cuda_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _start_again(modules: list[str]) -> NoReturn:
    """CUDA does not cross a fork, so each worker has to import such a package for itself."""
    _flush()
    os.execv(sys.executable, _command(modules))


def _fork() -> int:
    _flush()
    try:
        return os.fork()
    except OSError:
        return -1


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
