"""Sweeps with so many rows, or such long ones, that a GPU shares them out in other ways."""

import numpy as np
import pytest
from support import assert_same_bits

import outlive as ol

ROWS = 160  # More than a card has multiprocessors.


@pytest.fixture
def gpu(device):
    if device.name == "cpu":
        pytest.skip("the CPU takes these as it takes smaller ones")
    return device


def check(gpu, function, *arrays, numerics):
    """The other numerics differ in a sum's order, which a result's last place may show."""
    compiled = ol.jit(function, numerics=numerics)
    results = compiled(*map(gpu.upload, arrays))
    for ours, wanted in zip(results, compiled.interpret(*arrays), strict=True):
        if numerics == "exact":
            assert_same_bits(ours, wanted)
        else:
            last_place = 2.0**-7 if wanted.dtype == ol.bfloat16 else 2.0**-10
            a, b = (np.asarray(x).astype(np.float64) for x in (ours, wanted))
            np.testing.assert_allclose(a, b, last_place, 1e-4 * np.abs(b).mean())


@pytest.mark.parametrize("numerics", ["exact", "fast"])
@pytest.mark.parametrize(
    ("classes", "dtype"),
    [(4_100, ol.float16), (9_001, ol.float32), (14_404, ol.float32), (30_008, ol.bfloat16)],
)
def test_cross_entropy_of_long_rows(gpu, classes, dtype, numerics):
    def loss_and_gradient(logits, targets):
        return ol.value_and_grad(lambda x: ol.nn.cross_entropy(x, targets) * ROWS)(logits)

    rng = np.random.default_rng(classes)
    logits = rng.standard_normal((ROWS, classes), np.float32).astype(dtype)
    targets = np.array([0, classes - 1, *rng.integers(classes, size=ROWS - 2)], np.int32)
    check(gpu, loss_and_gradient, logits, targets, numerics=numerics)


@pytest.mark.parametrize("columns", [4_097, 70_000, 140_001])
def test_exact_sums_of_long_rows_are_pairwise(gpu, columns):
    x = np.random.default_rng(columns).standard_normal((ROWS, columns), np.float32)
    x[0], x[1, -1], x[2, -1] = -0.0, np.nan, np.inf
    check(gpu, lambda x: (x.sum(-1), x.min(-1)), x, numerics="exact")


@pytest.mark.parametrize("numerics", ["exact", "fast"])
@pytest.mark.parametrize("width", [200, 768])
def test_a_norm_of_many_rows_with_its_gradients(gpu, width, numerics):
    def gradients(x, weight, cotangent):
        y, pull = ol.vjp(lambda x, w: ol.dnn.layer_norm(x, weight=w).astype(ol.bfloat16), x, weight)
        return y, *pull(cotangent)

    rng = np.random.default_rng(width)
    x, cotangent = rng.standard_normal((2, 33 * ROWS + 1, width), np.float32)
    check(gpu, gradients, x, x[0] + 1, cotangent.astype(ol.bfloat16), numerics=numerics)


@pytest.mark.parametrize("width", [66, 67, 72])
def test_the_gradient_of_a_large_embedding(gpu, width):
    def gradients(table, tokens, cotangent):
        (gradient,) = ol.vjp(lambda table: table[tokens], table)[1](cotangent)
        return table - gradient, (2 * gradient).astype(ol.bfloat16)

    rng = np.random.default_rng(width)
    table, cotangent = rng.standard_normal((2, 1_000, width), np.float32)
    check(gpu, gradients, table, rng.zipf(1.5, 1_000) % 1_000, cotangent, numerics="exact")


@pytest.mark.parametrize("dtype", [ol.bfloat16, ol.float16])
def test_rounding_in_pairs_gives_one_nan(gpu, dtype):
    x = np.random.default_rng(1).integers(2**32, size=1 << 17, dtype=np.uint32).view(np.float32)
    x[:4] = np.inf, -np.inf, -0.0, 65_520
    check(gpu, lambda x: [x.astype(dtype)], x, numerics="exact")


@pytest.mark.parametrize("dtype", [ol.bfloat16, ol.float16])
def test_the_short_gelu_is_right_for_every_number(gpu, dtype):
    def value_and_slope(x):
        y, pull = ol.vjp(ol.gelu_tanh, x)
        return y, *pull(ol.ones_like(y))

    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    x = x[np.abs(x.astype(np.float32)) < 2.0**60]
    compiled, wide = ol.jit(value_and_slope), x.astype(np.float64)
    assert "gelu_tanh_slope" in compiled.plan(gpu.upload(x)).describe()
    rounding = 2.0**-8 if dtype == ol.bfloat16 else 2.0**-11
    for ours, wanted in zip(compiled(gpu.upload(x)), compiled.interpret(wide), strict=True):
        np.testing.assert_allclose(
            ours.numpy().astype(np.float64), wanted, rounding + 1e-5, 2.0**-23
        )


def test_a_layer_that_keeps_the_slope_of_its_gelu(gpu):
    """The identity makes the product exact, so only the slope and the result are rounded."""

    def gradient(x, identity, bias, cotangent):
        return ol.vjp(lambda bias: ol.gelu_tanh(x @ identity + bias), bias)[1](cotangent)[0]

    x, cotangent = np.random.default_rng(1).normal(0, 2, (2, 4_096, 256))
    arrays = [each.astype(ol.bfloat16) for each in (x, np.eye(256), 0 * x, cotangent)]
    ours = ol.jit(gradient)(*map(gpu.upload, arrays)).numpy().astype(np.float64)
    wanted = ol.jit(gradient).interpret(*(each.astype(np.float64) for each in arrays))
    np.testing.assert_allclose(ours, wanted, 2.0**-7, 2.0**-20)


def test_cross_entropy_has_the_bits_of_log_softmax():
    def picked(x, targets):
        return -ol.take_along_axis(ol.log_softmax(x), targets[:, None], -1)[:, 0].mean()

    x = np.random.default_rng(1).normal(0, 30, (6, 37)).astype(np.float32)
    x[0, 1], x[1], x[2, 3:] = 200, 0, -np.inf
    targets = np.array([1, 5, 0, 36, 2, 2])
    for factor in map(np.float32, (1, -3, 0, -0.0, np.inf)):
        ours, theirs = (
            ol.jit(ol.value_and_grad(lambda x, f, loss=loss: loss(x, targets) * f)).interpret(
                x, factor
            )
            for loss in (ol.nn.cross_entropy, picked)
        )
        for pair in zip(ours, theirs, strict=True):
            assert_same_bits(*pair)
