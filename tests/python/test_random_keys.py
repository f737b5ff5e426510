"""Functions of a key: their laws, their independence, and their bits."""

import itertools

import numpy as np
import pytest
import scipy.special
import scipy.stats as laws
from support import assert_same

import outlive as ol
from outlive.random import categorical, fold_in, next_key, permutation, split

LOGITS = np.float32([[0, 1, -np.inf, 2, -1], [100, 100, 100, 101, -np.inf]])


def host_key(seed, position=0):
    return np.array([seed, position], np.uint64).view(np.int64)


def assert_uniform(counts):
    assert laws.chisquare(np.ravel(counts)).pvalue > 1e-4


def keys_and_classes(key, step):
    first, second = split(key)
    return split(first, (2, 3)), fold_in(second, step), categorical(first, LOGITS, shape=(50, 2))


def permutations(key, step):
    return permutation(fold_in(key, step), 20), permutation(key, np.arange(12.0).reshape(3, 4), 1)


@pytest.mark.parametrize("function", [keys_and_classes, permutations])
def test_the_bits_are_the_same_at_once_in_a_plan_and_in_the_interpreter(device, function):
    jitted = ol.jit(function)
    for key, step in [(host_key(0), 0), (host_key(2**64 - 1, 2**64 - 3), -5), (host_key(7, 1), 9)]:
        expected, own = jitted.interpret(key, step), device.upload(key, sealed=True)
        for results in (function(own, step), jitted(own, step)):
            for pair in zip(results, expected, strict=True):
                assert_same(*pair)


def philox_word(seed, index):
    """From the paper's definition, in Python's integers."""
    mask, counter = 2**32 - 1, index % 2**64 // 4
    block, low, high = [counter & mask, counter >> 32, 0, 0], seed & mask, seed >> 32
    for _ in range(10):
        a, b = 0xD2511F53 * block[0], 0xCD9E8D57 * block[2]
        block = [b >> 32 ^ block[1] ^ low, b & mask, a >> 32 ^ block[3] ^ high, a & mask]
        low, high = low + 0x9E3779B9 & mask, high + 0xBB67AE85 & mask
    return block[index % 4]


def test_new_keys_are_drawn_from_philox(device):
    def pair(seed, at):
        digits = [philox_word(seed, at + i) >> 8 << 24 * (i % 3) for i in range(6)]
        return sum(digits[:3]) % 2**64, sum(digits[3:]) % 2**64

    key = ol.random.key(42, device=device)
    seed, at = pair(42, 2**62)
    assert_same(split(key, 3), [host_key(*pair(seed, at + 6 * i)) for i in range(3)])
    seed, at = pair(42, -(2**62))
    for data in (0, 5, 2**64 - 1):
        assert_same(fold_in(key, data), host_key(*pair(seed ^ data, at)))


def test_related_keys_share_no_children(device):
    root = ol.random.key(0, device=device)
    parents = [root, ol.random.key(1, device=device), next_key(root, 3), *split(root, 3)]
    parents += [fold_in(root, n) for n in range(3)]
    children = [split(each, 100) for each in parents]
    children += [fold_in(each, n)[None] for each in parents for n in (0, 1, 2, 2**61, -1)]
    seeds = ol.concatenate(children)[:, 0].tolist()
    assert len(set(seeds)) == len(seeds)


def test_every_bit_of_a_new_key_is_fair(device):
    bits = np.unpackbits(split(ol.random.key(1, device=device), 4096).numpy().view(np.uint8), 1)
    signs = np.column_stack([np.ones(4096), bits * 2.0 - 1])
    scores = (signs.T @ signs / 64)[np.triu_indices(129, 1)]  # Of each bit and of each pair.
    assert abs(scores).max() < 5


def test_the_draws_of_related_keys_are_independent():
    def draws(key):
        keys = [key, *split(key, 3), *(fold_in(key, n) for n in range(3)), split(split(key)[0])[0]]
        return [ol.random.uniform(each, 4096) for each in keys]

    for a, b in itertools.combinations(ol.jit(draws).interpret(host_key(0)), 2):
        assert_uniform(np.histogram2d(a, b, 8, [(0, 1)] * 2)[0])


def test_categorical_follows_the_softmax(device):
    key, rng = ol.random.key(3, device=device), ol.random.default_rng(3, device=device)
    for draws in (categorical(key, LOGITS.T, 0, (20_000, 2)), rng.categorical(LOGITS, (20_000, 2))):
        assert draws.dtype == ol.int64
        for column, logits in zip(draws.numpy().T, LOGITS.astype(float), strict=True):
            counts, possible = np.bincount(column, minlength=5), logits > -np.inf
            expected = scipy.special.softmax(logits)[possible] * 20_000
            assert laws.chisquare(counts[possible], expected).pvalue > 1e-4
        assert abs(np.corrcoef(draws.numpy().T)[0, 1]) < 0.03
    assert categorical(key, LOGITS).shape == (2,) and categorical(key, LOGITS[:0]).shape == (0,)
    assert categorical(key, [0, np.inf, 0]).item() == 1


def test_every_permutation_is_as_likely(device):
    key, rng = ol.random.key(4, device=device), ol.random.default_rng(4, device=device)
    for order in (permutation(key, 12_000).numpy(), rng.permutation(12_000).numpy()):
        assert_same(np.sort(order), np.arange(12_000))
        patterns = np.unique(order.reshape(-1, 4).argsort(), axis=0, return_counts=True)[1]
        assert len(patterns) == 24
        assert_uniform(patterns)
        assert_uniform(np.histogram2d(order, np.arange(12_000), 6)[0])
    rows = np.arange(12).reshape(6, 2)
    assert_same(permutation(key, rows), rows[permutation(key, 6).numpy()])
    assert sorted(rng.permutation(rows.T, axis=1).T.tolist()) == rows.tolist()
    assert permutation(key, 0).shape == (0,)


def test_vmap_over_keys_draws_as_a_loop_does(device):
    keys = split(ol.random.key(5, device=device), 3)
    for function in (keys_and_classes, permutations):
        mapped = ol.jit(ol.vmap(function)).interpret(keys.numpy(), np.arange(3))
        for step, key in enumerate(keys):
            for found, expected in zip(mapped, function(key, step), strict=True):
                assert_same(found[step], expected)
