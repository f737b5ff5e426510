"""Arrays whose memory another process maps too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from .. import _core
from .._base.dtypes import CODE, DType, Shape
from .._base.errors import InvalidArgumentError
from .array import Array
from .commands import Commands
from .job import refuse_in_block

if TYPE_CHECKING:
    from .device import Device


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


Socket = int | HasDescriptor


def _descriptor(socket: Socket) -> int:
    return socket if isinstance(socket, int) else socket.fileno()


def zeros(device: Device, shape: Shape, dtype: DType) -> Array:
    refuse_in_block(device, "a shareable array")
    return Array._of(device, _core.allocate_shareable(device._session, CODE[dtype], shape))


def copy_of(source: Array, sealed: bool) -> Array:
    device = source.device
    if sealed:
        refuse_in_block(device, "a shareable array")
        return Array._of(device, _core.seal_shareable(device._session, source._usable()))
    copy = zeros(device, source.shape, source.dtype)
    Commands(device).write(copy, source)
    return copy


def send(device: Device, array: Array, socket: Socket) -> None:
    if not isinstance(array, Array):
        raise InvalidArgumentError(
            f"send takes an array on the device, not a {type(array).__name__}"
        )
    refuse_in_block(device, "sending an array")
    _core.send(device._session, array._usable(), _descriptor(socket))


def receive(device: Device, socket: Socket) -> Array:
    view, whole, offset = _core.receive(device._session, _descriptor(socket))
    return Array._of(device, whole)._window(view.shape, view.strides, offset)
