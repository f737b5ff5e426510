"""A group of devices, and the collectives that they run together."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from .. import _core
from .._base import dtypes
from .._base.dtypes import DTypeLike, Shape, ShapeLike
from .._base.errors import AbortedError, ClosedError, InvalidArgumentError
from .._device.array import Array, Operand
from .._device.device import Device, default_device, device_of, open_devices
from .._device.future import Future
from .._device.job import refuse_in_block
from .._spaces.dispatch import eager_for
from .._spaces.eager import Eager

__all__ = ["World", "local_device"]

Reduction: TypeAlias = Literal["sum", "product", "max", "min", "average"]


def local_device() -> str:
    """Returns the name of the device that this process should open for `World.join`.

    The processes of a host take the GPUs that they see in turn, so one that sees a single GPU gets
    that. With no GPU it is "auto". The first call meets the other processes.
    """
    return _core.local_device()


class _Trainer(Protocol):
    _held: _core.Trainer | None


class World:
    """A World is one rank of a group of devices.

    All ranks call the same collectives, in the same order.

    Those are queued like any other operation, and give new arrays. An epoch ends, on all ranks,
    when any loses its worker, has a collective fail, or calls `abort`. Collectives then fail until
    all have called `rebuild`. A worker that is still in one after `abort_timeout` is killed.

    Any thread may call. It leaves the group for good with its `with` block, with its device, or
    once nothing refers to it.
    """

    class Process(NamedTuple):
        rank: int
        size: int
        local_rank: int
        """Among those on this host."""

    device: Device
    rank: int
    size: int
    _seat: _core.World | None
    _trainers: weakref.WeakSet[_Trainer]

    def __init__(self) -> None:
        raise TypeError("a World comes from World.join or World.of")

    @staticmethod
    def this_process() -> World.Process:
        """Tells where `torchrun`, `mpirun` or `srun` has put this process.

        The first call meets the other processes.
        """
        return World.Process(*_core.this_process())

    @staticmethod
    def join(device: Device | None = None, *, abort_timeout: float = 10) -> World:
        """Returns a rank for this process. All processes call it, and with no launcher it is
        alone.

        Without `device` it takes the default one, or opens `local_device()` if none is open.
        """
        if device is None and not open_devices():
            device = default_device(local_device())
        device = device_of(device)
        return World._seated(device, _core.join(device._session, abort_timeout))

    @staticmethod
    def of(devices: Iterable[Device], *, abort_timeout: float = 10) -> list[World]:
        """Returns a rank for each of several Devices of this process."""
        own = [device_of(each) for each in devices]
        seats = _core.worlds_of([each._session for each in own], abort_timeout)
        return [World._seated(*each) for each in zip(own, seats, strict=True)]

    @staticmethod
    def _seated(device: Device, seat: _core.World) -> World:
        made = object.__new__(World)
        made.device, made.rank, made.size, made._seat = device, seat.rank(), seat.size(), seat
        made._trainers = weakref.WeakSet()
        device._worlds.add(made)
        return made

    def __repr__(self) -> str:
        return f"<outlive.World: rank {self.rank} of {self.size} on {self.device.name}>"

    def close(self) -> None:
        """Lets its collectives finish, for up to `abort_timeout`. Its Trainers end with it."""
        for trainer in list(self._trainers):
            trainer._held = None
        self._seat = None

    def __enter__(self) -> World:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    # Epochs.

    @property
    def epoch(self) -> int:
        """Returns the number of the epoch, which counts from 1 and is the same on all ranks."""
        return self._open().epoch()

    def failure(self) -> AbortedError | None:
        """Returns why the epoch has ended, as first heard, or None while it lasts."""
        reason = self._open().failure()
        return None if reason is None else AbortedError(reason)

    def abort(self, reason: str) -> None:
        """Ends the epoch on all ranks, and gives them `reason`."""
        self._open().abort(reason)

    def rebuild(self) -> Future[None]:
        """Ends the epoch, waits for its collectives to end, and connects the present workers."""
        refuse_in_block(self.device, "rebuild()")
        return Future(self.device, self._open().rebuild())

    def gather(self, number: int) -> Future[list[int]]:
        """Returns a future of each rank's integer.

        It passes between the processes, and so outlives their workers.
        """
        return Future(self.device, self._open().gather(number))

    # Collectives.

    def all_reduce(self, x: Operand, reduction: Reduction = "sum") -> Array:
        """Returns the "sum", "product", "max", "min" or "average" of all ranks' `x`.

        Every rank gets the same bits.
        """
        source = self._dense(x)
        return self._into(source.shape, "AllReduce", source, reduction=reduction)

    def reduce(self, x: Operand, reduction: Reduction = "sum", *, root: int = 0) -> Array | None:
        """Returns what `all_reduce` would on the root, and None on the other ranks."""
        source = self._dense(x)
        if self.rank == root:
            return self._into(source.shape, "Reduce", source, root=root, reduction=reduction)
        self._issue("Reduce", source=source, root=root, reduction=reduction)
        return None

    def reduce_scatter(self, x: Operand, reduction: Reduction = "sum") -> Array:
        """Returns this rank's equal part of the rows of `all_reduce`."""
        source = self._dense(x)
        shape = (self._equal_parts("reduce_scatter", source)[0], *source.shape[1:])
        return self._into(shape, "ReduceScatter", source, reduction=reduction)

    def broadcast(self, x: Operand, *, root: int = 0) -> Array:
        """Returns the root's `x`. Of the others' only the dtype and the shape matter."""
        space = self._space(x)
        x = space.array(x)
        data = space.cast(x, x.dtype) if self.rank == root else space.empty(x.shape, x.dtype)
        self._issue("Broadcast", data=data, root=root)
        return data

    def all_gather(self, x: Operand) -> Array:
        """Returns each rank's `x`, stacked along a new first axis."""
        source = self._dense(x)
        return self._into((self.size, *source.shape), "AllGather", source)

    def all_to_all(
        self, x: Operand, sent: Sequence[int] | None = None, received: Sequence[int] | None = None
    ) -> Array:
        """Part r of the rows of `x` goes to rank r, and part r of the result comes from it.

        `sent` and `received` are the rows in each part. Without them the parts are equal.
        """
        source = self._dense(x)
        if sent is None and received is None:
            sent = received = self._equal_parts("all_to_all", source)
        if sent is None or received is None or source.shape[:1] != (sum(sent),):
            raise InvalidArgumentError(
                f"all_to_all takes both lists of rows or neither, and those sent, {sent}, must "
                f"make up {source._type()}"
            )
        row = math.prod(source.shape[1:])
        return self._into(
            (sum(received), *source.shape[1:]),
            "AllToAll",
            source,
            source_counts=[each * row for each in sent],
            to_counts=[each * row for each in received],
        )

    def send(self, x: Operand, to: int) -> Future[None]:
        """Sends `x` to the rank `to`, and returns a future.

        It may wait for its `receive`, so ranks that send to each other use `send_receive`.
        """
        fields = {"world": self._open(), "source": self._dense(x), "peer": to}
        return self.device._launch_command("collective::Send", **fields)

    def receive(self, shape: ShapeLike, dtype: DTypeLike, source: int) -> Array:
        """Returns the array that the rank `source` sends."""
        made = self._space().empty(dtypes.shape_of(shape), dtypes.checked(dtype))
        self._issue("Receive", to=made, peer=source)
        return made

    def send_receive(self, x: Operand, *, to: int, source: int) -> Array:
        """Sends `x` while it receives an array of the same dtype and shape, as a ring needs."""
        sent, seat = self._dense(x), self._open()
        made = self._space().empty(sent.shape, sent.dtype)
        views = sent._usable(), made._usable()
        self.device._launch(
            lambda draft: _core.send_receive(draft, seat, views[0], to, views[1], source)
        )
        return made

    def _open(self) -> _core.World:
        if (seat := self._seat) is None:
            raise ClosedError("this rank has left its World")
        self.device._session.refuse_forked_child()
        return seat

    def _space(self, *operands: Operand) -> Eager:
        return eager_for("a collective", *operands, device=self.device)

    def _dense(self, x: Operand) -> Array:
        space = self._space(x)
        return space.contiguous(space.array(x))

    def _issue(self, command: str, **fields: object) -> None:
        self._space().issue(f"collective::{command}", world=self._open(), **fields)

    def _into(self, shape: Shape, command: str, source: Array, **fields: object) -> Array:
        made = self._space().empty(shape, source.dtype)
        self._issue(command, source=source, to=made, **fields)
        return made

    def _equal_parts(self, operation: str, x: Array) -> list[int]:
        if not x.shape or len(x) % self.size:
            raise InvalidArgumentError(
                f"{operation}: {self.size} ranks cannot share the rows of {x._type()}"
            )
        return [len(x) // self.size] * self.size
