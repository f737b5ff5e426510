"""The global state of PyTorch that decides a model's results, from the caller to a worker."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch

from .pytorch import dtype_named


def _attribute(path: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    *owners, name = path.split(".")
    return (
        lambda: functools.reduce(getattr, [*owners, name], torch.backends),
        lambda value: setattr(functools.reduce(getattr, owners, torch.backends), name, value),
    )


def _name_of(dtype: torch.dtype) -> str:
    """A worker whose target needs no PyTorch would have to import it for the dtype itself."""
    return str(dtype).removeprefix("torch.")


def _set_determinism(value: tuple[bool, bool]) -> None:
    torch.use_deterministic_algorithms(value[0], warn_only=value[1])


# How to read and to write each. PyTorch has an old and a new way to choose TF32, and refuses to
# answer by the old one once they disagree, so the old comes first.
_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
    (torch.get_num_threads, torch.set_num_threads),
    (
        lambda: _name_of(torch.get_default_dtype()),
        lambda name: torch.set_default_dtype(dtype_named(name)),
    ),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (
        lambda: (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ),
        _set_determinism,
    ),
    (torch.backends.cuda.flash_sdp_enabled, torch.backends.cuda.enable_flash_sdp),
    (torch.backends.cuda.mem_efficient_sdp_enabled, torch.backends.cuda.enable_mem_efficient_sdp),
    (torch.backends.cuda.cudnn_sdp_enabled, torch.backends.cuda.enable_cudnn_sdp),
    (torch.backends.cuda.math_sdp_enabled, torch.backends.cuda.enable_math_sdp),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    *map(
        _attribute,
        [
            "cudnn.enabled",
            "cudnn.benchmark",
            "cudnn.deterministic",
            "cudnn.allow_tf32",
            "mkldnn.enabled",
            "cuda.matmul.allow_fp16_accumulation",
            "cuda.matmul.allow_fp16_reduced_precision_reduction",
            "cuda.matmul.allow_bf16_reduced_precision_reduction",
            "fp32_precision",
            "cuda.matmul.fp32_precision",
            "cudnn.conv.fp32_precision",
            "cudnn.rnn.fp32_precision",
        ],
    ),
]


def _read(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (AttributeError, RuntimeError):
        return None


def settings() -> list[Any]:
    return [_read(read) for read, _ in _SETTINGS]


def apply(values: list[Any]) -> None:
    for (read, write), value in zip(_SETTINGS, values, strict=True):
        if value is not None and _read(read) != value:
            write(value)


# Whether gradients are recorded, whether inference mode is on, and the dtype of autocast if any.
Mode = tuple[bool, bool, str | None]


def mode(backend: str, *, may_record: bool) -> Mode:
    """That of the calling thread."""
    casts = torch.is_autocast_enabled(backend)
    return (
        may_record and torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        _name_of(torch.get_autocast_dtype(backend)) if casts else None,
    )


def run_in(mode: Mode, backend: str, function: Callable[[], Any]) -> Any:
    records, infers, casts_to = mode
    with (
        torch.inference_mode() if infers else torch.set_grad_enabled(records),
        torch.autocast(backend, dtype_named(casts_to)) if casts_to else contextlib.nullcontext(),
    ):
        return function()


def draw_seed() -> int:
    return int(torch.randint(1, 1 << 62, (), device="cpu"))


def seed(value: int, device: torch.device) -> None:
    """This is quick enough for a timed run, unlike `torch.manual_seed`."""
    torch.default_generator.manual_seed(value)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(value)
