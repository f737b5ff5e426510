import copy
import operator

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import (
    ALL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMPYS,
    REAL,
    assert_close,
    assert_same,
    samples,
    values,
)

import outlive as ol

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NUMBERS = [each for each in NUMPYS if each != ol.bool_]
WHOLE = [ol.int8, ol.uint8, ol.int32, ol.uint32, ol.int64, ol.bool_]
ORDERED = [each for each in REAL if each != ol.uint64]

BINARY = {
    operator.add: NUMPYS,
    operator.sub: NUMBERS,
    operator.mul: NUMPYS,
    operator.truediv: NUMPYS,
    operator.floordiv: REAL,
    operator.mod: REAL,
    operator.and_: WHOLE,
    operator.or_: WHOLE,
    operator.xor: WHOLE,
    operator.eq: [*ORDERED, *COMPLEX],
    operator.ne: [*ORDERED, *COMPLEX],
    operator.lt: ORDERED,
    operator.le: ORDERED,
    operator.gt: ORDERED,
    operator.ge: ORDERED,
}


def broadcastable(count):
    return hnp.mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=4, max_dims=4)


def by_numpy(function, *operands):
    """Outlive has no int16, so int8 with uint8 gives int32."""
    if np.result_type(*operands) == np.int16:
        operands = [each.astype(np.int32) for each in operands]
    return np.asarray(function(*operands))


@given(sample=samples(ALL, special=True), sealed=st.booleans())
def test_what_is_uploaded_comes_back(device, sample, sealed):
    assert_same(sample.on(device), sample.host)
    assert_same(device.upload(sample.host.T, sealed=sealed), sample.host.T)
    assert device.upload(sample.on(device), sealed=sealed).sealed == sealed


@pytest.mark.parametrize("function", BINARY, ids=lambda each: each.__name__)
@given(data=st.data(), shapes=broadcastable(2))
def test_operators_follow_numpy(device, function, data, shapes):
    a, b = (data.draw(samples(BINARY[function], each, True)) for each in shapes.input_shapes)
    expected = by_numpy(function, a.host, b.host)
    if expected.dtype.kind == "c":  # Infinities there are no part of NumPy's promise.
        a.host, b.host = (
            np.nan_to_num(x.host, posinf=9, neginf=-9) + (x.host == 0) for x in (a, b)
        )
        a.host, b.host = np.asarray(a.host), np.asarray(b.host)
        expected = by_numpy(function, a.host, b.host)
        scale = np.abs(expected).max(initial=0)
        assert_close(function(a.on(device), b.on(device)), expected, scale=scale)
    else:
        assert_same(function(a.on(device), b.on(device)), expected)
        assert_same(function(a.host, b.on(device)), expected)


@given(
    sample=samples(NUMBERS),
    number=st.sampled_from([True, 3, 2.5, 1 + 2j, np.float32(2), np.int64(3)]),
    function=st.sampled_from([operator.add, operator.mul, operator.eq]),
)
def test_numbers_are_promoted_as_in_numpy(device, sample, number, function):
    assert_close(function(sample.on(device), number), function(sample.host, number), scale=30)
    assert_close(function(number, sample.on(device)), function(number, sample.host), scale=30)


def sigmoid(x):
    return scipy.special.expit(x)


UNARY = {
    ol.sqrt: np.sqrt,
    ol.exp: np.exp,
    ol.expm1: np.expm1,
    ol.log: np.log,
    ol.log1p: np.log1p,
    ol.tanh: np.tanh,
    ol.sin: np.sin,
    ol.cos: np.cos,
    ol.erf: scipy.special.erf,
    ol.sigmoid: sigmoid,
    ol.silu: lambda x: x * sigmoid(x),
    ol.softplus: lambda x: np.logaddexp(x, 0),
    ol.gelu: lambda x: x * scipy.special.ndtr(x),
    ol.gelu_tanh: lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ol.relu: lambda x: np.maximum(x, 0),
}


@pytest.mark.parametrize("function", UNARY, ids=lambda each: each.__name__)
@given(sample=samples([*FLOATS, ol.float16, ol.bfloat16], special=True))
def test_functions_are_accurate_and_have_the_interpreters_bits(device, function, sample):
    ours = function(sample.on(device))
    expected = np.asarray(UNARY[function](sample.host.astype(float))).astype(sample.host.dtype)
    assert_close(ours, expected, scale=8 * function.__name__.startswith("gelu"))
    assert_same(ours, ol.jit(function).interpret(sample.host))


@given(sample=samples(NUMBERS, special=True))
def test_signs_and_parts(device, sample):
    x = sample.on(device)
    for name in ["negative", "real", "imag", "conj", "isnan", "isfinite"]:
        assert_same(getattr(ol, name)(x), getattr(np, name)(sample.host))
    assert_close(abs(x), abs(sample.host))
    assert_close(ol.square(x), np.square(sample.host), scale=50)


@given(sample=samples(COMPLEX))
def test_functions_of_complex_numbers(device, sample):
    x, host = sample.on(device), sample.host
    assert_close(ol.exp(x), np.exp(host), 8)
    assert_close(ol.log(x), np.log(host), 8, scale=1)
    assert_close(ol.sqrt(x), np.sqrt(host), 8)
    assert_close(x**1.5, host**1.5, 32)


@given(
    sample=samples([*FLOATS, *INTEGERS], special=True), exponent=st.sampled_from([0, 1, 2, 3, 6, 7])
)
def test_powers(device, sample, exponent):
    x, host = sample.on(device), sample.host
    assert_close(x**exponent, host**exponent)
    assert_close(x ** ol.full_like(x, exponent), host**exponent)


@given(data=st.data(), shapes=broadcastable(3))
def test_choices(device, data, shapes):
    dtypes = [data.draw(st.sampled_from(REAL))]
    mask, a, b = (data.draw(samples(dtypes, each, True)) for each in shapes.input_shapes)
    ours = [each.on(device) for each in (mask, a, b)]
    assert_same(ol.where(*ours), np.where(mask.host, a.host, b.host))
    assert_same(ol.maximum(*ours[1:]), np.maximum(a.host, b.host))
    assert_same(ol.clip(*ours), np.minimum(np.maximum(mask.host, a.host), b.host))


@given(data=st.data(), shapes=broadcastable(2))
def test_a_trace_promotes_and_computes_alike(device, data, shapes):
    a, b = (data.draw(samples(REAL, each, True)) for each in shapes.input_shapes)

    def mixed(x, y):
        return (
            x + y,
            x * y * 2,
            x / y,
            x < y,
            ol.where(x != y, x, 1),
            abs(x * 1) ** 3,
            ol.minimum(x, y),
        )

    traced = ol.jit(mixed).interpret(a.host, b.host)
    for ours, theirs in zip(mixed(a.on(device), b.on(device)), traced, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("shape", [(70001,), (3, 257, 131)])
def test_arrays_of_many_blocks(device, shape):
    a, b = values(1, shape, ol.float32), values(2, shape[::-1], ol.float32)
    assert_same(device.upload(a) * device.upload(b).T + 1, a * b.T + 1)
    assert_same(ol.arange(a.size, device=device), np.arange(a.size))


def test_an_operator_in_place_is_seen_through_views(device):
    x = device.upload(np.arange(4, dtype=np.float32))
    tail = x[1:]
    tail += x[:-1]
    assert x.tolist() == [0, 1, 3, 5]
    whole = device.upload([1, 2])
    with pytest.raises(ol.InvalidArgumentError, match="float64"):
        whole /= 2
    kept = device.upload([1, 2], sealed=True)
    with pytest.raises(ol.InvalidArgumentError, match="sealed"):
        kept += 1


def test_mistakes_are_named(device, open_device):
    x = device.upload(np.ones((2, 3), np.uint8))
    with pytest.raises(ValueError, match=r"add: the shapes \(2, 3\) and \(2,\)"):
        x + np.ones(2)
    with pytest.raises(OverflowError):
        x + 300
    assert (x < 300).all() and (x > -1).all()
    with pytest.raises(TypeError, match="int16"):
        device.upload(np.ones(2, np.int16))
    with pytest.raises(TypeError, match="no number"):
        device.upload(["text"])
    with pytest.raises(TypeError, match="at most 8 axes"):
        device.upload(np.ones([1] * 9))
    with pytest.raises(TypeError, match="masked"):
        device.upload(np.ma.masked_equal([1, 2], 1))
    with pytest.raises(TypeError, match="bitwise_and does not take float64"):
        x / 2 & x
    with pytest.raises(ValueError, match="two Devices"):
        x + open_device(spares=0).upload(1)
    assert x != "text"


def test_host_data_as_users_have_it(device):
    swapped = np.arange(6, dtype=">f4").reshape(2, 3)
    swapped.flags.writeable = False
    unaligned = np.frombuffer(b"." + np.arange(3.0).tobytes(), float, offset=1)
    assert_same(device.upload(swapped.T), swapped.T.astype(np.float32))
    assert_same(device.upload(unaligned), np.arange(3.0))
    assert_same(device.upload([[1, 2]], np.float32), np.float32([[1, 2]]))
    assert_same(ol.asarray([device.upload(1), 2.5]), [1, 2.5])


def test_numpys_functions_and_pythons_idioms_take_arrays(device):
    host = np.arange(6.0).reshape(2, 3)
    x = device.upload(host)
    for function in [np.sum, np.var, np.argmax, np.exp, lambda x: np.clip(x, 1, 2), np.transpose]:
        assert_close(function(x), function(host))
    copies = [copy.deepcopy({"x": x})["x"], x.flatten()]
    x[...] = 9
    assert [3 in each for each in (*copies, x)] == [True, True, False]
