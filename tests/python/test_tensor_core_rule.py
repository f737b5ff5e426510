"""The sum of `exact_tensor_core`: known answers, and the interpreter's bits through any view."""

import numpy as np
import pytest
from support import assert_same_bits

import outlive as ol

INF, NAN = np.inf, np.nan
DTYPES = [ol.bfloat16, ol.float16]


@pytest.fixture(scope="module", params=["as it is", "failing its check"])
def card(request, backend, device):
    """The device, and a GPU that may not use its tensor cores."""
    if request.param == "as it is":
        yield device
        return
    if backend == "cpu":
        pytest.skip("the CPU has no tensor cores")
    with ol.Device(backend, spares=0) as failing:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OUTLIVE_FAIL_TENSOR_CORE_CHECK", "1")
            assert not uses_tensor_cores(failing)
        yield failing


def exactly(function, **options):
    return ol.jit(function, numerics="exact_tensor_core", **options)


def uses_tensor_cores(device):
    x = device.upload(np.ones((4, 32), ol.bfloat16))
    return "mma::multiply" in exactly(lambda x: x @ x.T).plan(x).source()


def assert_interpreted_bits(device, function, *arrays):
    ours = exactly(function)(*map(device.upload, arrays))
    ol.tree_map(assert_same_bits, ours, exactly(function).interpret(*arrays))


def spread(rng, shape, dtype):
    return (rng.normal(size=shape) * 2.0 ** rng.integers(-6, 3, shape)).astype(dtype)


def cancelling(rng, m, k, n, dtype):
    """Factors whose large terms cancel, so that 16 bits of the sum show how it was cut."""
    a, b = spread(rng, (m, k), dtype), spread(rng, (k, n), dtype)
    large = rng.permutation(k)[: min(k // 6 * 2, 16)].reshape(2, -1)
    a[:, large[0]] = a[:, large[1]] = rng.normal(size=(m, large.shape[1])) * 2**11
    b[large[0]] = rng.normal(size=(large.shape[1], n)) * 2**10
    b[large[1]] = -b[large[0]]
    return a, b


def with_edge_values(rng, x):
    x = x.copy()
    tiny, huge = np.array([1, 0x7BFF if x.dtype == ol.float16 else 0x7F7F], np.uint16).view(x.dtype)
    x.flat[rng.choice(x.size, 8, replace=False)] = [INF, -INF, NAN, -0.0, 0, tiny, huge, -huge]
    return x


def test_hopper_passes_its_check(device):
    capability = device.info.compute_capability if device.info.backend == "cuda" else None
    if capability != (9, 0):
        pytest.skip("only Hopper is known to follow the rule")
    assert uses_tensor_cores(device)


def runs(*each):
    """Terms, of which each list starts a run of 16. A number stands for itself times 1."""
    terms = [term for run in each for term in run + [0] * (16 - len(run))]
    return [term if isinstance(term, tuple) else (term, 1) for term in terms]


# Each was measured on an H200, or follows from what was.
COMMON_ANSWERS = [
    (runs([8192, 2**-12, -8192]), 2**-12),
    (runs([8192, -8192, 2**-13]), 0),
    (runs([8192, -8192], [2**-13]), 2**-13),
    (runs([8192], [-8192, 2**-13]), 0),  # The accumulator's exponent counts,
    (runs([(1.5, 6144), (-1.5, 6144), 2**-13]), 2**-13),  # a product's is not normalised,
    (runs([(0, 32768), 2**-14]), 2**-14),  # and a zero has none.
    (runs([8192, -8192, -(2**-13)]), 0),
    (runs([-0.0] * 16), 0),
    (runs([(0, INF)]), NAN),
    (runs([INF, -INF]), NAN),
    (runs([INF], [-INF]), NAN),
    (runs([-INF], [1]), -INF),
    (runs([(NAN, 0)]), NAN),
]
ANSWERS = {
    "float16": [
        (runs([(2**-24, 2**15)]), 2**-9),
        (runs([(2**-24, INF)]), INF),
        (runs([(2**-24, 2**15), (-(2**-24), 2**15), *[(2**-13, 2**-12)] * 14]), 0),
        (runs([(65504, 65504), (-65504, 65504), 32]), 32),
    ],
    "bfloat16": [
        (runs([(2.0**-133, 2.0**127)]), 2**-6),
        (runs([(2.0**-133, 2.0**127), (-(2.0**-133), 2.0**127), 2**-25]), 0),
        (runs([(2.0**100, 2.0**100), (-(2.0**100), 2.0**100)]), 0),
        (runs([(2.0**100, 2.0**100), -INF]), -INF),
        (runs([-(2.0**127)], [(2.0**64, 2.0**64)]), 2.0**127),
        (runs([2.0**127, 2.0**127], [-(2.0**127)]), INF),
        (runs([2.0**127, 2.0**127, -(2.0**102)], [-(2.0**127)]), 2.0**127),
        (runs([(2.0**-70, 2.0**-63)], [0]), 2.0**-133),
        (runs([(-(2.0**-75), 2.0**-75)]), 0),
    ],
}


@pytest.mark.parametrize("name", ANSWERS)
def test_known_answers(card, name):
    dtype, answers = getattr(ol, name), COMMON_ANSWERS + ANSWERS[name]
    terms = np.array([each + [(0, 0)] * (32 - len(each)) for each, _ in answers], float)
    a, b = terms[:, None, :, 0].astype(dtype), terms[:, :, None, 1].astype(dtype)
    sums = np.array([[[each]] for _, each in answers], float).astype(dtype)
    assert_same_bits(exactly(ol.matmul).interpret(a, b), sums)
    assert_same_bits(exactly(ol.matmul)(card.upload(a), card.upload(b)), sums)


def test_exact_gives_other_answers():
    a = np.zeros((3, 32), ol.bfloat16)
    for row, (terms, _) in zip(a, COMMON_ANSWERS, strict=False):
        row[: len(terms)] = [each for each, _ in terms]
    sums = ol.jit(ol.matmul, numerics="exact").interpret(a, np.ones(32, ol.bfloat16))
    assert sums.tolist() == [0, 2**-13, 2**-13]


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (1, 2048, 200, ol.bfloat16),
        (3, 8200, 1080, ol.float16),  # A block takes several chains.
        (16, 4100, 36, ol.bfloat16),  # Each chain has its own block.
        (130, 333, 5, ol.float16),
        (67, 50, 131, ol.bfloat16),
    ],
)
def test_products_in_either_layout_with_an_epilogue(card, m, k, n, dtype):
    rng = np.random.default_rng(k)
    a, b = cancelling(rng, m, k, n, dtype)

    def products(a, b, turned_a, turned_b, bias):
        return a @ turned_b.T, ol.tanh((turned_a.T @ b + bias) / 64)

    assert_interpreted_bits(card, products, a, b, a.T.copy(), b.T.copy(), spread(rng, n, dtype))


VIEWS = {
    "offsets": lambda a, b: (a[1:, 8:] @ b[8:, 8:], a[:, 3:] @ b[3:, 1:], a[:, 2:] @ b[2:, 4:]),
    "steps": lambda a, b: (a[::-1, ::2] @ b[::2, ::3], a[:, ::-1] @ b[::-1]),
    "batches": lambda a, b: a.reshape(3, 8, 96) @ b.reshape(96, 3, 16).transpose(1, 0, 2),
    "padding": lambda a, b: ol.pad(a, 3) @ ol.pad(b, 3),
    "gathered": lambda a, b: a[ol.arange(5) * 7 % 24] @ b,
}


@pytest.mark.parametrize("name", VIEWS)
def test_factors_through_any_view_with_edge_values(card, name):
    rng = np.random.default_rng(1)
    factors = cancelling(rng, 24, 96, 48, DTYPES[len(name) % 2])
    assert_interpreted_bits(card, VIEWS[name], *(with_edge_values(rng, x) for x in factors))


def test_lengths_that_the_host_or_the_device_gives(card):
    rng = np.random.default_rng(2)
    a, b = cancelling(rng, 12, 4500, 24, ol.bfloat16)
    rows, terms = ol.Dim("rows", max=12), ol.Dim("terms", max=4500)
    by_host = exactly(ol.matmul, dynamic_shapes=({0: rows, 1: terms}, {0: terms}))
    by_device = exactly(lambda a, b, k: a[:, :k] @ b[:k])
    for m, k in [(1, 1), (12, 4500), (5, 4097), (9, 100)]:
        sums = exactly(ol.matmul).interpret(a[:, :k], b[:k])
        assert_same_bits(by_host(card.upload(a[:m, :k]), card.upload(b[:k])), sums[:m])
        assert_same_bits(by_device(card.upload(a), card.upload(b), card.upload(np.int64(k))), sums)


def test_the_largest_tiles_take_a_length_from_the_device(card):
    if card.info.backend == "cpu":
        pytest.skip("they are a GPU's")
    a, b = cancelling(np.random.default_rng(4), 1400, 40, 1400, ol.bfloat16)
    assert_interpreted_bits(card, lambda a, b, k: a[:, :k] @ b[:k], a, b, np.int64(37))


@pytest.mark.parametrize(
    ("image", "weight", "options", "dtype"),
    [
        ((2, 8, 16, 16), (24, 8, 3, 3), {"padding": 1}, ol.bfloat16),
        ((2, 4, 8, 8), (6, 2, 1, 3), {"padding": (0, 1), "groups": 2}, ol.float16),
        ((3, 6, 11, 9), (10, 3, 3, 2), {"stride": 2, "dilation": (1, 2), "groups": 2}, ol.float16),
        ((5, 16, 1800), (8, 16, 1), {}, ol.bfloat16),  # The weight's gradient has several chains.
        ((2, 64, 1024), (40, 64, 1), {}, ol.float16),  # Hopper's copy engine reads the image,
        ((2, 256, 21), (256, 256, 2), {}, ol.bfloat16),  # or a copy of it that is unfolded.
    ],
)
def test_convolutions_and_their_gradients(card, image, weight, options, dtype):
    rng = np.random.default_rng(3)

    def with_gradients(x, w):
        y, pull = ol.vjp(lambda x, w: ol.dnn.convolution(x, w, **options), x, w)
        return y, pull(ol.clip(y, -2, 2))

    x, w = spread(rng, image, dtype), spread(rng, weight, dtype)
    assert_interpreted_bits(card, with_gradients, x, w)
    assert_interpreted_bits(card, with_gradients, with_edge_values(rng, x), w)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 2504, 264), (7, 9000, 256), (45, 77, 33)])
def test_the_other_numerics_are_as_close_as_their_rounding(device, m, k, n):
    rng = np.random.default_rng(k)
    a, b = (rng.normal(size=shape).astype(ol.bfloat16) for shape in [(m, k), (k, n)])
    both = ol.jit(lambda a, b, turned: (a @ b, a @ turned.T))
    for ours in both(*map(device.upload, (a, b, b.T.copy()))):
        exact = a.astype(float) @ b.astype(float)
        np.testing.assert_allclose(ours.numpy().astype(float), exact, 2**-8, k * 2**-22)
