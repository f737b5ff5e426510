"""What the package tells of itself to code that is written for the Python array API."""

from __future__ import annotations

import sys
from types import ModuleType

from .. import _core
from .._base import dtypes
from .._base.dtypes import DType, DTypeLike
from .._base.errors import InvalidArgumentError
from .._device.device import Device, default_device, open_devices
from .datatypes import isdtype

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = "2024.12"

_VERSIONS = ("2021.12", "2022.12", "2023.12", __array_api_version__)
_BEYOND_THE_STANDARD = (dtypes.float16, dtypes.bfloat16, *dtypes.EIGHT_BIT_FLOATS)


def namespace(version: str | None = None) -> ModuleType:
    if version is not None and version not in _VERSIONS:
        raise InvalidArgumentError(
            f"Outlive follows the array API up to {__array_api_version__}, not {version!r}"
        )
    return sys.modules["outlive"]


class __array_namespace_info__:
    """Every device has the same dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """The first two hold outside a trace."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.max_rank,
        }

    def default_device(self) -> Device:
        """The open device that was opened first. If none is open, this opens "auto"."""
        return default_device()

    def devices(self) -> list[Device]:
        """Those that are open, or else the default one."""
        return open_devices() or [default_device()]

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        return {
            "real floating": dtypes.float64,
            "complex floating": dtypes.complex128,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: Device | None = None, kind: DTypeLike | tuple[DTypeLike, ...] | None = None
    ) -> dict[str, DType]:
        """Only those that the standard names."""
        return {
            each.name: each
            for each in dtypes.CODE
            if each not in _BEYOND_THE_STANDARD and (kind is None or isdtype(each, kind))
        }
