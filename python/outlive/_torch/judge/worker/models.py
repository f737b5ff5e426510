"""Makes models from source, as KernelBench does."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import traceback
import types
from typing import Any

import numpy as np
import torch

from ...remote import torch_state
from ..verdict import without_our_frames
from .tensors import map_tensors

WEIGHT_SEED = 42

_DEFAULT_SETTINGS = torch_state.settings()  # The fork server reads these.


def seed_all(seed: int, device: Any) -> None:
    torch_state.seed(seed, device)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def detach_from_caller() -> None:
    """A supervised worker takes on its caller's settings, such as TF32, but no verdict may depend
    on them. A session of its own lets the caller find the processes that this one starts."""
    torch_state.apply(_DEFAULT_SETTINGS)
    torch.set_num_threads(1)  # Several workers share the cores, and OpenMP's threads spin.
    with contextlib.suppress(PermissionError):  # It leads a session already.
        os.setsid()


def new_module(name: str) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    return module


def execute(code: bytes, filename: str, module: types.ModuleType) -> None:
    module.__file__ = filename
    exec(compile(code, filename, "exec", dont_inherit=True), vars(module))


def require(module: types.ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        raise NameError(f"the file does not define {name}")
    return getattr(module, name)


def build(model_class: Any, get_init_inputs: Any, device: Any) -> Any:
    """Two classes that make the same layers in the same order get the same weights."""
    torch.set_grad_enabled(False)
    if device.type == "cuda":
        torch.cuda.init()
    seed_all(WEIGHT_SEED, device)
    arguments = map_tensors(lambda tensor: tensor.to(device), get_init_inputs())
    seed_all(WEIGHT_SEED, device)
    return model_class(*arguments).to(device)


def explain(error: BaseException) -> str:
    return without_our_frames("".join(traceback.format_exception(error)))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError)
