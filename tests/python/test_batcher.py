import asyncio

import numpy as np
import pytest
from sample_kernels import delay, store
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


def test_draws_go_on_after_a_fault_and_never_repeat(fresh, device):
    def draws(on, disturb):
        rng = ol.random.default_rng(5, device=on)

        def noisy(x):
            return x + rng.random(x.shape)

        with (
            ol.Batcher(on, noisy, 0.0, sizes=[1, 2]) as first,
            ol.Batcher(on, noisy, 0.0, sizes=[1]) as second,
        ):
            found = []
            for turn in range(4):
                if turn == 2:
                    disturb()
                    second.replace(noisy)
                found += [x.submit(0).result().item() for x in (first, second)]
                found.append(rng.random().item())
        return found

    disturbed = draws(fresh, lambda: store(fresh, None).exception())
    assert fresh.health().generation == 1 and len(set(disturbed)) == 12
    assert disturbed == draws(device, lambda: None)


def test_one_that_could_not_outlive_a_fault_is_refused(device):
    ordinary = device.upload([2.0])

    def counting(x):
        ordinary[...] += 1
        return x

    for function in [lambda x: x * ordinary, counting]:
        with pytest.raises(ol.InvalidArgumentError, match="weights as sealed"):
            ol.Batcher(device, function, 0.0)


def test_one_that_joins_many_rows_is_not_mistaken_for_such(device):
    def with_alpha(pixels):
        return ol.concatenate([pixels, pixels[..., :1]], -1)

    image = np.ones((300, 300, 3), np.float32)
    with ol.Batcher(device, with_alpha, image, sizes=[1]) as batcher:
        assert batcher.submit(image).result().sum() == 300 * 300 * 4


@pytest.mark.parametrize("started", [True, False])
def test_a_request_that_asyncio_cancels_never_runs(device, started):
    async def give_up(future):
        task = asyncio.ensure_future(future)
        if started:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with ol.Batcher(device, lambda x: x, 0.0, sizes=[8], delay=600) as batcher:
        cancelled, timed_out, shielded = (batcher.submit(n) for n in range(3))

        async def main():
            await give_up(cancelled)
            await give_up(asyncio.shield(shielded))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(timed_out, 0.001 * started)
            rest = await asyncio.gather(shielded, *(batcher.submit(n) for n in range(5)))
            return [each.item() for each in rest]

        assert asyncio.run(main()) == [2, 0, 1, 2, 3, 4]
        assert all(isinstance(x.exception(0), ol.CancelledError) for x in (cancelled, timed_out))
        assert batcher.statistics().padding == 2


def test_a_job_that_asyncio_cancels_is_withdrawn(fresh):
    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(store(fresh, None), 0.001)

    store(fresh, fresh.alloc(1)).result()  # It is compiled before the device is busy.
    with fresh.job(exclusive=True) as busy:
        delay(fresh, 1)
    asyncio.run(main())
    fresh.synchronize().result()
    assert busy.exception() is None and fresh.health().generation == 0


def test_a_deadline_counts_from_the_submit(device):
    with ol.Batcher(device, lambda x: x, 0.0, sizes=[2], delay=600, deadline=0.01) as batcher:
        assert isinstance(batcher.submit(1).exception(60), ol.DeadlineExceededError)
        assert batcher.statistics().batches == 0
