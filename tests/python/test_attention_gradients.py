"""The edges of the GPU's kernels for attention's backward pass."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits
from test_fused_attention import DECODING, Case, Problem, require_close

import outlive as ol

bf16 = ml_dtypes.bfloat16
pytestmark = pytest.mark.parametrize("backend", ["cuda"], indirect=True)


def one_head(queries, keys, features=16, value_features=16, **options):
    return Case(queries, keys, 1, 1, features, value_features, **options)


# A tile has 128 rows. It takes from 128 to 32 of the other side at a time, the fewer the wider the
# heads are, and the widest heads need one walk for the keys and another for the values.
CASES = {
    "around_a_tile": one_head([127, 128, 129, 1, 257], [129, 128, 127, 257, 1]),
    "more_steps_than_stages": one_head([760], [760], 8, 8, causal=True),
    "queries_that_see_nothing": one_head([300, 140], [130, 301], **DECODING),
    "keys_that_nothing_sees": one_head([130], [400], causal=True),
    "window": one_head([420], [450], window=150, **DECODING),
    "window_both_ways": one_head([400], [390], window=37),
    "groups": Case([150, 70], [140, 150], 6, 2, 16, 8, causal=True),
    "packed": one_head([130, 0, 3, 256, 60], [200, 5, 0, 256, 61], layout="packed", **DECODING),
    "key_mask": one_head([260, 260], [270, 270], mask="keys"),
    "mask": one_head([200], [270], 128, 128, mask="pairs"),
    "bias": Case([140], [150], 2, 1, 64, 64, mask="bias", causal=True),
    **{
        f"{features}_and_{values}": one_head([170, 33], [190, 135], features, values, causal=True)
        for features, values in [
            (72, 96),
            (128, 128),
            (192, 128),
            (160, 160),
            (40, 256),
            (256, 256),
        ]
    },
}


def require_defined_bits(device, function, *arguments):
    jitted = ol.jit(function, numerics="exact_tensor_core", device=device)
    ol.tree_map(assert_same_bits, jitted(*arguments), jitted.interpret(*arguments))


@pytest.mark.parametrize("name", CASES)
def test_the_edges_of_tiles_have_the_defined_bits(device, name):
    problem = Problem(CASES[name], (bf16, np.float16)[list(CASES).index(name) % 2])
    require_defined_bits(device, problem.passes, *problem.arguments())


@pytest.mark.parametrize("name", CASES)
def test_the_edges_of_tiles_agree_with_numpy_and_repeat(device, name):
    dtype = (np.float16, bf16)[list(CASES).index(name) % 2]
    problem = Problem(CASES[name], dtype)
    passes = ol.jit(problem.passes, numerics="repeatable", device=device)
    found = passes(*problem.arguments())
    require_close(problem, found, dtype)
    ol.tree_map(assert_same_bits, passes(*problem.arguments()), found)


@pytest.mark.parametrize("key_heads", [1, 2])
def test_large_groups_on_few_keys_agree_with_numpy(device, key_heads):
    case = Case([400, 333], [150, 90], 6 * key_heads, key_heads, 16, 24, mask="pairs")
    problem = Problem(case, bf16)
    passes = ol.jit(problem.passes, numerics="repeatable", device=device)
    require_close(problem, passes(*problem.arguments()), bf16)


@pytest.mark.parametrize("causal", [False, True])
def test_a_block_that_takes_many_tiles_gives_each_its_own_bits(device, causal):
    problem = Problem(one_head([300, 0, 129], [290, 40, 300], causal=causal), bf16)
    *arrays, places = problem.arguments()
    passes = ol.jit(problem.passes, numerics="exact_tensor_core", device=device)
    many = passes(*(x.repeat(131, 1) for x in arrays), places)
    for ours, alone in zip(many, passes.interpret(*arrays, places), strict=True):
        assert_same_bits(ours, alone.repeat(131, 1))


@pytest.mark.parametrize("numerics", ["exact_tensor_core", "repeatable"])
def test_what_is_not_finite_reaches_only_those_that_see_it(device, numerics):
    problem = Problem(one_head([200] * 8, [200] * 8, causal=True, window=30), bf16)
    *arrays, places = problem.arguments()
    undisturbed = problem.expected()[0]
    for sequence in range(8):  # A NaN and an infinity in the cotangent, in q, in k and in v.
        arrays[sequence // 2][sequence, 0, 120, 5] = (np.nan, np.inf)[sequence % 2]
    if numerics == "exact_tensor_core":
        require_defined_bits(device, problem.passes, *arrays, places)
    found = ol.jit(problem.passes, numerics=numerics, device=device)(*arrays, places)
    far = abs(np.arange(200) - 120) >= 60
    for ours, expected in zip(found, undisturbed, strict=True):
        np.testing.assert_allclose(
            np.asarray(ours).astype(float)[:, :, far], expected[:, :, far], atol=0.03, rtol=0.02
        )
    assert not np.isfinite(np.asarray(found[2]).astype(float)[:, 0, 120]).all(-1).any()


@pytest.mark.parametrize("which", [1, 2, 3])
def test_one_gradient_alone_has_the_defined_bits(device, which):
    problem = Problem(one_head([140], [140], causal=True), bf16)
    cotangent, q, k, v, places = problem.arguments()
    q[0, 0, 70, 3] = np.inf
    require_defined_bits(device, lambda *x: problem.passes(*x)[which], cotangent, q, k, v, places)


def test_huge_scores_give_the_gradients_of_their_weights(device):
    random = np.random.default_rng(2)
    q, k, v, cotangent = random.normal(size=(4, 1, 1, 200, 32)).astype(bf16)
    q[..., ::7, :] *= bf16(2.0**60)  # Each of these sees one key.
    bias = np.zeros((200, 200), bf16)
    bias[1::7] = ml_dtypes.finfo(bf16).min  # It swallows the scores, so all keys weigh the same.

    def values_gradient(q, k, v, cotangent, bias):
        return ol.vjp(lambda v: ol.dnn.attention(q, k, v, mask=bias), v)[1](cotangent)[0]

    scores = q.astype(float) @ k.astype(float).mT / 32**0.5 + bias.astype(float)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    found = ol.jit(values_gradient, numerics="repeatable", device=device)(q, k, v, cotangent, bias)
    error = abs(np.asarray(found).astype(float) - weights.mT @ cotangent.astype(float))
    assert (error <= 2.0**-7 * weights.mT @ abs(cotangent.astype(float))).all()


def test_one_plan_serves_all_lengths(device):
    def passes(cotangent, q, k, v):
        return ol.vjp(lambda *x: ol.dnn.attention(*x, causal=True), q, k, v)[1](cotangent)

    sizes = {0: ol.Dim("batch", max=3), 2: ol.Dim("tokens", max=300)}
    options = {"numerics": "exact_tensor_core", "device": device}
    dynamic = ol.jit(passes, dynamic_shapes=(sizes,) * 4, **options)
    for batch, tokens in [(1, 300), (3, 1), (2, 129)]:
        arrays = np.random.default_rng(tokens).normal(size=(4, batch, 2, tokens, 16)).astype(bf16)
        ol.tree_map(
            assert_same_bits, dynamic(*arrays), ol.jit(passes, **options).interpret(*arrays)
        )
