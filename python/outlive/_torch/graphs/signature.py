"""The inputs that an exported program takes, and how a call's arguments become those."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils import _pytree as pytree

from ..._base.errors import InvalidArgumentError, UnsupportedError
from ..._base.extents import Dim, bounds
from ..._device.array import Array
from .sizes import Sizes, evaluated, formula_of
from .tensors import dtype_of, on_host

Ranges = tuple[tuple[int, int], ...]  # For each symbol, its least and greatest value in a plan.


class Signature:
    """A tensor must have its example's dtype and fixed sizes, and any other input its value.

    PyTorch takes a dynamic size for at least 2 while it exports. With `from_one`, 1 passes too
    where the Dim allows it.
    """

    def __init__(self, program: Any, inputs: Sequence[Any], from_one: bool) -> None:
        self._structure = program.call_spec.in_spec
        self._arguments = program.module_call_graph[0].signature.forward_arg_names or []
        # What the model's Python assumed of its dynamic sizes. No value depends on a layout.
        self._guards = {
            code: compile(code, "<guard>", "eval")
            for code in program._guards_code
            if ".stride()" not in code and ".storage_offset()" not in code
        }
        self._names = [node.name for node in inputs]
        self._examples = [node.meta.get("val") for node in inputs]
        self._twins = _twins_among(self._examples, pytree.tree_leaves(program.example_inputs))
        self.tensors = [each for each in self._examples if isinstance(each, torch.Tensor)]
        formulas = [formula_of(size) for each in self.tensors for size in each.shape]
        used = {x for each in formulas if not isinstance(each, int) for x in each.free_symbols}
        self._ranges = {
            symbol: _range_of(program.range_constraints.get(symbol), from_one)
            for symbol in sorted(used, key=str)
        }

    def arrays(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """One for each of `tensors`."""
        leaves, arrays = self._leaves((tuple(args), kwargs)), []
        for name, example, leaf in zip(self._names, self._examples, leaves, strict=True):
            if isinstance(example, torch.Tensor):
                arrays.append(_array_like(name, example, leaf))
            elif type(leaf) is not type(example) or leaf != example:
                raise InvalidArgumentError(
                    f"the model was exported with {name} fixed at {example!r}, not {leaf!r}"
                )
        self.sizes(arrays)
        self._require_guards(arrays)
        return arrays

    def _leaves(self, given: Any) -> list[Any]:
        """In the order of the examples, whatever that of a dict's keys."""
        try:
            leaves: list[Any] = self._structure.flatten_up_to(given)
        except ValueError:
            wanted = pytree.tree_unflatten(self._names, self._structure)
            raise InvalidArgumentError(
                f"the model was exported for the arguments {wanted}, but is given "
                f"{pytree.tree_map(lambda _: '...', given)}"
            ) from None
        for first, second in self._twins:
            if leaves[first] is not leaves[second]:
                raise InvalidArgumentError(
                    f"the model was exported with one tensor as both {self._names[first]} and "
                    f"{self._names[second]}, so it reads only one of them; export it with a clone()"
                )
        return leaves

    def _require_guards(self, arrays: Sequence[Any]) -> None:
        if not self._guards:
            return
        shaped = [types.SimpleNamespace(size=functools.partial(tuple, x.shape)) for x in arrays]
        args, kwargs = pytree.tree_unflatten(self.inputs(shaped), self._structure)
        named = _Locals(self._arguments, args, kwargs)
        for code, compiled in self._guards.items():
            if not eval(compiled, {**SYMPY_INTERP, "L": named}):
                raise InvalidArgumentError(
                    f"the model was exported for sizes with {code}, which these arguments break"
                )

    def inputs(self, arrays: Sequence[Any]) -> list[Any]:
        """With the fixed inputs among them."""
        given = iter(arrays)
        return [next(given) if isinstance(x, torch.Tensor) else x for x in self._examples]

    def sizes(self, arrays: Sequence[Any]) -> Sizes:
        """What the arrays' shapes say of each symbol, if they fit."""
        names = (
            name for name, x in zip(self._names, self._examples, strict=True) if torch.is_tensor(x)
        )
        axes = [
            (f"axis {axis} of {name}", formula_of(size), array.shape[axis])
            for name, example, array in zip(names, self.tensors, arrays, strict=True)
            for axis, size in enumerate(example.shape)
        ]
        sizes: Sizes = {}
        for title, formula, length in axes:
            if (
                not isinstance(formula, int)
                and len(unknown := formula.free_symbols - set(sizes)) == 1
            ):
                symbol = unknown.pop()
                rest, factor = (evaluated(formula.coeff(symbol, n), sizes) for n in (0, 1))
                sizes[symbol] = self._in_range(title, symbol, (length - rest) // (factor or 1))
        for title, formula, length in axes:
            if length != (wanted := evaluated(formula, sizes)):
                raise InvalidArgumentError(
                    f"{title} has {length} elements, but the model was exported for {wanted}; "
                    "name the axes that vary in dynamic_shapes"
                )
        return sizes

    def _in_range(self, title: str, symbol: Any, value: Any) -> Any:
        least, most = self._ranges[symbol]
        if bounds(value)[0] < least or (most is not None and bounds(value)[1] > most):
            allowed = f"at least {least}" if most is None else f"from {least} to {most}"
            raise InvalidArgumentError(
                f"{title} gives a dynamic size of {value}, which must be {allowed}"
            )
        return value

    def ranges(self, sizes: Sizes | None = None) -> Ranges:
        """A size with no bound gets the next power of two, and so a plan for each of those."""

        def bound(symbol: Any, least: int) -> int:
            return 1 << (max(sizes[symbol] if sizes else least, 16) - 1).bit_length()

        return tuple(
            (least, bound(symbol, least) if most is None else most)
            for symbol, (least, most) in self._ranges.items()
        )

    def shapes(self, ranges: Ranges) -> list[tuple[Any, ...]]:
        """Those of `tensors`, with Dims."""
        dims = {
            symbol: Dim(str(symbol), min=least, max=most)
            for symbol, (least, most) in zip(self._ranges, ranges, strict=True)
        }
        return [tuple(evaluated(formula_of(n), dims) for n in each.shape) for each in self.tensors]


class _Locals:
    """The arguments of `forward`, by the names that its guards have for them."""

    def __init__(self, names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._named = dict(zip(names, args, strict=False)) | kwargs
        self._args, self._kwargs = args, kwargs

    def __getitem__(self, name: str) -> Any:
        """PyTorch lists the parts of `*rest` as rest_0 and so on, and those of `**rest` by key."""
        if name in self._named:
            return self._named[name]
        if f"{name}_0" in self._named:
            return self._args[list(self._named).index(f"{name}_0") :]
        return dict(enumerate(self._args)) | self._kwargs


def _twins_among(examples: Sequence[Any], given: Sequence[Any]) -> list[tuple[int, int]]:
    """The pairs of inputs for which the export was given one tensor."""
    first: dict[int, int] = {}
    tensors = enumerate(given if len(given) == len(examples) else ())
    pairs = [(first.setdefault(id(x), i), i) for i, x in tensors if torch.is_tensor(x)]
    return [(i, j) for i, j in pairs if i != j]


def _range_of(allowed: Any, from_one: bool) -> tuple[int, int | None]:
    if allowed is None:
        raise UnsupportedError("the exported program has a size whose range it does not state")
    least = 1 if from_one and allowed.lower < 2 else max(int(allowed.lower), 2)
    return least, int(allowed.upper) if allowed.upper < 1 << 31 else None


def _array_like(name: str, example: Any, given: Any) -> Any:
    array = on_host(given) if isinstance(given, torch.Tensor) else given
    wanted = dtype_of(example.dtype)
    if not isinstance(array, Array | np.ndarray):
        raise InvalidArgumentError(
            f"{name} must be a tensor or an array, not a {type(given).__name__}"
        )
    if array.dtype != wanted or array.ndim != example.ndim:
        raise InvalidArgumentError(
            f"{name} must be of {wanted} with {example.ndim} axes, as its example was, but is "
            f"{array.dtype}{list(array.shape)}"
        )
    return array
