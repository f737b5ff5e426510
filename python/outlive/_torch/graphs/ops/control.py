"""Sizes, assertions, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...._base import dtypes
from ...._base.errors import UnsupportedError
from ...._device.array import Array
from ...._tracing import control
from ..rules import Site, converted, rule

Body = Callable[[Sequence[Any]], Any]


@rule(
    "sym_size.int",
    "sym_numel",
    "sym_stride.int",
    "sym_storage_offset",
    "sym_max",
    "sym_min",
    "sym_sum",
)
def size(site: Site, *_: Any) -> Any:
    if not site.shape:
        raise UnsupportedError("it depends on the values of a tensor")
    return site.shape[0]


@rule("_local_scalar_dense")
def item(site: Site, x: Array) -> Array:
    """It stays on the device, with the precision of Python's numbers."""
    widest = {"f": dtypes.float64, "b": dtypes.bool_}.get(dtypes.KIND[x.dtype], dtypes.int64)
    return converted(x.reshape(()), widest)


@rule("sym_float")
def as_float(site: Site, x: Any) -> Array:
    return converted(x, dtypes.float64)


@rule("_assert_tensor_metadata")
def checked_by_export(site: Site, *_: Any) -> None:
    """The inputs are checked against the examples, and all other types follow from theirs."""


@rule("_assert_scalar", "_assert_async", "_assert_async.msg")
def assertion(site: Site, condition: Any, *_: Any) -> None:
    if condition is not True:
        site.require(converted(condition, dtypes.bool_))


@rule("cond")
def cond(site: Site, condition: Any, then: Body, otherwise: Body, operands: Sequence[Any]) -> Any:
    if isinstance(condition, bool):
        return (then if condition else otherwise)(operands)
    holds = converted(condition, dtypes.bool_).reshape(())
    return control.cond(holds, lambda: list(then(operands)), lambda: list(otherwise(operands)))


@rule("while_loop")
def while_loop(
    site: Site, test: Body, body: Body, carried: Sequence[Any], others: Sequence[Any]
) -> Any:
    return control.while_loop(
        lambda now: test([*now, *others]).reshape(()),
        lambda now: list(body([*now, *others])),
        list(carried),
    )
