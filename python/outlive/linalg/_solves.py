"""The LU and Cholesky factorisations, and the systems that they solve."""

from __future__ import annotations

from typing import Literal

from .._arrays import diagonals
from .._base import dtypes
from .._base.calls import invalid
from .._base.errors import UnsupportedError
from .._device.array import Array, Operand
from ._batch import Batch, triangle

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "inv", "lu_factor", "lu_solve", "solve",
    "solve_triangular",
]  # fmt: skip


def lu_factor(a: Operand) -> tuple[Array, Array]:
    """Returns SciPy's factors and pivots. A singular matrix is an error, where SciPy only warns."""
    batch = Batch(a, square=False)
    factors = batch.new(batch.rows, batch.columns)
    pivots = batch.new(min(batch.rows, batch.columns), dtype=dtypes.int32)
    batch.issue(
        "solver::Lu",
        a=batch.fold(batch.a),
        factors=batch.fold(factors),
        pivots=batch.fold(pivots, 1),
    )
    return factors, pivots


def lu_solve(lu_and_piv: tuple[Operand, Operand], b: Operand, trans: Literal[0, 1, 2] = 0) -> Array:
    """Solves a x = b from the `lu_factor` of a, or by `trans` for its transpose or adjoint."""
    if trans not in (0, 1, 2):
        raise invalid(f"trans is 0, 1 or 2, not {trans!r}")
    batch = Batch(lu_and_piv[0], b)
    return batch.solve(
        "solver::LuSolve",
        factors=batch.fold(batch.a),
        pivots=batch.fold(batch.space.array(lu_and_piv[1], dtypes.int32), 1),
        operation=("none", "transpose", "adjoint")[trans],
    )


def solve(a: Operand, b: Operand) -> Array:
    """Solves a x = b. `b` is a vector only if it has one axis."""
    batch = Batch(a, b)
    return lu_solve(lu_factor(batch.a), batch.others[0])


def inv(a: Operand) -> Array:
    """Returns the inverse of a square matrix."""
    batch = Batch(a)
    return solve(batch.a, diagonals.eye(batch.rows, dtype=batch.dtype, device=batch.space.device))


def cholesky(a: Operand, /, *, upper: bool = False) -> Array:
    """Returns the lower Cholesky factor of a positive definite matrix, or the `upper` one."""
    batch = Batch(a)
    factor = batch.new(batch.rows, batch.rows)
    batch.issue(
        "solver::Cholesky",
        a=batch.fold(batch.a),
        factor=batch.fold(factor),
        triangle=triangle(not upper),
    )
    return factor


def cho_factor(a: Operand, lower: bool = False) -> tuple[Array, bool]:
    """Returns the Cholesky factor and `lower`, as the pair that `cho_solve` takes."""
    return cholesky(a, upper=not lower), lower


def cho_solve(c_and_lower: tuple[Operand, bool], b: Operand) -> Array:
    """Solves a x = b, given the `cho_factor` of a."""
    factor, lower = c_and_lower
    batch = Batch(factor, b)
    return batch.solve(
        "solver::CholeskySolve", factor=batch.fold(batch.a), triangle=triangle(lower)
    )


def solve_triangular(
    a: Operand,
    b: Operand,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves a x = b for one triangular matrix.

    As in BLAS, a zero on the diagonal gives infinities, and no error.
    """
    batch = Batch(a, b)
    if batch.leading:
        raise UnsupportedError("solve_triangular takes no batch")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise invalid(f"trans cannot be {trans!r}")
    matrix = batch.space.contiguous(batch.a.conj() if trans in (2, "C") else batch.a)
    if trans not in (0, "N"):
        matrix, lower = matrix.T, not lower
    x = batch.others[0].copy()
    columns = x if x.ndim == 2 else x[:, None]
    batch.issue(
        "blas::Trsm", a=matrix, b=columns, triangle=triangle(lower), unit_diagonal=unit_diagonal
    )
    return x
