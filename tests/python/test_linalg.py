import numpy as np
import pytest
import scipy.io
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from support import (
    COMPLEX,
    DATA,
    FLOATS,
    assert_close,
    assert_same,
    laid_out,
    samples,
    seeds,
    values,
)

import outlive as ol

DTYPES = [*FLOATS, *COMPLEX]
dtypes = st.sampled_from(DTYPES)
batches = st.sampled_from([(), (), (0,), (3,), (2, 2)])
sizes = st.integers(0, 6)


def adjoint(x):
    return np.asarray(x).mT.conj()


@st.composite
def matrices(draw):
    return draw(samples(DTYPES, (*draw(batches), draw(sizes), draw(sizes))))


@st.composite
def definite(draw, batch=batches):
    """Well conditioned, so that solutions can be compared."""
    n = draw(sizes)
    root = values(draw(seeds), (*draw(batch), n, n), draw(dtypes))
    return draw(laid_out((root @ adjoint(root) / 8 + 8 * np.eye(n)).astype(root.dtype)))


def near(ours, theirs):
    assert_close(ours, theirs, 128, np.abs(theirs).max(initial=0))


def assert_orthonormal(columns):
    product = adjoint(columns) @ np.asarray(columns)
    near(product, np.broadcast_to(np.eye(product.shape[-1], dtype=product.dtype), product.shape))


@given(data=st.data(), a=definite())
def test_solve_and_inv(device, data, a):
    n = a.host.shape[-1]
    a.host = a.host + np.triu(np.ones((n, n), a.host.dtype))
    shape = data.draw(st.sampled_from([(n,), (n, 0), (n, 2), (2, 1, 1, n, 3)]))
    b = data.draw(samples([a.host.dtype], shape))
    near(ol.linalg.solve(a.on(device), b.on(device)), np.linalg.solve(a.host, b.host))
    near(ol.linalg.inv(a.on(device)), np.linalg.inv(a.host))


@given(a=definite(), upper=st.booleans())
def test_cholesky(device, a, upper):
    near(ol.linalg.cholesky(a.on(device), upper=upper), np.linalg.cholesky(a.host, upper=upper))


@given(data=st.data(), a=definite(st.just(())), lower=st.booleans(), trans=st.integers(0, 2))
def test_scipys_solves(device, data, a, lower, trans):
    n = len(a.host)
    b = data.draw(samples([a.host.dtype], st.sampled_from([(n,), (n, 2)])))
    ours, theirs = (ol.linalg, a.on(device), b.on(device)), (scipy.linalg, a.host, b.host)
    for function in [
        lambda la, a, b: la.lu_factor(a)[0],
        lambda la, a, b: la.lu_solve(la.lu_factor(a + np.tri(n, dtype=a.dtype)), b, trans),
        lambda la, a, b: la.cho_solve(la.cho_factor(a, lower), b),
        lambda la, a, b: la.solve_triangular(a, b, trans, lower),
        lambda la, a, b: la.eigh(a + np.eye(n, dtype=a.dtype), a)[0],
    ]:
        near(function(*ours), function(*theirs))


@given(a=matrices(), mode=st.sampled_from(["reduced", "complete"]))
def test_qr(device, a, mode):
    q, r = ours = ol.linalg.qr(a.on(device), mode)
    assert [x.shape for x in ours] == [x.shape for x in np.linalg.qr(a.host, mode)]
    near(q @ r, a.host)
    assert_orthonormal(q)
    assert_same(r, np.triu(r.numpy()))
    near(abs(ol.linalg.qr(a.on(device), "r")), abs(r.numpy()[..., : min(a.host.shape[-2:]), :]))


@given(a=matrices(), full=st.booleans())
def test_svd(device, a, full):
    u, s, vh = ours = ol.linalg.svd(a.on(device), full)
    theirs = np.linalg.svd(a.host, full)
    assert [x.shape for x in ours] == [x.shape for x in theirs]
    near(s, theirs.S)
    near(ol.linalg.svd(a.on(device), compute_uv=False), theirs.S)
    near(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :], a.host)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)


@given(data=st.data(), batch=batches, n=sizes, triangle=st.sampled_from("LU"))
def test_eigh_reads_one_triangle(device, data, batch, n, triangle):
    a = data.draw(samples(DTYPES, (*batch, n, n)))
    w, v = ol.linalg.eigh(a.on(device), UPLO=triangle)
    expected, vectors = np.linalg.eigh(a.host, triangle)
    near(w, expected)
    near(ol.linalg.eigvalsh(a.on(device), triangle), expected)
    near(v * w[..., None, :] @ v.mT.conj(), vectors * expected[..., None, :] @ adjoint(vectors))


@given(data=st.data(), rows=sizes, columns=sizes, rank=sizes, dtype=dtypes)
def test_lstsq_takes_any_rank(device, data, rows, columns, rank, dtype):
    left, right = (np.linalg.qr(values(n, (n, n), dtype)).Q for n in (rows, columns))
    rank = min(rank, rows, columns)
    a = data.draw(laid_out(left[:, :rank] * np.arange(1, rank + 1, dtype=dtype) @ right[:rank]))
    b = data.draw(samples([dtype], st.sampled_from([(rows,), (rows, 2)])))
    x, residuals, found, s = ol.linalg.lstsq(a.on(device), b.on(device), 1e-3)
    expected = np.linalg.lstsq(a.host, b.host, 1e-3)
    assert found == expected[2] == rank
    assert_close(x, expected[0], 128, scale=8)
    assert_close(residuals, expected[1], 128, scale=30)
    near(s, expected[3])


@given(
    a=samples(DTYPES, (3, 2, 4)),
    choice=st.sampled_from(
        [(None, None), (None, 1), (None, (0, 2)), ("fro", (2, 0)), ("nuc", (0, 1))]
        + [(order, axis) for order in (1, -1, 2, -2, np.inf, -np.inf) for axis in (0, (2, 1))]
        + [(0, 1), (3, -1)]
    ),
    keepdims=st.booleans(),
)
def test_norm(device, a, choice, keepdims):
    ours = ol.linalg.norm(a.on(device), *choice, keepdims)
    assert_close(ours, np.linalg.norm(a.host, *choice, keepdims), 32, scale=4)


def test_integers_are_solved_in_float64(device):
    assert_same(ol.linalg.solve(device.upload([[2, 0], [0, 4]]), [1, 1]), [0.5, 0.25])


def test_bad_matrices_raise_numpys_error_where_they_are_read(device):
    factor = ol.linalg.cholesky(device.upload([[1.0, 2], [2, 1]]))
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        (factor @ factor).numpy()
    with pytest.raises(ol.NumericalError, match="singular"):
        ol.linalg.solve(device.upload([[1.0, 2], [2, 4]]), [1, 1]).numpy()
    with pytest.raises(ValueError, match=r"square matrices, not the shape \(2, 3\)"):
        ol.linalg.inv(device.alloc((2, 3)))


@pytest.mark.skipif(not DATA.is_dir(), reason="no data")
def test_least_squares_of_a_survey(device):
    a = scipy.io.mmread(DATA / "ash219.mtx", spmatrix=False).toarray()
    b = np.arange(219.0)
    near(ol.linalg.lstsq(device.upload(a), b)[0], np.linalg.lstsq(a, b)[0])
