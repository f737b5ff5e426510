"""A GPU or the CPU, in front of a worker that may be replaced at any time."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy.typing as npt

from .. import _core
from .._base import dtypes, trees
from .._base.context import current, refuse_in_trace
from .._base.dtypes import DTypeLike, HostArray, ShapeLike
from .._base.errors import InvalidArgumentError
from . import inbox, sharing
from .array import Array
from .commands import Commands
from .future import Future
from .job import Graph, Job, Numerics, Priority, block_of, refuse_in_block
from .kernel import Kernel
from .status import DeviceInfo, Health, Load, ManifestEntry, auto_name, health_of
from .triton import TritonKernel

__all__ = ["Device", "Snapshot", "Subscription", "metrics", "perfetto_trace"]

_open: weakref.WeakValueDictionary[int, Device] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_implicit: list[Device] = []  # Opened for want of another, and so kept open.
_opening = threading.Lock()


class Closable(Protocol):
    def close(self) -> None: ...


class Device:
    """A Device is a handle on a GPU or the CPU, whose work runs in a supervised worker process.

    Work on an array takes effect in the order of its calls, whichever thread makes them.

    `name` is "auto", "cpu", "cuda" or "cuda:N". The options are those of the C++ `DeviceOptions`,
    with times in seconds, and None for the default. With `log`, changes of state and failed jobs
    go to the logger "outlive". `journal` is the path of a new file for `outlive replay`.

    If "auto" is the CPU although the machine has an NVIDIA driver, a `RuntimeWarning` says why.

    It closes with its `with` block, at exit, or once nothing refers to it, its arrays included.
    """

    def __init__(
        self,
        name: str = "auto",
        *,
        isolation: Literal["process", "in_process"] = "process",
        spares: int | None = None,
        libraries: Sequence[str] = (),
        queue_limit: int | None = None,
        in_flight_limit: int | None = None,
        memory_limit: int | None = None,
        pinned_limit: int | None = None,
        managed_limit: int | None = None,
        streams: int | None = None,
        max_restarts: int | None = None,
        restart_window: float | None = None,
        start_timeout: float | None = None,
        cool_down: float | None = None,
        heartbeat_timeout: float | None = None,
        stall_after: float | None = None,
        run_limit: float | None = None,
        close_timeout: float | None = None,
        cache_directory: str | os.PathLike[str] | None = None,
        label: str = "",
        latency: bool = False,
        trace: int = 0,
        nvtx: bool = False,
        log: bool = False,
        journal: str | os.PathLike[str] | None = None,
        _fork_server: _core.ForkServer | None = None,
    ) -> None:
        address = inbox.listen(_log) if log else None
        if address is not None:
            weakref.finalize(self, inbox.forget, address)
        options = dict(
            isolation=isolation,
            spares=spares,
            libraries=libraries,
            queue_limit=queue_limit,
            in_flight_limit=in_flight_limit,
            memory_limit=memory_limit,
            pinned_limit=pinned_limit,
            managed_limit=managed_limit,
            streams=streams,
            max_restarts=max_restarts,
            restart_window=restart_window,
            start_timeout=start_timeout,
            cool_down=cool_down,
            heartbeat_timeout=heartbeat_timeout,
            stall_after=stall_after,
            run_limit=run_limit,
            close_timeout=close_timeout,
            cache_directory=cache_directory and os.fspath(cache_directory),
            label=label,
            latency=latency,
            trace=trace,
            nvtx=nvtx,
            log=address,
            journal=journal and os.fspath(journal),
            fork_server=_fork_server,
        )
        self._session = _core.open(auto_name() if name == "auto" else str(name), options)
        self.info = DeviceInfo(**self._session.info())
        self._worlds: weakref.WeakSet[Closable] = weakref.WeakSet()
        self._number = next(_numbers)
        _open[self._number] = self

    @property
    def name(self) -> str:
        """Returns the name of what was opened, such as "cuda:0" or "cpu"."""
        return self.info.name

    def __repr__(self) -> str:
        return f"outlive.Device({self.name!r})"

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets submitted work finish until `close_timeout` or Ctrl-C, and ends the workers."""
        _open.pop(self._number, None)
        # Or the other ranks would take this for a failure, and abort their last collective.
        for world in list(self._worlds):
            world.close()
        self._session.close()

    def upload(
        self,
        data: Array | npt.ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        sealed: bool = False,
        shareable: bool = False,
    ) -> Array:
        """Returns a new array with a copy of host data, or of an array of any device.

        Host data is copied before this returns.

        Workers map a sealed array read-only, so it outlives their faults. A shareable one has
        memory of its own, which `send` can give to another process.
        """
        if shareable:
            if not isinstance(data, Array) or data.device is not self or dtype is not None:
                data = self.upload(data, dtype)
            return sharing.copy_of(data, sealed)
        if not isinstance(data, Array):
            host = dtypes.on_host(data, dtype)
            if not sealed:
                return Commands(self).constant(host)
            code, shape, elements = dtypes.to_tensor(host)
            return Array._of(self, _core.upload_sealed(self._session, code, shape, elements))
        if data.device is not self:
            for each in (self, data.device):
                refuse_in_block(each, "a transfer between devices")
            copy = Commands(self).empty(data.shape, data.dtype)
            _core.transfer(self._session, data._usable(), copy._view)
        else:
            copy = data if sealed else Commands(self).cast(data, data.dtype)
        if dtype is not None and dtypes.checked(dtype) != copy.dtype:
            copy = Commands(self).cast(copy, dtypes.checked(dtype))
        if not sealed:
            return copy
        refuse_in_block(self, "sealing an array")
        return Array._of(self, _core.seal(self._session, copy._usable()))

    def alloc(
        self, shape: ShapeLike, dtype: DTypeLike = dtypes.float32, *, shareable: bool = False
    ) -> Array:
        """Returns a new array of zeros. A shareable one can be given to `send`."""
        if shareable:
            return sharing.zeros(self, dtypes.shape_of(shape), dtypes.checked(dtype))
        extents, zero = dtypes.shape_of(shape), dtypes.on_host(0, dtype)
        if (trace := current.get()) is not None:
            trace.device = trace.device or self
            return trace.full(extents, zero)
        return Commands(self).full(extents, zero)

    def managed(self, shape: ShapeLike, dtype: DTypeLike = dtypes.float32) -> Array:
        """Returns a new array of zeros, whose pages move between the device and the host.

        The device needs a `managed_limit`.
        """
        code = dtypes.CODE[dtypes.checked(dtype)]
        return Array._of(self, _core.managed(self._session, code, dtypes.shape_of(shape)))

    def send(self, array: Array, socket: sharing.Socket) -> None:
        """Waits for the work so far on a shareable array, and gives its memory to another process.

        `socket` is a connected Unix socket, such as an end of a `multiprocessing.Pipe`, or its
        descriptor. Nothing orders the later work of the two sides.
        """
        sharing.send(self, array, socket)

    def receive(self, socket: sharing.Socket) -> Array:
        """Waits for what another Device has sent. It is sealed here if it is sealed there."""
        return sharing.receive(self, socket)

    def snapshot(self, *arrays: Any) -> Snapshot:
        """Copies arrays, in any containers, into sealed memory, to be restored after a fault."""
        refuse_in_block(self, "a snapshot")
        leaves = trees.tree_leaves(arrays)
        if not all(isinstance(each, Array) for each in leaves):
            raise InvalidArgumentError("a snapshot is of arrays on the device")
        return Snapshot(self, _core.snapshot(self._session, [each._usable() for each in leaves]))

    def trim(self) -> None:
        """Gives cached memory back to the system."""
        self._session.trim()

    def job(
        self,
        *,
        deadline: float | None = None,
        run_limit: float | None = None,
        priority: Priority = "normal",
        exclusive: bool = False,
        numerics: Numerics = "repeatable",
        label: str = "",
    ) -> Job:
        """Returns a Job for a `with` block, all of whose work on this device becomes one job.

        `deadline` counts from the submit, and only resolves the future. `run_limit` counts from
        the start, and kills the worker. An `exclusive` job runs with nothing else in flight.
        """
        options = _core.SubmitOptions(deadline, run_limit, priority, exclusive, numerics)
        return Job(self, options, label)

    def record(self) -> Graph:
        """Returns a Graph for a `with` block, whose work on this device is recorded and not run."""
        return Graph(self)

    def compile(
        self,
        code: str | bytes,
        name: str,
        *,
        options: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
        timeout: float = 120,
        format: Literal["cpp", "ptx", "cubin"] = "cpp",
    ) -> Kernel:
        """Compiles the kernel `name`, as in "scale<float>", from CUDA C++, PTX or a cubin.

        The CPU compiles the same C++, so long as the kernel's threads do not cooperate.
        """
        text = code.encode() if isinstance(code, str) else code
        source = _core.Source(text, name, options, dict(headers or {}), timeout, format)
        pending = _core.compile(self._session, source)
        return Kernel(self, name, source, Future[_core.Kernel](self, pending).result())

    def triton(self, kernel: object, *, trusted: bool = False) -> TritonKernel:
        """Prepares a `@triton.jit` kernel, to launch on this GPU's arrays as
        `kernel[grid](...)`.

        `trusted` promises that it stores only into its arguments, as for a `Kernel`. A CPU device,
        or a Triton that Outlive cannot drive, raises UnsupportedError.

        **Arguments.** An array is a pointer to its first element, whatever its strides.
        `Array.strides` counts bytes, so divide by `itemsize`. A `TensorMap` is a tensor descriptor
        that pads with zeros. An int is an int32, int64 or uint64 by its value, and a float is a
        float32, unless the parameter is annotated. A NumPy number counts as the Python number of
        that value. Bools, None and tuples are as under Triton. Triton specialises each launch on
        constexprs, on integers that are 1, and on integers and addresses that are multiples of 16.
        Each specialisation is compiled once, and loaded once for each device.

        **The launch.** The grid is one to three extents, or a function of the arguments by name,
        and an empty grid runs nothing. Options such as `num_warps`, `num_stages`, `num_ctas`,
        `maxnreg` and `launch_cooperative_grid` are keywords. `launch_pdl` is accepted, but such
        launches do not overlap. `tl.make_tensor_descriptor` needs no allocator. Triton's launch
        hooks, profiler, sanitizers and interpreter do not apply.

        **Reads and writes.** An array counts as read if it is only loaded from, is sealed, or is
        given as `in_(a)`. With `out(a)` it counts as written in full, which is refused if the
        kernel never stores to it. It counts as read and written if it reaches a store, an atomic,
        inline assembly, a function that is not inlined, or any other operation.

        **Autotuning.** `@triton.autotune`, `@triton.heuristics`, `prune_configs_by` and a config's
        `pre_hook` work as usual. They and grid functions see arrays that also have a tensor's
        `stride`, `numel`, `element_size`, `zero_` and `data_ptr`, which tells only the alignment.
        They see a tensor map as a `TensorDescriptor`, whose `block_shape` a `pre_hook` may set.
        Trials run on copies and are timed by the GPU's clock, so `reset_to_zero`, `restore_value`,
        the autotuner's own hooks, `do_bench` and `cache_results` are not used. A choice lasts as
        long as the process, for each model of GPU. A config that does not fit the GPU or fails a
        `tl.static_assert` is skipped, and if all are, the launch raises the first error. If there
        is no memory for the copies, the key keeps the first config that fits, with a
        RuntimeWarning. A trial that faults raises FaultError from the launch.

        **Errors.** The launch raises CompileError for what Triton cannot compile, and for a kernel
        that needs more shared memory or threads than the GPU has. It raises InvalidArgumentError
        for a missing argument, an unknown option, a number that does not fit, host data, or a
        global that has changed since it was compiled in. The future has FaultError after an illegal
        address, or a failed `tl.device_assert` under `debug=True`.
        """
        return TritonKernel(self, kernel, trusted)

    def synchronize(self) -> Future[None]:
        """Returns a future that resolves when all work so far has ended, well or badly."""
        refuse_in_block(self, "synchronize()")
        return Future(self, _core.synchronize(self._session, None))

    def health(self) -> Health:
        """Returns the device's state, its last error and its oldest unfinished job."""
        return health_of(self._session.health())

    def restart(self) -> None:
        """Replaces the worker, which is how to end a job that hangs.

        The oldest job that the worker holds gets 0.1 s more, and otherwise fails with
        `RunLimitError`. Other jobs are treated as after any loss, and arrays that are not sealed
        become stale. During a cool-down this only ends the cool-down.
        """
        self._session.restart()

    def load(self) -> Load:
        """Returns how many jobs are unfinished, and how much memory is in use."""
        return Load(**self._session.load())

    def manifest(self) -> list[ManifestEntry]:
        """Returns who serves each kind of command here, and how many each has served."""
        entries = self._session.manifest()
        for entry in entries:
            entry["dtypes"] = tuple(dtypes.OF_CODE[code] for code in entry["dtypes"])
        return [ManifestEntry(**entry) for entry in entries]

    def watch(self, watcher: Callable[[Health], object]) -> Subscription:
        """Calls `watcher` for each later change of state, in order, on the thread for callbacks."""
        address = inbox.listen(lambda fields: watcher(health_of(fields)))
        return Subscription(address, self._session.watch(address))

    def flush_journal(self) -> None:
        """Waits until the journal has all that was submitted so far."""
        self._session.flush_journal()

    def _download(self, x: Array) -> Future[HostArray]:
        return Commands(self).download(x)

    def _launch(self, add: Callable[[_core.Draft], None]) -> Future[None]:
        refuse_in_trace("a launch")
        block = block_of(self)
        if block is None:
            with self.job() as job:
                add(job._block.draft)
            return job
        add(block.draft)
        # What is recorded has no outcome, and its future says so if it is asked.
        return block.job or self.job()

    def _launch_command(self, name: str, **fields: object) -> Future[None]:
        return self._launch(lambda _: Commands(self).issue(name, **fields))


class Snapshot:
    """A Snapshot is a sealed copy of some arrays, from which they can be restored.

    It has room for two copies, so that a failed update loses nothing.
    """

    def __init__(self, device: Device, copies: _core.Snapshot) -> None:
        self.device = device
        self._copies = copies

    def update(self) -> Future[None]:
        """Copies the arrays again. It fails if one of them is stale."""
        refuse_in_block(self.device, "a snapshot")
        return Future(self.device, self._copies.update())

    def updated(self) -> Future[None]:
        """Returns the future of the latest update, or of the first copy."""
        return Future(self.device, self._copies.updated())

    def restore(self) -> Future[None]:
        """Writes the last good copy back, which makes the arrays valid again."""
        refuse_in_block(self.device, "restoring a snapshot")
        return Future(self.device, self._copies.restore())


class Subscription:
    """It keeps a watcher subscribed until it is closed or its `with` block ends."""

    def __init__(self, address: int, watch: _core.Watch) -> None:
        self._address = address
        _watches[address] = watch

    def close(self) -> None:
        """Ends the calls of the watcher."""
        inbox.forget(self._address)
        _watches.pop(self._address, None)

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()


_watches: dict[int, _core.Watch] = {}


def metrics(*devices: Device) -> str:
    """Returns the devices' counters, gauges and histograms, in the text format of Prometheus."""
    return _core.metrics([each._session for each in devices])


def perfetto_trace(*devices: Device) -> str:
    """Returns what each device's `trace` option has kept, as JSON that Perfetto opens."""
    return _core.perfetto_trace([each._session for each in devices])


def default_device(name: str = "auto") -> Device:
    """The open device that was opened first, among those called `name`; or else a new one."""
    with _opening:
        for device in list(_open.values()):
            if name in ("auto", device.name):
                return device
        _implicit.append(Device(name))
        return _implicit[-1]


def is_open(device: Device) -> bool:
    return device._number in _open


def open_devices() -> list[Device]:
    return list(_open.values())


def device_of(given: Device | None, operands: Iterable[object] = ()) -> Device:
    """Where work runs: on `given`, or where its arrays live."""
    if given is not None and not isinstance(given, Device):
        raise InvalidArgumentError(f"a device is an outlive.Device, not {given!r}")
    for operand in operands:
        if isinstance(operand, Array):
            given = given or operand.device
            if operand.device is not given:
                raise InvalidArgumentError(
                    f"the arrays belong to two Devices, a {given.name} and a "
                    f"{operand.device.name}; Device.upload copies from one to the other"
                )
    return given or default_device()


def _log(entry: dict[str, Any]) -> None:
    level = (logging.INFO, logging.WARNING, logging.ERROR)[entry["level"]]
    logging.getLogger("outlive").log(level, "%s: %s", entry["device"], entry["message"])


@atexit.register
def _close_all() -> None:
    for device in list(_open.values()):
        with contextlib.suppress(KeyboardInterrupt):
            device.close()


def _start_afresh() -> None:
    global _opening  # noqa: PLW0603
    _opening = threading.Lock()
    _open.clear()


os.register_at_fork(after_in_child=_start_afresh)
