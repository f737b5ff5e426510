"""Times an autotuner's configs on the device, on copies of the arrays that they write."""

from __future__ import annotations

import concurrent.futures
import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._base import dtypes
from ..._base.errors import Error, LibraryError, OutOfMemoryError
from ..array import Array
from ..commands import Commands
from .arguments import Pointer, pointers_in, with_pointers
from .compiler import UnfitError
from .launch import Launch

if TYPE_CHECKING:
    from ..device import Device

Change: TypeAlias = Callable[[Pointer], Pointer]

# Runs a config's hook and gives its launch, after `Change` has replaced each array.
Configure: TypeAlias = Callable[[Any, Change], Launch]

_STAMP = """__global__ void stamp(unsigned long long* now) {
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*now));
}"""

_FLUSH_BYTES = 256 << 20  # More than any GPU's L2 cache.
_NANOSECONDS_PER_CONFIG = 25e6
_FEWEST_RUNS, _MOST_RUNS = 3, 25
_LOADS_AT_ONCE = 4


def fitting(
    device: Device, configs: Sequence[Any], configure: Configure
) -> Iterator[tuple[Any, Launch]]:
    """Compiles the configs in turn, and gives those that fit the GPU. At least one must."""
    failures = []
    for config in configs:
        try:
            with device.record():  # What a hook does to arrays goes here, and is never launched.
                launch = configure(config, lambda pointer: pointer)
        except UnfitError as error:
            failures.append(error)
        else:
            yield config, launch
    if len(failures) == len(configs):
        raise failures[0]


def fastest(device: Device, candidates: Sequence[tuple[Any, Launch]], configure: Configure) -> Any:
    """The config with the least median time, among those that the driver agrees to launch."""
    launches = [launch for _, launch in candidates]
    trials = _Trials(device, launches, configure)
    # Each load waits for a process that checks the cubin.
    with concurrent.futures.ThreadPoolExecutor(_LOADS_AT_ONCE) as pool:
        list(pool.map(lambda launch: launch.variant.on(device), launches))
    timed: list[tuple[float, Any]] = []
    failures: list[Error] = []
    for config, _ in candidates:
        try:
            first = max(trials.nanoseconds(config, 1), 1)  # This run also warms the kernel up.
            runs = min(max(int(_NANOSECONDS_PER_CONFIG / first), _FEWEST_RUNS), _MOST_RUNS)
            timed.append((trials.nanoseconds(config, runs), config))
        except LibraryError as error:
            failures.append(error)
    if not timed:
        raise failures[0]
    return min(timed, key=lambda each: each[0])[1]


class _Trials:
    """Runs configs so that each run finds the arrays as the caller passed them."""

    def __init__(self, device: Device, launches: Sequence[Launch], configure: Configure) -> None:
        self._device = device
        self._configure = configure
        self._stamp = device.compile(_STAMP, "stamp")
        # A kernel follows strides of its own, so a copy is of the whole buffer.
        written = {id(each._base): each._base for launch in launches for each in launch.written()}
        empty = Commands(device).empty
        self._copies = {
            key: empty(base.shape, dtypes.OF_CODE[base.dtype]) for key, base in written.items()
        }
        # What is only overwritten needs no contents, and may be stale.
        self._originals = {
            id(each._base): Array._of(device, each._base)
            for launch in launches
            for each in pointers_in(launch.values)
            if id(each._base) in written and each.mark != "out"
        }
        self._buffers = written  # This keeps their ids from being reused.
        self._flush: Array | None = None
        with contextlib.suppress(OutOfMemoryError):
            self._flush = empty((_FLUSH_BYTES // 4,), dtypes.int32)

    def nanoseconds(self, config: Any, runs: int) -> float:
        """The median of so many runs, by the GPU's clock."""
        device = self._device
        with device.job(exclusive=True, label="autotuning") as job:
            stamps = device.alloc((runs, 2), np.uint64)
            for run in range(runs):
                for key, original in self._originals.items():
                    self._copies[key][...] = original
                launch = self._configure(config, self._moved)
                launch.values = with_pointers(launch.values, self._moved)  # A heuristic's too.
                # As in Triton's own benchmark, this empties the cache. It also keeps the GPU busy
                # until the next three launches are queued, so the host's speed does not count.
                if self._flush is not None:
                    self._flush[...] = 0
                self._stamp(stamps[run, 0:], trusted=True)
                launch.issue(device, trusted=False)
                self._stamp(stamps[run, 1:], trusted=True)
            download = stamps.download()
        job.result()
        return float(statistics.median(end - start for start, end in download.result().tolist()))

    def _moved(self, pointer: Pointer) -> Pointer:
        if (copy := self._copies.get(id(pointer._base))) is None:
            return pointer
        moved = copy._window(pointer.shape, pointer._view.strides, pointer._offset)
        return Pointer.to(moved, pointer.mark)
