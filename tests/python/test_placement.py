import collections

import pytest
import sample_kernels
from support import eventually, kill_worker

import outlive as ol


@pytest.fixture
def three(open_device):
    return [open_device(spares=0, max_restarts=0, memory_limit=size << 24) for size in (1, 2, 3)]


def test_each_policy_and_the_hints(three):
    turns = ol.DevicePool(three, "round_robin")
    assert [turns.pick().index for _ in range(4)] == [0, 1, 2, 0]
    assert turns.pick(free_memory=40 << 20).device is three[2]
    with pytest.raises(ol.UnavailableError, match="compute capability"):
        turns.pick(compute_capability=(99, 0))

    held = three[0].alloc(1000)
    fullest = ol.DevicePool(three, lambda all, key: max(all, key=lambda each: each.load.in_use))
    assert fullest.pick().device is held.device
    assert ol.DevicePool(three, lambda all, key: all[int(key)]).pick("1").index == 1

    eventually(lambda: three[0].load().queue_depth == 0)
    busy = sample_kernels.delay(three[1], 1)
    chosen = {pool.pick().index for pool in [ol.DevicePool(three)] for _ in range(6)}
    assert chosen == {0, 2} or busy.done()


def test_only_the_keys_of_a_failed_device_move(three):
    pool, keys = ol.DevicePool(three, "by_key"), [f"usér {n}" for n in range(300)]
    before = [pool.pick(key).index for key in keys]
    assert min(collections.Counter(before)[index] for index in range(3)) > 70
    assert [pool.pick(key.encode()).index for key in keys] == before
    kill_worker(three[1])
    assert [pool.pick(key).index == home for key, home in zip(keys, before, strict=True)] == [
        home != 1 for home in before
    ]


def test_mistakes_are_refused_by_name(device):
    for call, message in [
        (lambda: ol.DevicePool([]), "one Device or more"),
        (lambda: ol.DevicePool(["cpu"]), "one Device or more"),
        (lambda: ol.DevicePool([device], "random"), "must be one of 'least_loaded'"),
        (lambda: ol.DevicePool([device]).pick(7), "text or bytes"),
        (lambda: ol.DevicePool([device], lambda all, key: 0).pick(), "return a candidate"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=message):
            call()
    with pytest.raises(ZeroDivisionError):
        ol.DevicePool([device], lambda all, key: 1 / 0).pick()
