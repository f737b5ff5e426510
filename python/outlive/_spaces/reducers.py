"""The reductions of eager arrays, each in one pass.

Each is made for the dtype that it converts the elements to. 16-bit floats are combined in float32.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from .._base import dtypes
from .._base.dtypes import KIND, DType
from .._device.array import Array
from .loops import Reducer
from .scalars import Complex, number, parts_of, primitive, where

State = Sequence[Array]

_OPERATIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def accumulator(dtype: DType) -> DType:
    if KIND[dtype] == "b":  # The CPU's compiler vectorises bytes, and not bools.
        return dtypes.uint8
    return dtypes.promote(dtype, dtypes.float32) if KIND[dtype] == "f" else dtype


def _widened(x: Array, dtype: DType) -> Array:
    return x.astype(dtype).astype(accumulator(dtype))


@functools.cache
def plain(name: str, dtype: DType) -> Reducer:
    """A sum, a product or an extreme."""
    return Reducer(
        name,
        term=lambda x: [_widened(x, dtype)],
        combine=lambda a, b: [primitive(_OPERATIONS[name], a[0], b[0])],
        finish=lambda whole: [whole.astype(dtype)],
    )


@functools.cache
def mean(dtype: DType) -> Reducer:
    """It finishes with the count."""

    def finish(total: Array, count: Array) -> State:
        if isinstance(total, Complex):
            return [Complex(total.real / count, total.imag / count)]
        return [(total / count).astype(dtype)]

    return plain("sum", dtype)._replace(name="mean", finish=finish)


@functools.cache
def position(name: str, dtype: DType) -> Reducer:
    """`argmax` or `argmin`, of the elements and their positions."""

    def combine(a: State, b: State) -> State:
        keeps = b[0] <= a[0] if name == "argmax" else a[0] <= b[0]
        keeps = keeps | primitive("not_equal", a[0], a[0])  # The first NaN stays.
        return [where(keeps, earlier, later) for earlier, later in zip(a, b, strict=True)]

    return Reducer(name, lambda x, at: [_widened(x, dtype), at], combine, lambda _, at: [at])


@functools.cache
def spread(name: str, dtype: DType) -> Reducer:
    """`var` or `std`, by the combination of Chan, Golub and LeVeque. It finishes with the divisor.

    A state is a count, the first element, the mean's distance from that, and the sum of squared
    deviations. So a mean that is large beside the deviations costs no accuracy. The elements are
    quartered, lest a difference overflow. `std` also keeps sums that are scaled down and up, for
    where the squares overflow or vanish.
    """
    exponent = np.finfo(accumulator(dtype)).maxexp
    up, least = 2.0 ** (exponent * 5 // 8), 2.0 ** (-exponent * 7 // 8)
    scales = (1.0,) if name == "var" else (1.0, 1 / up, up)

    def times(x: Array, factor: Array | float) -> Array:
        return Complex(x.real * factor, x.imag * factor) if isinstance(x, Complex) else x * factor

    def squared(x: Array, weight: Array) -> Array:
        return functools.reduce(Array.__add__, (part * (part * weight) for part in parts_of(x)))

    def term(given: Array) -> State:
        x = times(_widened(given, dtype), 0.25)
        one = number(1, x.real)
        nothing = x - x  # NaN for an element that is not finite.
        return [one, x, nothing, *[squared(nothing, one)] * len(scales)]

    def combine(a: State, b: State) -> State:
        count = a[0] + b[0]
        share = b[0] / count
        gap = (b[1] - a[1]) + (b[2] - a[2])
        sums = (
            earlier + later + squared(times(gap, scale), 16 * a[0] * share)
            for earlier, later, scale in zip(a[3:], b[3:], scales, strict=True)
        )
        return [count, a[1], a[2] + times(gap, share), *sums]

    def finish(*numbers: Array) -> State:
        *sums, divisor = numbers[3:]
        result = variance = sums[0] / divisor
        if name == "std":
            usual, of_large, of_small = (
                primitive("sqrt", total / divisor) / scale
                for total, scale in zip(sums, scales, strict=True)
            )
            result = where(variance == math.inf, of_large, where(variance < least, of_small, usual))
        return [result.astype(dtypes.real_part(dtype))]

    return Reducer(name, term, combine, finish)


@functools.cache
def exponential(name: str, dtype: DType) -> Reducer:
    """`logsumexp`, `softmax` or `log_softmax`. A state is the greatest element, and the sum of the
    exponentials of the elements less that one.
    """

    def term(given: Array) -> State:
        x = _widened(given, dtype)
        return [x, number(1, x)]

    def combine(a: State, b: State) -> State:
        ratio = primitive("exp", where(a[0] == b[0], 0, -abs(a[0] - b[0])))
        rises = a[0] < b[0]
        total = where(rises, a[1], b[1]) * ratio + where(rises, b[1], a[1])
        return [primitive("maximum", a[0], b[0]), total]

    def finish(peak: Array, total: Array) -> State:
        if name == "logsumexp":
            return [(primitive("log", total) + peak).astype(dtype)]
        total = total + (peak - peak)  # An infinite peak makes the whole row NaN.
        return [peak, total if name == "softmax" else primitive("log", total)]

    def apply(peak: Array, total: Array, x: Array) -> State:
        shifted = _widened(x, dtype) - peak
        result = primitive("exp", shifted) / total if name == "softmax" else shifted - total
        return [result.astype(dtype)]

    return Reducer(
        name, term, combine, finish, None if name == "logsumexp" else apply, cuda_functions=True
    )
