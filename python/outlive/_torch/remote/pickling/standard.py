"""Reducers for the standard library's objects that pickle refuses, or gets wrong."""

import contextvars
import functools
import sys
import weakref
from typing import TYPE_CHECKING, Any

from . import imports
from .steps import Refusal, in_two_steps

if TYPE_CHECKING:
    from . import Pickler


def reduce_text_file(pickler: "Pickler", file: object) -> Any:
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        if file is getattr(sys, name):
            return getattr, (sys, name)
    # cloudpickle would send a copy of the contents, which no longer follows the file.
    raise Refusal("it is a file of this process. Keep its path, and open it on first use")


def reduce_context_variable(pickler: "Pickler", variable: Any) -> Any:
    # As in a new thread, it has only its default.
    try:
        options = {"default": contextvars.Context().run(variable.get)}
    except LookupError:
        options = {}
    return functools.partial(contextvars.ContextVar, **options), (variable.name,)


def reduce_missing(pickler: "Pickler", missing: object) -> Any:
    return imports.by_name("dataclasses", "MISSING")


def reduce_lru_cache(pickler: "Pickler", cached: Any) -> Any:
    module, qualname = cached.__module__, getattr(cached, "__qualname__", "")
    if imports.has_name(cached, module, qualname):
        return imports.by_name(module, qualname)
    return _lru_cache, (cached.__wrapped__, cached.cache_parameters())


def _lru_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def reduce_cached_property(pickler: "Pickler", cached: Any) -> Any:
    # Before Python 3.12 it holds a lock.
    return type(cached), (cached.func,), {"attrname": cached.attrname}


def _by_name(obj: Any) -> Any:
    module, qualname = obj.__module__, getattr(obj, "__name__", "")
    return imports.has_name(obj, module, qualname) and imports.by_name(module, qualname)


def reduce_new_type(pickler: "Pickler", new: Any) -> Any:
    return _by_name(new) or (type(new), (new.__name__, new.__supertype__))


def reduce_type_alias(pickler: "Pickler", alias: Any) -> Any:
    # Only type checkers read its value, which may refer to the alias itself.
    return _by_name(alias) or (type(alias), (alias.__name__, object))


def reduce_type_variable(pickler: "Pickler", variable: Any) -> Any:
    return _by_name(variable) or (type(variable), (variable.__name__,))


class _KeptReference(weakref.ref):  # type: ignore[type-arg]
    """Keeps its object alive, since whatever did so in the caller may have stayed there."""

    __slots__ = ("kept",)


def reduce_weak_reference(pickler: "Pickler", reference: Any) -> Any:
    if type(reference) is not weakref.ref:
        return NotImplemented
    if (referent := reference()) is None:
        return _dead_reference, ()
    return in_two_steps(_KeptReference, (referent,), _keep, (referent,))


def _keep(reference: Any, kept: object) -> None:
    reference.kept = kept


def _dead_reference() -> object:
    return weakref.ref(set())
