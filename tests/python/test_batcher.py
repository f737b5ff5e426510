import asyncio

import numpy as np
import pytest
from support import kill_worker

import outlive as ol


def model(device, factor):
    w = device.upload(np.eye(2, dtype=np.float32) * factor, sealed=True)
    return lambda x, bias: {"y": x @ w + bias[:, None]}


EXAMPLES = np.zeros(2, np.float32), np.float32(0)


def test_requests_are_batched_and_outlive_a_kill(fresh):
    with ol.Batcher(fresh, model(fresh, 2), *EXAMPLES, sizes=[1, 8], delay=0.01) as batcher:

        async def serve():
            futures = [batcher.submit([n, 1], 0.5) for n in range(40)]
            kill_worker(fresh)
            return await asyncio.gather(*futures)

        answers = asyncio.run(serve())
        assert [each["y"].tolist() for each in answers] == [[2 * n + 0.5, 2.5] for n in range(40)]
        assert batcher.statistics().accepted == 40 > batcher.statistics().batches
        batcher.replace(model(fresh, 3))
        last = batcher.submit([1, 1], 0)
    assert last.done() and last.result()["y"].tolist() == [3, 3]
    with pytest.raises(ol.ClosedError):
        batcher.submit([1, 1], 0)


def test_overload_is_refused_at_once(device):
    with ol.Batcher(
        device, model(device, 1), *EXAMPLES, sizes=[4], delay=60, queue_limit=2
    ) as batcher:
        futures = [batcher.submit([1, 1], 0) for _ in range(3)]
        assert isinstance(futures[2].exception(0), ol.OverloadedError)
    assert futures[0].result()["y"].tolist() == [1, 1]


def test_mistakes_are_named(device):
    with ol.Batcher(device, lambda x: x + 1, np.int8([0]), sizes=[1, 2]) as batcher:
        for words, request in [("1 arguments", ()), ("float64", ([0.5],)), ("fit", ([300],))]:
            with pytest.raises(ValueError, match=words):
                batcher.submit(*request)
        with pytest.raises(ValueError, match=r"\[2\]"):
            batcher.submit([1, 2])
        with pytest.raises(ValueError, match="a batch of 1 gave float64"):
            batcher.replace(lambda x: x / 2)
        with pytest.raises(ZeroDivisionError):
            batcher.replace(lambda x: 1 / 0)
        assert batcher.submit([1]).result().tolist() == [2]
    with pytest.raises(ValueError, match="first axis"):
        ol.Batcher(device, ol.sum, np.ones(2))
