import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import FLOATS, NUMPYS, REAL, TRACED, assert_close, assert_same, samples

import outlive as ol

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def options(data, sample, several=True):
    rank = sample.host.ndim
    axes = [st.none()] + [st.integers(-rank, rank - 1)] * (rank > 0)
    axes += [hnp.valid_tuple_axes(rank)] * several
    return {"axis": data.draw(st.one_of(axes)), "keepdims": data.draw(st.booleans())}


def results(device, name, sample, chosen):
    """At once and, where it can be traced, by the interpreter."""
    yield getattr(ol, name)(sample.on(device), **chosen)
    unsigned_sum = sample.host.dtype.kind == "u" and name in ("sum", "prod")
    if sample.host.dtype in TRACED and not unsigned_sum:
        yield ol.jit(lambda x: getattr(ol, name)(x, **chosen)).interpret(sample.host)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "prod"])
@given(data=st.data(), sample=samples([each for each in NUMPYS if each != ol.float16]))
def test_sums_and_products(device, name, data, sample):
    chosen = options(data, sample)
    if name == "prod" and sample.host.dtype.kind in "fc":  # Of size 1, so that none overflows.
        sample.host = np.asarray(sample.host / abs(sample.host))
    expected = getattr(np, name)(sample.host, **chosen)
    count = sample.host.size / max(np.size(expected), 1)
    for ours in results(device, name, sample, chosen):
        assert_close(ours, expected, 4 + count, scale=(name != "prod") * 4)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "any", "all"])
@given(data=st.data(), sample=samples(REAL, special=True))
def test_extremes(device, name, data, sample):
    chosen = options(data, sample, several="arg" not in name)
    try:
        expected = getattr(np, name)(sample.host, **chosen)
    except ValueError:
        with pytest.raises(ValueError, match="no elements"):
            next(results(device, name, sample, chosen))
        return
    for ours in results(device, name, sample, chosen):
        assert_same(ours, expected)


@given(data=st.data(), sample=samples(FLOATS, special=True))
def test_logsumexp(device, data, sample):
    chosen = options(data, sample)
    expected = np.log(np.exp(sample.host.astype(float)).sum(**chosen)).astype(sample.host.dtype)
    for ours in results(device, "logsumexp", sample, chosen):
        assert_close(ours, expected, 8, scale=4)


@given(data=st.data(), sample=samples(FLOATS, hnp.array_shapes(max_side=5)))
def test_softmax(device, data, sample):
    axis = data.draw(st.integers(-1, sample.host.ndim - 1))
    for name in ["softmax", "log_softmax"]:
        expected = getattr(scipy.special, name)(sample.host, axis)
        for ours in results(device, name, sample, {"axis": axis}):
            assert_close(ours, expected, 16, scale=1)


def test_large_terms_do_not_overflow(device):
    assert ol.logsumexp(device.upload([1000.0, 1000.0])).item() == pytest.approx(1000.693147)
    assert device.upload(np.full(100_000, 60_000, np.float16)).mean().item() == 60_000
    assert device.upload(np.full(100_001, 255, np.uint8)).sum().item() == 255 * 100_001


def norm_of(order):
    return lambda x: ol.linalg.norm(x, order, -1)


@pytest.mark.parametrize(
    "dtype, size",
    [
        (ol.float16, 600),
        (ol.float16, 2.0**-14),
        (ol.bfloat16, 2.0**100),
        (ol.bfloat16, 2.0**-100),
        (ol.float32, 2.0**126),
        (ol.float32, 2.0**-120),
        (ol.float64, 2.0**1000),
        (ol.float64, 2.0**-1000),
    ],
)
def test_spreads_and_norms_neither_overflow_nor_vanish_on_the_way(device, dtype, size):
    host = np.array([[-size, size, -size, size], [-1, 1, -1, 1]]).astype(dtype)
    for function, factor in [
        (lambda x: ol.std(x, -1), 1),
        (norm_of(None), 2),
        (norm_of(4), 2**0.5),
        (norm_of(-2), 0.5),
    ]:
        expected = (factor * np.array([size, 1.0])).astype(dtype)
        assert_close(function(device.upload(host)), expected, 2)
        assert_close(ol.jit(function).interpret(host), expected, 2)


def test_a_mean_and_a_variance_of_f16_are_summed_in_f32(device):
    host = np.tile(np.float16([-200, 200]), 1000)
    for function, expected in [(ol.var, 40_000), (lambda x: ol.mean(abs(x)), 200)]:
        assert_same(function(device.upload(host)), np.float16(expected))
        assert_same(ol.jit(function).interpret(host), np.float16(expected))


@pytest.mark.parametrize("dtype", [ol.float16, ol.float32, ol.float64])
def test_a_spread_or_a_norm_of_zero_has_a_derivative_of_zero(dtype):
    def gradient(function, *at):
        return ol.jit(ol.grad(function)).interpret(np.array(at, dtype)).tolist()

    assert gradient(ol.std, 1, 1) == [0, 0]
    assert gradient(ol.std, 1, 3) == [-0.5, 0.5]
    assert gradient(lambda x: ol.grad(ol.std)(x)[0], 1, 1) == [0, 0]
    assert gradient(lambda x: ol.linalg.norm(x[None], "fro"), 0, 0) == [0, 0]
    for order in [None, 1, 2, 3, 0.5, -1, np.inf]:
        assert gradient(norm_of(order), 0, 0) == [0, 0]
        assert gradient(norm_of(order), 0, 4) == pytest.approx([0, int(order != -1)], rel=1e-6)


def test_a_compiled_std_and_its_gradient_are_right_at_the_edges(device):
    rows = np.float32([[1, 1], [-(2.0**100), 2.0**100], [0, 2.0**-99], [1, 3]])

    def both(x):
        return ol.std(x, 1), ol.grad(lambda x: ol.std(x, 1).sum())(x)

    spreads, gradients = ol.jit(both)(device.upload(rows))
    assert_close(spreads, np.float32([0, 2.0**100, 2.0**-100, 1]))
    assert_close(gradients, np.float32([[0, 0]] + [[-0.5, 0.5]] * 3))
