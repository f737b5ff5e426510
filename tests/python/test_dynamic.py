"""One plan for many sizes, lengths that the device gives, and donated arrays."""

import numpy as np
import pytest
from support import assert_close, assert_same

import outlive as ol

batch, length = ol.Dim("batch", max=40), ol.Dim("length", max=300, min=2)
rng = np.random.default_rng(0)

FUNCTIONS = {
    "arithmetic": lambda x: ol.tanh(x * x[:, :1] + x[0]) / x.shape[1] + x.shape[0] ** -0.5,
    "reductions": lambda x: (x.sum(), x.mean(1), x.var((0, 1)), x.std(1), x.argmin(1), x.max(0)),
    "softmax": lambda x: (ol.softmax(x, 1), ol.logsumexp(x, (0, 1)), (x > 0).all(1)),
    "slices": lambda x: (x[:, 1:] - x[:, :-1], x[-1], x[:, ::2], x[::-1, -2:], x[:, -2::-1]),
    "shapes": lambda x: (x.reshape(-1, 2), x.T.ravel(), x[:, None].reshape(x.shape[0], -1)),
    "joining": lambda x: (ol.concatenate([x, x[:, :1]], 1), ol.stack([x, x]), ol.pad(x, 1)),
    "creating": lambda x: (ol.arange(1, x.shape[1]), ol.ones_like(x), ol.tril(x[..., 0])),
    "products": lambda x: (x @ x.mT, ol.einsum("btd,bte->de", x, x)),
    "indexing": lambda x: (
        ol.take_along_axis(x, x.argmax(1, keepdims=True), 1),
        x[ol.arange(x.shape[0]), x[..., 0].argmax(1)],
        x.at[:, -1].set(0),
    ),
    "ordering": lambda x: (ol.sort(x, axis=1), ol.cumsum(x, 1), ol.top_k(x, 2, axis=1)),
    "attention": lambda x: ol.dnn.attention(x[:, None], x[:, None], x[:, None], causal=True),
    "gradient": ol.grad(lambda x: ol.log_softmax(x @ x[0, :1].T * x, 1).mean()),
    "transforms": ol.vmap(lambda row: ol.scan(lambda c, e: (c / 2 + e, c), row[0], row)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_plan_gives_the_bits_of_a_plan_for_each_size(device, name):
    traces = []

    def function(x):
        traces.append(x.shape)
        return FUNCTIONS[name](x)

    dynamic = ol.jit(function, numerics="exact", dynamic_shapes=({0: batch, 1: length},))
    for sizes in [(1, 2), (3, 17), (2, 300), (40, 5)]:
        x = rng.normal(size=(*sizes, 4)).astype(np.float32)
        fixed = ol.jit(FUNCTIONS[name]).interpret(x)
        ol.tree_map(assert_same, dynamic(device.upload(x)), fixed)
    assert [str(each) for each in traces] == ["(batch, length, 4)"]


def test_dynamic_shapes_name_arguments_and_their_parts(device):
    def f(parts, scale, bias):
        return parts["a"] * scale + parts["b"].sum(1) + bias

    for shapes in [
        ({"a": [batch], "b": (batch, None)}, None, {-1: batch}),
        {"parts": {0: batch}, "bias": {0: batch}},
    ]:
        jitted = ol.jit(f, dynamic_shapes=shapes, device=device)
        plans = set()
        for n in (1, 7):
            parts = {"b": np.ones((n, 2)), "a": np.ones(n)}
            assert jitted(parts, 3, bias=np.ones(n)).tolist() == [6] * n
            plans.add(jitted.plan(parts, 3, bias=np.ones(n)))
        assert len(plans) == 1


def test_what_depends_on_a_length_is_refused(device):
    def run(function, *shapes):
        jitted = ol.jit(function, dynamic_shapes=[{0: batch}] * len(shapes), device=device)
        return jitted(*map(np.ones, shapes))

    for arguments, words in [
        ((lambda x: x, 41), "has 41 elements, but batch is from 1 to 40"),
        ((lambda x: x, 0), "from 1 to 40"),
        ((lambda x, y: x, 2, 3), "batch as both 2 and 3"),
        ((lambda x: x if x.shape[0] == 1 else -x, 2), "Python cannot branch"),
        ((lambda x: x if x.shape[0] % 2 else -x, 2), "Python cannot branch"),
        ((lambda x: x / len(x), 2), "needs a fixed number"),
        ((lambda x: x * np.sqrt(x.shape[0]), 2), "Dim"),
        ((lambda x: x[1:], 2), "may be empty"),
        ((lambda x: x[:3], 5), "differs from run to run"),
        ((lambda x: x.squeeze(), 2), "name them"),
        ((lambda x: x + np.ones(2), 2), "do not broadcast"),
        ((lambda x: x[2], 2), "the index 2"),
    ]:
        with pytest.raises((ol.Error, TypeError), match=words):
            run(*arguments).numpy()
    with pytest.raises(ol.InvalidArgumentError, match="no parameter"):
        ol.jit(lambda x: x, dynamic_shapes={"y": None})


WRITES = {
    "dynamic_update": lambda cache, at, new: ol.dynamic_update(cache, 2, at, new),
    "at": lambda cache, at, new: cache.at[:, :, at].set(new[:, :, 0]),
    "each_row": lambda cache, at, new: cache.at[ol.arange(2), :, ol.full(2, at)].set(new[:, :, 0]),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("capacity", [256, 32_768])
def test_decoding_touches_only_the_tokens_so_far(device, write, capacity):
    @ol.jit(donate_argnums=0)
    def step(cache, at, q):
        k, v = (WRITES[write](cache[name], at, q[:, :2] * (1 + i)) for i, name in enumerate("kv"))
        return ol.dnn.attention(q, k[:, :, : at + 1], v[:, :, : at + 1]), {"k": k, "v": v}

    cache = {name: ol.full((2, 2, capacity, 8), np.nan, np.float32, device=device) for name in "kv"}
    tokens = rng.normal(size=(2, 4, 3, 8)).astype(np.float32)
    for at in range(3):
        y, cache = step(cache, at, tokens[:, :, at : at + 1])
        k = tokens[:, :2, : at + 1]
        wanted = ol.jit(ol.dnn.attention).interpret(tokens[:, :, at : at + 1], k, 2 * k)
        assert_close(y, wanted, ulps=16, scale=4)

    # No step has a size that is the cache's own.
    steps = step.plan(cache, 3, tokens[:, :, :1]).describe()
    assert "copy" not in steps and f" {32 * capacity} elements" not in steps
    with pytest.raises(ol.InvalidDataError, match="the index"):
        step(cache, capacity, tokens[:, :, :1])[0].numpy()


def test_a_traced_end_slices_as_in_numpy_or_fails(device):
    total = ol.jit(lambda x, n: (x[1:n] * x[1:n]).mean(), device=device)
    x = np.arange(5.0)
    assert [total(x, n).item() for n in (2, 3, 5, 9)] == [1, 2.5, 7.5, 7.5]
    for n in (1, -1):
        with pytest.raises(ol.InvalidDataError, match="not from 1 to 4"):
            total(x, n).item()
    with pytest.raises(ol.UnsupportedError, match="use dynamic_slice"):
        ol.jit(lambda x, n: x[n : n + 1]).interpret(x, 1)
    with pytest.raises(ol.InvalidArgumentError, match="only the device knows"):
        ol.jit(lambda x, n: x[:n]).interpret(x, 1)


def test_a_donated_array_gives_its_memory_and_cannot_be_used(device):
    add = ol.jit(lambda a, b: (a.sum(), a + b, a * 0), donate_argnames="a")
    a, b = device.upload([1.0, 2.0]), device.upload([3.0, 4.0])
    window = a[:]
    total, added, zeros = add(a, b)
    assert (total.item(), added.tolist(), zeros.tolist()) == (3, [4, 6], [0, 0])
    assert window.tolist() == [4, 6]
    for use in (a.numpy, lambda: a + 1, lambda: b * a, lambda: a[0], lambda: add(a, b)):
        with pytest.raises(ol.InvalidArgumentError, match="was donated"):
            use()

    host = np.ones(2)
    assert add(host, b)[1].tolist() == [4, 5] and host.tolist() == [1, 1]
    for arguments in [(b, b), (device.upload([1.0, 2.0], sealed=True), b)]:
        with pytest.raises(ol.InvalidArgumentError, match="donate a copy"):
            add(*arguments)
    assert b.tolist() == [3, 4]


def test_windows_at_a_start_on_the_device(device):
    x = np.arange(12).reshape(2, 6)

    def f(x, start):
        window = ol.dynamic_slice(x, -1, start, 2)
        return window, ol.dynamic_update(x, 1, start, -window)

    for run in (f, ol.jit(f)):
        window, changed = run(device.upload(x), device.upload(np.int32(3)))
        assert_same(window, x[:, 3:5])
        assert_same(changed, x * [1, 1, 1, -1, -1, 1])
        for start in (-1, 5):
            for result in run(device.upload(x), device.upload(start)):
                with pytest.raises(ol.InvalidDataError):
                    result.numpy()
    with pytest.raises(IndexError, match="2 elements from 5"):
        f(device.upload(x), 5)
