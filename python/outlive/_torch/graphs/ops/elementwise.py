"""Operators that take each element by itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from ...._arrays import elementwise as each
from ...._base import dtypes
from ...._base.dtypes import KIND
from ...._device.array import Array
from ..rules import Site, converted, rule, with_slopes
from ..tensors import dtype_of


def _in_its_dtype(function: Callable[..., Array], *names: str) -> None:
    """For an operator whose operands all take the result's dtype."""
    rule(*names)(lambda site, *operands: function(*map(site.wide, operands)))


def _both(name: str) -> tuple[str, str]:
    return f"{name}.Tensor", f"{name}.Scalar"


_NAMED_ALIKE = (
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "cos", "cosh", "erf",
    "exp", "exp2", "expm1", "floor", "hypot", "log", "log10", "log1p", "log2", "maximum", "minimum",
    "reciprocal", "relu", "round", "rsqrt", "sigmoid", "silu", "sin", "sinh", "sqrt", "tan", "tanh",
    "trunc",
)  # fmt: skip
for _name in _NAMED_ALIKE:
    _in_its_dtype(getattr(each, _name), _name)
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "copysign", "fmod", "remainder"):
    _in_its_dtype(getattr(each, _name), *_both(_name))
_in_its_dtype(each.multiply, *_both("mul"))
_in_its_dtype(each.divide, *_both("div"))
_in_its_dtype(each.negative, "neg")
_in_its_dtype(each.invert, "bitwise_not")
for _name, _function in (("left", each.left_shift), ("right", each.right_shift)):
    _overloads = (
        f"bitwise_{_name}_shift.{x}" for x in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")
    )
    _in_its_dtype(_function, *_overloads, *_both(f"__{_name[0]}shift__"))


def _in_their_own_dtypes(name: str) -> None:
    rule(name)(lambda site, *operands: getattr(each, name)(*operands))


for _name in ("isinf", "isnan", "logical_and", "logical_not", "logical_or", "logical_xor"):
    _in_their_own_dtypes(_name)
_in_their_own_dtypes("signbit")


def _comparison(name: str, function: Callable[..., Array]) -> None:
    @rule(*_both(name))
    def compare(site: Site, a: Array, b: Any) -> Array:
        other = site.example(1)
        if not torch.is_tensor(other):
            other = 0.0 if isinstance(other, float | torch.SymFloat) else 0
        common = dtype_of(torch.result_type(site.example(0), other))
        return function(converted(a, common), converted(b, common))


_comparison("eq", each.equal)
_comparison("ne", each.not_equal)
_comparison("lt", each.less)
_comparison("le", each.less_equal)
_comparison("gt", each.greater)
_comparison("ge", each.greater_equal)


def _times(site: Site, x: Any, alpha: Any) -> Array:
    is_one = isinstance(alpha, int | float) and alpha == 1
    return site.wide(x) if is_one else site.wide(x) * site.wide(alpha)


@rule(*_both("add"))
def add(site: Site, a: Any, b: Any, alpha: Any) -> Array:
    return site.wide(a) + _times(site, b, alpha)


@rule(*_both("sub"))
def sub(site: Site, a: Any, b: Any, alpha: Any) -> Array:
    return site.wide(a) - _times(site, b, alpha)


@rule("div.Tensor_mode", "div.Scalar_mode")
def divide(site: Site, a: Any, b: Any, rounding: str | None) -> Array:
    a, b = site.wide(a), site.wide(b)
    if rounding is None:
        return each.divide(a, b)
    if KIND[site.dtype] != "f":
        site.require(b != 0)
        return each.floor_divide(a if rounding == "floor" else a - each.fmod(a, b), b)
    # The quotient is rounded to its dtype before it is cut.
    return (
        each.floor_divide(a, b) if rounding == "floor" else each.trunc(converted(a / b, site.dtype))
    )


@rule("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(site: Site, base: Any, exponent: Any) -> Array:
    x = site.wide(base)
    if isinstance(exponent, int | float) and exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        return each.sqrt(x) if exponent > 0 else each.rsqrt(x)
    exponent = site.wide(exponent)
    if KIND[site.dtype] != "i":
        return each.power(x, exponent)
    # A negative power of an integer is 0, unless that is 1 or -1.
    whole = each.power(x, each.where(exponent < 0, exponent & 1, exponent))
    return each.where((exponent < 0) & (abs(x) != 1), 0, whole)


@rule("sign")
def sign(site: Site, x: Array) -> Array:
    return x if x.dtype == dtypes.bool_ else converted(x > 0, x.dtype) - converted(x < 0, x.dtype)


@rule("round.decimals")
def round_to(site: Site, x: Array, decimals: int) -> Array:
    return each.round(site.wide(x), decimals)


def _skipping_nans(name: str, extreme: Callable[[Array, Array], Array]) -> None:
    @rule(name)
    def choose(site: Site, a: Array, b: Array) -> Array:
        a, b = site.wide(a), site.wide(b)
        return each.where(each.isnan(b), a, each.where(each.isnan(a), b, extreme(a, b)))


_skipping_nans("fmax", each.maximum)
_skipping_nans("fmin", each.minimum)


@rule("xlogy.Tensor", "xlogy.Scalar_Self", "xlogy.Scalar_Other")
def times_logarithm(site: Site, x: Any, y: Any) -> Array:
    """PyTorch's decomposition loses the slope that it has at an x of 0."""
    x, y = site.wide(x), site.wide(y)
    value = each.where((x == 0) & ~each.isnan(y), 0, x * each.log(y))
    return with_slopes(value, (x, each.where((x == 0) & (y <= 0), 0, each.log(y))), (y, x / y))


@rule("leaky_relu")
def leaky_relu(site: Site, x: Array, slope: float) -> Array:
    x = site.wide(x)
    return each.where(x > 0, x, x * slope)


@rule("elu")
def elu(site: Site, x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    x = site.wide(x)
    below = each.expm1(each.where(x > 0, 0, x) * input_scale) * (alpha * scale)
    return each.where(x > 0, x * scale, below)


@rule("celu")
def celu(site: Site, x: Array, alpha: float) -> Array:
    return elu(site, x, alpha, 1, 1 / alpha)


@rule("softplus")
def softplus(site: Site, x: Array, beta: float, threshold: float) -> Array:
    """PyTorch's decomposition overflows in the branch not taken, which makes its gradient NaN."""
    x = site.wide(x)
    is_linear = x * beta > threshold
    curved = each.log1p(each.exp(each.where(is_linear, 0, x * beta))) / beta
    return each.where(is_linear, x, curved)


@rule("sinc")
def sinc(site: Site, x: Array) -> Array:
    angle = each.where(x == 0, 1, site.wide(x)) * math.pi
    return each.where(x == 0, 1, each.sin(angle) / angle)


@rule("gelu")
def gelu(site: Site, x: Array, approximate: str) -> Array:
    return each.gelu_tanh(x) if approximate == "tanh" else each.gelu(x)


@rule("where.self")
def where(site: Site, condition: Array, a: Array, b: Array) -> Array:
    return each.where(condition, converted(a, site.dtype), converted(b, site.dtype))
