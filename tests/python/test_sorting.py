"""Sorting, running sums, searching and counting against NumPy; gradients against PyTorch."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import (
    COMPLEX,
    FLOATS,
    NUMPYS,
    REAL,
    TRACED,
    assert_close,
    assert_same,
    samples,
    seeds,
    values,
)

import outlive as ol

with_axes = hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=6)
vectors = st.tuples(st.integers(0, 40))


def axes_of(sample):
    return st.integers(-sample.host.ndim, sample.host.ndim - 1)


def results(device, function, *samples):
    """What the function gives at once and, if it can be traced, in a trace."""
    yield function(*(each.on(device) for each in samples))
    if all(each.host.dtype in TRACED for each in samples):
        yield ol.jit(function).interpret(*(each.host for each in samples))


def assert_all_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert_same(one, other)


def stable_order(host, axis, descending):
    if not descending:
        return np.argsort(host, axis, kind="stable")
    backwards = np.argsort(np.flip(host, axis), axis, kind="stable")
    return host.shape[axis] - 1 - np.flip(backwards, axis)


@given(data=st.data(), sample=samples(NUMPYS, with_axes, True), descending=st.booleans())
def test_sorting(device, data, sample, descending):
    axis, host = data.draw(axes_of(sample)), sample.host
    order = stable_order(host, axis, descending)
    expected = np.take_along_axis(host, order, axis)

    def sort(x):
        how = {"axis": axis, "descending": descending}
        return ol.sort(x, **how), x.argsort(**how), ol.sort(x, None)

    for ours in results(device, sort, sample):
        assert_all_same(ours, (expected, order, np.sort(host, None)))
        assert np.asarray(ours[0]).tobytes() == expected.tobytes()  # -0 stays where it was.


@given(data=st.data(), sample=samples(REAL, with_axes, True))
def test_top_k(device, data, sample):
    axis, host = data.draw(axes_of(sample)), sample.host
    k = data.draw(st.integers(0, host.shape[axis]))
    order = stable_order(host, axis, True).take(range(k), axis)
    for ours in results(device, lambda x: ol.top_k(x, k, axis), sample):
        assert_all_same(ours, (np.take_along_axis(host, order, axis), order))


def test_complex_numbers_with_a_nan_come_last(device):
    nan = np.nan
    host = np.array(
        [complex(nan, 1), complex(1, nan), 2 + 1j, complex(nan, nan), 2, complex(0, nan)]
    )
    assert_same(ol.argsort(device.upload(host)), np.argsort(host, kind="stable"))


def test_long_rows_at_once_and_compiled(device):
    host = values(1, (3, 9001), ol.float32, special=True)
    whole = values(2, (3, 9001), ol.int32)
    order = stable_order(host, -1, True)

    def work(x, n):
        rising = ol.sort(x[0])
        counts = ol.bincount(n[0], length=7)
        return rising, ol.top_k(x, 20)[1], n.cumsum(1), rising.searchsorted(x[1]), counts

    rising = np.sort(host[0])
    counts = np.bincount(whole[0][(whole[0] >= 0) & (whole[0] < 7)])
    expected = rising, order[:, :20], whole.cumsum(1), rising.searchsorted(host[1]), counts
    for function in (work, ol.jit(work)):
        assert_all_same(function(device.upload(host), device.upload(whole)), expected)


def test_sorting_in_place_in_a_job_and_in_a_graph(device):
    host = values(1, (5000, 2), ol.float32)
    x = device.upload(host)
    with device.job():
        x[:, 0].sort()
    assert_same(x, np.stack([np.sort(host[:, 0]), host[:, 1]], 1))
    with device.record() as graph:
        order, sums = ol.argsort(x[:, 1]), ol.cumsum(x > 0)
    for seed in (2, 3):
        x[...] = host = values(seed, (5000, 2), ol.float32)
        graph.launch()
        assert_all_same((order, sums), (np.argsort(host[:, 1], kind="stable"), np.cumsum(host > 0)))


@given(
    data=st.data(),
    sample=samples([ol.float32, ol.float16, ol.int8, ol.uint32, ol.bool_, *COMPLEX], with_axes),
    name=st.sampled_from(["sum", "prod"]),
    dtype=st.sampled_from([None, None, ol.float32, ol.bool_]),
    initial=st.booleans(),
)
def test_running_sums_and_products(device, data, sample, name, dtype, initial):
    axis, host = data.draw(axes_of(sample)), sample.host
    dtype = None if host.dtype.kind == "c" else dtype
    plain = getattr(np, f"cum{name}")(host, axis, dtype)
    wide = plain
    if plain.dtype.kind in "fc":
        wide = getattr(np, f"cum{name}")(host.astype(np.result_type(plain, float)), axis)
    if initial:
        widths = [(int(i == axis % host.ndim), 0) for i in range(host.ndim)]
        wide = np.pad(wide, widths, constant_values=name == "prod")
    scale = np.abs(host.astype(complex)).sum(axis).max(initial=0) if name == "sum" else 0

    def run(x):
        function = getattr(ol, f"cumulative_{name}")
        return function(x, axis=axis, dtype=dtype, include_initial=initial)

    for ours in results(device, run, sample):
        assert_close(ours, wide.astype(plain.dtype), 8, scale)


def test_running_totals_of_booleans(device):
    host = np.array([[0, 2, 0], [3, 0, 1]])

    def totals(x):
        return x.cumsum(1, bool), x.cumprod(1, bool)

    assert_all_same(totals(device.upload(host)), totals(host))
    assert_all_same(ol.jit(totals).interpret(host), totals(host))


def test_a_running_sum_has_the_bits_of_each_exact_sum(device):
    host = values(1, 70, ol.float32)
    sums = ol.jit(lambda x: ol.stack([x[: n + 1].sum() for n in range(70)])).interpret(host)
    assert_same(device.upload(host).cumsum(), sums)
    assert_same(ol.jit(ol.cumsum).interpret(host), sums)
    assert_same(ol.cumsum(device.upload([[1, 2], [3, 4]])), [1, 3, 6, 10])
    assert_same(ol.cumprod(device.upload(3.0)), [3.0])


@given(
    rising=samples(REAL, vectors, True),
    queries=samples([ol.float32, ol.int8, ol.bool_], special=True),
    side=st.sampled_from(["left", "right"]),
)
def test_searchsorted(device, rising, queries, side):
    order = np.argsort(rising.host)
    expected = np.searchsorted(rising.host, queries.host, side, order)
    for ours in results(device, lambda a, v: ol.searchsorted(a, v, side, order), rising, queries):
        assert_same(ours, expected)


@given(sample=samples(NUMPYS, with_axes, True))
def test_nonzero(device, sample):
    assert_all_same(sample.on(device).nonzero(), np.nonzero(sample.host))
    assert_same(ol.flatnonzero(sample.on(device)), np.flatnonzero(sample.host))


@given(sample=samples([ol.float32, ol.int8, ol.uint64, ol.bool_, ol.complex64], special=True))
def test_distinct_elements(device, sample):
    x, host = sample.on(device), sample.host
    expected = np.unique(host, True, True, True, equal_nan=False)
    distinct, _, inverse, counts = expected
    assert_all_same(ol.unique_all(x), expected)
    assert_all_same(ol.unique_counts(x), (distinct, counts))
    assert_same(ol.unique_inverse(x).inverse_indices, inverse)
    assert_same(ol.unique_values(x), distinct)
    assert_same(ol.unique(x), np.unique(host))
    assert_all_same(ol.unique(x, True, True, True), np.unique(host, True, True, True))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_distinct_slices(device, axis):
    host = np.moveaxis(np.random.default_rng(1).integers(0, 2, (20, 1, 3)), 0, axis)
    ours = ol.unique(device.upload(host), True, True, True, axis)
    *theirs, inverse, counts = np.unique(host, True, True, True, axis)
    assert_all_same(ours, (*theirs, inverse.ravel(), counts))


@given(
    data=st.data(), sample=samples([ol.int8, ol.int64, ol.bool_], vectors), least=st.integers(0, 12)
)
def test_bincount(device, data, sample, least):
    weights = data.draw(samples([ol.float32], sample.host.shape))
    host, sizes = sample.host, abs(sample.host)
    assert_same(
        ol.bincount(device.upload(sizes), minlength=least), np.bincount(sizes, minlength=least)
    )
    kept = (host >= 0) & (host < least)
    counts = np.bincount(host[kept], minlength=least)
    sums = np.bincount(host[kept], weights.host[kept], least).astype(float)

    def count(x, w):
        return ol.bincount(x, length=least), ol.bincount(x, w, length=least)

    for ours in results(device, count, sample, weights):
        assert_all_same(ours, (counts, sums))


@given(
    sample=samples([*FLOATS, ol.int32]),
    bins=st.integers(1, 12) | st.just([-3, -1, -1, 0.5, 4]),
    ends=st.sampled_from([None, (-2, 3), (0.1, 0.7), (1, 1)]),
    seed=st.none() | seeds,
    density=st.booleans(),
)
def test_histogram(device, sample, bins, ends, seed, density):
    weights = None if seed is None else abs(values(seed, sample.host.shape, ol.float64))
    with np.errstate(invalid="ignore", divide="ignore"):
        counts, edges = np.histogram(sample.host, bins, ends, density, weights)
    assume(not density or np.isfinite(counts).all())
    for ours in results(device, lambda x: ol.histogram(x, bins, ends, density, weights), sample):
        assert_same(ours[1], edges)
        assert_close(ours[0], counts, 64, counts.sum())


def test_a_histogram_leaves_out_what_is_in_no_bin(device):
    x = device.upload([np.nan, -np.inf, 0, 1, 2, 2.5, np.inf])
    assert ol.histogram(x, device.upload([0, 1, 2]))[0].tolist() == [1, 2]


@pytest.mark.parametrize("axis", [0, 1])
def test_gradients_are_pytorchs(axis):
    import torch

    host, weights = values(1, (5, 6), ol.float64), values(2, (5, 6), ol.float64)
    host[1, 2] = host[1, 4] = host[3, 2] = 0  # Ties, and the zeros of a product.
    for ours, theirs in [
        (lambda x: ol.sort(x, axis), lambda x: x.sort(dim=axis, stable=True)[0]),
        (
            lambda x: ol.top_k(x + weights, 3, axis)[0],
            lambda x: (x + x.new(weights)).topk(3, axis)[0],
        ),
        (lambda x: ol.cumsum(x, axis), lambda x: x.cumsum(axis)),
        (lambda x: ol.cumprod(x, axis), lambda x: x.cumprod(axis)),
        (
            lambda x: ol.bincount([0, 2, 2, 1, 0], x[:, axis], length=3)[None],
            lambda x: x.new_zeros(3).index_add(0, torch.tensor([0, 2, 2, 1, 0]), x[:, axis])[None],
        ),
    ]:
        x = torch.tensor(host, requires_grad=True)
        y = theirs(x)
        cotangent = weights[: y.shape[0], : y.shape[1]].copy()
        y.backward(torch.tensor(cotangent))
        gradient = ol.grad(lambda x, f=ours, w=cotangent: (f(x) * w).sum())
        assert_close(ol.jit(gradient).interpret(host), x.grad.numpy(), 16, x.grad.abs().max())


def test_mistakes_are_named(device):
    x = device.upload(np.float32([[1, np.inf, 3]]))
    for kind, words, call in [
        (np.exceptions.AxisError, "sort: axis 2", lambda: ol.sort(x, 2)),
        (ValueError, "top_k: an axis of 3 elements has no 4", lambda: ol.top_k(x, 4)),
        (TypeError, "argsort does not take float8", lambda: x.astype(ol.float8_e5m2).argsort()),
        (ValueError, "cumulative_sum: .* needs an axis", lambda: ol.cumulative_sum(x)),
        (ValueError, "searchsorted searches a vector", lambda: ol.searchsorted(x, 1)),
        (ValueError, "side is", lambda: ol.searchsorted(x[0], 1, "top")),
        (ValueError, "nonzero needs", lambda: ol.nonzero(x[0, 0])),
        (TypeError, "unique cannot be traced", lambda: ol.jit(ol.unique)(x)),
        (TypeError, "bincount takes integers", lambda: ol.bincount(x[0])),
        (ValueError, "bincount cannot count -2", lambda: ol.bincount(device.upload([1, -2]))),
        (TypeError, "needs a `length`", lambda: ol.jit(ol.bincount)(device.upload([1]))),
        (ValueError, "histogram: .* not finite", lambda: ol.histogram(x)),
        (ValueError, "histogram: the edges must rise", lambda: ol.histogram(x, x[0])),
        (ValueError, "histogram: .* weights", lambda: ol.histogram(x, weights=[1, 2])),
    ]:
        with pytest.raises(kind, match=words):
            call()
    with pytest.raises(ol.WouldDeadlockError, match="nonzero"), device.job():
        ol.nonzero(x)
