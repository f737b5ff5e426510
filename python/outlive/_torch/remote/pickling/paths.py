"""Says where in a target an object sits, for the message that refuses it."""

import collections
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType

from . import definitions, imports, namespaces
from .steps import closure

_CONTAINERS = (tuple, list, dict, set, frozenset)
# The dictionaries whose entries a `torch.nn.Module` shows as attributes.
_MEMBERS = ("_modules", "_parameters", "_buffers")


def find(root: object, wanted: object) -> str | None:
    """The shortest way from `root` to `wanted`, such as `Net.layers[0].lock`."""
    # The objects are held, so that no temporary one leaves its id to another.
    seen = {id(root): root}
    queue = collections.deque([(root, "", False)])
    while queue:
        obj, path, is_named = queue.popleft()
        if obj is wanted:
            return path
        if not is_named and type(obj) not in _CONTAINERS:
            is_definition = isinstance(obj, (type, FunctionType, MethodType))
            path, is_named = (obj if is_definition else type(obj)).__name__, True  # type: ignore[attr-defined]
        for step, child in _children(obj):
            if id(child) not in seen:
                seen[id(child)] = child
                queue.append((child, path + step, is_named))
    return None


def _children(obj: object) -> Iterator[tuple[str, object]]:
    """Follows what pickle follows. It runs none of the object's own code."""
    kind = type(obj)
    if isinstance(obj, ModuleType):
        if imports.route(obj.__name__) is not imports.Route.VALUE:
            return
    elif isinstance(obj, (type, FunctionType)):
        if imports.has_name(obj, obj.__module__, obj.__qualname__):
            return
    else:
        yield "", kind

    if isinstance(obj, dict):
        yield from ((f"[{key!r}]", value) for key, value in dict.items(obj))
    elif isinstance(obj, (*_CONTAINERS, collections.deque)):
        yield from ((f"[{index}]", value) for index, value in enumerate(obj))
    elif isinstance(obj, FunctionType):
        yield from ((f" -> {name}", value) for name, value in closure(obj).items())
        if not namespaces.keeps_its_globals(obj, closure(obj)):
            used = definitions.used_globals(obj)
            yield from ((f" -> global {name}", value) for name, value in used.items())
        yield ".__defaults__", obj.__defaults__
        yield ".__kwdefaults__", obj.__kwdefaults__
        yield from ((f".{name}", value) for name, value in vars(obj).items())
        return
    elif isinstance(obj, type):
        yield from (("", base) for base in obj.__bases__)

    # This covers slots, and the fields of built-in types such as methods and properties.
    for base in kind.__mro__ if not isinstance(obj, type) else ():
        for name, member in vars(base).items():
            if isinstance(member, MemberDescriptorType) and name != "__dict__":
                try:
                    yield f".{name}", member.__get__(obj)
                except AttributeError:
                    continue
    for name, value in (vars(obj) if kind.__dictoffset__ else {}).items():
        if name in _MEMBERS and isinstance(value, dict):
            yield from ((f".{key}", member) for key, member in value.items())
        else:
            yield f".{name}", value
