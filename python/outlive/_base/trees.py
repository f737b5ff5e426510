"""Nested containers of arrays: tuples, lists, dicts, named tuples, dataclasses and None."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from . import statics
from .errors import InvalidArgumentError

__all__ = ["tree_leaves", "tree_map"]


class Node(NamedTuple):
    """A container without its leaves, each of which is None here.

    The children of a plain dict are sorted by key, so that dicts which differ only in their order
    have their leaves in the same places.
    """

    kind: type
    keys: tuple[Any, ...]
    children: tuple[Node | None, ...]
    # What else a function can see of a dict: its own order, its keys' types, and its default.
    order: tuple[Any, ...] = ()
    exact_keys: Hashable = None
    default: Callable[[], Any] | None = None


def _contents(part: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """The keys and the children of a container. None for a leaf."""
    if isinstance(part, list | tuple):
        return (), part
    if isinstance(part, dict):
        keys = tuple(sorted(part, key=repr) if type(part) is dict else part)
        return keys, [part[key] for key in keys]
    if hasattr(type(part), "__dataclass_fields__"):
        keys = tuple(field.name for field in dataclasses.fields(part))
        return keys, [getattr(part, key) for key in keys]
    return ((), ()) if part is None else None


def flatten(tree: Any, whole: Container[int] = ()) -> tuple[list[Any], Node | None]:
    """A container whose id is in `whole` counts as a leaf."""
    leaves: list[Any] = []

    def visit(part: Any) -> Node | None:
        contents = _contents(part)
        if contents is None or id(part) in whole:
            leaves.append(part)
            return None
        keys, children = contents[0], tuple(map(visit, contents[1]))
        if not isinstance(part, dict):
            return Node(type(part), keys, children)
        exact = None if all(type(key) is str for key in keys) else statics.key_of(keys)
        default = part.default_factory if isinstance(part, collections.defaultdict) else None
        return Node(type(part), keys, children, tuple(part), exact, default)

    return leaves, visit(tree)


def unflatten(structure: Node | None, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(node: Node | None, leaves: Iterator[Any]) -> Any:
    if node is None:
        return next(leaves)
    kind: Any = node.kind
    children = [_build(child, leaves) for child in node.children]
    if issubclass(kind, list | tuple):
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    if kind is type(None):
        return None
    named = dict(zip(node.keys, children, strict=True))
    if not issubclass(kind, dict):
        made = object.__new__(kind)
        for key, child in named.items():
            object.__setattr__(made, key, child)
        return made
    made = kind()
    if node.default is not None:
        made.default_factory = node.default
    for key in node.order:
        made[key] = named[key]
    return made


def tree_leaves(tree: Any) -> list[Any]:
    """Lists the leaves of nested containers. A plain dict goes in the order of its sorted keys."""
    return flatten(tree)[0]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Applies `function` to each leaf, with the leaves at the same place in `others`.

    The result has the containers of `tree`. Dicts are matched by key.
    """
    leaves, structure = flatten(tree)
    columns = [leaves_like(structure, other, "tree_map") for other in others]
    return unflatten(structure, map(function, leaves, *columns))


def leaves_like(structure: Node | None, tree: Any, operation: str) -> list[Any]:
    leaves, own = flatten(tree)
    if own != structure and _outline(own) != _outline(structure):
        wanted, given = (unflatten(each, iter(lambda: ..., None)) for each in (structure, own))
        raise InvalidArgumentError(f"{operation}: the containers {wanted} and {given} differ")
    return leaves


def broadcast_prefix(
    prefix: Any, tree: Any, operation: str, is_leaf: Callable[[Any, Any], bool] = lambda *_: False
) -> list[Any]:
    """For each leaf of `tree`, the part of `prefix` that lies at it or above it.

    None is such a part, and so is whatever `is_leaf` says of it and the subtree that it is for. A
    tuple and a list match each other.
    """
    above, below = _contents(prefix), _contents(tree)
    if prefix is None or above is None or is_leaf(prefix, tree):
        return [prefix] * len(tree_leaves(tree))
    if below is None or set(above[0]) != set(below[0]) or len(above[1]) != len(below[1]):
        given = tree_map(lambda _: ..., tree)
        raise InvalidArgumentError(f"{operation}: {prefix} does not match the containers {given}")
    parts = [above[1][above[0].index(key)] for key in below[0]] or above[1]
    pairs = zip(parts, below[1], strict=True)
    return [leaf for pair in pairs for leaf in broadcast_prefix(*pair, operation, is_leaf)]


def _outline(node: Node | None) -> Node | None:
    """Only what decides where the leaves are."""
    return node and Node(node.kind, node.keys, tuple(map(_outline, node.children)))


def parts_of(tree: Any) -> list[Any]:
    """Its containers and its leaves. Trees of one structure have like parts at like places."""
    parts = [tree]
    for part in parts:  # The loop also visits what it appends.
        if (contents := _contents(part)) is not None:
            parts.extend(contents[1])
    return parts


class Edits(NamedTuple):
    """What a function has changed in the lists, dicts and dataclasses of a tree.

    The function had a copy of its caller's tree, and these make the same changes in the original.
    """

    places: list[int]  # Of the changed containers, among the tree's parts.
    structure: Node | None  # Of their new contents.
    sources: list[int | None]  # For each leaf of that, the part that it is, or None if it is new.

    def check(self, parts: Sequence[Any]) -> None:
        counts = collections.Counter(map(id, parts))
        for changed in (parts[place] for place in self.places):
            if counts[id(changed)] > 1:
                raise InvalidArgumentError(
                    f"a traced function changes a {type(changed).__name__} that is twice among "
                    "its arguments; pass it once, or pass a copy"
                )

    def apply(self, parts: Sequence[Any], new_leaves: Iterable[Any]) -> None:
        new = iter(new_leaves)
        leaves = (next(new) if source is None else parts[source] for source in self.sources)
        for place, contents in zip(self.places, unflatten(self.structure, leaves), strict=True):
            container = parts[place]
            if isinstance(container, list):
                container[:] = contents
            elif isinstance(container, dict):
                container.clear()
                for key, child in contents.items():
                    container[key] = child
            else:
                for key, child in contents.items():
                    object.__setattr__(container, key, child)


class Watch:
    """Remembers what the containers of a tree hold, to find out later what has changed."""

    def __init__(self, tree: Any) -> None:
        self._parts = parts_of(tree)
        self._before = [_shallow_copy(part) for part in self._parts]

    def edits(self) -> tuple[Edits, list[Any]]:
        """The changes so far, and the leaves that they bring in."""
        changed = {
            place: now
            for place, (part, before) in enumerate(zip(self._parts, self._before, strict=True))
            if before is not None and not _alike(before, now := _shallow_copy(part))
        }
        # None and the empty tuple are each one object, wherever they are.
        known = {
            id(part): place
            for place, part in enumerate(self._parts)
            if part is not None and not (isinstance(part, tuple) and not part)
        }
        leaves, structure = flatten(list(changed.values()), known)
        sources = [known.get(id(leaf)) for leaf in leaves]
        new = [leaf for leaf in leaves if id(leaf) not in known]
        return Edits(list(changed), structure, sources), new


def _shallow_copy(part: Any) -> Any:
    """A list or a dict of what a container holds. None for what cannot change."""
    if isinstance(part, list):
        return list(part)
    if isinstance(part, dict):
        return dict(part.items())
    if part is None or isinstance(part, tuple) or (contents := _contents(part)) is None:
        return None
    return dict(zip(*contents, strict=True))


def _alike(before: Any, now: Any) -> bool:
    if isinstance(before, dict):
        return list(before) == list(now) and all(before[key] is now[key] for key in before)
    return len(before) == len(now) and all(a is b for a, b in zip(before, now, strict=True))
