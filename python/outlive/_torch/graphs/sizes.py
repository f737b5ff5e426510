"""The symbolic sizes of an exported program, as integers and Dims."""

from __future__ import annotations

import functools
import operator
from typing import Any

import torch

from ..._base.errors import UnsupportedError

Sizes = dict[Any, Any]  # For each of SymPy's symbols, an integer or a Dim.

_FUNCTIONS: dict[str, Any] = {
    "Add": operator.add, "Mul": operator.mul, "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv, "Mod": operator.mod, "PythonMod": operator.mod,
    "Min": min, "Max": max,
}  # fmt: skip


def formula_of(size: Any) -> Any:
    """An integer, or an expression of SymPy's."""
    return size.node.expr if isinstance(size, torch.SymInt) else size


def evaluated(formula: Any, sizes: Sizes) -> Any:
    if isinstance(formula, int) or formula.is_Integer:
        return int(formula)
    if formula.is_Symbol:
        if formula not in sizes:
            raise UnsupportedError("its shape depends on the values of a tensor")
        return sizes[formula]
    operands = [evaluated(each, sizes) for each in formula.args]
    if formula.is_Pow and isinstance(operands[1], int) and operands[1] > 0:
        return functools.reduce(operator.mul, [operands[0]] * operands[1])
    if type(formula).__name__ not in _FUNCTIONS:
        raise UnsupportedError(f"no dynamic size can be {formula}")
    return functools.reduce(_FUNCTIONS[type(formula).__name__], operands)


def shape_of(tensor: Any, sizes: Sizes) -> tuple[Any, ...]:
    return tuple(evaluated(formula_of(size), sizes) for size in tensor.shape)
