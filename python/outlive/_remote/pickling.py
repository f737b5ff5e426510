"""Pickles a target, and the arguments of its calls, for a worker."""

import sys
import types
from typing import IO, Any

import cloudpickle


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles for a process that has our `sys.path`, and never runs our `__main__`."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, protocol=5)
        self.modules: set[str] = set()
        self.classes: dict[tuple[str, str], type] = {}

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented:
            self.classes[obj.__module__, obj.__qualname__] = obj
        elif isinstance(obj, (type, types.FunctionType)) and reduced is NotImplemented:
            self.modules.add(obj.__module__)
        elif isinstance(obj, types.ModuleType) and obj.__name__ in sys.modules:
            self.modules.add(obj.__name__)
        return reduced
