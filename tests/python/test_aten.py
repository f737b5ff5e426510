"""Each of ATen's operators that `from_torch` claims, on a few of PyTorch's own samples.

tests/models/test_aten_samples.py runs all of them, in more dtypes.
"""

import math

import numpy as np
import pytest
import torch
from aten_samples import Call, Report, at_edges, calls_of, claimed_names, core_names, entries

import outlive as ol

aten = torch.ops.aten
functional = torch.nn.functional


def drawn(*shape):
    return torch.randn(
        shape, dtype=torch.float64, generator=torch.Generator().manual_seed(len(shape))
    )


def calls_without_samples():
    """`op_db` reaches these only by a backward pass, or not with floats."""
    x, weight, flags = drawn(2, 4, 5, 6), drawn(3, 4, 2, 2), [True] * 3
    pooling = [2, 3], [2, 2], [1, 0]
    pooled, places = aten.max_pool2d_with_indices(x, *pooling)
    _, *of_rows = aten.native_layer_norm(x, [6], drawn(6), drawn(6), 1e-5)
    _, *of_groups = aten.native_group_norm(x, drawn(4), None, 2, 4, 30, 2, 1e-5)
    sliding = [1, 1], [0, 0], [1, 1], False, [0, 0], 1
    bits = torch.tensor([-7, 0, 12])
    table = {
        "avg_pool2d_backward": (pooled, x, *pooling, False, False, None),
        "max_pool2d_with_indices_backward": (pooled, x, *pooling, [1, 1], False, places),
        "max_pool2d_with_indices": (x, *pooling, [1, 2], True),
        "max_pool3d_with_indices": (x, [2, 2, 3]),
        "_adaptive_avg_pool2d_backward": (drawn(2, 4, 3, 4), x),
        "convolution_backward": (drawn(2, 3, 4, 5), x, weight, [3], *sliding, flags),
        "native_layer_norm_backward": (x.sin(), x, [6], *of_rows, drawn(6), drawn(6), flags),
        "native_group_norm_backward": (x.sin(), x, *of_groups, drawn(4), 2, 4, 30, 2, flags),
        "embedding": (drawn(3, 4), torch.tensor([2, 0, 2]), 0),
        "embedding_dense_backward": (drawn(3, 4), torch.tensor([2, 0, 2]), 5, 0, False),
        "col2im": (drawn(2, 8, 12), [4, 5], [2, 2], [1, 1], [0, 0], [1, 1]),
        "_native_batch_norm_legit_no_training": (x, None, None, drawn(4), drawn(4) ** 2, 0.1, 1e-5),
        "_native_batch_norm_legit": (x, drawn(4), None, True, 0.1, 1e-5),
        "reflection_pad1d": (x[0], [2, -1]),
        "reflection_pad2d": (x, [2, 1, 0, 3]),
        "reflection_pad3d": (x, [2, 1, 0, 3, 1, 1]),
        "replication_pad2d": (x, [2, 1, 0, 3]),
        "replication_pad3d": (x, [2, -1, 0, 3, 1, 1]),
        "bitwise_and": (bits, 6), "bitwise_or": (bits, 6), "bitwise_xor": (bits, bits.flip(0)),
        "bitwise_not": (bits,), "native_dropout": (x, 0.5, False),
    }  # fmt: skip
    calls = [
        Call(name, getattr(aten, name), args, has_gradients="backward" not in name)
        for name, args in table.items()
    ]
    heads, shared = drawn(1, 4, 3, 8), drawn(1, 2, 5, 8)
    seldom = {"dropout_p": 1e-15, "is_causal": True, "enable_gqa": True}  # It drops nothing.
    calls.append(
        Call(
            "dropout",
            functional.scaled_dot_product_attention,
            (heads, shared, shared.sin()),
            seldom,
        )
    )
    for mode in ("nearest", "bilinear"):
        calls.append(Call(mode, functional.interpolate, (x,), {"scale_factor": 1.7, "mode": mode}))
    return calls


def test_at_least_150_core_operators_agree_with_pytorch_in_values_and_gradients():
    calls = [call for entry in entries() for call in calls_of(entry, torch.float64, most=1)]
    calls += calls_without_samples()
    report = Report()
    for first in range(0, len(calls), 12):
        report.run(calls[first : first + 12])
    assert report.wrong == []
    assert len(report.exercised & core_names()) >= 150
    # The tests below have these, since sizes and draws have no samples.
    assert claimed_names() - report.exercised <= {
        "rand",
        "randperm",
        "sym_size",
        "sym_numel",
        "sym_stride",
        "sym_storage_offset",
    }


def test_edges_that_the_samples_miss_agree_with_pytorch():
    x = torch.tensor([[0.0, 0, 0], [-200, 200, 1]])
    q, k = drawn(1, 4, 3, 8), drawn(1, 2, 5, 8)

    def over_tiled_heads(q, k):
        tiled = k[:, :, None].expand(2, 2, 1, 5, 8).reshape(1, 4, 5, 8)
        return functional.scaled_dot_product_attention(q, tiled, tiled)

    calls = [
        Call("softplus", functional.softplus, (x,)),
        Call("mish", functional.mish, (x,)),
        Call("celu", functional.celu, (x,)),
        Call("sinc", torch.sinc, (x,)),
        Call("normalize", functional.normalize, (x,)),
        Call("norm", torch.norm, (x, 3, 1)),
        Call("std", torch.std, (x, 1)),
        Call("loss", lambda x: functional.binary_cross_entropy(x.sigmoid(), (x < 1).float()), (x,)),
        Call("tiled heads", over_tiled_heads, (q, k)),
    ]
    report = Report()
    report.run(calls)
    assert (report.wrong, report.passed) == ([], len(calls))


def test_gradients_at_bounds_ties_and_nans_are_pytorchs():
    x, image = torch.empty(5, 40), torch.empty(1, 2, 7, 6)
    table = {
        "clamp": (lambda x: [x.clamp(-1, 1), x.clamp(1, 1), x.clamp(2, 1)], x),
        "one bound": (lambda x: [x.clamp(min=0), x.clamp_max(1)], x),
        "tensors as bounds": (torch.clamp, x, x, x),
        "one tensor as a bound": (lambda x, y: [x.clamp(min=y), x.clamp(max=y)], x, x[0]),
        "extremes": (lambda x: [x.max(), x.min(), x.median(), x.nanmedian()], x),
        "medians": (lambda x: [x.median(0), x.nanmedian(1), x.nanmedian(0)], x),
        "running extremes": (lambda x: [x.cummax(1), x.cummin(0)], x),
        "fmax": (lambda x, y: [torch.fmax(x, y), torch.fmin(x, y)], x, x),
        "max_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1, return_indices=True), image),
        "adaptive_max_pool": (lambda x: functional.adaptive_max_pool2d(x, (3, 4), True), image),
    }
    # PyTorch 2.11 gives a tie's gradient to the first operand. Later ones split it, as we do.
    tied = torch.ones(2, requires_grad=True)
    if torch.autograd.grad(torch.fmax(*tied), tied)[0].tolist() == [1, 0]:
        del table["fmax"]
    calls = [
        at_edges(Call(name, function, tuple(args)), values)
        for name, (function, *args) in table.items()
        for values in ([-1.0, 0, 1, 2], [-1.0, 0, 1, 2, math.nan])
    ]
    calls += [
        at_edges(Call("hardswish", functional.hardswish, (x,)), [-4.0, -3, 0, 3, 4]),
        at_edges(Call("hardsigmoid", functional.hardsigmoid, (x,)), [-4.0, -3, 0, 3, 4]),
        at_edges(Call("xlogy", torch.xlogy, (x, x)), [0.0, 0.5, 2]),
    ]
    report = Report()
    report.run(calls)
    assert (report.wrong, report.passed) == ([], len(calls))


def test_gradients_of_a_place_that_is_written_twice_are_pytorchs():
    x, twice, rows = drawn(4, 3), torch.tensor([2, 0, 2]), drawn(3, 3).sin()
    calls = [
        Call("index_put", lambda x, i, rows: x.index_put((i,), rows), (x, twice, rows)),
        Call("a number", lambda x, i, value: x.index_put((i,), value), (x, twice, drawn())),
        Call("index_copy", torch.index_copy, (x, 0, twice, rows)),
        Call("index_fill", torch.index_fill, (x, 0, twice, drawn())),
        Call("scatter", torch.scatter, (x, 0, twice[:, None].repeat(1, 3), rows)),
        Call("put", torch.put, (x, twice, rows[0])),
    ]
    report = Report()
    report.run(calls)
    assert (report.wrong, report.passed) == ([], len(calls))


def test_shifts_agree_with_pytorch():
    x, counts = torch.tensor([-77, 0, 5, 100], dtype=torch.int8), torch.tensor([1, 7, 8, 3]).char()
    report = Report()
    report.run([Call("shifts", lambda x, n: [x << n, x >> n, x << 2, x >> 2, 1 << n], (x, counts))])
    assert (report.wrong, report.passed) == ([], 1)


def imported(function, *inputs, **options):
    class Model(torch.nn.Module):
        def forward(self, *args):
            return function(*args)

    return ol.from_torch(Model(), inputs, **options)


def test_sizes_are_numbers_of_each_run(device):
    def function(x):
        part = x[1:, 2:]
        sizes = [
            aten.sym_numel(x),
            aten.sym_stride(part, 0),
            aten.sym_storage_offset(part),
            x.shape[1] // 2,
        ]
        return [x[0, :1] * size for size in sizes], x[:, -2:] / x.shape[1] ** 0.5

    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    model = imported(function, drawn(4, 6), dynamic_shapes={"args": (sizes,)}, device=device)
    for x in (drawn(4, 6), drawn(5, 9)):
        for ours, theirs in zip(*(ol.tree_leaves(f(x)) for f in (model, function)), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy())


def test_draws_have_their_distributions():
    def draw(x):
        coins = torch.empty(4000).bernoulli_(0.2)
        return torch.rand(4000), torch.randn(4000), coins, torch.randperm(50)

    uniform, normal, coins, order = imported(draw, drawn(1)).interpret(drawn(1))
    assert 0 <= uniform.min() < uniform.max() < 1
    np.testing.assert_allclose(
        [uniform.mean(), normal.mean(), normal.std(), coins.mean()], [0.5, 0, 1, 0.2], atol=0.05
    )
    assert sorted(order) == list(range(50)) != list(order)


def test_draws_keep_to_their_arguments():
    def draw(x):
        return (
            torch.randint(-2, 3, (4000,)),
            torch.randint_like(x, 7),
            torch.empty(4000).uniform_(2, 5),
            torch.normal(x + 3, 2.0),
            torch.empty(4000).exponential_(4),
        )

    zeros = torch.zeros(4000)
    signed, like, uniform, normal, waits = imported(draw, zeros).interpret(zeros)
    np.testing.assert_allclose(np.bincount(signed + 2) / 4000, [0.2] * 5, atol=0.03)
    assert set(like) == set(range(7))
    assert 2 <= uniform.min() < 2.1 < 4.9 < uniform.max() <= 5
    np.testing.assert_allclose([normal.mean(), normal.std(), waits.mean()], [3, 2, 0.25], rtol=0.05)


def test_branches_and_loops_run_on_the_device(device):
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: -x, (x,))
        return torch._higher_order_ops.while_loop(
            lambda y: y.sum() < 100, lambda y: (y * 3,), (y,)
        )[0]

    model = imported(function, torch.ones(2), device=device)
    assert [model(torch.full((2,), x)).tolist() for x in (1.0, -1.0)] == [[54, 54], [81, 81]]


def test_a_loop_that_would_repeat_its_draws_is_refused():
    def function(x):
        return torch._higher_order_ops.while_loop(
            lambda y: y.sum() < 9, lambda y: (y + torch.rand_like(y),), (x,)
        )

    with pytest.raises(ol.UnsupportedError, match="each turn would repeat"):
        imported(function, torch.ones(2))


def test_detach_and_no_grad_stop_gradients():
    def function(x):
        with torch.no_grad():
            fixed = x * 3
        return (x * x.detach() + x * fixed).sum()

    model = imported(function, torch.ones(2))
    gradient = ol.jit(ol.grad(lambda x: model.function({}, x))).interpret(np.float32([1, 2]))
    assert gradient.tolist() == [4, 8]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: functional.embedding(i, x[:, None]),
        lambda x, i: x.gather(0, i),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.scatter(0, i, 1.0),
        lambda x, i: (torch._assert_async(i[0] >= 0, "negative"), x + 1)[1],
        lambda x, i: torch.div(i, i + 1, rounding_mode="floor"),
    ],
)
def test_what_fails_in_pytorch_fails_the_run(function):
    model = imported(function, torch.ones(3), torch.tensor([1]))
    model.interpret(torch.ones(3), torch.tensor([2]))
    with pytest.raises(ol.InvalidDataError):
        model.interpret(torch.ones(3), torch.tensor([-1]))
