"""Composed operations, as plans and as StableHLO, beside the interpreter."""

import jax
import numpy as np
import pytest
from jax.extend import backend as xla
from support import assert_close, assert_same, values

import outlive as ol
from outlive import nn

X = values(1, (3, 4), np.float32)
WORDS = np.array([0, 1, 2**63, 2**64 - 1, 12345678901234567890], np.uint64)


def rearranged(x):
    padded = [ol.pad(x, 2, mode=mode) for mode in ("reflect", "edge")]
    return ol.triu(x, k=1), ol.tile(x, (2, 2)), ol.repeat(x, 2, axis=1), *padded


def counted(x, classes):
    def weighted(weights):
        return (ol.histogram(x, 3, (-1, 1), weights=weights)[0] * ol.linspace(1, 2, 3)).sum()

    loss = nn.cross_entropy(x, classes, weight=abs(x[0]))
    return ol.one_hot(classes, 4), *ol.value_and_grad(weighted)(x), loss


def at_edges(zeros, wide):
    return ol.grad(ol.linalg.norm)(zeros), wide.std()


def unsigned(x):
    other = x[::-1]
    return x & other, x | other, x ^ other, ~x, x >> 3, x // 7, x % 7, x < other, x.sum(), x.max()


def looped(x):
    return ol.while_loop(lambda y: abs(y).max() < 100, lambda y: y * 3, x)


def attending(**options):
    def with_gradients(q, k, v, places):
        result, pull = ol.vjp(lambda *each: ol.dnn.attention(*each, **options, **places), q, k, v)
        return result, *pull(q)

    return with_gradients


def heads(queries, keys, **places):
    arrays = [values(i, shape, np.float32) for i, shape in enumerate((queries, keys, keys))]
    return *arrays, {name: np.array(each, np.int32) for name, each in places.items()}


CASES = {
    "rearranged": (rearranged, X),
    "counted": (counted, X, np.array([3, 0, 2])),
    "at_edges": (at_edges, np.zeros(2, np.float32), np.float16([-600, 600, -600, 600])),
    "unsigned": (unsigned, WORDS),
    "looped": (looped, X),
    "lengths_and_window": (
        attending(causal=True, corner="bottom_right", window=2),
        *heads((2, 2, 3, 4), (2, 1, 5, 4), query_lengths=[3, 2], key_lengths=[5, 3]),
    ),
    "packed": (
        attending(causal=True),
        *heads((2, 5, 4), (1, 5, 4), query_starts=[0, 2, 5], key_starts=[0, 2, 5]),
    ),
    "paged": (
        attending(),
        *heads((2, 2, 1, 4), (4, 1, 2, 4), key_lengths=[3, 1], pages=[[2, 0], [3, 1]]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_plan_gives_the_interpreters_bits(device, name):
    function, *hosts = CASES[name]
    jitted = ol.jit(function, numerics="exact")
    results = jitted(*ol.tree_map(device.upload, hosts)), jitted.interpret(*hosts)
    for ours, expected in zip(*map(ol.tree_leaves, results), strict=True):
        assert_same(ours, expected)


@pytest.mark.parametrize("name", CASES)
def test_xla_gives_the_interpreters_results(name):
    function, *hosts = CASES[name]
    jitted, cpu = ol.jit(function), xla.get_backend("cpu")
    first = cpu.local_devices()[0]
    with jax.enable_x64():
        program = cpu.compile_and_load(jitted.stablehlo(*hosts), [first])
        found = program.execute([jax.device_put(x, first) for x in ol.tree_leaves(hosts)])
    for theirs, expected in zip(found, ol.tree_leaves(jitted.interpret(*hosts)), strict=True):
        assert_close(np.asarray(theirs), expected, 16, scale=4)


def test_the_edges_have_the_values_that_the_manual_promises():
    function, *hosts = CASES["at_edges"]
    gradient, deviation = ol.jit(function).interpret(*hosts)
    assert (gradient.tolist(), deviation) == ([0, 0], 600)


def test_each_weight_of_a_histogram_gets_the_gradient_of_its_bin():
    function, *hosts = CASES["counted"]
    factors = np.array([0, 1, 1.5, 2, 0], np.float32)[np.digitize(X, np.linspace(-1, 1, 4))]
    assert_same(ol.jit(function).interpret(*hosts)[2], factors)
