"""What `jit` is told about its function's arguments: which are static, donated or dynamic."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .._base import trees
from .._base.dtypes import Shape
from .._base.errors import InvalidArgumentError
from .._base.extents import Dim, bounds
from .call import Given
from .plan import Arguments


def chosen_arguments(
    function: Callable[..., Any],
    option: str,
    numbers: int | Sequence[int],
    names: str | Sequence[str],
) -> tuple[set[int], set[str]]:
    """An argument is chosen whether it is given by its place or by its name."""
    places = {numbers} if isinstance(numbers, int) else set(numbers)
    keywords = {names} if isinstance(names, str) else set(names)
    if any(place < 0 for place in places):
        raise InvalidArgumentError(f"{option} count from 0, and cannot be {numbers}")
    if places or keywords:
        for place, name in enumerate(_named_places(function)):
            if place in places or name in keywords:
                places.add(place)
                keywords.add(name)
    return places, keywords - {""}


def _named_places(function: Callable[..., Any]) -> list[str]:
    """The names of its positional parameters, with "" for one that takes no keyword."""
    return [
        each.name if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        for each in inspect.signature(function).parameters.values()
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]


def leaves_among(given: Given, places: set[int], names: set[str]) -> list[int]:
    """Which leaves of the arguments belong to those with these places or names."""
    marks = [i in places for i in range(len(given[0]))], {key: key in names for key in given[1]}
    return [i for i, mark in enumerate(trees.broadcast_prefix(marks, given, "jit")) if mark]


class DynamicShapes:
    """The `dynamic_shapes` of a function, in the form that `torch.export` takes."""

    def __init__(self, function: Callable[..., Any], given: Sequence[Any] | dict[str, Any]) -> None:
        names = _named_places(function)
        self._by_key: dict[int | str, Any] = {}
        for key, axes in given.items() if isinstance(given, dict) else enumerate(given):
            self._by_key[key] = axes
            if isinstance(key, int) and key < len(names):
                self._by_key[names[key]] = axes
            elif key in names:
                self._by_key[names.index(key)] = axes
            elif isinstance(key, str) and not _takes_keyword(function, key):
                raise InvalidArgumentError(f"dynamic_shapes names {key!r}, which is no parameter")

    def apply(self, arguments: Arguments, given: Given) -> Arguments:
        """With a Dim in place of each length that it stands for."""
        placed = [self._by_key.get(i) for i in range(len(given[0]))]
        named = {name: self._by_key.get(name) for name in given[1]}
        axes = trees.broadcast_prefix((placed, named), given, "dynamic_shapes", _names_axes)
        lengths: dict[Dim, int] = {}
        types = tuple(
            (dtype, _generalised(shape, own, lengths), form)
            for (dtype, shape, form), own in zip(arguments.types, axes, strict=True)
        )
        return arguments._replace(types=types)


def _takes_keyword(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _names_axes(part: Any, tree: Any) -> bool:
    """Whether it is for the axes of each array in `tree`, and not for the parts of a container."""
    if isinstance(part, dict):
        return all(
            isinstance(key, int) and isinstance(n, Dim | int | None) for key, n in part.items()
        )
    return trees.flatten(tree)[1] is None or any(isinstance(each, Dim) for each in part)


def _generalised(shape: Shape, axes: Any, lengths: dict[Dim, int]) -> Shape:
    if axes is None:
        return shape
    if not isinstance(axes, dict | tuple | list):
        raise InvalidArgumentError(f"dynamic_shapes takes {{axis: Dim}} for an array, not {axes!r}")
    extents: list[Any] = list(shape)
    for axis, dim in axes.items() if isinstance(axes, dict) else enumerate(axes):
        if not -len(shape) <= axis < len(shape):
            raise InvalidArgumentError(f"dynamic_shapes names axis {axis} of the shape {shape}")
        if dim is None:
            continue
        length, (least, most) = shape[axis], bounds(dim)
        if not least <= length <= most:
            raise InvalidArgumentError(
                f"axis {axis} of an argument has {length} elements, but {dim} is from {least} "
                f"to {most}"
            )
        if lengths.setdefault(dim, length) != length:
            raise InvalidArgumentError(
                f"the arguments give {dim} as both {lengths[dim]} and {length}"
            )
        extents[axis] = dim
    return tuple(extents)
