"""Tells the caller while a candidate waits for a compiler.

It does not use the device then, so others may be timed, and its run limit stands still.
"""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


def share_triton_launchers() -> None:
    """Keeps Triton's launchers in its present cache, wherever kernels are cached from now on.

    They are C that Triton writes from a signature alone, and slower to build than a kernel.
    """
    if (build := sys.modules.get("triton.runtime.build")) is None:
        return
    knobs = sys.modules["triton"].knobs.cache
    folder, manager_for = knobs.dir, build.get_cache_manager

    def shared_manager_for(key: str) -> Any:
        with knobs.scope():
            knobs.dir = folder
            return manager_for(key)

    vars(build)["get_cache_manager"] = shared_manager_for


class Compilers:
    def __init__(self, folder: Path, synchronize: Callable[[], None]) -> None:
        self.announced = True
        self.failure: BaseException | None = None
        self._says = os.open(folder / "says", os.O_WRONLY)
        self._hears = os.open(folder / "hears", os.O_RDONLY)
        self._synchronize = synchronize
        self._thread = os.getpid(), threading.get_ident()
        # PyTorch runs ninja through the first, and Triton runs the C compiler through the second.
        for name in ("run", "check_call"):
            setattr(subprocess, name, self._watched(getattr(subprocess, name)))
        if triton := sys.modules.get("triton"):
            watched = self._watched(triton.compiler.compile)
            for module in (triton, triton.compiler):
                vars(module)["compile"] = watched

    def caused(self, error: BaseException | None) -> bool:
        """Whether `error` came from a compiler, or says that a kernel does not fit the device."""
        seen = set()
        while error is not None and id(error) not in seen:
            if error is self.failure or type(error).__name__ == "OutOfResources":
                return True
            seen.add(id(error))
            error = error.__cause__ or error.__context__
        return False

    def _watched(self, compiler: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(compiler)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if not self.announced or self._thread != (os.getpid(), threading.get_ident()):
                return compiler(*arguments, **keywords)
            self._synchronize()
            os.write(self._says, b"<")
            self.announced = False  # One compiler may call another.
            try:
                return compiler(*arguments, **keywords)
            except Exception as error:
                self.failure = error
                raise
            finally:
                self.announced = True
                os.write(self._says, b">")
                os.read(self._hears, 1)

        return call
