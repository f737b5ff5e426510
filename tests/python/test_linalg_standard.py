"""The functions that `linalg` has for the array API, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMPLEX, FLOATS, assert_close, assert_same, laid_out, samples, seeds, values

import outlive as ol

DTYPES = [*FLOATS, *COMPLEX]
batches = st.sampled_from([(), (), (0,), (3,), (2, 2)])

# Each takes a module like `numpy.linalg`, and an array of [2, 3, 3].
ORDINARY = {
    "cross": lambda la, x: la.cross(x, x[0, :1] + 1),
    "cross along an axis": lambda la, x: la.cross(x, x[:1] * x[:1], axis=-2),
    "diagonal": lambda la, x: la.diagonal(x, offset=1),
    "outer": lambda la, x: la.outer(x[0, 0], x[:, 1, 1]),
    "trace": lambda la, x: la.trace(x, offset=-1),
    "matmul": lambda la, x: la.matmul(x, la.matrix_transpose(x)),
    "tensordot": lambda la, x: la.tensordot(x, x[0], axes=1),
    "vecdot": lambda la, x: la.vecdot(x, x[0], axis=-2),
    "matrix_norm": lambda la, x: la.matrix_norm(x, keepdims=True),
    "matrix_norm 1": lambda la, x: la.matrix_norm(x, ord=1),
    "matrix_norm -inf": lambda la, x: la.matrix_norm(x, ord=-np.inf),
    "vector_norm": lambda la, x: la.vector_norm(x),
    "vector_norm 3": lambda la, x: la.vector_norm(x, axis=(2, 0), keepdims=True, ord=3),
    "vector_norm inf": lambda la, x: la.vector_norm(x, ord=np.inf),
    **{f"matrix_power {n}": lambda la, x, n=n: la.matrix_power(x / 2, n) for n in (0, 1, 2, 5)},
}


def near(ours, theirs, ulps=128):
    assert_close(ours, theirs, ulps, np.abs(theirs).max(initial=0))


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("dtype", [ol.float32, ol.complex128, ol.int32])
def test_what_is_made_of_ordinary_operations(device, name, dtype):
    host = values(1, (2, 3, 3), dtype)
    near(ORDINARY[name](ol.linalg, device.upload(host)), ORDINARY[name](np.linalg, host), 16)


@pytest.mark.parametrize("name", ORDINARY)
def test_those_are_traced_and_derived(name):
    function, host = ORDINARY[name], values(2, (2, 3, 3), ol.float64)
    expected = function(np.linalg, host)
    near(ol.jit(lambda x: function(ol.linalg, x)).interpret(host), expected, 16)
    weights, step = values(3, expected.shape, float), values(4, host.shape, float) * 1e-6
    gradient = ol.jit(ol.grad(lambda x: (function(ol.linalg, x) * weights).sum())).interpret(host)
    change = function(np.linalg, host + step) - function(np.linalg, host - step)
    assert (gradient * step).sum() == pytest.approx((change * weights).sum() / 2, 1e-6, 1e-13)


@given(data=st.data(), batch=batches, n=st.sampled_from([0, 1, 2, 3, 8, 9, 12]), seed=seeds)
def test_determinants(device, data, batch, n, seed):
    dtype = data.draw(st.sampled_from(DTYPES))
    unitary = np.linalg.qr(values(seed, (*batch, n, n), dtype)).Q
    a = data.draw(laid_out(unitary * np.arange(1, n + 1, dtype=dtype)))
    assert_close(ol.linalg.det(a.on(device)), np.linalg.det(a.host), 128)
    ours, theirs = ol.linalg.slogdet(a.on(device)), np.linalg.slogdet(a.host)
    assert_close(ours.sign, theirs.sign, 128)
    assert_close(ours.logabsdet, theirs.logabsdet, 128, scale=1)
    near(ol.linalg.matrix_power(a.on(device), -3), np.linalg.matrix_power(a.host, -3))


@pytest.mark.parametrize("n", [3, 10])
@pytest.mark.parametrize("dtype", [ol.float32, ol.complex128])
def test_a_singular_matrix_or_a_nan_leaves_the_rest_of_its_batch_alone(device, n, dtype):
    host = np.tile(2 * np.eye(n, dtype=dtype)[::-1], (6, 1, 1))
    host[1, 0], host[2, :, 0], host[4], host[5, 1, 1] = host[1, 1], 0, 0, np.nan
    a, signs = device.upload(host), np.array([-1, 0, 0, -1, 0, np.nan], dtype)
    with device.job():
        in_a_job = ol.linalg.det(a), ol.linalg.slogdet(a)
    for det, (sign, logarithm) in [(ol.linalg.det(a), ol.linalg.slogdet(a)), in_a_job]:
        assert_same(det, signs * 2**n)
        assert_same(sign, signs)
        assert_close(
            logarithm, np.where(signs == 0, -np.inf, abs(signs) * n * float(np.log(2))), 16
        )


def test_determinants_at_the_ends_of_the_range(device):
    assert_same(ol.linalg.det(device.upload([[1, 2], [2, 4]])), 0.0)
    wide = device.upload(np.diag([1e200, 1e200, -1e-200, 1e-200]))
    assert_close(ol.linalg.det(wide), -1.0, 1024)
    huge = device.upload(np.eye(3) * -1e200)
    assert ol.linalg.det(huge).item() == -np.inf
    assert_close(ol.linalg.slogdet(huge).logabsdet, 600 * np.log(10))


def test_an_earlier_failure_is_no_determinant_of_zero(device):
    with pytest.raises(ol.NumericalError, match="singular"):
        ol.linalg.det(ol.linalg.inv(device.alloc((9, 9)))).numpy()


@given(data=st.data(), batch=batches, shape=st.tuples(*[st.integers(1, 5)] * 3), seed=seeds)
def test_what_is_made_of_singular_values(device, data, batch, shape, seed):
    (rows, columns, _), rank, dtype = shape, min(shape), data.draw(st.sampled_from(DTYPES))
    left, right = (np.linalg.qr(values(seed, (*batch, n, n), dtype)).Q for n in (rows, columns))
    a = data.draw(
        laid_out(left[..., :rank] * np.arange(1, rank + 1, dtype=dtype) @ right[..., :rank, :])
    )
    each = np.resize([0.45, 0.01], batch)
    for function in [
        lambda la, x: la.svdvals(x),
        lambda la, x: la.matrix_norm(x, ord="nuc"),
        lambda la, x: la.matrix_norm(x, ord=2, keepdims=True),
        lambda la, x: la.pinv(x, rtol=1e-3),
        lambda la, x: la.pinv(x, each),
        lambda la, x: la.matrix_rank(x, rtol=each),
        lambda la, x: la.matrix_rank(x, 1.5),
    ]:
        near(function(ol.linalg, a.on(device)), function(np.linalg, a.host))


def test_the_default_cutoff_is_the_longer_side_times_epsilon(device):
    a = device.upload(
        np.eye(3, 8, dtype=np.float32) * np.float32([[1], [9 * 2**-23], [7 * 2**-23]])
    )
    assert ol.linalg.matrix_rank(a).item() == 2
    assert_close(ol.linalg.diagonal(ol.linalg.pinv(a)), np.float32([1, 2**23 / 9, 0]))
    assert ol.linalg.matrix_rank(a[:0]).item() == 0 and ol.linalg.pinv(a[:0]).shape == (8, 0)
    assert ol.linalg.matrix_rank(a[0]).item() == 1


@given(a=samples([ol.float64], (2, 3, 3)), p=st.sampled_from([None, -2, 1, np.inf, "fro"]))
def test_cond(device, a, p):
    np.testing.assert_allclose(ol.linalg.cond(a.on(device), p), np.linalg.cond(a.host, p), 1e-9)


@pytest.mark.parametrize("name", ["det", "inv", "pinv", "svdvals", "matrix_rank", "eigvalsh"])
def test_what_needs_the_solver_refuses_a_trace_by_its_own_name(name):
    with pytest.raises(ol.UnsupportedError, match=f"^{name} cannot be traced"):
        ol.jit(getattr(ol.linalg, name)).interpret(np.eye(2))


def test_a_failure_in_the_data_names_the_functions_that_can_have_caused_it(fresh):
    singular = fresh.alloc((2, 2))
    with pytest.raises(ol.NumericalError, match="^numpy: .*: inv: a is singular"):
        (ol.linalg.inv(singular) + 1).numpy()
    with pytest.raises(ol.InvalidDataError, match=": pinv: a holds a NaN"):
        ol.linalg.pinv(singular / 0).numpy()
    with fresh.job() as job:
        ol.linalg.solve(singular, [1, 1])
    assert str(job.exception()).startswith("inv or solve: a is singular")
