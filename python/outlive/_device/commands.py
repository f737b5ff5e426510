"""Issues a device's commands, which are submitted at once or join the open job."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _core
from .._base import dtypes
from .._base.dtypes import CODE, DType, HostArray, Shape
from .array import Array
from .future import Future
from .job import block_of

if TYPE_CHECKING:
    from .device import Device


class Commands:
    """Any command by its name, and those that make, copy and read arrays."""

    def __init__(self, device: Device) -> None:
        block = block_of(device)
        self.device = device
        self.session = device._session
        self.draft = block.draft if block else None
        self.job = block.job if block else None

    def issue(self, command: str, **fields: Any) -> None:
        """One of the C++ commands. A field that is None keeps its default."""
        for name, value in fields.items():
            if isinstance(value, Array):
                fields[name] = value._usable()
        _core.issue(self.session, self.draft, command, fields)

    def wrap(self, buffer: _core.View) -> Array:
        return Array._of(self.device, buffer, self.job)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """For the next command to overwrite."""
        return self.wrap(_core.allocate(self.session, self.draft, CODE[dtype], shape))

    def write(self, to: Array, value: Array | HostArray) -> None:
        if not isinstance(value, Array):
            if value.ndim == 0:
                self.issue("Fill", to=to, value=dtypes.scalar(value))
            else:
                _core.upload(self.session, self.draft, to._usable(), dtypes.bytes_of(value))
            return
        if value._base is to._base:
            value = self.cast(value, to.dtype)  # They may overlap.
        self.issue("Copy" if value.dtype == to.dtype else "Cast", source=value, to=to)

    def download(self, x: Array) -> Future[HostArray]:
        shape, dtype = x.shape, x.dtype
        source = self.cast(x, dtypes.uint8) if dtype == dtypes.bool_ else x
        pending = _core.download(self.session, self.draft, source._usable())
        return Future(self.device, pending, lambda data: data.view(dtype).reshape(shape), self.job)

    def constant(self, host: HostArray) -> Array:
        made = self.empty(host.shape, host.dtype)
        self.write(made, host)
        return made

    def full(self, shape: Shape, number: HostArray) -> Array:
        made = self.empty(shape, number.dtype)
        self.write(made, number)
        return made

    def cast(self, x: Array, dtype: DType) -> Array:
        made = self.empty(x.shape, dtype)
        self.write(made, x)
        return made

    def contiguous(self, x: Array) -> Array:
        """`x` itself if it is, and otherwise a copy."""
        return x if x._view.contiguous else self.cast(x, x.dtype)
