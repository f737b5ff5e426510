"""How eager operations become kernels: composite functions, shortcuts and large arrays."""

import itertools
import math
import operator

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ALL, assert_close, assert_same, samples, values

import outlive as ol
from outlive._arrays.elementwise.applying import composite
from outlive._base.dtypes import inexact

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@composite("fc", inexact)
def blend(a, b, /):
    a += 1
    return ol.where(ol.isfinite(a), ol.exp(-a) * b, 2)


def commands_of(device, function):
    with device.record() as graph:
        function()
    return len(graph)


def test_a_composite_is_one_pass_with_the_bits_of_its_trace(device):
    a, b = values(1, (70, 1), ol.float32, special=True), values(2, 300, ol.float32)
    x, y = device.upload(a), device.upload(b)
    assert_same(blend(x, y), ol.jit(blend).interpret(a, b))
    assert_same(blend(x, 0.1), ol.jit(lambda x: blend(x, 0.1)).interpret(a))
    assert_same(ol.jit(lambda x: (blend(x, 0.1), x)[1]).interpret(a), a)
    assert commands_of(device, lambda: blend(x, y)) == 1
    assert_close(ol.jit(ol.grad(blend)).interpret(np.array(1.0), 3), -3 * np.exp(-2.0))


def test_a_composite_promotes_and_takes_complex_numbers(device):
    z = np.complex64([1 + 2j, -0.5j, np.inf])
    assert_close(blend(device.upload(z), 3), np.complex64([*np.exp(-z[:2] - 1) * 3, 2]), 8)
    assert blend(device.upload(np.int32([1])), np.float32(1)).dtype == np.float64
    with pytest.raises(ValueError, match=r"blend: the shapes \(3,\) and \(2,\)"):
        blend(device.upload(z), z[:2])
    with pytest.raises(TypeError, match="blend does not take float8"):
        blend(device.alloc(1, ol.float8_e5m2), 1)


def test_new_sizes_and_layouts_compile_nothing(open_device, tmp_path):
    device = open_device(spares=0, cache_directory=tmp_path)

    def compiled_after(x):
        picked = x[device.upload([0, -1, 0])]
        for result in [x * x.size, x.sum(), x.sum(0), ol.softmax(x), picked]:
            result.numpy()
        return sorted(tmp_path.rglob("*"))

    first = compiled_after(device.upload(np.ones((2, 3), np.float32)))
    assert len(first) >= 5
    large = device.upload(np.ones((5, 40_000), np.float32))
    for x in [large, large.T, large[::-2, 1:], large[0], large.reshape(5, 8, 5, -1)[:, 1::3].mT]:
        assert compiled_after(x) == first


@pytest.mark.parametrize(
    "dtype, numbers",
    [
        (ol.uint8, [1, 0, 255, 256, -1, 2**70, True]),
        (ol.bool_, [1, 0, 2, -1]),
        (ol.bfloat16, [0.5, 1 + 2**-8 + 2**-20, 1e300, -0.0, math.nan, 3, 2**62 + 2**54 + 1]),
    ],
)
def test_a_shortcut_gives_what_python_gives(device, dtype, numbers):
    """No shortcut serves a job."""
    x = device.upload(values(1, 40, dtype, special=True))

    def outcome(function, *operands):
        try:
            return function(*operands)
        except OverflowError:
            return device.upload(-1)

    functions = [operator.lt, operator.gt] + [operator.sub] * (dtype != ol.bool_)
    for function, number in itertools.product(functions, numbers):
        for operands in [(x, number), (number, x)]:
            with device.job():
                expected = outcome(function, *operands)
            assert_same(outcome(function, *operands), expected)


def test_a_shortcut_leaves_jobs_traces_and_mistakes_to_python(device, open_device):
    x = device.upload(np.float32([1, 2]))
    for _ in range(2):
        assert ((x + x).tolist(), x.sum().item(), x.max().item()) == ([2, 4], 3, 2)
    assert (x[:, None] + x).tolist() == [[2, 3], [3, 4]]
    assert (x[:0].sum().item(), (x[:0] + x[:1]).shape) == (0, (0,))
    with pytest.raises(ValueError, match="no elements"):
        x[:0].max()
    with pytest.raises(ValueError, match="do not broadcast"):
        x + device.upload(np.float32([1, 2, 3]))
    with pytest.raises(ValueError, match="two Devices"):
        x + open_device(spares=0).upload(np.float32([1, 2]))
    with pytest.raises(KeyError), device.job():
        never = x + x
        raise KeyError
    with pytest.raises(ol.CancelledError):
        never + x
    doubled = ol.jit(lambda: x + x)
    assert doubled().tolist() == [2, 4]
    x[...] = 5
    assert doubled().tolist() == [10, 10]


LARGE = [
    ((300_001,), None),
    ((211, 20_000), 1),
    ((3_000, 70), 0),
    ((40_000, 3), 0),
    ((9_000, 5), 1),
    ((33, 4, 1_003), (0, 2)),
]


@pytest.mark.parametrize("shape, axis", LARGE)
def test_large_reductions(device, shape, axis):
    host = values(1, shape, ol.float32)
    x, wide = device.upload(host), host.astype(float)
    for function in [ol.sum, ol.mean, ol.max]:
        traced = ol.jit(function, static_argnums=1).interpret(host, axis)
        assert_same(function(x, axis), traced)
    assert_close(x.var(axis), wide.var(axis).astype(np.float32), 8)
    assert_close(ol.logsumexp(x, axis), np.float32(scipy.special.logsumexp(wide, axis)), 4, 4)
    if not isinstance(axis, tuple):
        tied = np.round(host)
        assert_same(device.upload(tied).argmax(axis), tied.argmax(axis))
        expected = scipy.special.softmax(wide, axis or 0).astype(np.float32)
        assert_close(ol.softmax(x, axis or 0), expected, 32)


def test_a_reduction_makes_no_widened_copy(device):
    x = device.upload(np.arange(100, dtype=np.uint8))
    for function in [ol.sum, ol.mean, ol.argmin, ol.any, ol.var]:
        assert commands_of(device, lambda: function(x)) == 1  # noqa: B023


def test_a_variance_is_accurate_beside_a_large_mean_and_at_the_edges(device):
    host = 10_000 + values(1, (50, 7), ol.float32)
    assert_close(device.upload(host).var(1), np.float32(host.astype(float).var(1)), 8)
    edges = np.float32([[3e38, -3e38, 3e38, 1], [3e38] * 4, [1, np.inf, 1, 1], [np.nan, 1, 1, 1]])
    assert_same(device.upload(edges).var(1), np.float32([np.inf, 0, np.nan, np.nan]))
    assert_same(device.upload(edges[2:3, 1:2]).var(), np.float32(np.nan))


def test_a_softmax_of_infinities_is_that_of_a_trace(device):
    parts = [0, 1, np.inf, -np.inf, np.nan]
    host = np.float32(list(itertools.product(parts, repeat=3)))
    for function in [ol.softmax, ol.log_softmax, lambda x: ol.logsumexp(x, 1)]:
        assert_close(function(device.upload(host)), ol.jit(function).interpret(host))


@given(data=st.data(), sample=samples(ALL, hnp.array_shapes(max_dims=3), special=True))
def test_a_gather_takes_any_dtype_and_layout(device, data, sample):
    axis = data.draw(st.integers(0, sample.host.ndim - 1))
    places = data.draw(samples([ol.int64], hnp.array_shapes(min_dims=0, max_dims=2)))
    extent = sample.host.shape[axis]
    places.host = np.asarray(places.host % (2 * extent) - extent)
    ours = ol.take(sample.on(device), places.on(device), axis)
    assert_same(ours, np.take(sample.host, places.host, axis))


def test_a_gather_names_the_first_index_that_is_out_of_range(device):
    x, places = device.upload(np.ones((4, 3), np.float32)), np.zeros(50_000, int)
    places[[30_000, 45_000]] = -(2**62), 4
    with pytest.raises(ol.InvalidDataError, match=f"index {-(2**62)} is outside an axis of 4"):
        x[device.upload(places)].numpy()
    with pytest.raises(ol.InvalidDataError, match="axis of 0 elements"):
        x[:0][device.upload([0])].numpy()


def test_erf_has_the_interpreters_bits_where_it_divides(device):
    """A GPU divides there by a short sequence of its own."""
    first, last = np.float32([0.99, 4.01]).view(np.int32)
    host = np.arange(first, last, 37, np.int32).view(np.float32)
    assert_same(ol.erf(device.upload(host)), ol.jit(ol.erf).interpret(host))
