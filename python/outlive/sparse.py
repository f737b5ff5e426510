"""Sparse matrices on a device, made from whatever `scipy.sparse.csr_array` accepts."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._base import dtypes
from ._base.dtypes import DType, DTypeLike, HostArray, Shape
from ._base.errors import InvalidArgumentError
from ._device.array import Array, Operand
from ._device.device import Device, device_of
from ._device.future import Future
from ._device.job import refuse_in_block
from ._spaces.dispatch import eager_for
from ._spaces.eager import Eager

__all__ = ["Matrix", "csr", "spsolve_triangular"]


class Matrix:
    """A Matrix is a sealed pattern, and an array of the values at its places.

    Values at one place add up. It takes `@`, and can be scaled by a number.
    """

    __array_ufunc__ = None  # So that NumPy leaves `ndarray @ Matrix` to us.
    ndim = 2

    def __init__(self, pattern: _core.Pattern, data: Array) -> None:
        self._pattern = pattern
        self.data = data
        """The values, which can be written in place."""

    @property
    def device(self) -> Device:
        """Returns the device that holds it."""
        return self.data.device

    @property
    def shape(self) -> Shape:
        """Returns its numbers of rows and of columns."""
        return self._pattern.shape()

    @property
    def dtype(self) -> DType:
        """Returns the dtype of its values."""
        return self.data.dtype

    @property
    def nnz(self) -> int:
        """Returns the number of its stored values."""
        return self._pattern.size()

    @property
    def T(self) -> Matrix:
        """Returns its transpose, which shares the values."""
        return Matrix(self._pattern.transpose(), self.data)

    def astype(self, dtype: DTypeLike) -> Matrix:
        """Returns a matrix of the same pattern, with the values converted to `dtype`."""
        return Matrix(self._pattern, self.data.astype(dtypes.for_libraries(dtypes.checked(dtype))))

    def conj(self) -> Matrix:
        """Returns a matrix of the same pattern, with the values conjugated."""
        return Matrix(self._pattern, self.data.conj())

    def toarray(self) -> Array:
        """Returns it as a dense array."""
        space = eager_for("toarray", self.data)
        dense = space.empty(self.shape, self.dtype)
        space.issue("sparse::ToDense", source=self._operand(space, self.dtype), to=dense)
        return dense

    def __matmul__(self, other: Matrix | Operand) -> Any:
        """With a vector or a dense matrix an Array, and with another Matrix a Matrix."""
        if hasattr(other, "tocsr"):
            other = csr(self.device, other)
        if isinstance(other, Matrix):
            space = eager_for("a sparse product", self.data, other.data)
            dtype = dtypes.promote(self.dtype, other.dtype)
            pattern = _core.Pattern.of_product(self._pattern, other._pattern)
            product = Matrix(pattern, space.empty((pattern.size(),), dtype))
            a, b, c = (each._operand(space, dtype) for each in (self, other, product))
            space.issue("sparse::Spgemm", a=a, b=b, c=c)
            return product
        space, x, own = self._with_dense("matmul", other)
        y = space.empty((self.shape[0], *x.shape[1:]), x.dtype)
        if x.ndim == 1:
            space.issue("sparse::Spmv", a=own, x=x, y=y)
        else:
            space.issue("sparse::Spmm", a=own, b=x, c=y)
        return y

    def __rmatmul__(self, other: Operand) -> Array:
        product: Array = self.T @ eager_for("a sparse product", self.data, other).array(other).T
        return product.T

    def __mul__(self, factor: complex | Array) -> Matrix:
        if np.ndim(factor) != 0:
            raise InvalidArgumentError("a sparse matrix can be scaled by a number; `@` multiplies")
        return Matrix(self._pattern, self.data * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: complex | Array) -> Matrix:
        if np.ndim(divisor) != 0:
            raise InvalidArgumentError("a sparse matrix can be divided only by a number")
        return Matrix(self._pattern, self.data / divisor)

    def __neg__(self) -> Matrix:
        return Matrix(self._pattern, -self.data)

    def __repr__(self) -> str:
        return (
            f"<outlive.sparse.Matrix of {self.dtype}{list(self.shape)} with {self.nnz} values on "
            f"{self.device.name}>"
        )

    def _operand(self, space: Eager, dtype: DType) -> tuple[_core.Pattern, _core.View]:
        return self._pattern, space.array(self.data, dtype)._usable()

    def _with_dense(
        self, operation: str, given: Operand
    ) -> tuple[Eager, Array, tuple[_core.Pattern, _core.View]]:
        space = eager_for("a sparse product", self.data, given)
        x = space.array(given)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise InvalidArgumentError(
                f"{operation}: the shapes {self.shape} and {x.shape} do not fit"
            )
        dtype = dtypes.promote(self.dtype, x.dtype)
        return space, space.array(x, dtype), self._operand(space, dtype)


def csr(
    device: Device,
    matrix: Any,
    shape: tuple[int, int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    sealed: bool = False,
) -> Matrix:
    """Makes a sparse matrix on `device`.

    `matrix` is a SciPy matrix or array of any format, a dense matrix, a shape for an empty one,
    `(data, (rows, columns))` or `(data, indices, indptr)`. Indices may be unsorted or repeated.
    Values that are not floats become float64. A `sealed` matrix outlives faults.
    """
    device = device_of(device)
    if isinstance(matrix, Array) and matrix.ndim == 2 and matrix.device is device:
        made = _of_dense(matrix, dtype, sealed)
    else:
        pattern, values = _parse(device._session, matrix, shape)
        chosen = _value_dtype(values.dtype, dtype)
        made = Matrix(pattern, device.upload(np.asarray(values, dtype), chosen, sealed=sealed))
    if shape is not None and tuple(shape) != made.shape:
        raise InvalidArgumentError(f"csr: the matrix has the shape {made.shape}, not {shape}")
    return made


def spsolve_triangular(
    A: Matrix, b: Operand, lower: bool = True, *, unit_diagonal: bool = False
) -> Array:
    """Solves A x = b for a triangular sparse matrix.

    Only one triangle of `A` is used. A zero on its diagonal is a NumericalError.
    """
    space, dense, own = A._with_dense("spsolve_triangular", b)
    x = space.empty(dense.shape, dense.dtype)
    triangle = "lower" if lower else "upper"
    space.issue(
        "sparse::TriangularSolve",
        a=own,
        b=dense,
        x=x,
        triangle=triangle,
        unit_diagonal=unit_diagonal,
    )
    return x


def _value_dtype(given: DType, asked: DTypeLike | None) -> DType:
    dtype = given if asked is None else np.dtype(asked)
    return dtypes.float64 if dtype.kind in "biu" else dtypes.for_libraries(dtypes.checked(dtype))


def _of_dense(dense: Array, dtype: DTypeLike | None, sealed: bool) -> Matrix:
    space = eager_for("csr", dense)
    refuse_in_block(dense.device, "finding what is not zero")
    dense = space.array(
        dense if dtype is None else dense.astype(dtype), _value_dtype(dense.dtype, dtype)
    )
    pattern = Future[_core.Pattern](dense.device, _core.Pattern.of_nonzeros(dense._view)).result()
    data = space.empty((pattern.size(),), dense.dtype)
    space.issue("sparse::FromDense", source=dense, to=(pattern, data._view))
    return Matrix(pattern, dense.device.upload(data, sealed=True) if sealed else data)


def _parse(
    session: _core.Session, given: Any, shape: Shape | None
) -> tuple[_core.Pattern, HostArray]:
    if hasattr(given, "tocsr"):
        _require_matrix(given.shape)
        rows = given.tocsr()
        return _parse(session, (rows.data, rows.indices, rows.indptr), given.shape)
    if not isinstance(given, tuple):
        dense = np.asarray(given)
        _require_matrix(dense.shape)
        return _parse(session, (dense[dense != 0], dense.nonzero()), dense.shape)
    if all(isinstance(each, int | np.integer) for each in given):
        _require_matrix(given)
        return _parse(session, ([], ([], [])), given)
    if len(given) == 2 and len(given[1]) == 2:
        values, (rows, columns) = np.asarray(given[0]), map(_indices, given[1])
        pattern = _core.Pattern.coo(
            session, shape or (_reach(rows), _reach(columns)), rows, columns
        )
    elif len(given) == 3:
        columns, offsets = _indices(given[1]), _indices(given[2])
        used = slice(max(offsets[-1], 0) if offsets.size else 0)  # SciPy may keep spare room.
        values, columns = np.atleast_1d(given[0])[used], columns[used]
        pattern = _core.Pattern.csr(
            session, shape or (offsets.size - 1, _reach(columns)), offsets, columns
        )
    else:
        raise InvalidArgumentError(
            "csr: a tuple is (data, (rows, columns)) or (data, indices, indptr)"
        )
    if values.shape != (pattern.size(),):
        raise InvalidArgumentError(
            f"csr: {pattern.size()} places cannot take values of {values.shape}"
        )
    return pattern, values


def _require_matrix(shape: Shape) -> None:
    if len(shape) != 2:
        raise InvalidArgumentError(f"csr: a matrix has two axes, not the shape {shape}")


def _indices(given: npt.ArrayLike) -> npt.NDArray[np.int64]:
    host = np.asarray(given)
    whole = host.astype(np.int64, order="C")
    if host.ndim != 1 or (host.dtype.kind != "i" and (whole != host).any()):
        raise InvalidArgumentError("csr: indices are a vector of whole numbers")
    return whole


def _reach(indices: npt.NDArray[np.int64]) -> int:
    if not indices.size:
        raise InvalidArgumentError("csr: a matrix with no values needs its shape")
    return int(np.max(indices)) + 1
