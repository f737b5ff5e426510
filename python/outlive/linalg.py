"""Dense linear algebra, with the names, arguments and results of NumPy and SciPy.

Axes before the last two are a batch. Integers are computed in float64, and 16-bit floats in
float32. A matrix that is singular or not positive definite raises NumericalError, which is a
`numpy.linalg.LinAlgError`, where the result is read. A NaN raises InvalidDataError there.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, overload

import numpy as np

from ._arrays import diagonals, elementwise, reductions, shapes
from ._base import dtypes
from ._base.calls import normalize_axis_tuple
from ._base.dtypes import KIND, DType, Shape
from ._base.errors import InvalidArgumentError, NumericalError, UnsupportedError
from ._device.array import Array, Axes, Operand
from ._spaces.dispatch import eager_for, space_of
from ._spaces.eager import Eager
from ._tracing.transforms import stop_gradient

LinAlgError = NumericalError

__all__ = [
    "EighResult", "LinAlgError", "QRResult", "SVDResult", "cho_factor", "cho_solve", "cholesky",
    "eigh", "eigvalsh", "inv", "lstsq", "lu_factor", "lu_solve", "norm", "qr", "solve",
    "solve_triangular", "svd",
]  # fmt: skip


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class _Batch:
    """The operands of one call in one dtype, with their leading axes folded into one."""

    def __init__(self, operation: str, a: Operand, *others: Operand, square: bool = True) -> None:
        self.space: Eager = eager_for(operation, a, *others)
        given = [self.space.array(each) for each in (a, *others)]
        self.dtype = dtypes.for_libraries(*(each.dtype for each in given))
        self.a, *self.others = (self.space.array(each, self.dtype) for each in given)
        shape = self.a.shape
        if len(shape) < 2 or (square and shape[-1] != shape[-2]):
            raise InvalidArgumentError(
                f"{operation} needs {'square ' * square}matrices, not the shape {shape}"
            )
        self.rows, self.columns = shape[-2:]
        for b in self.others:
            if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != self.rows:
                raise InvalidArgumentError(
                    f"{operation}: the shapes {shape} and {b.shape} do not fit"
                )
        leading = (each.shape[:-2] for each in given)
        self.leading = elementwise.broadcast_shapes(operation, *leading)

    def new(self, *shape: int, dtype: DType | None = None) -> Array:
        return self.space.empty((*self.leading, *shape), dtype or self.dtype)

    def fold(self, x: Array | None, rank: int = 2) -> Array | None:
        """A vector among matrices serves the whole batch."""
        if x is None or not self.leading:
            return x
        own: Shape = x.shape[-rank:]
        whole = shapes.broadcast_to(x, (*self.leading, *own))
        return self.space.reshape(whole, (math.prod(self.leading), *own))

    def solve(self, command: str, **fields: object) -> Array:
        b = self.others[0]
        rank = min(b.ndim, 2)
        x = self.new(*b.shape[-rank:])
        self.space.issue(command, b=self.fold(b, rank), x=self.fold(x, rank), **fields)
        return x


def _triangle(lower: bool) -> str:
    return "lower" if lower else "upper"


def lu_factor(a: Operand) -> tuple[Array, Array]:
    """SciPy's factors and pivots. A singular matrix is an error, where SciPy only warns."""
    batch = _Batch("lu_factor", a, square=False)
    factors = batch.new(batch.rows, batch.columns)
    pivots = batch.new(min(batch.rows, batch.columns), dtype=dtypes.int32)
    batch.space.issue(
        "solver::Lu",
        a=batch.fold(batch.a),
        factors=batch.fold(factors),
        pivots=batch.fold(pivots, 1),
    )
    return factors, pivots


def lu_solve(lu_and_piv: tuple[Operand, Operand], b: Operand, trans: Literal[0, 1, 2] = 0) -> Array:
    """The x of a x = b or, by `trans`, the same for the transpose or the adjoint of a."""
    if trans not in (0, 1, 2):
        raise InvalidArgumentError(f"lu_solve: trans is 0, 1 or 2, not {trans!r}")
    batch = _Batch("lu_solve", lu_and_piv[0], b)
    return batch.solve(
        "solver::LuSolve",
        factors=batch.fold(batch.a),
        pivots=batch.fold(batch.space.array(lu_and_piv[1], dtypes.int32), 1),
        operation=("none", "transpose", "adjoint")[trans],
    )


def solve(a: Operand, b: Operand) -> Array:
    """`b` is a vector only if it has one axis."""
    batch = _Batch("solve", a, b)
    return lu_solve(lu_factor(batch.a), batch.others[0])


def inv(a: Operand) -> Array:
    batch = _Batch("inv", a)
    return solve(batch.a, diagonals.eye(batch.rows, dtype=batch.dtype, device=batch.space.device))


def cholesky(a: Operand, /, *, upper: bool = False) -> Array:
    batch = _Batch("cholesky", a)
    factor = batch.new(batch.rows, batch.rows)
    batch.space.issue(
        "solver::Cholesky",
        a=batch.fold(batch.a),
        factor=batch.fold(factor),
        triangle=_triangle(not upper),
    )
    return factor


def cho_factor(a: Operand, lower: bool = False) -> tuple[Array, bool]:
    return cholesky(a, upper=not lower), lower


def cho_solve(c_and_lower: tuple[Operand, bool], b: Operand) -> Array:
    factor, lower = c_and_lower
    batch = _Batch("cho_solve", factor, b)
    return batch.solve(
        "solver::CholeskySolve", factor=batch.fold(batch.a), triangle=_triangle(lower)
    )


def solve_triangular(
    a: Operand,
    b: Operand,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Of one matrix. As in BLAS, a zero on the diagonal gives infinities, and no error."""
    batch = _Batch("solve_triangular", a, b)
    if batch.leading:
        raise UnsupportedError("solve_triangular takes no batch")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise InvalidArgumentError(f"solve_triangular: trans cannot be {trans!r}")
    matrix = batch.space.contiguous(batch.a.conj() if trans in (2, "C") else batch.a)
    if trans not in (0, "N"):
        matrix, lower = matrix.T, not lower
    x = batch.others[0].copy()
    columns = x if x.ndim == 2 else x[:, None]
    batch.space.issue(
        "blas::Trsm", a=matrix, b=columns, triangle=_triangle(lower), unit_diagonal=unit_diagonal
    )
    return x


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Array: ...
def qr(a: Operand, mode: str = "reduced") -> QRResult | Array:
    if mode not in ("reduced", "complete", "r"):
        raise InvalidArgumentError(f"qr: the mode is 'reduced', 'complete' or 'r', not {mode!r}")
    batch = _Batch("qr", a, square=False)
    inner = batch.rows if mode == "complete" else min(batch.rows, batch.columns)
    q = None if mode == "r" else batch.new(batch.rows, inner)
    r = batch.new(inner, batch.columns)
    batch.space.issue("solver::Qr", a=batch.fold(batch.a), q=batch.fold(q), r=batch.fold(r))
    return r if q is None else QRResult(q, r)


@overload
def svd(a: Operand, full_matrices: bool = ..., compute_uv: Literal[True] = ...) -> SVDResult: ...
@overload
def svd(a: Operand, full_matrices: bool = ..., *, compute_uv: Literal[False]) -> Array: ...
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Array:
    batch = _Batch("svd", a, square=False)
    rows, columns = batch.rows, batch.columns
    least = min(rows, columns)
    s = batch.new(least, dtype=dtypes.real_part(batch.dtype))
    u = batch.new(rows, rows if full_matrices else least) if compute_uv else None
    vh = batch.new(columns if full_matrices else least, columns) if compute_uv else None
    batch.space.issue(
        "solver::Svd", a=batch.fold(batch.a), u=batch.fold(u), s=batch.fold(s, 1), vh=batch.fold(vh)
    )
    return s if u is None or vh is None else SVDResult(u, s, vh)


def _spectrum(
    a: Operand, b: Operand | str | None, uplo: str, wanted: bool
) -> tuple[Array, Array | None]:
    if isinstance(b, str):  # NumPy has UPLO in that place.
        return _spectrum(a, None, b, wanted)
    if uplo.upper() not in ("L", "U"):
        raise InvalidArgumentError(f"eigh: UPLO is 'L' or 'U', not {uplo!r}")
    batch = _Batch("eigh", a, *([] if b is None else [b]))
    values = batch.new(batch.rows, dtype=dtypes.real_part(batch.dtype))
    vectors = batch.new(batch.rows, batch.rows) if wanted else None
    batch.space.issue(
        "solver::Eigh" if b is None else "solver::GeneralizedEigh",
        a=batch.fold(batch.a),
        values=batch.fold(values, 1),
        vectors=batch.fold(vectors),
        triangle=_triangle(uplo.upper() == "L"),
        **({} if b is None else {"b": batch.fold(batch.others[0])}),
    )
    return values, vectors


def eigh(a: Operand, b: Operand | str | None = None, *, UPLO: str = "L") -> EighResult:
    """Of a Hermitian matrix or, as in SciPy, of a v = w b v. Only one triangle is read."""
    values, vectors = _spectrum(a, b, UPLO, wanted=True)
    assert vectors is not None
    return EighResult(values, vectors)


def eigvalsh(a: Operand, b: Operand | str | None = None, *, UPLO: str = "L") -> Array:
    return _spectrum(a, b, UPLO, wanted=False)[0]


def lstsq(a: Operand, b: Operand, rcond: float | None = None) -> tuple[Array, Array, int, Array]:
    """NumPy's solution, residuals, rank and singular values, for a matrix of any rank.

    It waits for the rank, which decides the shape of the residuals, so it cannot be in a job.
    """
    batch = _Batch("lstsq", a, b, square=False)
    if batch.leading:
        raise InvalidArgumentError(f"lstsq takes no batch, and was given one of {batch.leading}")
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


def norm(
    x: Operand,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Array:
    """It can be traced, apart from the norms of matrices that need singular values.

    Where it is 0, so is its derivative.
    """
    space = space_of(x)
    own = space.array(x)
    own = own if KIND[own.dtype] in "fc" else space.cast(own, dtypes.float64)
    axes = tuple(range(own.ndim)) if axis is None else normalize_axis_tuple(axis, own.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        result = _euclidean(own, axes)
    elif len(axes) == 1 and not isinstance(ord, str):
        result = _of_vectors(abs(own), ord, axes[0])
    elif len(axes) == 2 and ord in (1, -1, 2, -2, math.inf, -math.inf, "nuc"):
        result = _of_matrices(shapes.moveaxis(own, axes, (-2, -1)), ord)
    else:
        raise InvalidArgumentError(f"norm: {len(axes)} axes have no norm of the order {ord!r}")
    return shapes.expand_dims(result, axes) if keepdims else result


def _euclidean(x: Array, axes: Shape) -> Array:
    space = space_of(x)
    if isinstance(space, Eager) and len(axes) == x.ndim and x.dtype.itemsize > 2:
        flat = x.ravel()
        result = space.empty((), dtypes.real_part(x.dtype))
        space.issue("blas::Nrm2", x=flat if flat.strides[0] else flat.copy(), result=result)
        return result
    sizes = abs(x) if KIND[x.dtype] == "c" else x
    return space.array(reductions._root_mean_square(reductions._widened(sizes), axes), sizes.dtype)


def _of_vectors(sizes: Array, order: float, axis: int) -> Array:
    if order == 0:
        return reductions.sum(sizes != 0, axis, sizes.dtype)
    if order == 1 or (order == math.inf and sizes.shape[axis] == 0):
        return sizes.sum(axis)
    if math.isinf(order):
        return sizes.max(axis) if order > 0 else sizes.min(axis)
    return space_of(sizes).array(
        _p_norm(reductions._widened(sizes), float(order), axis), sizes.dtype
    )


def _p_norm(sizes: Array, order: float, axis: int) -> Array:
    where = elementwise.where

    def sum_of_powers(x: Array) -> Array:
        powers = reductions._power_flat_at_zero(x, lambda each: each**order)
        return powers.sum(axis, keepdims=True)

    if sizes.shape[axis] == 0:
        return sizes.sum(axis) ** (1 / order)
    # The element with the largest power is the unit wherever the powers overflow or vanish.
    peak = (reductions.max if order > 0 else reductions.min)(sizes, axis, keepdims=True)
    plain, limits = sum_of_powers(sizes), np.finfo(sizes.dtype)
    out_of_range = (plain == math.inf) | (plain < limits.smallest_normal / limits.eps)
    unit = stop_gradient(where(out_of_range & (peak > 0) & (peak < math.inf), peak, 1))
    total = where(peak == 0, 1, sum_of_powers(sizes / unit))
    return shapes.squeeze(where(peak == 0, 0, total ** (1 / order) * unit), axis)


def _of_matrices(x: Array, order: float | str) -> Array:
    if isinstance(order, str):
        return svd(x, compute_uv=False).sum(-1)
    parts = (
        svd(x, compute_uv=False) if abs(order) == 2 else abs(x).sum(-2 if abs(order) == 1 else -1)
    )
    return _of_vectors(parts, math.copysign(math.inf, order), -1)
