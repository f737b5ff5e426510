"""Products that are large enough for Hopper's kernel, with what it fuses.

In `exact_tensor_core` they have the interpreter's bits on every device.
"""

import numpy as np
import pytest
from support import assert_same_bits

import outlive as ol

HALVES = [ol.bfloat16, ol.float16]


def normal(seed, dtype, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(0, 0.5, shape).astype(np.float32).astype(dtype) for shape in shapes]


def check(device, function, *arrays, kernels=None):
    """On Hopper, `kernels` is how many launches it takes, one of which has a product."""
    compiled = ol.jit(function, numerics="exact_tensor_core")
    uploaded = [device.upload(each) for each in arrays]
    for ours, wanted in zip(compiled(*uploaded), compiled.interpret(*arrays), strict=True):
        assert_same_bits(ours, wanted)
    if device.info.compute_capability[0] == 9:
        description = compiled.plan(*uploaded).describe()
        assert "on wgmma" in description
        assert kernels is None or description.count("generated") == kernels, description


def cancelling(seed, dtype, m, k, n):
    """The terms cancel in pairs, so a result in 16 bits shows all that its sum has cut."""
    rng = np.random.default_rng(seed)
    a, b = normal(seed, dtype, (m, k // 2), (k // 2, n))
    order = rng.permutation(k // 2)
    return np.hstack([a, -a[:, order]]), np.vstack([b, b[order]])


@pytest.fixture
def gpu(device):
    if device.info.backend != "cuda":
        pytest.skip("it is meant for the tiles of a GPU, and takes long on the CPU")
    return device


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_in_every_layout(device, seed):
    if device.info.backend == "cpu" and seed > 1:
        pytest.skip("each shape costs the CPU a compilation")
    rng = np.random.default_rng(seed)
    batch = int(rng.choice([1, 1, 3]))
    m, k, n = (int(each) * 8 for each in rng.integers([3, 9, 3], [60, 26, 60]))
    m += 8 * (2**19 // (batch * min(k, 100) * n))
    turn_a, turn_b = seed % 2, seed // 2 % 2
    a, b = normal(
        seed,
        HALVES[seed // 4 % 2],
        (batch, k, m) if turn_a else (batch, m, k),
        (batch, n, k) if turn_b else (batch, k, n),
    )

    def products(a, b):
        a, b = (a.mT if turn_a else a), (b.mT if turn_b else b)
        return a @ b, a[:, : m - 3, : k - 11] @ ol.broadcast_to(b[:1], b.shape)[:, 8:-3, : n - 1]

    check(device, products, a, b)


def test_factors_that_the_copy_engine_cannot_read_are_copied(gpu):
    arrays = normal(1, ol.bfloat16, (259, 67), (67, 261))
    check(gpu, lambda a, b: (a @ b, b.T @ a.T * 2, a[::-1, 1:] @ b[1:]), *arrays)


@pytest.mark.parametrize(
    "shape", [(24, 9000, 40), (130, 4352, 136), (1536, 4128, 1408), (760, 8208, 3072)]
)
def test_long_sums_are_added_in_chains(device, shape):
    """The first is split between blocks, and the last has clusters that share their loads."""
    m, _, n = shape
    if m > 1000 and device.info.backend == "cpu":
        pytest.skip("it takes long on the CPU")
    a, b = cancelling(2, ol.bfloat16, *shape)
    compiled = ol.jit(ol.matmul, numerics="exact_tensor_core")
    rows, columns = np.arange(0, m, 1 + m // 30), np.arange(0, n, 1 + n // 30)
    wanted = compiled.interpret(a[rows], b[:, columns])
    assert np.count_nonzero(wanted) > wanted.size // 2
    ours = compiled(device.upload(a), device.upload(b)).numpy()
    assert_same_bits(ours[np.ix_(rows, columns)], wanted)


@pytest.mark.parametrize("dtype", HALVES)
def test_edge_values_stay_in_their_rows_and_columns(device, dtype):
    a, b = normal(3, dtype, (200, 136), (136, 168))
    tiny, huge = (2.0**-130, 2.0**127) if dtype == ol.bfloat16 else (2.0**-20, 2.0**15)
    a[1, 135], a[2, 0], a[3], a[4], a[5], a[199, 7] = np.inf, np.nan, -0.0, tiny, huge, -np.inf
    b[135, 3], b[:, 4], b[:, 5], b[9, 167] = 0, tiny, huge, np.nan
    check(device, lambda a, b: (a @ b, -(a @ b)), a, b)


def test_a_layer_and_its_gradients(device):
    def layer(x, up, bias, down, cotangent):
        y, pull = ol.vjp(
            lambda x, up, bias, down: x + ol.gelu_tanh(x @ up + bias) @ down, x, up, bias, down
        )
        return y, *pull(cotangent)

    check(
        device, layer, *normal(4, ol.bfloat16, (330, 72), (72, 200), (200,), (200, 72), (330, 72))
    )


def test_several_results_of_other_dtypes(gpu):
    def results(a, b, scale):
        y = a @ b
        return y, y.astype(ol.float32) * scale.astype(ol.float32), y > 0

    check(gpu, results, *normal(5, ol.float16, (300, 80), (80, 216), (300, 1)), kernels=1)


def test_a_gate_joins_its_second_product(gpu):
    arrays = normal(6, ol.bfloat16, (1030, 16), (1024, 16), (1024, 16))
    check(gpu, lambda x, gate, up: [ol.silu(x @ gate.T) * (x @ up.T)], *arrays, kernels=2)


@pytest.mark.parametrize("features", [2, 64, 128])
def test_rotary_embedding_reads_its_partner_from_the_tile(gpu, features):
    def rotated(x, weight, bias, cosine, sine):
        heads = (x @ weight + bias).reshape(len(x), -1, features)
        partner = ol.concatenate([-heads[..., features // 2 :], heads[..., : features // 2]], -1)
        return [heads * cosine + partner * sine]

    angles = (1650, 1, features)
    check(
        gpu, rotated, *normal(7, ol.bfloat16, (1650, 16), (16, 640), 640, angles, angles), kernels=1
    )


@pytest.mark.parametrize(("m", "n"), [(100, 10504), (1030, 1032), (4200, 264)])
def test_columns_are_combined_in_the_tile(gpu, m, n):
    """Each of these heights has bands of its own. A result in f32 makes the chunks narrower."""

    def statistics(a, b, other):
        y = (a @ b * other).astype(ol.float32)
        return (y * y).sum(0), y.max(0), *([y] if m == 1030 else [])

    arrays = normal(8, ol.bfloat16, (m, 16), (16, n), (m, n))
    check(gpu, statistics, *arrays)
    if gpu.info.compute_capability[0] == 9:
        lines = ol.jit(statistics).plan(*map(gpu.upload, arrays)).describe().splitlines()
        assert any("on wgmma" in each and "sum of columns" in each for each in lines)


def test_a_row_has_the_same_bits_in_any_batch(gpu):
    x, weight = cancelling(9, ol.bfloat16, 512, 4400, 72)
    weight = np.ascontiguousarray(weight.T)

    def project(x, weight):
        return x @ weight.T

    fixed = ol.jit(project, numerics="exact_tensor_core")
    varying = ol.jit(
        project, numerics="exact_tensor_core", dynamic_shapes=({0: ol.Dim("rows", max=512)}, None)
    )
    on_device = gpu.upload(weight)
    wanted = fixed(gpu.upload(x), on_device).numpy()
    assert_same_bits(wanted[::37], fixed.interpret(x[::37], weight))
    for rows in (1, 8, 17, 64, 129):
        assert_same_bits(fixed(gpu.upload(x[-rows:]), on_device), wanted[-rows:])
    for rows in range(1, 513):
        assert_same_bits(varying(gpu.upload(x[-rows:]), on_device), wanted[-rows:])


def test_every_extent_may_be_given_at_run_time(gpu):
    batch, rows, terms = ol.Dim("batch", max=3), ol.Dim("rows", max=300), ol.Dim("terms", max=9000)
    columns = ol.Dim("columns", max=200)
    compiled = ol.jit(
        lambda a, b, c: (a.mT @ a, ol.tanh(b @ c.T)),
        numerics="exact_tensor_core",
        dynamic_shapes=({0: batch, 1: terms}, {0: rows}, {0: columns}),
    )
    for sizes in [(1, 1, 1, 1), (3, 4097, 300, 200), (2, 70, 129, 77), (1, 9000, 17, 8)]:
        arrays = normal(10, ol.bfloat16, (*sizes[:2], 24), (sizes[2], 72), (sizes[3], 72))
        results = compiled(*map(gpu.upload, arrays))
        for ours, wanted in zip(results, compiled.interpret(*arrays), strict=True):
            assert_same_bits(ours, wanted)


def test_the_device_may_give_the_rows(gpu):
    def first_rows(x, weight, rows):
        return (x[:rows] @ weight).astype(ol.float32).sum(0)

    compiled = ol.jit(first_rows, numerics="exact_tensor_core")
    arrays = normal(13, ol.bfloat16, (4200, 16), (16, 264))
    arrays[0][1000:] = np.nan
    for rows in (1, 130, 1000):
        ours = compiled(*map(gpu.upload, arrays), rows)
        assert_same_bits(ours, compiled.interpret(*arrays, rows))


@pytest.mark.parametrize("numerics", ["repeatable", "fast"])
@pytest.mark.parametrize("shape", [(4000, 328, 4104), (136, 5000, 200), (64, 2048, 520)])
def test_other_numerics_are_exact_on_small_integers(gpu, numerics, shape):
    """The first shape gives each block several tiles, and the others split their sums."""
    m, k, n = shape
    rng = np.random.default_rng(11)
    a, b, c = (rng.integers(-2, 3, each).astype(np.float32) for each in [(m, k), (k, n), (m, n)])
    ours = ol.jit(lambda a, b, c: a @ b + c, numerics=numerics)(
        *(gpu.upload(each.astype(ol.float16)) for each in (a, b, c))
    )
    np.testing.assert_array_equal(ours.numpy(), a @ b + c)


@pytest.mark.parametrize(("m", "k"), [(64, 256), (256, 64), (384, 24)])
def test_a_block_takes_many_short_tiles_of_a_batch(gpu, m, k):
    rng = np.random.default_rng(12)
    a, b = (rng.integers(-2, 3, each).astype(np.float32) for each in [(m, k), (12, k, 3136)])
    compiled = ol.jit(lambda a, b: ol.broadcast_to(a, (12, m, k)) @ b)
    ours = compiled(*(gpu.upload(each.astype(ol.float16)) for each in (a, b)))
    np.testing.assert_array_equal(ours.numpy(), a @ b)
