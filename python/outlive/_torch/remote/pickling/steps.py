"""What reducers are built from."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_T = TypeVar("_T")


class Refusal(Exception):
    """A reducer's object cannot travel. The message says why, and what to do instead."""


class Call:
    """Loads as the result of `function(*arguments)`, called in the worker."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def after(needs: Sequence[object], reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Makes the worker load `needs` before it builds the object that `reduced` describes."""
    return (_build, (needs, *reduced[:2]), *reduced[2:]) if needs else reduced


def _build(needs: object, function: Callable[..., _T], arguments: tuple[object, ...]) -> _T:
    return function(*arguments)


def in_two_steps(
    create: Callable[..., _T],
    arguments: tuple[object, ...],
    fill: Callable[[_T, Any], None],
    state: object,
) -> tuple[Any, ...]:
    """Loads as `obj = create(*arguments); fill(obj, state)`. The state may refer to the object."""
    return create, arguments, state, None, None, fill


def blank(kind: type[_T]) -> _T:
    """An instance whose `__init__` has not run."""
    return kind.__new__(kind)


def closure(function: Any) -> dict[str, Any]:
    """The free variables that have a value."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values
