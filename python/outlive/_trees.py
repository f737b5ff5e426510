"""Nested containers of arrays: tuples, lists, dicts, named tuples, dataclasses and None."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ._errors import InvalidArgumentError


class Node(NamedTuple):
    """A container without its leaves, each of which is None here."""

    kind: type
    keys: tuple[Any, ...]
    children: tuple[Node | None, ...]


def flatten(tree: Any) -> tuple[list[Any], Node | None]:
    leaves: list[Any] = []

    def visit(part: Any) -> Node | None:
        keys: tuple[Any, ...] = ()
        children: Iterable[Any]
        if isinstance(part, list | tuple):
            children = part
        elif isinstance(part, dict):
            # A plain dict is the same tree in any order.
            keys = tuple(sorted(part, key=repr) if type(part) is dict else part)
            children = [part[key] for key in keys]
        elif dataclasses.is_dataclass(part) and not isinstance(part, type):
            keys = tuple(field.name for field in dataclasses.fields(part))
            children = [getattr(part, key) for key in keys]
        elif part is None:
            children = ()
        else:
            leaves.append(part)
            return None
        return Node(type(part), keys, tuple(map(visit, children)))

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
    made = kind() if issubclass(kind, dict) else object.__new__(kind)
    for key, child in zip(node.keys, children, strict=True):
        (kind.__setitem__ if issubclass(kind, dict) else object.__setattr__)(made, key, child)
    return made


def tree_leaves(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`function` of each leaf, with the leaves at the same place in `others`."""
    leaves, structure = flatten(tree)
    columns = [leaves_like(structure, other, "tree_map") for other in others]
    return unflatten(structure, map(function, leaves, *columns))


def leaves_like(structure: Node | None, tree: Any, operation: str) -> list[Any]:
    leaves, own = flatten(tree)
    if own != structure:
        wanted, given = (unflatten(each, iter(lambda: ..., None)) for each in (structure, own))
        raise InvalidArgumentError(f"{operation}: the containers {wanted} and {given} differ")
    return leaves
