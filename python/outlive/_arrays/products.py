"""Products of matrices and tensors."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.calls import called, invalid, normalize_axis_index, normalize_axis_tuple
from .._base.dtypes import KIND
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.extents import bounds
from .._device.array import Array, Operand
from .._spaces.dispatch import space_of
from .._spaces.eager import Eager
from .._spaces.space import Space
from . import elementwise, reductions, shapes

__all__ = ["dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "vdot", "vecdot"]

Term = tuple[Array, str]  # With a label for each axis.


def _unified(operation: str, operands: Sequence[Operand]) -> tuple[Space, list[Array]]:
    space = space_of(*operands)
    own = [space.array(each) for each in operands]
    dtype = dtypes.common(each.dtype for each in own)
    if dtype in dtypes.EIGHT_BIT_FLOATS:
        raise UnsupportedError(f"{called(operation)} does not take {dtype}; use astype")
    return space, [space.array(each, dtype) for each in own]


def matmul(a: Operand, b: Operand, /) -> Array:
    """Returns `a @ b`. Integers take memory for all of their terms at once."""
    space, (left, right) = _unified("matmul", (a, b))
    if not (left.ndim and right.ndim) or left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise invalid(f"the shapes {left.shape} and {right.shape} do not fit")
    batch = elementwise.broadcast_shapes("matmul", left.shape[:-2], right.shape[:-2])
    shape = (*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
    left = left if left.ndim > 1 else left[None]
    right = right if right.ndim > 1 else right[:, None]
    if KIND[left.dtype] in "fc":
        product = space.matmul(left, right)
    else:
        product = reductions.sum(left[..., None] * right[..., None, :, :], -2, left.dtype)
    return product if product.shape == shape else space.reshape(product, shape)


def dot(a: Operand, b: Operand, /) -> Array:
    """Returns the product of two arrays, by the rules of `numpy.dot`."""
    _, (left, right) = _unified("dot", (a, b))
    if not (left.ndim and right.ndim):
        return left * right
    if right.ndim < 3:
        return matmul(left, right)
    if left.shape[-1] != right.shape[-2]:
        raise invalid(f"the shapes {left.shape} and {right.shape} do not fit")
    outer = string.ascii_uppercase[: right.ndim - 2]
    return einsum(f"...k,{outer}kn->...{outer}n", left, right)


def vdot(a: Operand, b: Operand, /) -> Array:
    """Returns the dot product of all elements, with those of `a` conjugated."""
    space, (left, right) = _unified("vdot", (a, b))
    if left.size != right.size:
        raise invalid(f"the shapes {left.shape} and {right.shape} differ in size")
    left, right = left.ravel(), right.ravel()
    if isinstance(space, Eager) and KIND[left.dtype] in "fc" and left.dtype.itemsize > 2:
        x, y = (each if each.strides[0] else each.copy() for each in (left, right))
        result = space.empty((), left.dtype)
        space.issue("blas::Dot", x=x, y=y, result=result, conjugate=KIND[left.dtype] == "c")
        return result
    return matmul(left, right)


def outer(a: Operand, b: Operand, /) -> Array:
    """Returns the product of each element of `a` with each of `b`, as a matrix."""
    _, (left, right) = _unified("outer", (a, b))
    return left.reshape(-1, 1) * right.ravel()


def inner(a: Operand, b: Operand, /) -> Array:
    """Returns the sums of products over the last axis of each."""
    _, (left, right) = _unified("inner", (a, b))
    return tensordot(left, right, (-1, -1)) if left.ndim and right.ndim else left * right


def kron(a: Operand, b: Operand, /) -> Array:
    """Returns the Kronecker product, which has `b` times each element of `a` as a block."""
    _, (left, right) = _unified("kron", (a, b))
    rank = max(left.ndim, right.ndim)
    blocks, within = ((1,) * (rank - x.ndim) + x.shape for x in (left, right))
    left = left.reshape([n for extent in blocks for n in (extent, 1)])
    right = right.reshape([n for extent in within for n in (1, extent)])
    return (left * right).reshape([m * n for m, n in zip(blocks, within, strict=True)])


def tensordot(a: Operand, b: Operand, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Array:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    space, (left, right) = _unified("tensordot", (a, b))
    if not isinstance(axes, Sequence):
        if axes < 0:
            raise invalid(f"the number of axes, {axes}, is negative")
        axes = range(-axes, 0), range(axes)
    if len(axes) != 2:
        raise invalid(f"axes is a number or a pair, not {axes}")
    mine, theirs = (
        normalize_axis_tuple(axes[0], left.ndim),
        normalize_axis_tuple(axes[1], right.ndim),
    )
    summed = [left.shape[axis] for axis in mine]
    if summed != [right.shape[axis] for axis in theirs]:
        raise invalid(f"the axes {mine} of {left.shape} and {theirs} of {right.shape} do not fit")
    left = shapes.moveaxis(left, mine, range(-len(mine), 0))
    right = shapes.moveaxis(right, theirs, range(len(theirs)))
    rows, columns = left.shape[: left.ndim - len(mine)], right.shape[len(theirs) :]
    left = space.reshape(left, (math.prod(rows), math.prod(summed)))
    right = space.reshape(right, (math.prod(summed), math.prod(columns)))
    return space.reshape(matmul(left, right), dtypes.shape_of(rows + columns))


def vecdot(a: Operand, b: Operand, /, *, axis: int = -1) -> Array:
    """Returns the dot products along `axis`, with `a` conjugated. The other axes broadcast."""
    space, (left, right) = _unified("vecdot", (a, b))
    first, second = (x.shape[normalize_axis_index(axis, x.ndim)] for x in (left, right))
    if first != second:
        raise invalid(f"the shapes {left.shape} and {right.shape} differ along axis {axis}")
    dtype = left.dtype
    wide = dtypes.promote(dtype, dtypes.float32) if KIND[dtype] == "f" else dtype
    left, right = (shapes.moveaxis(space.array(x, wide), axis, -1) for x in (left, right))
    terms = (left.conj() if KIND[dtype] == "c" else left) * right
    return space.array(reductions.sum(terms, -1, wide), dtype)


def einsum(subscripts: str, /, *operands: Operand, optimize: object = True) -> Array:
    """Returns the sum of products that NumPy's `subscripts` describe.

    Outside a trace the order with the least work is chosen, whatever `optimize` says.
    """
    if not isinstance(subscripts, str) or not operands:
        raise InvalidArgumentError('einsum takes subscripts, as in "ij,jk->ik", and then operands')
    space, own = _unified("einsum", operands)
    if isinstance(space, Eager) and KIND[own[0].dtype] in "fc":
        return space.einsum(subscripts, own)
    # This refuses every mistake but two Dims of one bound under a label, which broadcasting does.
    _core.einsum_shape(subscripts, [[bounds(n)[1] for n in each.shape] for each in own])
    labels, output = _labels(subscripts.replace(" ", ""), own)
    if own[0].dtype == dtypes.float16 and _has_partial_results(labels, output):
        # As in the eager command, since those may overflow where the whole does not.
        wide = einsum(subscripts, *(space.array(x, dtypes.float32) for x in own))
        return space.array(wide, dtypes.float16)
    terms = [_diagonals(x, axes) for x, axes in zip(own, labels, strict=True)]
    extents: dict[str, int] = {}
    for x, axes in terms:
        extents |= {c: n for c, n in zip(axes, x.shape, strict=True) if n != 1 or c not in extents}
    terms = [(space.broadcast(x, tuple(extents[c] for c in axes)), axes) for x, axes in terms]
    term = terms.pop(0)
    while terms:
        other = terms.pop(0)
        term = _contract(space, term, other, output + "".join(axes for _, axes in terms), extents)
    return _arrange(space, _sum_all_but(term, output), output).copy()  # Never a view.


def _labels(subscripts: str, operands: Sequence[Array]) -> tuple[list[str], str]:
    """With digits for the axes of an ellipsis, which line up at the end."""
    inputs, arrow, output = subscripts.partition("->")
    labels = []
    most = 0
    for written, x in zip(inputs.split(","), operands, strict=True):
        unnamed = x.ndim - len(written.replace("...", ""))
        labels.append(written.replace("...", string.digits[:unnamed][::-1]))
        most = max(most, unnamed)
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    return labels, output.replace("...", string.digits[:most][::-1])


def _has_partial_results(labels: Sequence[str], output: str) -> bool:
    if len(labels) != 2:
        return len(labels) > 2
    return bool((set(labels[0]) ^ set(labels[1])) - set(output))


def _diagonals(x: Array, axes: str) -> Term:
    for label in dict.fromkeys(axes):
        if axes.count(label) > 1:
            same = [axis for axis, c in enumerate(axes) if c == label]
            x = x.transpose(*same, *(axis for axis, c in enumerate(axes) if c != label))
            x = x[(np.arange(x.shape[0]),) * len(same)]
            axes = label + axes.replace(label, "")
    return x, axes


def _sum_all_but(term: Term, needed: str) -> Term:
    x, axes = term
    summed = tuple(axis for axis, c in enumerate(axes) if c not in needed)
    kept = "".join(c for c in axes if c in needed)
    return (reductions.sum(x, summed, x.dtype) if summed else x), kept


def _arrange(space: Space, term: Term, order: str) -> Array:
    return space.permute(term[0], tuple(term[1].index(c) for c in order))


def _contract(space: Space, a: Term, b: Term, needed: str, extents: dict[str, int]) -> Term:
    """As one batch of matrix products."""
    a, b = _sum_all_but(a, needed + b[1]), _sum_all_but(b, needed + a[1])
    batch = "".join(c for c in a[1] if c in b[1] and c in needed)
    inner = "".join(c for c in a[1] if c in b[1] and c not in needed)
    rows = "".join(c for c in a[1] if c not in b[1])
    columns = "".join(c for c in b[1] if c not in a[1])

    def folded(term: Term, *groups: str) -> Array:
        shape = tuple(math.prod(extents[c] for c in group) for group in groups)
        return space.reshape(_arrange(space, term, "".join(groups)), shape)

    product = matmul(folded(a, batch, rows, inner), folded(b, batch, inner, columns))
    axes = batch + rows + columns
    return space.reshape(product, dtypes.shape_of([extents[c] for c in axes])), axes
