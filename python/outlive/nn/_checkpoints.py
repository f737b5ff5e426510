"""Parameters by name, in safetensors files that the C++ library and the command read too."""

import os
import tempfile
from collections.abc import Mapping

import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.dtypes import HostArray, Tensor
from .._base.errors import InvalidArgumentError


def to_tensors(parameters: Mapping[str, npt.ArrayLike]) -> dict[str, Tensor]:
    return {name: dtypes.to_tensor(each) for name, each in parameters.items()}


def from_tensors(tensors: Mapping[str, Tensor]) -> dict[str, HostArray]:
    return {name: dtypes.from_tensor(each) for name, each in tensors.items()}


def save_checkpoint(path: str | os.PathLike[str], parameters: Mapping[str, npt.ArrayLike]) -> None:
    """Writes parameters and states to a safetensors file.

    A crash leaves the old file or the new one. It holds a checksum of each tensor.
    """
    _core.save_checkpoint(os.fsencode(path), to_tensors(parameters))


def require_writable(path: str | os.PathLike[str]) -> None:
    """It leaves a checkpoint that is there as it is."""
    if os.path.isdir(path):
        raise InvalidArgumentError(f"the checkpoint {os.fspath(path)} is a folder")
    try:
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.abspath(path))).close()
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot write the checkpoint {os.fspath(path)}: {error.strerror}"
        ) from None


def load_checkpoint(path: str | os.PathLike[str]) -> dict[str, HostArray]:
    """Reads a checkpoint, any safetensors file, or all shards of a `model.safetensors.index.json`.

    A file that is damaged or of another kind raises `InvalidDataError`, which names the cause.
    """
    return from_tensors(_core.load_checkpoint(os.fsencode(path)))
