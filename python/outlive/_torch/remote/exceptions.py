"""An exception of the target, from the worker to the caller."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import traceback
from typing import Any

from ..._base.errors import FaultError, OutOfMemoryError, RemoteError
from . import containers
from .answers import Answer, Contents, Reader

_OWN_FOLDER = os.path.dirname(__file__) + os.sep


def traceback_of(error: BaseException) -> str:
    """Without the frames of the worker itself."""
    described = traceback.TracebackException.from_exception(error)
    described.stack[:] = [
        frame for frame in described.stack if not frame.filename.startswith(_OWN_FOLDER)
    ]
    return "".join(described.format()).rstrip()


def answer_for(error: BaseException) -> Answer:
    """Its message has the traceback, and its pickle the classes, arguments and attributes."""
    summary = "".join(traceback.format_exception_only(error)).strip()
    trace = traceback_of(error)
    answer = Answer(summary if trace == summary else f"{summary}\n\nIn the worker:\n{trace}")
    names = [(each.__module__, each.__qualname__) for each in type(error).__mro__]
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    answer.dump(
        (
            names,
            arguments if _can_travel(arguments) else (summary,),
            {name: each for name, each in vars(error).items() if _can_travel(each)},
        )
    )
    return answer


def lacks_memory(kind: type[BaseException]) -> bool:
    return issubclass(kind, MemoryError) or kind.__name__ == "OutOfMemoryError"


def _can_travel(part: object) -> bool:
    try:
        Answer().dump(part)
    except Exception:
        return False
    return True


def explained(error: FaultError) -> FaultError:
    """With the likeliest cause, and without the list of modules that ends the stack of a crash."""
    text = re.sub(r"\nExtension modules: .*", "", str(error)).rstrip()
    first, *rest = text.split("\n", 1)
    if "illegal" in first:
        first += (
            ". A store into a parameter or a sealed array is such a fault: change the model before "
            "`supervise`, or make that tensor a buffer"
        )
    error.args = ("\n".join([first, *rest]),)
    return error


def rebuilt(error: RemoteError, contents: Contents, classes: containers.Classes) -> RemoteError:
    """`error`, as an instance of the original's class too, or of the nearest that is known here."""
    with contextlib.suppress(Exception):
        names, arguments, attributes = Reader(contents, classes).load()
        known = (containers.find_class(classes, *name) for name in names)
        original = next(each for each in known if each and not hasattr(each, "__del__"))
        # These would end a loop or the program, and not only the call.
        if issubclass(original, Exception) and not issubclass(
            original, StopIteration | StopAsyncIteration
        ):
            made = _instance(_remote_class(original), arguments)  # type: ignore[arg-type]
            # Python prints the class in front of the message, so the message need not name it.
            name = rf"^({re.escape(original.__module__)}\.)?{re.escape(original.__qualname__)}: "
            vars(made).update(attributes, may_have_run=True, _text=re.sub(name, "", str(error)))
            return made
    return error


def _instance(kind: type[RemoteError], arguments: tuple[Any, ...]) -> RemoteError:
    """Only Python's own constructors run, since a class's may want other arguments."""
    layout: Any = kind
    while layout.__module__ != "builtins" or issubclass(layout, RemoteError):
        layout = layout.__base__
    made: RemoteError = layout.__new__(kind, *arguments)
    layout.__init__(made, *arguments)
    return made


@functools.cache
def _remote_class(original: Any) -> type[RemoteError]:
    extra = (
        [OutOfMemoryError] if lacks_memory(original) and original is not OutOfMemoryError else []
    )
    members = {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "__str__": lambda self: self._text,
        "__reduce__": lambda self: (RemoteError, (self._text,)),
    }
    return type(original.__name__, (RemoteError, *extra, original), members)
