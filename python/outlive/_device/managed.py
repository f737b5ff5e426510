"""Hints for arrays from `Device.managed`. None changes a result, and the CPU ignores them.

Each applies to whole pages, from an array's lowest byte to its highest.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from .. import _core
from .array import Array
from .future import Future
from .job import refuse_in_block

__all__ = ["Residence", "advise", "prefetch", "residence"]

Location: TypeAlias = Literal["device", "host"]


class Residence(NamedTuple):
    """It holds what the driver says of all pages of an array.

    Where the pages differ, a field has its default.
    """

    read_mostly: bool = False
    preferred: Location | None = None
    mapped_on_device: bool = False
    last_prefetch: Location | None = None


def prefetch(x: Array, to: Location = "device") -> Future[None]:
    """Moves the pages of a managed array ahead of their use."""
    return x.device._launch_command("Prefetch", view=x, to=to)


def advise(
    x: Array,
    *,
    read_mostly: bool = False,
    preferred: Location | None = None,
    mapped_on_device: bool = False,
) -> Future[None]:
    """Replaces all earlier advice, and lasts as long as the worker.

    With `read_mostly` each side keeps a copy until one writes. Pages stay where they are
    `preferred` if the other side can reach them, and those `mapped_on_device` are used in place.
    """
    advice = bool(read_mostly), preferred, bool(mapped_on_device)
    return x.device._launch_command("Advise", view=x, advice=advice)


def residence(x: Array) -> Future[Residence]:
    """Asks the driver about the pages of a managed array, after the work so far."""
    refuse_in_block(x.device, "residence()")
    return Future(x.device, _core.residence(x.device._session, x._usable()), Residence._make)
