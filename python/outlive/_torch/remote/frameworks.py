"""Our modules that import PyTorch, for those that must not."""

import functools
import importlib
from typing import Any


@functools.cache
def pytorch() -> Any:
    return importlib.import_module(".pytorch", __package__)


@functools.cache
def torch_state() -> Any:
    return importlib.import_module(".torch_state", __package__)
