"""Determinants, from the pivots of Gaussian elimination.

The solver's LU fails a whole batch at one zero pivot, where a determinant is simply 0. So small
matrices are eliminated by array operations. Larger ones go to the solver, and the call waits to
hear whether it has failed. A job or a recording cannot wait, so there all take the first way.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._arrays import diagonals, elementwise, reductions, shapes
from .._arrays.elementwise import where
from .._base import dtypes
from .._base.errors import InvalidDataError, NumericalError
from .._device.array import Array, Operand
from .._device.job import block_of
from .._spaces.eager import Eager
from ._batch import Batch

__all__ = ["det", "slogdet"]

_MOST_ROWS_WITHOUT_THE_SOLVER = 8


class SlogdetResult(NamedTuple):
    """It holds the sign of a determinant, and the logarithm of its size."""

    sign: Array
    logabsdet: Array


def det(x: Operand, /) -> Array:
    """Returns the determinant, which is 0 for a singular matrix and NaN for one with a NaN.

    For more than 8 rows it waits for the solver. In a job it eliminates by array operations
    instead, which is slower.
    """
    pivots = _pivots(x)
    sign, logarithms = _sign_and_logarithms(pivots)
    # The plain product is more accurate, wherever no part of it can overflow or vanish.
    is_safe = abs(logarithms).sum(-1) < -math.log(np.finfo(pivots.dtype).smallest_normal)
    return where(is_safe, pivots.prod(-1), sign * elementwise.exp(logarithms.sum(-1)))


def slogdet(x: Operand, /) -> SlogdetResult:
    """Returns the sign of `det` and the logarithm of its size, which are 0 and -inf if it is 0."""
    sign, logarithms = _sign_and_logarithms(_pivots(x))
    return SlogdetResult(sign, logarithms.sum(-1))


def _sign_and_logarithms(pivots: Array) -> tuple[Array, Array]:
    sizes = abs(pivots)
    signs = pivots / sizes if pivots.dtype.kind == "c" else where(pivots < 0, -1, pivots / sizes)
    signs = where(pivots == math.inf, 1, signs)
    return where((sizes == 0).any(-1), 0, signs.prod(-1)), elementwise.log(sizes)


def _pivots(x: Operand) -> Array:
    """Numbers along the last axis whose product is the determinant."""
    batch = Batch(x)
    if batch.a.size == 0:
        return batch.new(batch.rows)
    if batch.rows <= _MOST_ROWS_WITHOUT_THE_SOLVER or block_of(batch.space.device) is not None:
        return _by_elimination(batch.space, batch.a)
    batch.a.synchronize().result()  # So that an earlier failure is not taken for a zero pivot.
    folded = batch.a.reshape(-1, batch.rows, batch.rows)
    return _by_the_solver(batch.space, folded).reshape(batch.a.shape[:-1])


def _by_elimination(space: Eager, rest: Array) -> Array:
    """With partial pivoting. Each exchange of rows negates its pivot."""
    pivots = []
    while rows := rest.shape[-1]:
        best = reductions.argmax(abs(rest[..., :1]), -2, keepdims=True)
        is_best = space.arange(rows)[:, None] == best
        top = where(is_best, rest, 0).sum(-2, keepdims=True)
        pivot = top[..., :1]
        pivots.append(where(best == 0, pivot, -pivot)[..., 0])
        below = where(is_best, rest[..., :1, :], rest)[..., 1:, :]
        rest = below[..., 1:] - below[..., :1] / where(pivot == 0, 1, pivot) * top[..., 1:]
    return shapes.concatenate(pivots, -1)


def _by_the_solver(space: Eager, a: Array) -> Array:
    """Of [members, n, n]. A batch that fails is halved, until the members at fault stand alone."""
    members, rows = a.shape[:2]
    factors, exchanges = space.empty(a.shape, a.dtype), space.empty((members, rows), dtypes.int32)
    space.issue("solver::Lu", a=a, factors=factors, pivots=exchanges)
    try:
        factors.synchronize().result()
    except (NumericalError, InvalidDataError) as error:
        if members == 1:
            pivot = 0 if isinstance(error, NumericalError) else math.nan
            return space.full((1, rows), np.asarray(pivot, a.dtype))
        halves = a[: members // 2], a[members // 2 :]
        return shapes.concatenate([_by_the_solver(space, each) for each in halves])
    pivots = diagonals.diagonal(factors, 0, -2, -1)
    return where(exchanges == space.arange(rows), pivots, -pivots)
