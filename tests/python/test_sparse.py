import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from support import COMPLEX, FLOATS, assert_close, assert_same, samples, seeds, values

import outlive as ol

DTYPES = [*FLOATS, *COMPLEX]
sizes = st.integers(0, 6)


def triples(seed, shape, dtype):
    """Unsorted, with repeated places and stored zeros."""
    rng = np.random.default_rng(seed)
    count = rng.integers(0, 2 * shape[0] * shape[1] + 1)
    places = tuple(rng.integers(0, max(extent, 1), count) for extent in shape)
    return values(seed, count, dtype) * (rng.random(count) < 0.9), places


def unsorted_rows(data, places, shape):
    order = np.argsort(places[0], kind="stable")
    offsets = np.searchsorted(places[0][order], np.arange(shape[0] + 1))
    return data[order], places[1][order].astype(np.uint16), offsets


FORMS = {
    "triples": lambda device, coo: (coo.data, coo.coords),
    "rows": lambda device, coo: unsorted_rows(coo.data, coo.coords, coo.shape),
    "raw": lambda device, coo: sp.csr_array(
        unsorted_rows(coo.data, coo.coords, coo.shape), coo.shape
    ),
    "dense": lambda device, coo: coo.toarray(),
    "array": lambda device, coo: device.upload(coo.toarray()),
    "matrix": lambda device, coo: sp.csc_matrix(coo),
} | {
    name: lambda device, coo, name=name: coo.asformat(name)
    for name in ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"]
}


@pytest.mark.parametrize("form", FORMS)
@given(seed=seeds, shape=st.tuples(sizes, sizes), dtype=st.sampled_from([*DTYPES, np.int16]))
def test_what_scipy_accepts(device, form, seed, shape, dtype):
    dtype = ol.int32 if form == "array" and dtype == np.int16 else dtype
    coo = sp.coo_array(triples(seed, shape, dtype), shape)
    expected = coo.toarray().astype(dtype if dtype in DTYPES else float)
    ours = ol.sparse.csr(device, FORMS[form](device, coo), shape, sealed=seed % 2 == 0)
    assert (ours.shape, ours.data.sealed) == (shape, seed % 2 == 0)
    assert_close(ours.toarray(), expected, scale=20)


@given(data=st.data(), seed=seeds, m=sizes, k=sizes, n=sizes, dtype=st.sampled_from(DTYPES))
def test_products(device, data, seed, m, k, n, dtype):
    a, b = (sp.coo_array(triples(seed, shape, dtype), shape) for shape in [(m, k), (k, n)])
    ours, other = (ol.sparse.csr(device, (x.data, x.coords), x.shape) for x in (a, b))
    x = data.draw(samples([dtype], st.sampled_from([(k,), (k, n)])))
    dense = a.toarray()
    assert_close(ours @ x.on(device), dense @ x.host, scale=200)
    assert_close(x.host.T @ (2 * -ours.T), x.host.T @ (-2 * dense.T), scale=400)
    assert_close((ours @ other).toarray(), dense @ b.toarray(), scale=400)
    assert (ours @ x.on(device).astype(ol.complex128)).dtype == ol.complex128


@pytest.mark.parametrize("lower", [True, False])
def test_triangular_solve(device, lower):
    dense = values(1, (5, 5), ol.float64) + 9 * np.eye(5)
    x = ol.sparse.spsolve_triangular(ol.sparse.csr(device, dense), np.ones(5), lower)
    assert_close((np.tril if lower else np.triu)(dense) @ x.numpy(), np.ones(5), 32)


def test_shapes_are_inferred(device):
    assert_same(ol.sparse.csr(device, (2, 3)).toarray(), np.zeros((2, 3)))
    assert ol.sparse.csr(device, ([1, 2], ([0, 1], [2, 0]))).toarray().tolist() == [
        [0, 0, 1],
        [2, 0, 0],
    ]
    assert ol.sparse.csr(device, ([1, 2, 7], [2, 0, 9], [0, 1, 2])).shape == (2, 3)
    assert ol.sparse.csr(device, [[True, False]], dtype=np.float32).dtype == np.float32


def test_mistakes_are_named(device):
    for words, matrix, shape in [
        ("column", ([1], [3], [0, 1]), (1, 3)),
        ("offset", ([1, 1], [0, 1], [0, 2, 1, 2]), (3, 3)),
        ("2 places", ([1], ([0, 1], [0, 1])), None),
        ("whole numbers", ([1], ([0.5], [0])), None),
        ("two axes", sp.coo_array(np.ones(3)), None),
        (r"not \(3, 3\)", sp.eye_array(2), (3, 3)),
    ]:
        with pytest.raises(ValueError, match=words):
            ol.sparse.csr(device, matrix, shape)
    with pytest.raises(ValueError, match="do not fit"):
        ol.sparse.csr(device, (2, 3)) @ np.ones(2)
