"""Operators that take each element by itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...._arrays import elementwise as each
from ...._device.array import Array
from ..rules import Site, converted, rule


def _enter(names: str, function: Callable[..., Array]) -> None:
    """For one whose operands all take the result's dtype."""
    rule(*names.split())(lambda site, *operands: function(*map(site.wide, operands)))


for _name in ("cos", "erf", "exp", "log", "relu", "rsqrt", "sigmoid", "sin", "sqrt", "tanh"):
    _enter(_name, getattr(each, _name))
_enter("mul.Tensor mul.Scalar", each.multiply)
_enter("div.Tensor div.Scalar", each.divide)
_enter("neg", each.negative)


def _times(site: Site, x: Any, alpha: Any) -> Array:
    return site.wide(x) if alpha == 1 else site.wide(x) * site.wide(alpha)


@rule("add.Tensor", "add.Scalar")
def add(site: Site, a: Any, b: Any, alpha: Any) -> Array:
    return site.wide(a) + _times(site, b, alpha)


@rule("sub.Tensor", "sub.Scalar")
def sub(site: Site, a: Any, b: Any, alpha: Any) -> Array:
    return site.wide(a) - _times(site, b, alpha)


@rule("gelu")
def gelu(site: Site, x: Array, approximate: str) -> Array:
    return each.gelu_tanh(x) if approximate == "tanh" else each.gelu(x)


@rule("where.self")
def where(site: Site, condition: Array, a: Array, b: Array) -> Array:
    return each.where(condition, converted(a, site.dtype), converted(b, site.dtype))
