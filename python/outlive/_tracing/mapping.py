"""`vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _core
from .._arrays.shapes import moveaxis
from .._base import trees
from .._base.errors import InvalidArgumentError
from .._spaces.trace import Trace
from . import regions
from .once import in_a_trace
from .regions import Values

__all__ = ["vmap"]


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, axis_size: int | None = None
) -> Callable[..., Any]:
    """Returns a function that applies `fun` to each index along an axis, on whole batches.

    `in_axes` names that axis for all positional arguments, or for each, or for parts of their
    containers; None passes an argument whole. Keywords are mapped along axis 0. `out_axes` says in
    the same way where the axis goes in the results, and None there is for one that does not vary.
    """

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = trees.broadcast_prefix((in_axes, 0), (args, kwargs), "vmap's in_axes")
        places = [i for i, axis in enumerate(axes) if axis is not None]
        if not places and axis_size is None:
            raise InvalidArgumentError("vmap maps no argument, and so needs an axis_size")

        def of_one(members: list[Any]) -> Any:
            given = list(leaves)
            for place, member in zip(places, members, strict=True):
                given[place] = member
            positional, keywords = trees.unflatten(structure, given)
            return fun(*positional, **keywords)

        def record(trace: Trace, batches: list[Any]) -> Any:
            moved = [_to_front(trace, x, axes[i]) for x, i in zip(batches, places, strict=True)]
            return _map(trace, of_one, moved, out_axes, axis_size)

        return in_a_trace(record, [leaves[i] for i in places], near=leaves)

    return mapped


def _to_front(trace: Trace, leaf: Any, axis: int) -> _core.Value:
    x = trace.wrap(regions.values_of(trace, "vmap", [leaf])[0])
    if not -x.ndim <= axis < x.ndim:
        raise InvalidArgumentError(f"vmap: an argument of the shape {x.shape} has no axis {axis}")
    return trace.value(moveaxis(x, axis, 0))


def _map(
    trace: Trace, of_one: Callable[..., Any], batches: Values, out_axes: Any, size: int | None
) -> Any:
    results: list[Any] = []
    axes: list[int | None] = []

    def record(members: Values) -> Values:
        arrays = [trace.wrap(each) for each in members[: len(batches)]]
        results.append(regions.call(trace, "vmap", of_one, arrays))
        axes.extend(trees.broadcast_prefix(out_axes, results[0], "vmap's out_axes"))
        return regions.values_of(trace, "vmap", trees.tree_leaves(results[0]))

    stacked = _core.vmap(record, batches if size is None else [*batches, trace.tape.arange(size)])
    leaves, structure = trees.flatten(results[0])
    # What does not vary is a node of the tape as it stands. If it does, using it is refused.
    placed = (
        leaf if axis is None else moveaxis(trace.wrap(value), 0, axis)
        for leaf, value, axis in zip(leaves, stacked, axes, strict=True)
    )
    return trees.unflatten(structure, placed)
