"""A Batcher whose requests differ in length."""

import itertools

import numpy as np
import pytest
from sample_kernels import delay
from support import assert_same_bits, eventually, kill_worker

import outlive as ol

TOKENS = ol.Dim("tokens", max=40)
VARYING = {"dynamic_shapes": ({0: TOKENS},)}
EXAMPLE = np.zeros(3, np.int32)


def whole_batch(x):
    """Shows each request its whole batch, in 4 rows of 40, with -9 around it."""
    shown = ol.pad(x, ((0, 4 - x.shape[0]), (0, 40 - x.shape[1])), constant_values=-9)
    return ol.broadcast_to(shown, (x.shape[0], 4, 40))


def row(own, padded, padding):
    return [*own, *[padding] * (padded - len(own)), *[-9] * (40 - padded)]


def test_a_request_is_padded_by_its_own_length_and_spare_rows_are_padding(device):
    lengths = [1, 40, 16, 17, 33, 5, 32]
    with ol.Batcher(
        device, whole_batch, EXAMPLE, **VARYING, padding=-1, sizes=[4], delay=60
    ) as batcher:
        futures = {n: batcher.submit([n] * n) for n in lengths}
    for padded, members in {16: [1, 16, 5], 32: [17, 32], 40: [40, 33]}.items():
        rows = [row([n] * n, padded, -1) for n in [*members, 0, 0][:4]]
        assert [futures[n].result().tolist() for n in members] == [rows] * len(members)


@pytest.mark.parametrize(("padding", "spare"), [(None, [1, 2, 3]), (7, [7, 7, 7])])
def test_with_fixed_shapes_spare_rows_repeat_a_request_unless_padding_is_given(
    device, padding, spare
):
    with ol.Batcher(device, whole_batch, EXAMPLE, padding=padding, sizes=[4]) as batcher:
        assert batcher.submit([1, 2, 3]).result()[:, :3].tolist() == [[1, 2, 3], *[spare] * 3]


def test_results_are_cut_back_along_every_axis_that_varies(device):
    def function(image, words, scale):
        return {
            "image": image.transpose(0, 3, 2, 1) * scale[:, None, None, None],
            "pairs": words[:, :, None] * words[:, None, :],
            "steps": words[:, 1:] - words[:, :-1],
            "most": words.max(1),
            "as_long_as_a_bucket": ol.broadcast_to(scale[:, None], (len(scale), 6)),
        }

    height, width, count = (ol.Dim(name, max=6) for name in ("height", "width", "count"))
    examples = np.zeros((2, 2, 2), np.int32), np.zeros(2), np.int32(0)
    rng = np.random.default_rng(0)
    requests = [
        (rng.integers(99, size=(h, 2, w), dtype=np.int32), -rng.random(n), np.int32(n))
        for h, w, n in itertools.product([1, 3, 4, 6], repeat=3)
    ]
    with ol.Batcher(
        device,
        function,
        *examples,
        dynamic_shapes={"image": {0: height, -1: width}, "words": {0: count}},
        padding=(0, -99.0, None),
        buckets={height: [3], width: [3]},
        sizes=[1, 4],
    ) as batcher:
        futures = [batcher.submit(*each) for each in requests]
    for (image, words, scale), future in zip(requests, futures, strict=True):
        answer = future.result()
        assert_same_bits(answer["image"], image.T * scale)
        assert_same_bits(answer["pairs"], np.outer(words, words))
        assert_same_bits(answer["steps"], np.diff(words))
        assert answer["most"] == words.max()
        assert answer["as_long_as_a_bucket"].tolist() == [scale] * 6


def test_an_axis_of_another_length_must_be_named(device):
    def halved(x):
        return x[:, ::2], x.sum(1)

    with pytest.raises(ValueError, match="axis 0 of result 0 has 20 elements.*result_shapes"):
        ol.Batcher(device, halved, EXAMPLE, **VARYING)
    shapes = {0: (TOKENS + 1) // 2}, None
    with ol.Batcher(device, halved, EXAMPLE, **VARYING, result_shapes=shapes, sizes=[2]) as batcher:
        half, total = batcher.submit([1, 2, 3, 4, 5]).result()
        assert (half.tolist(), total) == ([1, 3, 5], 15)
        with pytest.raises(ValueError, match=r"gave int32\[2, 16\], not int32\[2, 8\]"):
            batcher.replace(lambda x: (x, x.sum(1)))
        batcher.replace(lambda x: halved(-x))
        assert batcher.submit(range(35)).result()[0].tolist() == list(range(0, -35, -2))


def test_a_request_that_does_not_fit_is_refused_at_once(device):
    shapes = {0: TOKENS}, {0: TOKENS}
    with ol.Batcher(device, ol.add, EXAMPLE, EXAMPLE, dynamic_shapes=shapes, sizes=[1]) as batcher:
        for request, words in [
            (
                ([1] * 41, [1] * 41),
                "input 0 is too long: .* 41 elements, but tokens is from 1 to 40",
            ),
            (([], []), "too short"),
            (([1, 2], [1]), "gives tokens as both 2 and 1"),
            (([1], [[1]]), r"input 1 must be i32\[tokens\], but is i32\[1, 1\]"),
        ]:
            with pytest.raises(ol.InvalidArgumentError, match=words):
                batcher.submit(*request)
        assert batcher.statistics().accepted == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"buckets": [8, 64]}, "tokens has a bucket of 64, but is from 1 to 40"),
        ({"buckets": {ol.Dim("other", max=9): [4]}}, "buckets for other"),
        ({"buckets": [8], "dynamic_shapes": None}, "buckets are for a Dim"),
        ({"padding": 0.5}, "the padding has float64"),
        ({"padding": 2**40}, "do not fit in int32"),
        ({"padding": (0, 0)}, "padding has 2 entries"),
        ({"padding": {"x": 0}}, "takes a number"),
        ({"dynamic_shapes": ({1: TOKENS},)}, "names axis 1"),
        ({"dynamic_shapes": ({0: TOKENS + 1},)}, "a number or one dynamic extent"),
        ({"result_shapes": {0: ol.Dim("other", max=40)}}, "which no input gives"),
        ({"result_shapes": {1: TOKENS}}, "names axis 1"),
        ({"result_shapes": {}}, r"gave int32\[1, 16\], not int32\[1, 40\]"),
    ],
)
def test_options_that_make_no_sense_are_refused(device, options, words):
    with pytest.raises(ol.InvalidArgumentError, match=words):
        ol.Batcher(device, lambda x: x, EXAMPLE, **VARYING | options)


def test_a_full_bucket_goes_ahead_and_the_limit_counts_all_buckets(device):
    options = {"sizes": [2], "delay": 60, "queue_limit": 3}
    with ol.Batcher(device, lambda x: x, EXAMPLE, **VARYING, **options) as batcher:
        lone = batcher.submit([1] * 40)
        pair = [batcher.submit([n] * n) for n in (2, 3)]
        assert [each.result(30).tolist() for each in pair] == [[2, 2], [3, 3, 3]]
        assert not lone.done()
        unwanted, short = batcher.submit([1] * 20), batcher.submit([4])
        assert isinstance(batcher.submit([5]).exception(0), ol.OverloadedError)
        unwanted.cancel()
        assert batcher.submit([6]).result(30).tolist() == [6]
        assert short.result().tolist() == [4]
        assert batcher.statistics().batches == 2
    assert lone.result().tolist() == [1] * 40


def test_full_buckets_do_not_starve_an_older_request(device):
    order = []

    def slow(x):
        delay(device, 0.02)
        return x

    with ol.Batcher(device, slow, EXAMPLE, **VARYING, sizes=[2], delay=0) as batcher:
        for n in [1] * 8 + [40] + [1] * 20:
            batcher.submit([1] * n).add_done_callback(lambda _, n=n: order.append(n))
    eventually(lambda: len(order) == 29)
    assert order.index(40) <= 9


def test_a_deadline_holds_in_every_bucket(device):
    with ol.Batcher(device, lambda x: x, EXAMPLE, **VARYING, delay=60, deadline=0.01) as batcher:
        for future in [batcher.submit([1] * n) for n in (1, 20, 40)]:
            assert isinstance(future.exception(30), ol.DeadlineExceededError)
        assert batcher.statistics().batches == 0


def test_only_the_request_with_a_bad_index_fails(fresh):
    table = fresh.upload(np.arange(50) * 2, sealed=True)
    with ol.Batcher(
        fresh, lambda x: table[x], EXAMPLE, **VARYING, sizes=[1, 4], delay=60
    ) as batcher:
        futures = [batcher.submit(x) for x in ([1], [2] * 20, [3, 1000, 3], [4, 5])]
    assert futures.pop(2).exception() is not None
    assert [each.result().tolist() for each in futures] == [[2], [4] * 20, [8, 10]]


def test_an_imported_model_gives_the_same_bits_alone_and_among_others_through_a_kill(fresh):
    import torch
    from architectures import small

    module, inputs = small("bert")
    axes = {0: ol.Dim("batch", max=4), 1: TOKENS}
    model = ol.from_torch(
        module,
        tuple(inputs.values()),
        dynamic_shapes=(axes, axes),
        device=fresh,
        numerics="exact",
    )
    rng = np.random.default_rng(0)
    requests = [
        (rng.integers(3, 99, n), np.ones(n, np.int64))
        for n in [1, 16, 17, 40, *rng.integers(1, 41, 20)]
    ]
    options = {"dynamic_shapes": ({0: TOKENS}, {0: TOKENS}), "sizes": [1, 2, 4], "delay": 0.01}
    with ol.Batcher(fresh, model, *requests[0], **options) as batcher:
        alone = [batcher.submit(*each).result() for each in requests]
        futures = [batcher.submit(*each) for each in requests]
        kill_worker(fresh)
        futures += [batcher.submit(*each) for each in requests]
        together = [each.result() for each in futures]
        assert batcher.statistics().batches < 2 * len(requests)
    for one, other in zip(alone * 2, together, strict=True):
        assert_same_bits(other.last_hidden_state, one.last_hidden_state)
        assert_same_bits(other.pooler_output, one.pooler_output)
    for (ids, _), answer in zip(requests, alone, strict=True):
        unpadded = module(torch.tensor(ids)[None]).last_hidden_state[0].detach()
        np.testing.assert_allclose(answer.last_hidden_state, unpadded, rtol=1e-4, atol=1e-5)
