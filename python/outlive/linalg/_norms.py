"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import numpy as np

from .._arrays import elementwise, reductions, shapes
from .._base import dtypes
from .._base.calls import invalid, normalize_axis_tuple
from .._base.dtypes import KIND, Shape
from .._device.array import Array, Axes, Operand
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._tracing.derivatives import stop_gradient
from ._batch import matrices
from ._solves import inv
from ._spectra import svdvals

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]

Order: TypeAlias = float | Literal["fro", "nuc"] | None


def norm(
    x: Operand,
    ord: Order = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> Array:
    """Returns a norm of vectors or of matrices, as `numpy.linalg.norm` does.

    It can be traced, apart from the norms of matrices that need singular values.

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
        raise invalid(f"{len(axes)} axes have no norm of the order {ord!r}")
    return shapes.expand_dims(result, axes) if keepdims else result


def vector_norm(
    x: Operand, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """Returns a norm of the vector that the elements along all of `axis` make."""
    own = space_of(x).array(x)
    axes = tuple(range(own.ndim)) if axis is None else normalize_axis_tuple(axis, own.ndim)
    if isinstance(ord, str):
        raise invalid(f"a vector has no norm of the order {ord!r}")
    if ord == 2:
        return norm(own, None, axes, keepdims)
    moved = shapes.moveaxis(own, axes, range(-len(axes), 0))
    kept = own.ndim - len(axes)
    result = norm(moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:])), ord, -1)
    return shapes.expand_dims(result, axes) if keepdims else result


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    """Returns a norm of the matrices in the last two axes."""
    return norm(matrices(x), ord, (-2, -1), keepdims)


def cond(x: Operand, p: Order = None) -> Array:
    """Returns the condition number. Except in the norms of order 2 and -2, it needs an inverse."""
    own = matrices(x)
    if 0 in own.shape[-2:]:
        raise invalid(f"an empty matrix, of the shape {own.shape}, has no condition number")
    if p not in (None, 2, -2):
        return matrix_norm(own, ord=p) * matrix_norm(inv(own), ord=p)
    values = svdvals(own)
    greatest, least = values[..., 0], values[..., -1]
    ratio = least / greatest if p == -2 else greatest / least
    return elementwise.where(greatest == 0, math.inf, ratio)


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
        return svdvals(x).sum(-1)
    parts = svdvals(x) if abs(order) == 2 else abs(x).sum(-2 if abs(order) == 1 else -1)
    return _of_vectors(parts, math.copysign(math.inf, order), -1)
