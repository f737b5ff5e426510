"""What devices tell of themselves."""

from __future__ import annotations

import inspect
import warnings
from dataclasses import dataclass
from typing import Any, Literal

from .. import _core
from .._base.dtypes import DType
from .._base.errors import Error, of_kind

__all__ = ["DeviceInfo", "Health", "Load", "ManifestEntry", "devices"]


@dataclass(frozen=True)
class DeviceInfo:
    """It describes one of the machine's devices."""

    name: str
    """What `Device` takes: "cpu" or "cuda:0"."""
    model: str
    backend: Literal["cpu", "cuda"]
    ordinal: int
    total_memory: int
    compute_capability: tuple[int, int]
    multiprocessors: int


@dataclass(frozen=True)
class Health:
    """It describes the state of a device at one moment."""

    state: Literal["ready", "restarting", "stalled", "failed", "closed"]
    generation: int
    """How many workers have been lost."""
    last_error: Error | None
    worker_pid: int
    """The process that serves, or 0 while none does."""
    warm_spares: int
    retry_in: float | None
    """While a failed device cools down, the seconds until it accepts work again."""
    oldest_job_age: float
    """The seconds since the oldest unfinished job was submitted, or 0 if there is none."""
    oldest_job_label: str


@dataclass(frozen=True)
class Load:
    """It describes the unfinished jobs and the memory of a device at one moment."""

    queue_depth: int
    """Unfinished jobs."""
    in_flight: int
    free_memory: int
    """Bytes on the whole device, when the worker last looked."""
    in_use: int
    """Bytes that arrays and jobs hold."""
    reserved: int
    """Those, and bytes cached for reuse."""
    peak_in_use: int
    bytes_uploaded: int
    bytes_downloaded: int


@dataclass(frozen=True)
class ManifestEntry:
    """It says what the device's backend does for one kind of command."""

    library: str
    formula: str
    provider: str
    dtypes: tuple[DType, ...]
    fidelity: str
    status: str
    reason: str
    served: int


def devices() -> list[DeviceInfo]:
    """Lists the GPUs of this machine, and then its CPU."""
    return [DeviceInfo(**fields) for fields in _core.devices()]


_warned: set[str] = set()


def auto_name() -> str:
    """What "auto" means. If that is the CPU beside an NVIDIA driver, this warns once."""
    name, warning = _core.auto_device()
    if warning and warning not in _warned:
        warnings.warn(warning, RuntimeWarning, stacklevel=_levels_to_caller())
        _warned.add(warning)
    return name


def _levels_to_caller() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frame, levels = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("outlive."):
        frame, levels = frame.f_back, levels + 1
    return levels


def health_of(fields: dict[str, Any]) -> Health:
    error = fields.pop("last_error")
    return Health(last_error=error and of_kind(*error), **fields)
