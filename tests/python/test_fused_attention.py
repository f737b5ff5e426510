"""Attention with each of its options: against NumPy in f64, and against the interpreter's bits."""

import dataclasses
import hashlib

import ml_dtypes
import numpy as np
import pytest

import outlive as ol

bf16 = ml_dtypes.bfloat16


@dataclasses.dataclass
class Case:
    """Sequences in a batch, each with its counts of queries and keys."""

    queries: list
    keys: list
    heads: int = 2
    key_heads: int = 2
    features: int = 32
    value_features: int = 32
    causal: bool = False
    corner: str = "top_left"
    window: int | None = None
    mask: str | None = None
    layout: str = "batch"  # Or "packed", "paged", or "packed and paged".
    page_size: int = 16


DECODING = {"causal": True, "corner": "bottom_right"}
CASES = {
    "plain": Case([20], [150], features=64, value_features=64),
    "causal": Case([140], [140], key_heads=1, causal=True),
    "lengths": Case([9, 0, 40, 3], [140, 7, 0, 33], heads=1, key_heads=1, value_features=48),
    "from_the_end": Case([5, 37], [200, 20], heads=4, **DECODING),
    "window": Case([170], [170], heads=1, key_heads=1, causal=True, window=21),
    "window_both_ways": Case([40], [160], window=9, corner="bottom_right", features=20),
    "key_mask": Case([17, 17], [150, 150], mask="keys"),
    "mask": Case([35], [135], mask="pairs", causal=True, window=30),
    "bias": Case([18, 18], [40, 33], mask="bias", key_heads=1),
    "packed": Case([30, 0, 1, 21], [30, 4, 135, 21], layout="packed", **DECODING),
    "paged": Case([1, 1], [1100, 3], heads=4, key_heads=1, layout="paged", page_size=32),
    "packed_and_paged": Case([19, 1, 2], [50, 140, 2], layout="packed and paged", **DECODING),
}


class Problem:
    """The case as a batch whose padding and hidden keys hold NaNs, and in its own layout."""

    def __init__(self, case, dtype):
        self.case, self.random = case, np.random.default_rng(1)
        self.batch, self.rows, self.columns = len(case.keys), max(case.queries), max(case.keys)
        self.bias = self.bias_of(case.mask, dtype)
        self.seen = self.sight()
        self.q, self.cotangent = (
            self.drawn(case.heads, case.queries, width, dtype)
            for width in (case.features, case.value_features)
        )
        self.k, self.v = (
            self.drawn(case.key_heads, case.keys, width, dtype)
            for width in (case.features, case.value_features)
        )
        if case.mask == "keys":
            for each in (self.k, self.v):
                each.transpose(0, 2, 1, 3)[~self.bias[:, 0, 0]] = np.nan
        count = -(-self.columns // case.page_size)
        self.pages = self.random.permutation(self.batch * count).reshape(self.batch, count)

    def drawn(self, heads, lengths, width, dtype):
        x = self.random.normal(size=(self.batch, heads, max(lengths), width)).astype(dtype)
        for row, length in zip(x, lengths, strict=True):
            row[:, length:] = np.nan
        return x

    def bias_of(self, kind, dtype):
        if kind == "keys":
            ends = np.array([self.columns, self.columns - 30])[:, None, None, None]
            return (np.arange(self.columns) < ends) & (np.arange(self.columns) != 131)
        shape = (1, self.case.heads, self.rows, self.columns)
        shown = self.random.random(shape) < 0.7
        shown[..., 3:4, :] = False
        if kind == "bias":
            return np.where(shown, self.random.normal(size=shape), -np.inf).astype(dtype)
        return shown if kind == "pairs" else None

    def sight(self):
        case = self.case
        queries, keys = (np.array(each)[:, None, None, None] for each in (case.queries, case.keys))
        query, key = np.arange(self.rows)[:, None], np.arange(self.columns)
        ahead = key - query - (keys - queries if case.corner == "bottom_right" else 0)
        seen = (query < queries) & (key < keys) & ((ahead <= 0) | (not case.causal))
        if case.window:
            seen = seen & (abs(ahead) < case.window)
        if self.bias is not None:
            seen = seen & (self.bias if self.bias.dtype == bool else self.bias != -np.inf)
        return seen

    def expected(self):
        """The result and the three gradients, each with the sum of its terms' sizes."""
        case = self.case
        group, scale = case.heads // case.key_heads, case.features**-0.5
        q, k, v, g = (
            np.nan_to_num(x.astype(float)) for x in (self.q, self.k, self.v, self.cotangent)
        )
        k, v = k.repeat(group, 1), v.repeat(group, 1)
        scores = q @ k.mT * scale + (self.bias.astype(float) if case.mask == "bias" else 0)
        weights = np.where(self.seen, np.exp(scores), 0)
        weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)

        def passes(q, k, v, g, sign):
            result = weights @ v
            slopes = weights * (g @ v.mT + sign * (g * result).sum(-1, keepdims=True)) * scale
            by_key = [slopes.mT @ q, weights.mT @ g]
            by_key = [x.reshape(self.batch, -1, group, *x.shape[2:]).sum(2) for x in by_key]
            return self.laid_out(result, slopes @ k, *by_key, padding=0)

        return passes(q, k, v, g, -1), passes(abs(q), abs(k), abs(v), abs(g), 1)

    def laid_out(self, a, b, k, v, padding=np.nan):
        """Two arrays with a row for each query, and two with one for each key."""
        case = self.case

        def packed(x, lengths):
            parts = [row[:, :length] for row, length in zip(x, lengths, strict=True)]
            return np.concatenate([*parts, np.full_like(x[0, :, :2], padding)], 1)

        def paged(x):
            room = self.pages.shape[1] * case.page_size - self.columns
            x = np.concatenate([x, np.full((*x.shape[:2], room, x.shape[3]), padding, x.dtype)], 2)
            x = x.reshape(self.batch, case.key_heads, -1, case.page_size, x.shape[3]).swapaxes(1, 2)
            return x.reshape(-1, *x.shape[2:])[np.argsort(self.pages.ravel())]

        if "packed" in case.layout:
            a, b = packed(a, case.queries), packed(b, case.queries)
        if "paged" in case.layout:
            k, v = paged(k), paged(v)
        elif "packed" in case.layout:
            k, v = packed(k, case.keys), packed(v, case.keys)
        return a, b, k, v

    def arguments(self):
        case, places = self.case, {}
        if "packed" in case.layout:
            places["query_starts"] = np.cumsum([0, *case.queries])
        elif min(case.queries) < self.rows:
            places["query_lengths"] = np.array(case.queries)
        if case.layout == "packed":
            places["key_starts"] = np.cumsum([0, *case.keys])
        elif min(case.keys) < self.columns:
            places["key_lengths"] = np.array(case.keys, np.int32)
        if "paged" in case.layout:
            unused = np.arange(self.pages.shape[1]) * case.page_size >= np.array(case.keys)[:, None]
            places["pages"] = np.where(unused, -1, self.pages)
        if self.bias is not None:
            places["mask"] = self.bias
        return *self.laid_out(self.cotangent, self.q, self.k, self.v), places

    def passes(self, cotangent, q, k, v, places):
        case = self.case
        options = {"causal": case.causal, "corner": case.corner, "window": case.window, **places}
        result, pull = ol.vjp(lambda *x: ol.dnn.attention(*x, **options), q, k, v)
        return result, *pull(cotangent)


def require_close(problem, found, dtype):
    # A 16-bit gradient has the roundings of the result, of a score's gradient and of itself. In
    # f32 and f64 the sums over the features, which the exponential passes on, weigh most.
    roundings = 3 if np.dtype(dtype).itemsize == 2 else 2 * problem.case.features
    limits = ml_dtypes.finfo(dtype)
    for ours, expected, size in zip(found, *problem.expected(), strict=True):
        tiny = float(limits.smallest_subnormal) * max(problem.rows, problem.columns) * (size > 0)
        error = abs(np.asarray(ours).astype(float) - expected)
        assert (error <= roundings * float(limits.eps) / 2 * size + tiny).all()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("numerics", "dtype"), [("exact", np.float64), ("exact_tensor_core", bf16)]
)
def test_the_interpreter_agrees_with_numpy(name, numerics, dtype):
    problem = Problem(CASES[name], dtype)
    found = ol.jit(problem.passes, numerics=numerics).interpret(*problem.arguments())
    require_close(problem, found, dtype)


@pytest.mark.parametrize("name", CASES)
def test_a_plan_has_the_bits_of_exact_tensor_core(device, name):
    problem = Problem(CASES[name], (bf16, np.float16)[list(CASES).index(name) % 2])
    passes = ol.jit(problem.passes, numerics="exact_tensor_core", device=device)
    arguments = problem.arguments()
    for ours, defined in zip(passes(*arguments), passes.interpret(*arguments), strict=True):
        np.testing.assert_array_equal(np.asarray(ours).view(np.uint16), defined.view(np.uint16))


CACHES = {name: CASES[name] for name in ("from_the_end", "window_both_ways", "packed", "paged")} | {
    "chunks": Case([70, 1], [600, 270], 6, 2, 24, 40, layout="packed and paged", **DECODING),
    "late_window": Case([3, 1], [900, 2], window=300, layout="paged", **DECODING),
    "first_query": Case([1, 1], [40, 3], causal=True, layout="paged"),
}


@pytest.mark.parametrize("name", CACHES)
def test_attending_to_a_cache_has_the_bits_of_exact(backend, device, name):
    case = CACHES[name]
    dtype = (np.float32, bf16, np.float64)[list(CACHES).index(name) % 3]
    options = {"causal": case.causal, "corner": case.corner, "window": case.window}
    attend = ol.jit(
        lambda q, k, v, places: ol.dnn.attention(q, k, v, **options, **places),
        numerics="exact",
        device=device,
    )
    _, *operands, places = Problem(case, dtype).arguments()
    random = np.random.default_rng(2)

    def spoilt(x, factor, rare):
        special = random.choice([np.inf, -np.inf, np.nan], x.shape)
        return np.where(random.random(x.shape) < rare, special, x * factor).astype(dtype)

    # Large scores make weights of 0, which an infinite value tells from hidden ones.
    for factor, rare in [(1, (0, 0, 0)), (300, (0, 0, 1e-3)), (1, (3e-3, 1e-4, 1e-3))]:
        arguments = [spoilt(x, factor, each) for x, each in zip(operands, rare, strict=True)]
        ours, defined = np.asarray(attend(*arguments, places)), attend.interpret(*arguments, places)
        np.testing.assert_array_equal(ours.view(np.uint8), defined.view(np.uint8))
    if backend == "cpu":
        assert "attend_exactly" in attend.plan(*operands, places).source()


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("wide", [False, True])
def test_a_plan_agrees_with_numpy(backend, device, name, wide):
    index = list(CASES).index(name)
    if backend == "cpu" and index % 2 != wide:
        pytest.skip("the CPU has one kernel for all dtypes")
    dtype = ((np.float16, bf16), (np.float32, np.float32, np.float64))[wide]
    dtype = dtype[index % len(dtype)]
    problem = Problem(CASES[name], dtype)
    require_close(problem, ol.jit(problem.passes, device=device)(*problem.arguments()), dtype)


def test_eager_attention_takes_the_same_options(device):
    problem = Problem(CASES["packed_and_paged"], np.float32)
    _, q, k, v, places = problem.arguments()
    found = ol.dnn.attention(
        ol.asarray(q, device=device), k, v, causal=True, corner="bottom_right", **places
    )
    np.testing.assert_allclose(np.asarray(found), problem.expected()[0][0], atol=1e-5)


def test_exact_keeps_its_order_of_cotangents_where_one_array_is_all_operands():
    x = ((np.arange(288) * 37 % 101 - 50) / 41).astype(np.float32).reshape(2, 2, 9, 8)

    def loss(x):
        return (ol.dnn.attention(x, x, x, mask=np.arange(9) != 4) * x).sum()

    gradient = ol.jit(ol.grad(loss)).interpret(x)
    assert hashlib.sha256(gradient.tobytes()).hexdigest().startswith("028290c9f1288d1f")


def test_vmap_keeps_the_bits_where_only_the_queries_vary():
    problem = Problem(CASES["lengths"], bf16)
    cotangent, q, k, v, places = problem.arguments()

    def passes(q):
        return problem.passes(cotangent, q, k, v, places)

    both = ol.jit(ol.vmap(passes), numerics="exact_tensor_core").interpret(np.stack([q, -q]))
    for mapped, alone in zip(
        both, ol.jit(passes, numerics="exact_tensor_core").interpret(-q), strict=True
    ):
        np.testing.assert_array_equal(mapped[1].view(np.uint16), alone.view(np.uint16))


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("key_lengths", [50, 145, 2], "one of key_lengths is 145, but must be from 0 to 144"),
        ("query_starts", [1, 19, 20, 22], "the first start is 1, but must be from 0 to 0"),
        ("query_starts", [0, 19, 18, 22], "the step from one start to the next is -1"),
        ("pages", np.full((3, 9), 27), "a page is 27, but must be from 0 to 26"),
    ],
)
def test_a_length_or_a_page_out_of_range_fails_the_run(device, name, wrong, message):
    problem = Problem(CASES["packed_and_paged"], np.float32)
    _, q, k, v, places = problem.arguments()
    places[name] = np.array(wrong, places[name].dtype)
    attend = ol.jit(lambda q, k, v, places: ol.dnn.attention(q, k, v, **places), device=device)
    for run in (attend, attend.interpret):
        with pytest.raises(ol.InvalidDataError, match=message):
            np.asarray(run(q, k, v, places))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "the window is 0, but must be at least 1"),
        ({"corner": "left"}, "corner is"),
        ({"key_lengths": np.ones(2)}, r"key_lengths must be integers of \[2\], not f64"),
        ({"key_lengths": np.ones(3, int)}, r"key_lengths must be integers of \[2\], not i64\[3\]"),
        ({"pages": np.ones((2, 1), int)}, "pages need key_lengths"),
        ({"key_starts": np.arange(3)}, "key_starts goes with query_starts"),
        ({"query_starts": np.arange(3), "key_starts": np.arange(3)}, "packed queries must be"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    x = np.ones((2, 1, 4, 8), np.float32)
    with pytest.raises(ol.InvalidArgumentError, match=message):
        ol.jit(lambda x: ol.dnn.attention(x, x, x, **options)).interpret(x)
