"""Linear algebra, with the names, arguments and results of NumPy, SciPy and the array API.

Axes before the last two are a batch. Integers are computed in float64, and 16-bit floats in
float32. A matrix that is singular or not positive definite raises NumericalError, which is a
`numpy.linalg.LinAlgError`, where the result is read. A NaN raises InvalidDataError there.

What needs a factorisation cannot be traced. The solver's failures tell only of the factorisation,
so the error names each function that has used that one on the device, as in "inv or solve: a is
singular".
"""

from .._arrays.products import matmul, tensordot, vecdot
from .._arrays.shapes import matrix_transpose
from .._base.errors import NumericalError
from ._determinants import SlogdetResult, det, slogdet
from ._norms import cond, matrix_norm, norm, vector_norm
from ._products import cross, diagonal, matrix_power, outer, trace
from ._solves import (
    cho_factor,
    cho_solve,
    cholesky,
    inv,
    lu_factor,
    lu_solve,
    solve,
    solve_triangular,
)
from ._spectra import (
    EighResult,
    QRResult,
    SVDResult,
    eigh,
    eigvalsh,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    svd,
    svdvals,
)

LinAlgError = NumericalError

__all__ = [
    "EighResult", "LinAlgError", "QRResult", "SVDResult", "SlogdetResult", "cho_factor",
    "cho_solve", "cholesky", "cond", "cross", "det", "diagonal", "eigh", "eigvalsh", "inv", "lstsq",
    "lu_factor", "lu_solve", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "norm", "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular",
    "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip
