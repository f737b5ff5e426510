"""Triton's kernels as ordinary launches on a device's arrays.

Triton only specialises and compiles, in this process and with no CUDA context. The files that
import it are themselves imported when the first kernel arrives.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from ..._base.context import refuse_in_trace
from ..._base.errors import UnavailableError, UnsupportedError
from ..future import Future
from ..kernel import Grid
from .versions import CURE, cannot_drive

if TYPE_CHECKING:
    from ..device import Device


class TritonKernel:
    """From `Device.triton`. What it compiles and tunes is kept with the kernel, not with this."""

    def __init__(self, device: Device, kernel: object, trusted: bool) -> None:
        if device.info.backend != "cuda":
            raise UnsupportedError(
                "a Triton kernel needs a GPU, and this device is the cpu; Device.compile takes "
                "CUDA C++ that runs on both"
            )
        self.device = device
        self.name: str = _launching().name_of(kernel)
        self._kernel = kernel
        self._trusted = trusted

    def __getitem__(self, grid: Grid) -> Callable[..., Future[None]]:
        """The launch over `grid`, which takes the kernel's arguments and Triton's options."""
        return functools.partial(self._launch, grid)

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise UnsupportedError(f"a launch of {self.name} needs a grid, as in `kernel[grid](...)`")

    def __repr__(self) -> str:
        return f"<outlive.TritonKernel {self.name} on {self.device.name}>"

    def _launch(self, grid: Grid, /, *arguments: object, **keywords: object) -> Future[None]:
        refuse_in_trace(f"a launch of the kernel {self.name}")
        launched: Future[None] = _launching().run(
            self.device, self._kernel, grid, arguments, keywords, self._trusted
        )
        return launched


@functools.cache
def _launching() -> ModuleType:
    try:
        import triton
    except ImportError as error:
        raise UnavailableError(f"Triton cannot be imported ({error}); {CURE}") from error
    version = getattr(triton, "__version__", "of unknown version")
    if not (3, 6) <= tuple(map(int, re.findall(r"\d+", version)[:2])) < (4, 0):
        raise UnsupportedError(f"Outlive cannot drive Triton {version}; {CURE}")
    try:
        from . import decorators
    except ImportError as error:
        raise cannot_drive(str(error)) from error
    return decorators
