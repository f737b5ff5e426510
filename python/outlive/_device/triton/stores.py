"""Finds, in a kernel's IR, the parameters through which it never stores.

A value is harmless if it is only loaded from, or passed on to other harmless values. Any use that
is not listed here counts as a store, so inline assembly, a call and an unknown operation all do.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from triton._C.libtriton import ir

# Each reads through its first operand.
_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}

# Like all of the dialect `arith`, these only compute their results from their operands.
_PURE = {
    "tt.addptr", "tt.advance", "tt.bitcast", "tt.broadcast", "tt.expand_dims", "tt.int_to_ptr",
    "tt.make_tensor_descriptor", "tt.make_tensor_ptr", "tt.ptr_to_int", "tt.reshape", "tt.splat",
    "tt.trans", "tt.unsplat", "ttg.convert_layout",
}  # fmt: skip


@dataclass
class _Operation:
    """Values and regions are given by their ids."""

    name: str
    operands: list[int]
    results: list[int]
    regions: list[int]


@dataclass
class _Body:
    """A region of one block, which ends with `scf.yield` or `scf.condition`."""

    arguments: list[int]
    yielded: list[int]


def may_store(path: str, backend: Any) -> list[bool]:
    """For each parameter of the kernel in the IR file at `path`."""
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    module = ir.parse_mlir_module(path, context)
    operations: list[_Operation] = []
    bodies: dict[int, _Body] = {}

    def ids(get: Any, count: int) -> list[int]:
        return [get(i).id() for i in range(count)]

    def visit(op: Any) -> None:
        operands = ids(op.get_operand, op.get_num_operands())
        if op.get_name() in ("scf.yield", "scf.condition"):
            block = op.get_block()
            arguments = ids(block.get_argument, block.get_num_arguments())
            bodies[block.get_parent().id()] = _Body(arguments, operands)
        else:
            results = ids(op.get_result, op.get_num_results())
            regions = ids(op.get_region, op.get_num_regions())
            operations.append(_Operation(op.get_name(), operands, results, regions))

    module.walk(visit)
    kernel = module.get_function(module.get_entry_func_name())
    stored = _stored(operations, bodies)
    return [each in stored for each in ids(kernel.args, kernel.get_num_args())]


def _stored(operations: Sequence[_Operation], bodies: dict[int, _Body]) -> set[int]:
    """The values that may reach a store."""
    sources: dict[int, list[int]] = collections.defaultdict(list)
    found: list[int] = []

    def flow(values: Sequence[int], *into: Sequence[int]) -> None:
        for targets in into:
            for value, target in zip(values, targets, strict=True):
                sources[target].append(value)

    for op in operations:
        inner = [bodies[each] for each in op.regions if each in bodies]
        if op.name in _LOADS or op.name in _PURE or op.name.startswith("arith."):
            for result in op.results:
                sources[result] += op.operands[1:] if op.name in _LOADS else op.operands
        elif op.name == "scf.for":  # Its bounds and its step come first, as does its counter.
            found += op.operands[:3]
            for values in (op.operands[3:], inner[0].yielded):
                flow(values, inner[0].arguments[1:], op.results)
        elif op.name == "scf.while":
            test, body = inner
            found += test.yielded[:1]
            flow(op.operands, test.arguments)
            flow(test.yielded[1:], body.arguments, op.results)
            flow(body.yielded, test.arguments)
        elif op.name == "scf.if":
            found += op.operands
            for branch in inner:
                flow(branch.yielded, op.results)
        else:
            found += op.operands + [value for body in inner for value in body.yielded]

    stored: set[int] = set()
    while found:
        if (value := found.pop()) not in stored:
            stored.add(value)
            found += sources[value]
    return stored
