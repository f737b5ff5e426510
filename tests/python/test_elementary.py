"""The composite elementwise functions, against NumPy's values and PyTorch's gradients.

The interpreter computes them for every dtype. A kernel takes the CPU backend a run of the C++
compiler, so there each function runs on the device with one dtype, and on a GPU with all.
"""

import functools
import itertools
import operator
import zlib

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from support import FLOATS, INTEGERS, assert_close, assert_same, seeds, values

import outlive as ol

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HALVES = [ol.float16, ol.bfloat16]
WHOLE = [*INTEGERS, ol.bool_]

# The greatest error of each in float32 and float64, in units of the last place.
ULPS = {
    "tan": 4, "asin": 3, "acos": 3, "atan": 2, "atan2": 2, "sinh": 3, "cosh": 3, "asinh": 3,
    "acosh": 3, "atanh": 3, "log2": 3, "log10": 3, "exp2": 1, "cbrt": 1, "rsqrt": 2, "hypot": 2,
    "logaddexp": 4,
}  # fmt: skip
EXACT = [
    "floor", "ceil", "trunc", "rint", "round", "sign", "signbit", "isinf", "positive", "reciprocal",
    "copysign", "nextafter", "fmod", "nan_to_num", "isclose", "logical_and", "logical_or",
    "logical_xor", "logical_not",
]  # fmt: skip
SHIFTS = ["left_shift", "right_shift"]


def numpys(name):
    return (lambda x: 1 / np.sqrt(x)) if name == "rsqrt" else getattr(np, name)


def arity(name):
    return 2 if name == "isclose" else getattr(numpys(name), "nin", 1)


@functools.cache
def jitted(name):
    return ol.jit(getattr(ol, name))


def edges(dtype):
    if dtype in WHOLE:
        least, most = (0, 1) if dtype == ol.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        plain = [-9, -2, -1, 0, 1, 2, 7, 8, 31, 32, 63, 64, least, most - 1, most]
        return np.array([each for each in plain if least <= each <= most], dtype)
    limits = ml_dtypes.finfo(dtype)
    most, eps = float(limits.max), float(limits.eps)
    sizes = [0.0, limits.smallest_subnormal, limits.smallest_normal, eps, 0.5 - eps / 4, 0.5]
    sizes += [1 - eps / 2, 1, 1 + eps, 1.5, 2.5, 1 / eps - 0.5, 2 / eps, most**0.5 * 2, most]
    sizes += [np.log(most) + 0.69, np.log(most) + 0.7, np.inf, np.nan]
    sizes = np.array([float(each) for each in sizes])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def operands(seed, dtype, count):
    """All combinations of the edges. Then any bits, and for floats what is next to 1 or a pole."""
    rng, size = np.random.default_rng(seed), 200

    def drawn():
        if dtype in WHOLE:
            return values(rng.integers(2**32), size, dtype, special=True)
        near = rng.normal(0, 1, size) * 2.0 ** rng.integers(-55, 10, size)
        poles = rng.integers(-(10**6), 10**6, size) // 10 ** rng.integers(6, size=size) * np.pi / 2
        plain = np.concatenate([rng.normal(0, 2, size), near, 1 + near, near - 1, poles])
        bits = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype)
        bits = np.where(np.isnan(bits), dtype(np.nan), bits)
        return rng.permutation(np.concatenate([plain.astype(dtype), bits]))

    grid = np.meshgrid(*[edges(dtype)] * count)
    return [np.concatenate([each.ravel(), drawn()]) for each in grid]


def assert_identical(ours, theirs):
    """Zeros have the same signs too."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert_same(ours, theirs)
    assert_same(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))


def assert_within(ulps, ours, exact, least_scale=0):
    rounded = exact.astype(ours.dtype)
    ruled = ~np.isfinite(rounded) | (exact == 0)
    assert_identical(ours[ruled], rounded[ruled])
    unit = np.spacing(np.maximum(np.abs(rounded), least_scale).astype(ours.dtype) / 2) * 2
    assert (np.abs(ours - exact) / unit)[~ruled].max() <= ulps


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ULPS)
@settings(max_examples=5)
@given(seed=seeds)
def test_functions_are_accurate_everywhere(name, dtype, seed):
    x = operands(seed, dtype, arity(name))
    ours, exact = jitted(name).interpret(*x), numpys(name)(*(a.astype(np.longdouble) for a in x))
    assert ours.dtype == dtype
    # As in NumPy, `logaddexp` adds a positive term to the larger operand, which may be negative.
    assert_within(ULPS[name], ours, exact, np.abs(np.maximum(*x)) if name == "logaddexp" else 0)


@pytest.mark.parametrize("name", ULPS)
def test_other_dtypes_are_computed_as_wider_floats_and_rounded_once(name):
    for dtype in HALVES + WHOLE:
        x = operands(0, dtype, arity(name))
        result = dtype if dtype in HALVES else np.sqrt(x[0]).dtype
        wide = [each.astype(np.float64 if result == np.float64 else np.float32) for each in x]
        assert_identical(jitted(name).interpret(*x), jitted(name).interpret(*wide).astype(result))


@pytest.mark.parametrize("name", EXACT + SHIFTS)
@settings(max_examples=3)
@given(seed=seeds)
def test_exact_functions_are_numpys(name, seed):
    for dtype in WHOLE + ([] if name in SHIFTS else [*FLOATS, ol.float16]):
        x = operands(seed, dtype, arity(name))
        if dtype == ol.bool_ and name in ("sign", "positive"):
            with pytest.raises(ol.UnsupportedError, match=f"{name} does not take bool"):
                jitted(name).interpret(*x)
            continue
        expected = numpys(name)(*x)
        if name == "reciprocal" and dtype in WHOLE:  # NumPy leaves it open.
            expected[x[0] == 0] = 0
        if name == "nextafter":  # For float16 alone, NumPy gives the first of two zeros.
            expected = np.where(x[0] == x[1], x[1], expected).astype(expected.dtype)
        assert_identical(jitted(name).interpret(*x), expected)


@pytest.mark.parametrize(
    "name", ["floor", "ceil", "trunc", "rint", "signbit", "copysign", "nextafter"]
)
def test_exact_functions_of_bfloat16(name):
    x = operands(0, ol.bfloat16, arity(name))
    x = [each[x[0] != x[-1]] for each in x] if name == "nextafter" else x
    assert_identical(jitted(name).interpret(*x), numpys(name)(*x))


@pytest.mark.parametrize("name", [*ULPS, *EXACT, *SHIFTS])
def test_a_device_gives_the_interpreters_bits(device, backend, name):
    dtypes = INTEGERS if name in SHIFTS else FLOATS + HALVES + INTEGERS
    if backend == "cpu":
        dtypes = [dtypes[zlib.crc32(name.encode()) % 4]]
    for dtype in dtypes:
        x = operands(1, dtype, arity(name))
        found, expected = getattr(ol, name)(*map(device.upload, x)), jitted(name).interpret(*x)
        assert_same(found, expected)
        assert found.numpy().tobytes() == expected.tobytes()


def test_a_plan_gives_the_interpreters_bits(device):
    def everything(x, y):
        def total(x, y):
            return sum(
                getattr(ol, name)(*(x, y)[: arity(name)]) for name in ULPS if name != "acosh"
            )

        result, pull = ol.vjp(total, x, y)
        return result, *pull(ol.ones_like(result))

    x, y = np.random.default_rng(0).random((2, 50), np.float32)
    planned = ol.jit(everything, numerics="exact")
    for pair in zip(
        planned(device.upload(x), device.upload(y)), planned.interpret(x, y), strict=True
    ):
        assert_same(*pair)


@pytest.mark.parametrize("dtype", [ol.float32, ol.float16])
def test_a_nan_has_a_sign_bit(device, dtype):
    x = device.upload(np.array([np.nan, 1], dtype))
    assert ol.signbit(ol.copysign(x, -1)).tolist() == [True, True]


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_results_are_exact(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert_same(jitted("log2").interpret(np.ldexp(dtype(1), twos)), twos.astype(dtype))
    assert_same(jitted("exp2").interpret(twos.astype(dtype)), np.ldexp(dtype(1), twos))
    most = int(np.log10(limits.max))
    tens = np.arange(1 - most, most + 1)
    powers = np.array([f"1e{each}" for each in tens], dtype)
    assert_same(jitted("log10").interpret(powers), tens.astype(dtype))
    roots = np.arange(-255, 256, dtype=dtype)
    assert_same(jitted("cbrt").interpret(roots * roots * roots), roots)


def rounded(x, decimals):
    return ol.jit(lambda x: x.round(decimals)).interpret(x)


@pytest.mark.parametrize("decimals", [-400, -20, -3, -2, -1, 1, 2, 7, 40, 400])
def test_rounding_to_decimal_places(decimals):
    for dtype in FLOATS:
        (x,) = operands(0, dtype, 1)
        if abs(decimals) <= 20:  # Where NumPy's scaling overflows, the number is whole already.
            expected = np.round(x, decimals)
            expected = np.where(np.isinf(expected) & (decimals > 0), x, expected)
            assert_identical(rounded(x, decimals), expected)
        else:
            expected = np.array([round(each, decimals) for each in x.tolist()], dtype)
            assert_close(rounded(x, decimals), expected)
    (x,) = operands(0, ol.float16, 1)
    assert_identical(rounded(x, decimals), rounded(x.astype(np.float32), decimals).astype(x.dtype))
    for dtype in INTEGERS:
        most = np.iinfo(dtype).max
        x = np.array([0, 5, 15, 25, 26, 50, 51, 64, most // 2 - 2, most // 2], dtype)
        x = np.concatenate([x, -x]) if np.iinfo(dtype).min < 0 else x
        assert_same(rounded(x, decimals), np.array([round(n, decimals) for n in x.tolist()], dtype))


def test_options_and_numpys_own_functions():
    host = np.array([1.25, -np.inf, np.nan, np.inf, 100])
    for function in [
        lambda x: x.round(1),
        lambda x: np.arctan2(0, np.trunc(x)),
        lambda x: np.around(x, -2),
        lambda x: np.nan_to_num(x, nan=2, posinf=3, neginf=4),
        lambda x: np.isclose(x, x + 0.25, rtol=0.01, equal_nan=True),
        lambda x: np.isclose(x, 1, atol=0.25),
        lambda x: np.logical_and(x - 100, 2),
        lambda x: divmod(x, 3)[1],
        lambda x: np.divmod(7, x)[0],
        lambda x: divmod(7, x)[1],
    ]:
        assert_same(ol.jit(function).interpret(host), function(host))


def test_the_shift_operators(device):
    host = np.int32([-9, 0, 3, 40])
    x = device.upload(host)
    for shift, pair in itertools.product([operator.lshift, operator.rshift], [(0, 1), (1, 0)]):
        for other in (2, host[::-1]):
            ours, theirs = ([(each, other)[i] for i in pair] for each in (x, host))
            assert_same(shift(*ours), shift(*theirs))
    tail = x[2:]
    tail <<= 3
    tail >>= 1
    assert x.tolist() == [-9, 0, 12, 160]


def test_mistakes_name_the_users_call(device):
    x = device.upload(np.ones(2, np.complex64))
    for words, mistake in [
        ("left_shift does not take complex64", lambda: x << 1),
        ("trunc does not take complex64", lambda: ol.trunc(x)),
        ("atan2 does not take complex64", lambda: ol.atan2(1, x)),
        ("round does not take float8", lambda: device.upload([1], ol.float8_e5m2).round(1)),
        (r"hypot: the shapes \(2,\) and \(3,\)", lambda: ol.hypot(x.real, [1, 2, 3])),
        (r"isclose: the shapes \(2,\) and \(3,\)", lambda: ol.isclose(x, [1, 2, 3])),
    ]:
        with pytest.raises(ol.Error, match=f"^{words}"):
            mistake()


DIFFERENTIABLE = [*ULPS, "floor", "ceil", "trunc", "round", "sign", "positive", "reciprocal"]
DIFFERENTIABLE += ["copysign", "nextafter", "fmod", "nan_to_num"]


def pytorchs(name):
    torch = pytest.importorskip("torch")
    return (lambda x: x.sign() * x.abs() ** (1 / 3)) if name == "cbrt" else getattr(torch, name)


def gradients(function, count):
    return ol.grad(lambda *x: function(*x).sum(), tuple(range(count)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_are_pytorchs_wherever_it_has_one(name, dtype):
    torch = pytest.importorskip("torch")
    sizes = np.array([0, 1e-9, 0.3, 0.5, 1, 1.5, 2, 7, 1e9, np.inf])
    points = np.concatenate([sizes, -sizes, values(0, 20, float)])
    if name in ("sinh", "cosh"):
        points = np.append(points, 80)
    x = [each.ravel().astype(dtype) for each in np.meshgrid(*[points] * arity(name))]
    # The gradient of `fmod` truncates a rounded quotient, so it depends on the dtype.
    precision = None if name == "fmod" else torch.float64
    tensors = [torch.tensor(each, dtype=precision, requires_grad=True) for each in x]
    try:
        expected = torch.autograd.grad(pytorchs(name)(*tensors).sum(), tensors)
    except NotImplementedError as error:  # PyTorch 2.11 has none for `nextafter`.
        pytest.skip(str(error))
    found = ol.jit(gradients(getattr(ol, name), len(x))).interpret(*x)
    for ours, tensor in zip(found, expected, strict=True):
        theirs = tensor.numpy().astype(dtype)
        assert_close(ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)], 16)


@pytest.mark.parametrize("name", ULPS)
def test_second_and_forward_derivatives_with_broadcasting(name):
    torch = pytest.importorskip("torch")
    points = np.array([-0.0, 0, 0.25, -0.75, 1.5, 3])
    x = [points, points[2:, None]][: arity(name)]
    tensors = [torch.tensor(each, requires_grad=True) for each in x]
    first = torch.autograd.grad(pytorchs(name)(*tensors).sum(), tensors, create_graph=True)[0]
    expected = [first, *torch.autograd.grad(first.sum(), tensors)]

    def derivatives(x, *others):
        function = getattr(ol, name)
        _, tangent = ol.jvp(lambda x: function(x, *others), (x,), (ol.ones_like(x),))
        count = 1 + len(others)
        second = gradients(lambda *x: gradients(function, count)(*x)[0], count)(x, *others)
        return tangent.reshape(-1, len(points)).sum(0), *second

    for ours, tensor in zip(ol.jit(derivatives).interpret(*x), expected, strict=True):
        theirs = tensor.detach().numpy()
        assert_close(ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)], 32, scale=1)
