"""The reference of the Python package, as pages for autodoc."""

import collections
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

PACKAGE = Path(__file__).resolve().parents[2] / "python"
MODULES = ("nn", "dnn", "fft", "linalg", "random", "sparse")
WITH_INHERITED = ("Supervised",)  # Its base class is not public, and so has no entry.

# The page for the names of `outlive` itself, by the first of these that their module starts with.
TOPICS = {
    "_torch": "PyTorch models and the judge",
    "_llm": "Language models",
    "_base.errors": "Errors",
    "_device": "Devices and arrays",
    "_arrays.elementwise": "Elementwise functions",
    "_arrays": "Array functions",
    "_tracing": "Transforms",
    "_base": "Transforms",
    "_serving": "Services",
    "_distributed": "Services",
}


class Initializer:
    """An Initializer gives a parameter its first values. Functions such as `normal` make one."""

    __module__ = "outlive.nn"  # It stands for the extension's only public class.


def import_package() -> ModuleType:
    """Imports it from the checkout. Its extension is private, so a mock saves building that."""
    sys.path.insert(0, str(PACKAGE))
    sys.modules["outlive._core"] = mock.MagicMock(Initializer=Initializer)
    package = importlib.import_module("outlive")

    # The package calls itself the module of its classes, but autodoc reads their fields' docstrings
    # from the module that they name.
    for place, module in list(sys.modules.items()):
        if place.startswith("outlive._") and inspect.ismodule(module):
            for name in re.findall(r"^class (\w+)", inspect.getsource(module), re.MULTILINE):
                if getattr(module, name) is getattr(package, name, None):
                    getattr(module, name).__module__ = place
    return package


def tidy_signature(*event: Any) -> tuple[str, str] | None:
    """Handles autodoc's event, whose last two arguments are the parameters and the result."""
    if not event[-2]:
        return None
    parameters, result = (
        re.sub(r"~?[\w.]*TypeAliasForwardRef\('(\w+)'\)", r"\1", text or "") for text in event[-2:]
    )
    # Only Outlive itself can call a constructor that takes the extension's objects.
    if "_core." in parameters or "Mock" in parameters:
        parameters = ""
    return parameters, result


def topic_of(name: str) -> str:
    for prefix, topic in TOPICS.items():
        for place, module in sys.modules.items():
            if place.startswith(f"outlive.{prefix}") and name in vars(module).get("__all__", ()):
                return topic
    raise LookupError(f"no page is for outlive.{name}")


def undocumented(name: str, thing: object) -> Iterator[str]:
    if not thing.__doc__:
        yield name
    if inspect.isclass(thing):
        for member, value in vars(thing).items():
            is_public = not member.startswith("_") or member == "__call__"
            if is_public and (inspect.isroutine(value) or isinstance(value, property)):
                yield from undocumented(f"{name}.{member}", value)


def entry(name: str, thing: object) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f".. autoexception:: {name}\n   :show-inheritance:\n"
    if inspect.isclass(thing):
        options = ["members:", "undoc-members:", "special-members: __call__"]
        if name in WITH_INHERITED:
            options.append("inherited-members:")
        return f".. autoclass:: {name}\n" + "".join(f"   :{option}\n" for option in options)
    if inspect.isfunction(thing):
        return f".. autofunction:: {name}\n"
    return f".. py:data:: {name}\n"


def pages() -> tuple[dict[str, str], list[str]]:
    """Returns the text of each page by its name, and the public names that have no docstring."""
    package = import_package()
    entries: dict[str, list[str]] = collections.defaultdict(list)
    for topic in TOPICS.values():
        entries[topic] = [
            ".. py:currentmodule:: outlive\n",
            "These names are in `outlive` itself.\n",
        ]
    lacking: list[str] = []
    for module in [package, *(getattr(package, name) for name in MODULES)]:
        if module is not package:
            entries[module.__name__] = [f".. automodule:: {module.__name__}\n"]
        for name in sorted(module.__all__):
            thing = getattr(module, name)
            if not inspect.ismodule(thing):
                title = topic_of(name) if module is package else module.__name__
                entries[title].append(entry(name, thing))
            if inspect.isfunction(thing) or inspect.isclass(thing):
                lacking += undocumented(f"{module.__name__}.{name}", thing)
    # Without an entry of its own, Sphinx takes the T of Future[T] for a transpose.
    entries[TOPICS["_device"]].append(
        ".. py:type:: T\n\n   In signatures, this stands for any type.\n"
    )
    texts = {
        title.lower().replace(" ", "-"): "\n".join([f"{title}\n{'=' * len(title)}\n", *parts])
        for title, parts in entries.items()
    }
    return texts, lacking
