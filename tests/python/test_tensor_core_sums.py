"""The sums of `exact_tensor_core` have the interpreter's bits, whatever the numbers' sizes."""

import numpy as np
import pytest
from support import assert_same_bits

import outlive as ol

HALVES = [ol.bfloat16, ol.float16]


def kinds_of_numbers(rng, shape, dtype):
    """Arrays that take each path of a kernel."""
    reach = 126 if dtype == ol.bfloat16 else 14
    plain = rng.normal(0, 1, shape)

    def scaled(low, high):
        return np.ldexp(plain, rng.integers(low, high, shape))

    def replaced(x, share, others):
        return np.where(rng.random(shape) < share, rng.choice(others, shape), x)

    with np.errstate(over="ignore"):
        return [
            each.astype(np.float32).astype(dtype)
            for each in (
                plain,
                scaled(-reach // 2, reach // 4),
                scaled(-reach // 2 - 6, -reach // 2 + 2),  # The products are subnormal.
                scaled(reach // 2 - 6, reach // 2),  # Some sums overflow.
                replaced(scaled(-reach - 8, -reach + 2), 0.1, [1.0, -(2.0**reach)]),
                replaced(scaled(-12, 1), 0.9, [0.0, -0.0]),
                replaced(plain, 1 / plain.size * 4, [np.inf, -np.inf, np.nan, 0.0]),
            )
        ]


@pytest.mark.parametrize("dtype", HALVES)
def test_products_of_all_kinds_of_numbers(device, dtype):
    def products(a, b, long):
        few = a[:1] @ b, a @ b[:, :3], a[:5] @ a.T, b.T @ a[0]
        return *few, a @ b, b.T @ a.T, long[:2, :4200] @ long[:, :4200].T, long @ long[0]

    compiled = ol.jit(products, numerics="exact_tensor_core")
    rng = np.random.default_rng(1)
    shapes = (37, 300), (300, 150), (3, 8300)
    for arrays in zip(*(kinds_of_numbers(rng, each, dtype) for each in shapes), strict=True):
        results = compiled(*map(device.upload, arrays))
        for ours, wanted in zip(results, compiled.interpret(*arrays), strict=True):
            assert_same_bits(ours, wanted)


def test_what_is_cut_shows_after_the_large_terms_cancel(device):
    """A result in 16 bits would otherwise hide the last 16 bits of a sum."""
    rng = np.random.default_rng(2)
    a = np.ldexp(rng.normal(0, 1, (33, 64)), rng.integers(-14, 1, (33, 64)))
    b = np.ldexp(rng.normal(0, 1, (64, 48)), rng.integers(-14, 1, (64, 48)))
    order = rng.permutation(64)
    arrays = [np.hstack([a, -a[:, order]]), np.vstack([b, b[order]])]
    arrays = [each.astype(ol.bfloat16) for each in arrays]
    compiled = ol.jit(ol.matmul, numerics="exact_tensor_core")
    wanted = compiled.interpret(*arrays)
    assert np.count_nonzero(wanted) > wanted.size // 2
    assert_same_bits(compiled(*map(device.upload, arrays)), wanted)


def test_a_run_and_its_accumulator_may_need_33_bits(device):
    most = 2 - 2.0**-7
    a = np.array([[most] + [0] * 15 + [most] * 16 + [-64, -1.5] + [0] * 14] * 2) * [[1], [-1]]
    b = np.array([1] + [0] * 15 + [most] * 16 + [1, 1] + [0] * 14)
    compiled = ol.jit(ol.matmul, numerics="exact_tensor_core")
    ours = compiled(*(device.upload(each.astype(ol.bfloat16)) for each in (a, b)))
    rest = most + 16 * most**2 - 65.5
    assert ours.numpy().tolist() == [rest, -rest]


@pytest.mark.parametrize("dtype", HALVES)
def test_convolutions_and_their_gradients(device, dtype):
    def convolved(x, weight, cotangent):
        y, pull = ol.vjp(
            lambda *both: ol.dnn.convolution(*both, stride=(2, 1), padding=1, groups=2), x, weight
        )
        return y, *pull(cotangent)

    compiled = ol.jit(convolved, numerics="exact_tensor_core")
    rng = np.random.default_rng(3)
    shapes = (2, 10, 9, 8), (6, 5, 3, 3), (2, 6, 5, 8)
    for arrays in zip(*(kinds_of_numbers(rng, each, dtype) for each in shapes), strict=True):
        results = compiled(*map(device.upload, arrays))
        for ours, wanted in zip(results, compiled.interpret(*arrays), strict=True):
            assert_same_bits(ours, wanted)


@pytest.mark.parametrize(
    ("keys", "features", "dtype"), [(1040, 16, ol.bfloat16), (30, 272, ol.float16)]
)
def test_attention_and_its_gradients(device, keys, features, dtype):
    """The queries straddle two spans of keys, or the heads are wide."""

    def attended(q, k, v, cotangent):
        y, pull = ol.vjp(
            lambda *x: ol.dnn.attention(*x, causal=True, corner="bottom_right"), q, k, v
        )
        return y, *pull(cotangent)

    compiled = ol.jit(attended, numerics="exact_tensor_core")
    rng = np.random.default_rng(4)
    shapes = [
        (1, heads, tokens, features) for heads, tokens in [(2, 19), (1, keys), (1, keys), (2, 19)]
    ]
    kinds = [kinds_of_numbers(rng, each, dtype) for each in shapes]
    trials = list(zip(*kinds, strict=True))
    for odd in range(4):  # Some queries see these infinities and NaNs, and the others must not.
        trials.append([each.copy() for each in trials[0]])
        trials[-1][odd][0, 0, -9, 1], trials[-1][odd][0, 0, -3, 2] = np.inf, np.nan
    for arrays in trials:
        results = compiled(*map(device.upload, arrays))
        for ours, wanted in zip(results, compiled.interpret(*arrays), strict=True):
            assert_same_bits(ours, wanted)
