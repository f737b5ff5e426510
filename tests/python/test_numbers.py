"""Python's numbers, integers of two signs and static arguments, traced and not."""

import collections
import dataclasses
import decimal
import itertools
import operator

import numpy as np
import pytest
from support import INTEGERS, TRACED, assert_same

import outlive as ol
from outlive import nn

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
EDGES = [-(2**63), -129, -1, 0, 7, 255, 256, 2**32, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]


def interpreted(function, *args):
    return ol.jit(function).interpret(*args)


def edges_of(dtype):
    least, most = (0, 1) if dtype == ol.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([each for each in (least, *EDGES, most) if least <= each <= most], dtype)


def compared(a, b):
    return ol.stack([f(*pair) for f in COMPARISONS for pair in ((a, b), (b, a))])


def by_python(a, b):
    a, b = (np.asarray(each).astype(object) for each in (a, b))
    return np.array([f(*pair) for f in COMPARISONS for pair in ((a, b), (b, a))], bool)


@pytest.mark.parametrize("dtype", [*INTEGERS, ol.bool_])
def test_integers_are_compared_by_value(device, dtype):
    host = edges_of(dtype)
    x = device.upload(host)
    for other in INTEGERS:
        column = edges_of(other)[:, None]
        assert_same(compared(x, device.upload(column)), by_python(host, column))
    for number in [*EDGES, 2**64, -(2**70), np.uint64(2**53), np.uint64(2**63), np.int8(-1)]:
        expected = by_python(host, int(number))
        assert_same(compared(x, number), expected)
        if dtype in TRACED:
            assert_same(interpreted(lambda x, n=number: compared(x, n), host), expected)
            if type(number) is int and -(2**63) <= number < 2**63:
                assert_same(interpreted(compared, host, number), expected)


def test_each_call_checks_that_its_numbers_fit(device):
    x = device.upload(np.uint8([0, 7, 255]))
    assert ol.jit(lambda x, n: x < n)(x, 256).tolist() == [True] * 3
    for shifted in [ol.jit(lambda x, n: x + n * 2), nn.Model(lambda x, n: x + n * 2)]:
        assert shifted(x, 1).tolist() == [2, 9, 1]
        with pytest.raises(OverflowError, match="256 out of bounds for uint8"):
            shifted(x, 128)
    for function in [
        lambda x, n: ol.where(x > 0, x, n),
        lambda x, n: x.at[0].set(n),
        ol.full_like,
        lambda x, n: ol.asarray([n, n], x.dtype),
    ]:
        assert_same(interpreted(function, x, 255), function(x, 255))
        for run in [function, ol.jit(function).interpret]:
            with pytest.raises(OverflowError):
                run(x, -1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_numpys_floats_saturate_as_a_devices_do(device, dtype):
    floats = np.array([np.nan, -np.inf, -1e30, -1.5, -0.5, 2.9, 256, 2.0**63, 2.0**64, np.inf])
    expected = device.upload(floats).astype(dtype)
    assert_same(device.upload(floats, dtype), expected)
    if dtype in TRACED:
        assert_same(interpreted(lambda x: ol.asarray(x, dtype), floats), expected)


def test_arithmetic_on_numbers_is_pythons_or_is_refused():
    def mixed(a, b):
        return a + b, a - b, a * b, a / b, -a, +a, abs(b), a**2, a**1, a**0, b**-1, a < b, a == b

    for a, b in itertools.product([True, -3, 2.5], repeat=2):
        for ours, theirs in zip(interpreted(mixed, a, b), mixed(a, b), strict=True):
            assert_same(ours, theirs)
    for a, b in [(-7, 2), (7, 3), (-7.5, 2)]:
        ours = interpreted(lambda a, b: (a // b, a % b, a**b, b & 6, ~b), a, b)
        assert [each.item() for each in ours] == [a // b, a % b, a**b, b & 6, ~b]
    for a, b in [(-7, 2), (True, True), (1, 62), (-1, 63), (0, 70)]:
        ours = interpreted(lambda a, b: (a << b, a >> b, 1 >> b, *divmod(a, b)), a, b)
        assert [each.item() for each in ours] == [a << b, a >> b, 1 >> b, *divmod(a, b)]
    for divide in [operator.truediv, operator.floordiv, operator.mod, divmod]:
        with pytest.raises(ZeroDivisionError):
            interpreted(divide, 1, 0)
    with pytest.raises(ValueError, match="negative shift count"):
        interpreted(operator.rshift, 1, -1)
    for function, number in [
        (lambda n: n, 2**63),
        (lambda n: n * n * 1.0, 2**32),
        (lambda n: n + 2**64, 1),
        (lambda n: n == 2.0**53, 2**53 + 1),
        (lambda n: n**0.5, -1.0),
        (lambda n: 2**n, -1),
        (lambda n: 1 << n, 63),
    ]:
        with pytest.raises(ol.UnsupportedError, match="static_argnums"):
            interpreted(function, number)


def test_a_function_of_a_number_is_an_array(device):
    x = device.upload(np.float32([1, 2]))
    for function in [ol.asarray, ol.sqrt, ol.stop_gradient, abs, lambda n: ol.dot(x, n)]:

        def scaled(n, function=function):
            return x * function(n)

        assert_same(interpreted(scaled, 4.0), scaled(4.0))


@dataclasses.dataclass(frozen=True)
class Options:
    factor: object


class Settings:
    def __init__(self, factor):
        self.factor = factor
        self.itself = self

    def __eq__(self, other):
        return self.factor == other.factor

    def __hash__(self):
        return hash(self.factor)


def test_static_arguments_that_are_only_equal_get_a_plan_each(device):
    scaled = ol.jit(lambda x, k: x * k[0], static_argnums=1)
    x = device.upload(np.int8([100]))
    assert (scaled(x, (2,)).item(), scaled(x, (2.0,)).item()) == (-56, 200.0)

    traces = []
    noted = ol.jit(lambda k, d: traces.append(k), static_argnums=0, device=device)
    pair = collections.namedtuple("Pair", "factor")
    equals = [1, True, 1.0, 1 + 0j, np.int8(1), np.float64(1), 0.0, -0.0, np.float32(0)]
    equals += [
        np.float32(-0.0),
        decimal.Decimal("1"),
        decimal.Decimal("1.0"),
        range(0),
        range(1, 1),
    ]
    holders = [lambda k: k, lambda k: ((k,),), lambda k: frozenset([k]), pair, Options, Settings]
    for holder, each in itertools.product(holders, equals):
        before = len(traces)
        noted(holder(each), None)
        noted(holder(each), None)
        assert len(traces) == before + 1
    traces.clear()
    for each in equals:
        noted(None, {each: None})
        noted(float("nan"), None)
    assert len(traces) == len(equals) + 1
    with pytest.raises(TypeError, match="static argument 0 must be hashable.*tuple"):
        noted([1], None)


def test_clip_takes_any_python_int_as_numpy_does(device):
    host = np.uint8([0, 7, 255])
    for bounds in [(-5, 300), (5, 300), (-5, 6), (None, 300), (-5, 2.5), (9, 3), (None, None)]:
        expected = np.clip(host, *bounds)
        assert_same(ol.clip(device.upload(host), *bounds), expected)
        assert_same(interpreted(ol.clip, host, *bounds), expected)
    assert_same(device.upload(host).clip(-(2**70), 2**70), host)
    for run in [ol.clip, ol.jit(ol.clip).interpret]:
        with pytest.raises(OverflowError):
            run(device.upload(host), 300, 400)


def test_the_gradient_of_clip_is_one_at_its_ends(device):
    gradients = ol.grad(lambda *args: ol.clip(*args).sum(), (0, 1, 2))
    x = device.upload([-1.0, -0.0, 0.5, 1.0, 2.0, 3.0])
    assert [each.tolist() for each in gradients(x, 0.0, 1.0)] == [[0, 1, 1, 1, 0, 0], 1, 2]
    assert [each.tolist() for each in interpreted(gradients, x, 2.0, 1.0)] == [[0] * 6, 0, 6]
    assert interpreted(ol.clip, x, 0.0, 1.0).tobytes() == ol.clip(x, 0.0, 1.0).numpy().tobytes()


def test_take_counts_with_bools(device):
    host, places = np.float32([5, 6]), [True, False]
    x = device.upload(host)
    for indices in [places, np.array(places), device.upload(places), True, []]:
        expected = np.take(host, np.asarray(indices) if isinstance(indices, ol.Array) else indices)
        assert_same(ol.take(x, indices), expected)
        assert_same(interpreted(ol.take, x, indices), expected)
    with pytest.raises(IndexError, match="takes integers, not bool"):
        ol.take_along_axis(x, places)


@pytest.mark.parametrize("dtype", [ol.float16, ol.bfloat16])
def test_a_numpy_scalar_may_not_widen_a_traced_16_bit_array(dtype):
    x, root = np.ones(3, dtype), np.sqrt(64)
    for function in [
        lambda x, _: x / root,
        lambda x, _: root * x,
        lambda x, given: x / given,
        lambda x, _: x[0] / np.prod(x.shape),
        lambda x, _: ol.where(x > 0, x, root),
        lambda x, _: ol.clip(x, 0, root),
    ]:
        with pytest.raises(
            ol.UnsupportedError, match=rf"traced {np.dtype(dtype)} .* float\(\.\.\."
        ):
            ol.jit(function).interpret(x, root)
    for function, result in [
        (lambda x: x / float(root), dtype),
        (lambda x: x < root, bool),
        (lambda x: x / np.float32(root), np.float32),
        (lambda x: x.astype(np.float64) / root, np.float64),
        (lambda x: ol.clip(x, np.zeros(3), root), np.float64),
    ]:
        assert ol.jit(function).interpret(x).dtype == result
