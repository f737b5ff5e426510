"""Decides how a worker gets each module of ours: by its name, from its file, or by value."""

import ctypes
import enum
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import FrameType, ModuleType
from typing import Any

import cloudpickle

from .steps import Refusal, after


class Route(enum.Enum):
    # The worker finds the same file through `sys.path`.
    NAME = enum.auto()
    # An extension module or a package that lies elsewhere. The worker loads it from there.
    FILE = enum.auto()
    # `__main__`, or another lone module. Its code is not run again; its definitions are pickled.
    VALUE = enum.auto()


# The modules that used a supervised target as they were imported. No worker may import them.
_callers: set[str] = set()


def exclude_importing_modules() -> None:
    """From now on, the modules that this thread is in the middle of importing go by value."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        if code.co_name == "<module>" and code.co_filename == frame.f_globals.get("__file__"):
            name = frame.f_globals.get("__name__", "")
            if getattr(sys.modules.get(name), "__dict__", None) is frame.f_globals:
                _callers.add(name)


def route(name: object) -> Route:
    """The route of `sys.modules[name]`."""
    module = sys.modules.get(name) if isinstance(name, str) else None
    if module is None or name == "__main__":
        return Route.VALUE
    for excluded in _callers | cloudpickle.list_registry_pickle_by_value():
        if f"{name}.".startswith(f"{excluded}."):
            return Route.VALUE
    return _search(name, id(module), tuple(sys.path))


@functools.lru_cache(maxsize=4096)
def _search(name: str, *cache_key: object) -> Route:
    top = name.partition(".")[0]
    if _is_on_path(name) and _is_on_path(top):
        return Route.NAME
    if is_extension(sys.modules[name]):
        return Route.FILE
    origin = _origin(top)
    is_package = origin and hasattr(sys.modules[top], "__path__") and os.path.exists(origin)
    return Route.FILE if is_package and not _is_on_path(top) else Route.VALUE


def _origin(name: str) -> str | None:
    """The file that a module was loaded from under this very name."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    return spec.origin if spec and spec.has_location and spec.name == name else None


def _is_on_path(name: str) -> bool:
    parent, origin = name.rpartition(".")[0], _origin(name)
    if parent and not origin:
        return True  # Its package makes it, as with `torch._C._nn` and `os.path`.
    path = getattr(sys.modules.get(parent), "__path__", []) if parent else None
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path)):
            return not origin or os.path.realpath(spec.origin or "") == os.path.realpath(origin)
    return False


def is_extension(module: ModuleType) -> bool:
    loader = getattr(vars(module).get("__spec__"), "loader", None)
    return isinstance(loader, importlib.machinery.ExtensionFileLoader)


def has_name(obj: object, module: object, qualname: str) -> bool:
    """Whether a worker that imports the module will find `obj` there."""
    if not isinstance(module, str) or route(module) is Route.VALUE:
        return False
    try:
        return lookup(sys.modules[module], qualname) is obj
    except AttributeError:
        return False


def by_name(module: str, qualname: str) -> tuple[Any, ...]:
    return lookup, (sys.modules[module], qualname)


def lookup(owner: object, qualname: str) -> Any:
    return functools.reduce(getattr, qualname.split("."), owner)


def from_file(name: str) -> tuple[Any, ...]:
    """Reduces a module whose route is `FILE`."""
    top = name.partition(".")[0]
    package = _origin(top) if top != name else None
    if package is None:
        file = str(sys.modules[name].__file__)
        return extension(name, file) if is_extension(sys.modules[name]) else (_load, (name, file))
    return after([sys.modules[top]], (importlib.import_module, (name,)))


def extension(name: str, file: str) -> tuple[Any, ...]:
    """Reduces an extension module, which need not be in `sys.modules`."""
    if not os.path.exists(file):
        raise Refusal(f"{file} has been deleted. Keep it for as long as workers may start")
    # PyTorch's extensions count on its libraries and its CUDA runtime being loaded already.
    needs_torch = "torch" in sys.modules and (links_torch(file) or _links(file, "cudaMalloc"))
    needs = [sys.modules["torch"]] if needs_torch else []
    return after(needs, (_load, (name, os.path.abspath(file))))


@functools.cache
def _load(name: str, file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def links_torch(file: str) -> bool:
    return _links(file, "aoti_torch_dtype_float32")


@functools.cache
def _links(file: str, symbol: str) -> bool:
    """Whether a shared library that is loaded here, or one that it depends on, has the symbol."""
    try:
        return hasattr(ctypes.CDLL(file, os.RTLD_NOLOAD), symbol)
    except OSError:
        return False


def library_of(function: object) -> str:
    """The shared library that holds a built-in function's code."""
    pointer = ctypes.c_void_p
    address = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(
        ("PyCFunction_GetFunction", ctypes.pythonapi)
    )(function)
    info = (ctypes.c_char_p * 4)()  # A `Dl_info`, which begins with the file's name.
    ctypes.CDLL(None).dladdr(pointer(address), info)
    return os.fsdecode(info[0] or b"")
