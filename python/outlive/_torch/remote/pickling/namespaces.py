"""Gives the definitions that go by value their globals, and their source lines, in the worker.

The first pickle that a worker loads from `__main__` gets a module of that name, which holds only
the names that it uses. Dynamo, `dataclasses` and `inspect` all look there. Later pickles, which are
the arguments of calls, get globals of their own, so that they cannot change the target's.
"""

import linecache
import os
import site
import sys
import sysconfig
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from .... import _base
from . import imports
from .steps import Call

if TYPE_CHECKING:
    from . import Pickler

# The modules that we have put into `sys.modules`, each keeping alive the one it replaced.
_installed: dict[str, ModuleType | None] = {}

_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(os.path.dirname(_base.__file__)),
    )
)


def module_of(variables: dict[str, Any]) -> str | None:
    """The name of the module in `sys.modules` whose globals these are."""
    name = variables.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    return name if getattr(module, "__dict__", None) is variables else None


def goes_by_value(variables: dict[str, Any]) -> bool:
    """Whether these are the globals of a module, such as `__main__`, that no worker imports."""
    name = module_of(variables)
    return name is not None and imports.route(name) is imports.Route.VALUE


def is_imported(variables: dict[str, Any]) -> bool:
    """Whether a worker can get these globals by importing their module."""
    return imports.route(module_of(variables)) is not imports.Route.VALUE


def keeps_its_globals(function: FunctionType, free: dict[str, Any]) -> bool:
    """Whether a closure with these free variables uses the globals that importing its module gives.

    A library's do, as does a decorator's wrapper. The user's other closures take their globals
    along, since the program may have changed them.
    """
    file = function.__globals__.get("__file__")
    is_library = not isinstance(file, str) or file.startswith(_LIBRARY_FOLDERS)
    is_wrapper = any(isinstance(each, FunctionType) for each in free.values())
    return (is_library or is_wrapper) and is_imported(function.__globals__)


def stand_in(pickler: "Pickler", variables: dict[str, Any]) -> Call:
    """Loads as an empty module that takes the place of these globals."""

    def make() -> tuple[Call, object]:
        kept = ("__name__", "__file__", "__package__", "__path__")
        known = {name: variables[name] for name in kept if name in variables}
        lines = source(pickler, variables.get("__file__"), variables)
        # The globals are held so that no others get their id.
        return Call(
            _create, known, module_of(variables), goes_by_value(variables), lines
        ), variables

    return pickler.once(("globals", id(variables)), make)[0]


def _create(known: dict[str, Any], name: str | None, replaces: bool, lines: None) -> ModuleType:
    module = ModuleType("")
    del module.__name__
    vars(module).update(known)
    if name in _installed or (name is not None and not replaces):
        del module.__name__  # Dynamo would look for these globals in the module of that name.
    elif name is not None:
        _installed[name] = sys.modules.get(name)
        sys.modules[name] = module
    return module


def source(pickler: "Pickler", file: object, variables: dict[str, Any]) -> Call | None:
    """Shows a file's lines to tracebacks and `inspect`.

    A notebook's cell has no file, and a script may be edited before the last worker has started.
    """

    def make() -> Call | None:
        lines = linecache.getlines(file, variables) if isinstance(file, str) else None
        return Call(_remember, file, "".join(lines)) if lines else None

    return pickler.once(("source", file), make)


def _remember(file: str, text: str) -> None:
    # `splitlines` would also split at form feeds. An entry with no time is never read again.
    lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
    linecache.cache[file] = len(text), None, lines, file
