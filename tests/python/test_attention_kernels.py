"""The edges of attention's forward kernels on tensor cores: tiles, spans, pages and odd numbers."""

import numpy as np
import pytest
from support import assert_same_bits
from test_fused_attention import Case, Problem, bf16

import outlive as ol

RULE = "exact_tensor_core"
FROM_THE_END = {"causal": True, "corner": "bottom_right"}


def causal(queries, keys, **options):
    return Case(queries, keys, key_heads=1, **FROM_THE_END, **options)


# Up to 64 queries are decoded, and more go through Hopper's kernel.
CASES = {
    "spans": causal([130], [2100], features=128, value_features=72, heads=1),
    "widest": Case([70], [1030], features=256, value_features=256, heads=1, key_heads=1),
    "wide_keys": Case([70], [300], features=192, value_features=128, mask="bias"),
    "narrowest": Case([200, 0, 66], [129, 5, 0], features=8, value_features=8),
    "more_queries_than_keys": causal([300], [70]),
    "window_across_spans": causal([140], [2200], window=1100, heads=1),
    "padding_by_a_mask": Case([70, 70], [400, 400], mask="keys"),
    "packed": causal([130, 0, 200, 1], [130, 9, 260, 140], layout="packed"),
    "packed_over_pages": causal([150, 2], [300, 41], layout="packed and paged", page_size=24),
    "chunk_of_a_long_context": causal([70], [4200], heads=1),
    "decoded_spans": causal([1, 1, 1], [3100, 1024, 0], heads=7, features=64),
    "decoded_window": causal([3, 2], [2100, 1500], window=600, layout="paged", page_size=5),
    "decoded_large_group": causal([1], [1100], heads=72),
    "decoded_wide": causal([4], [1100], heads=5, features=256, value_features=200),
    "decoded_packed": causal([1, 9, 0, 1], [1300, 9, 4, 1], layout="packed and paged"),
}


@pytest.fixture
def gpu(device):
    if device.info.backend == "cpu":
        pytest.skip("the CPU has none of these kernels")
    return device


def attention_for(case, numerics, device):
    def attend(q, k, v, places):
        options = {"causal": case.causal, "corner": case.corner, "window": case.window}
        return ol.dnn.attention(q, k, v, **options, **places)

    return ol.jit(attend, numerics=numerics, device=device)


def drawn(*shapes, dtype=bf16):
    random = np.random.default_rng(2)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def require_close(found, scores, v):
    """The weights and the result are each rounded once. Hidden pairs have the score -inf."""
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    v = v.astype(float)
    error = abs(np.asarray(found).astype(float) - weights @ v)
    assert (error <= 3 * 2.0**-8 * (weights @ abs(v))).all()


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_have_the_interpreters_bits(gpu, name):
    problem = Problem(CASES[name], (bf16, np.float16)[list(CASES).index(name) % 2])
    attend = attention_for(problem.case, RULE, gpu)
    arguments = problem.arguments()[1:]
    assert_same_bits(attend(*arguments), attend.interpret(*arguments))


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_agree_with_numpy_by_default(gpu, name):
    problem = Problem(CASES[name], bf16)
    attend = attention_for(problem.case, "repeatable", gpu)
    arguments = problem.arguments()[1:]
    assert "mma" in attend.plan(*arguments).describe()
    found = attend(*arguments)
    expected, sizes = problem.expected()
    assert (abs(np.asarray(found).astype(float) - expected[0]) <= 3 * 2.0**-8 * sizes[0]).all()


def test_a_row_has_the_same_bits_at_once_in_chunks_and_token_by_token(gpu):
    tokens = 2400
    q, k, v = drawn((1, 4, tokens, 64), (1, 2, tokens, 64), (1, 2, tokens, 64))
    attend = attention_for(causal([], []), RULE, gpu)
    at_once = np.asarray(attend(q, k, v, {}))
    for count in (200, 7, 1):
        for end in (count, 1024, 1025, 2049, tokens):
            caches = k.copy(), v.copy()
            for each in caches:
                each[:, :, end:] = np.nan
            rows = np.s_[:, :, end - count : end]
            found = attend(q[rows], *caches, {"key_lengths": np.array([end])})
            assert_same_bits(found, at_once[rows])


def test_extents_that_the_host_or_the_device_gives_change_no_bit(gpu):
    def attend(q, k, v, end):
        return ol.dnn.attention(q, k[:, :, :end], v[:, :, :end], **FROM_THE_END)

    batch, queries, keys = (
        ol.Dim("batch", max=4),
        ol.Dim("queries", max=300),
        ol.Dim("keys", max=4000),
    )
    shapes = ({0: batch, 2: queries}, {0: batch, 2: keys}, {0: batch, 2: keys})
    by_host = ol.jit(lambda *x: attend(*x, None), numerics=RULE, device=gpu, dynamic_shapes=shapes)
    by_device = ol.jit(attend, numerics=RULE, device=gpu)
    for members, rows, end in [(1, 1, 1), (2, 130, 140), (2, 2, 1100)]:
        q, k, v = drawn((members, 2, rows, 32), *[(members, 1, 2100, 32)] * 2)
        k[:, :, end:] = v[:, :, end:] = np.nan
        seen = q, k[:, :, :end], v[:, :, :end]
        defined = ol.jit(lambda *x: attend(*x, None), numerics=RULE).interpret(*seen)
        assert_same_bits(by_host(*seen), defined)
        assert_same_bits(by_device(q, k, v, np.array(end)), defined)


@pytest.mark.parametrize("queries", [1, 100])
def test_the_size_of_pages_changes_no_bit(gpu, queries):
    def result(**layout):
        problem = Problem(causal([queries] * 2, [1100, 130], **layout), bf16)
        return attention_for(problem.case, RULE, gpu)(*problem.arguments()[1:])

    dense = result()
    for size in (1, 8, 192, 256):
        assert_same_bits(result(layout="paged", page_size=size), dense)


@pytest.mark.parametrize("queries", [5, 140])
@pytest.mark.parametrize("keys", [200, 1100])
def test_what_is_not_finite_reaches_only_the_rows_that_see_it(gpu, queries, keys):
    q, k, v = drawn((1, 4, queries, 32), (1, 4, keys, 32), (1, 4, keys, 32))
    q[0, 3, :, 0], k[0, 3, :, 0], v[0, 3, -2, 4] = 1, -np.inf, np.nan  # Seen, but with no weight.
    k[0, 0, -2, 1], v[0, 1, -2, 2], v[0, 2, -2, 3] = np.nan, np.nan, np.inf
    case = causal([], [])
    defined = attention_for(case, RULE, gpu).interpret(q, k, v, {})
    assert np.isfinite(defined[:, :, :-2]).all()
    assert not np.isfinite(defined[0, :, -2:]).all(-1).any()
    assert_same_bits(attention_for(case, RULE, gpu)(q, k, v, {}), defined)
    found = np.asarray(attention_for(case, "repeatable", gpu)(q, k, v, {}))
    np.testing.assert_array_equal(np.isfinite(found), np.isfinite(defined))


@pytest.mark.parametrize("queries", [4, 130])
def test_scores_may_be_of_any_size(gpu, queries):
    """They rise or fall by steps, so that no rounding of a score matters."""
    keys = 700
    slopes = np.array([1e-2, -1e-2, 0.5, -64, 2.0**100, -(2.0**100)]).astype(bf16)
    q, k = np.zeros((1, len(slopes), queries, 32), bf16), np.zeros((1, 1, keys, 32), bf16)
    q[..., 0], k[..., 0] = slopes[:, None], 3 + np.arange(keys) // 5
    (v,) = drawn(k.shape)
    bias = np.zeros((queries, keys), bf16)
    bias[1] = -3e38
    scores = q.astype(float) @ k.astype(float).mT
    attend = ol.jit(lambda *x, mask: ol.dnn.attention(*x, scale=1.0, mask=mask), device=gpu)
    require_close(attend(q, k, v, mask=np.ones(keys, bool)), scores, v)
    require_close(attend(q, k, v, mask=bias)[:, :4], (scores + bias.astype(float))[:, :4], v)


@pytest.mark.parametrize("numerics", [RULE, "repeatable"])
@pytest.mark.parametrize("causal", [False, True])
def test_blocks_that_take_many_tiles_treat_all_heads_alike(gpu, numerics, causal):
    tokens = 2100
    q, k, v = drawn(*[(1, 1, tokens, 64)] * 3)

    def attend(*operands):
        spread = (ol.broadcast_to(each, (5, 15, tokens, 64)) for each in operands)
        found = ol.dnn.attention(*spread, causal=causal)
        return found[0, 0], ol.all(found == found[0, 0])

    first, alike = ol.jit(attend, numerics=numerics, device=gpu)(q, k, v)
    scores = q[0, 0].astype(float) @ k[0, 0].astype(float).T / 8
    require_close(first, np.where(np.tri(tokens) + (not causal), scores, -np.inf), v[0, 0])
    assert alike


def test_many_short_tiles_keep_to_their_sequences(gpu):
    """The first tile of each starts before it, and the last queries of some are padding."""
    problem = Problem(causal([340, 30, 0, 200] * 3, [340, 400, 9, 150] * 3, heads=24), bf16)
    found = attention_for(problem.case, "repeatable", gpu)(*problem.arguments()[1:])
    q, k, v = (np.nan_to_num(x.astype(np.float32)) for x in (problem.q, problem.k, problem.v))
    weights = np.where(problem.seen, np.exp(q @ k.mT / np.float32(32**0.5)), 0)
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    error = abs(np.asarray(found).astype(np.float32) - weights @ v)
    assert (error <= 3 * 2.0**-8 * (weights @ abs(v))).all()
