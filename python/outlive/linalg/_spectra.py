"""Orthogonal factorisations: QR, singular values and eigenvalues, and what is made of them."""

from __future__ import annotations

from typing import Literal, NamedTuple, overload

import numpy as np

from .._arrays import elementwise, reductions
from .._base import dtypes
from .._base.calls import invalid
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from ._batch import Batch, triangle

__all__ = ["eigh", "eigvalsh", "lstsq", "matrix_rank", "pinv", "qr", "svd", "svdvals"]


class QRResult(NamedTuple):
    """It holds the two factors that `qr` gives."""

    Q: Array
    R: Array


class SVDResult(NamedTuple):
    """It holds the three factors that `svd` gives."""

    U: Array
    S: Array
    Vh: Array


class EighResult(NamedTuple):
    """It holds the eigenvalues in rising order, and the eigenvectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Array: ...
def qr(a: Operand, mode: str = "reduced") -> QRResult | Array:
    """Factors a matrix into Q, whose columns are orthonormal, and an upper triangular R."""
    if mode not in ("reduced", "complete", "r"):
        raise invalid(f"the mode is 'reduced', 'complete' or 'r', not {mode!r}")
    batch = Batch(a, square=False)
    inner = batch.rows if mode == "complete" else min(batch.rows, batch.columns)
    q = None if mode == "r" else batch.new(batch.rows, inner)
    r = batch.new(inner, batch.columns)
    batch.issue("solver::Qr", a=batch.fold(batch.a), q=batch.fold(q), r=batch.fold(r))
    return r if q is None else QRResult(q, r)


@overload
def svd(a: Operand, full_matrices: bool = ..., compute_uv: Literal[True] = ...) -> SVDResult: ...
@overload
def svd(a: Operand, full_matrices: bool = ..., *, compute_uv: Literal[False]) -> Array: ...
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Array:
    """Returns the singular value decomposition, or without `compute_uv` only the values."""
    batch = Batch(a, square=False)
    rows, columns = batch.rows, batch.columns
    least = min(rows, columns)
    s = batch.new(least, dtype=dtypes.real_part(batch.dtype))
    u = batch.new(rows, rows if full_matrices else least) if compute_uv else None
    vh = batch.new(columns if full_matrices else least, columns) if compute_uv else None
    batch.issue(
        "solver::Svd", a=batch.fold(batch.a), u=batch.fold(u), s=batch.fold(s, 1), vh=batch.fold(vh)
    )
    return s if u is None or vh is None else SVDResult(u, s, vh)


def svdvals(x: Operand, /) -> Array:
    """Returns the singular values, from the greatest down."""
    return svd(x, compute_uv=False)


def _cutoff(values: Array, longer_side: int, rtol: Operand | None) -> Array:
    """For each matrix, the size up to which a singular value counts as 0."""
    share = longer_side * np.finfo(values.dtype).eps if rtol is None else rtol
    return values[..., :1] * space_of(values).array(share, values.dtype)[..., None]


def matrix_rank(x: Operand, /, tol: Operand | None = None, *, rtol: Operand | None = None) -> Array:
    """Counts the singular values that exceed `tol`, or else `rtol` times the greatest.

    By default `rtol` is the longer side times the dtype's epsilon. Both broadcast with the batch.
    """
    if tol is not None and rtol is not None:
        raise invalid("it takes tol or rtol, but not both")
    space = space_of(x, tol, rtol)
    own = space.array(x)
    own = own[None] if own.ndim == 1 else own
    values = svdvals(own)
    if tol is not None:
        return reductions.sum(values > space.array(tol)[..., None], -1)
    return reductions.sum(values > _cutoff(values, max(own.shape[-2:]), rtol), -1)


def pinv(x: Operand, /, rcond: Operand | None = None, *, rtol: Operand | None = None) -> Array:
    """Returns the pseudo-inverse, of the rank that `matrix_rank` finds. `rcond` means `rtol`."""
    if rcond is not None and rtol is not None:
        raise invalid("rcond and rtol are two names for one number, so give only one")
    u, values, vh = svd(space_of(x, rcond, rtol).array(x), full_matrices=False)
    cutoff = _cutoff(values, max(u.shape[-2], vh.shape[-1]), rtol if rcond is None else rcond)
    inverted = elementwise.where(values > cutoff, 1 / values, 0)
    return vh.mT.conj() @ (inverted[..., None] * u.mT.conj())


def _spectrum(
    a: Operand, b: Operand | str | None, uplo: str, wanted: bool
) -> tuple[Array, Array | None]:
    if isinstance(b, str):  # NumPy has UPLO in that place.
        return _spectrum(a, None, b, wanted)
    if uplo.upper() not in ("L", "U"):
        raise invalid(f"UPLO is 'L' or 'U', not {uplo!r}")
    batch = Batch(a, *([] if b is None else [b]))
    values = batch.new(batch.rows, dtype=dtypes.real_part(batch.dtype))
    vectors = batch.new(batch.rows, batch.rows) if wanted else None
    batch.issue(
        "solver::Eigh" if b is None else "solver::GeneralizedEigh",
        a=batch.fold(batch.a),
        values=batch.fold(values, 1),
        vectors=batch.fold(vectors),
        triangle=triangle(uplo.upper() == "L"),
        **({} if b is None else {"b": batch.fold(batch.others[0])}),
    )
    return values, vectors


def eigh(a: Operand, b: Operand | str | None = None, *, UPLO: str = "L") -> EighResult:
    """Returns the eigenvalues and eigenvectors of a Hermitian matrix.

    With `b` it solves a v = w b v, as in SciPy. Only one triangle is read.
    """
    values, vectors = _spectrum(a, b, UPLO, wanted=True)
    assert vectors is not None
    return EighResult(values, vectors)


def eigvalsh(a: Operand, b: Operand | str | None = None, *, UPLO: str = "L") -> Array:
    """Returns only the eigenvalues of `eigh`."""
    return _spectrum(a, b, UPLO, wanted=False)[0]


def lstsq(a: Operand, b: Operand, rcond: float | None = None) -> tuple[Array, Array, int, Array]:
    """Returns NumPy's solution, residuals, rank and singular values, for a matrix of any rank.

    It waits for the rank, which decides the shape of the residuals, so it cannot be in a job.
    """
    batch = Batch(a, b, square=False)
    if batch.leading:
        raise invalid(f"it takes no batch, and was given one of {batch.leading}")
    given = batch.others[0]
    columns = given if given.ndim == 2 else given[:, None]
    u, s, vh = svd(batch.a, full_matrices=False)
    epsilon = float(np.finfo(s.dtype).eps)
    cutoff = epsilon * max(batch.a.shape) if rcond is None else epsilon if rcond < 0 else rcond
    values = s.numpy()
    rank = int(np.count_nonzero(values > cutoff * values.max(initial=0)))
    x = vh[:rank].conj().T @ (u[:, :rank].conj().T @ columns / s[:rank, None])
    if rank == batch.columns < batch.rows:
        residuals = reductions.sum(abs(columns - batch.a @ x) ** 2, 0)
    else:
        residuals = batch.space.empty((0,), s.dtype)
    return x if given.ndim == 2 else x[:, 0], residuals, rank, s
