"""The call that the user wrote, for errors to name.

Functions are composed from one another, so the one that finds a mistake is often not the one that
was called. The stack tells which was, at no cost to a call that succeeds.
"""

from __future__ import annotations

import inspect
import re
import weakref
from collections.abc import Iterable
from types import FrameType, FunctionType
from typing import Any

from numpy.exceptions import AxisError
from numpy.lib import array_utils

from .errors import Error, InvalidArgumentError

# These run the user's functions or are made of many operations, so their own names would mislead.
_CALLERS = ("outlive._tracing", "outlive.nn", "outlive._serving", "outlive._torch")

# Python's operators are left out, and go by the names of their functions.
_SYNTAX = {
    "__getitem__": "indexing", "__setitem__": "assignment", "__array__": "numpy.asarray",
    "__bool__": "bool", "__int__": "int", "__index__": "int", "__float__": "float",
    "__complex__": "complex", "__format__": "format", "__repr__": "repr", "_repr_html_": "repr",
    "__dlpack__": "from_dlpack",
}  # fmt: skip

# An operand of a command, as in "download's from". A named parameter of the user's kernel stays.
_UNREADABLE = re.compile(r"[\w:]+'s \w+(?: \d+)? cannot be read: ")
_BAD_INDEX = re.compile(r"\b(?:gather|scatter)\w*: (?=the index)")

# The solver's commands, as they name themselves in a failure that shows only in the data.
_SOLVER = re.compile(r"(?:^|(?<=: ))(?:lu|cholesky|qr|svd|eigh|generalized_eigh)(?:_solve)?(?=: )")

# The public functions that are closures, by the module that has their code and their name.
_closures: set[tuple[str, str]] = set()

# For each device and each command, the user's functions that have issued it.
_issuers: weakref.WeakKeyDictionary[object, dict[str, set[str]]] = weakref.WeakKeyDictionary()


def called(default: str = "") -> str:
    """The name of the outermost public function or method among the package's latest frames."""
    name, frame = default, inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not module.startswith("outlive.") or module.startswith(_CALLERS):
            break
        name, frame = _public_name(frame) or name, frame.f_back
    return name


def _public_name(frame: FrameType) -> str | None:
    name = frame.f_code.co_name
    is_method = frame.f_code.co_varnames[:1] == ("self",) and not name.startswith("_")
    is_function = name in frame.f_globals.get("__all__", ())
    is_closure = (frame.f_globals["__name__"], name) in _closures
    return name if is_method or is_function or is_closure else _SYNTAX.get(name)


def rename(function: FunctionType, name: str) -> None:
    """Gives a closure the name that it is called by, also in stacks."""
    function.__name__ = name
    function.__code__ = function.__code__.replace(co_name=name)
    if function.__closure__ and not name.startswith("_"):
        _closures.add((function.__globals__["__name__"], name))


def named(cause: str) -> str:
    """A message that starts with the name of the call."""
    name = called()
    return f"{name}: {cause}" if name else cause


def invalid(cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(named(cause))


def note_command(device: object, command: str, name: str) -> None:
    """Remembers that the user's function `name` has issued a command such as "solver::LuSolve".

    A failure is heard of long after the call, and tells only of its command. So its error names
    the functions that have used that command on the device, as in "inv or solve".
    """
    key = command.partition("::")[2].lower()
    _issuers.setdefault(device, {}).setdefault(key, set()).add(name)


def reword(error: Error, device: object) -> None:
    """Takes the runtime's commands out of the error of an array that is stale or has failed."""

    def issuers(command: re.Match[str]) -> str:
        names = _issuers.get(device, {}).get(command[0].replace("_", ""))
        return " or ".join(sorted(names)) if names else command[0]

    message, count = _UNREADABLE.subn("an array cannot be read: ", str(error))
    message, renamed = _SOLVER.subn(issuers, message)
    if renamed:
        error.args = (message,)
    if count:
        message = _BAD_INDEX.sub("indexing: ", message)
        is_awaited = called() in ("result", "exception", "send")
        error.args = (message if is_awaited else named(message),)


def normalize_axis_index(axis: int, ndim: int) -> int:
    """NumPy's function, with errors that name the call."""
    try:
        return array_utils.normalize_axis_index(axis, ndim)
    except AxisError:
        raise AxisError(axis, ndim, called() or None) from None
    except TypeError:
        raise TypeError(named(f"an axis is an integer, not {axis!r}")) from None


def normalize_axis_tuple(axes: int | Iterable[int], ndim: int) -> tuple[int, ...]:
    """NumPy's function, with errors that name the call."""
    is_many = isinstance(axes, Iterable) and getattr(axes, "shape", None) != ()
    given: Any = axes if is_many else (axes,)
    found = tuple([normalize_axis_index(axis, ndim) for axis in given])
    if len(set(found)) < len(found):
        raise invalid(f"{axes} names an axis twice")
    return found
