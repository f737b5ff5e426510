import concurrent.futures
import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    INTEGERS,
    NUMPYS,
    ROOT,
    assert_close,
    assert_same,
    eventually,
    kill_worker,
    output_of,
    samples,
    shapes,
    start_script,
    values,
)

import outlive as ol
from outlive import nn

TWO_RANKS = [ROOT / "tests/two-ranks"]


@contextlib.contextmanager
def opened(backend, count=2):
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("OUTLIVE_RANKS_SHARE_GPU", "1")
        yield ol.World.of(stack.enter_context(ol.Device(backend, spares=0)) for _ in range(count))


@pytest.fixture(scope="module")
def ranks(backend):
    """For tests that end no epoch."""
    with opened(backend, 3 if backend == "cpu" else 2) as worlds:
        yield worlds


@pytest.fixture
def pair(backend):
    with opened(backend) as worlds:
        yield worlds


def on_each(worlds, body):
    with concurrent.futures.ThreadPoolExecutor(len(worlds)) as threads:
        return list(threads.map(body, worlds))


def one_for_each(data, ranks, dtypes, rows=None):
    shape = data.draw(shapes)
    alike = samples([data.draw(st.sampled_from(dtypes))], shape if rows is None else (rows, *shape))
    drawn = [data.draw(alike) for _ in ranks]
    arrays = [each.on(world.device) for each, world in zip(drawn, ranks, strict=True)]
    return arrays, np.stack([each.host for each in drawn])


@given(st.data(), st.sampled_from(["sum", "product", "max", "min", "average"]))
def test_reductions_are_numpys(ranks, data, reduction):
    dtypes = FLOATS if reduction == "average" else FLOATS + INTEGERS
    arrays, hosts = one_for_each(data, ranks, dtypes, rows=2 * len(ranks))
    function = {"product": np.prod, "average": np.mean}.get(reduction) or getattr(np, reduction)
    expected = function(hosts, axis=0).astype(hosts.dtype)

    def body(world):
        x = arrays[world.rank]
        whole, rooted = world.all_reduce(x, reduction), world.reduce(x, reduction, root=1)
        part = world.reduce_scatter(x, reduction)
        assert_close(whole, expected, scale=10)
        assert_close(part, np.split(expected, world.size)[world.rank], scale=10)
        assert (rooted is None) == (world.rank != 1)
        if rooted is not None:
            assert_close(rooted, expected, scale=10)
        assert_same(x, hosts[world.rank])
        return whole.numpy().tobytes()

    assert len(set(on_each(ranks, body))) == 1


@given(st.data())
def test_copies_reach_the_right_ranks(ranks, data):
    arrays, hosts = one_for_each(data, ranks, NUMPYS)

    def body(world):
        x, rank, size = arrays[world.rank], world.rank, world.size
        assert_same(world.broadcast(x, root=1), hosts[1])
        assert_same(world.all_gather(x), hosts)
        ring = world.send_receive(x, to=(rank + 1) % size, source=(rank - 1) % size)
        assert_same(ring, hosts[rank - 1])
        if rank == 0:
            world.send(x, 1).result()
        elif rank == 1:
            assert_same(world.receive(x.shape, x.dtype, 0), hosts[0])
        assert_same(x, hosts[rank])

    on_each(ranks, body)


def test_all_to_all_takes_equal_and_unequal_parts(ranks):
    def body(world):
        rank, peers = world.rank, range(world.size)
        equal = world.all_to_all([[rank, peer] for peer in peers])
        assert equal.tolist() == [[peer, rank] for peer in peers]
        rows = np.int32([[rank, peer] for peer in peers for _ in range(peer)])
        unequal = world.all_to_all(rows, list(peers), [rank] * world.size)
        assert unequal.tolist() == [[peer, rank] for peer in peers for _ in range(rank)]

    on_each(ranks, body)


def test_collectives_join_jobs_and_graphs(ranks):
    def body(world):
        x = world.device.upload([1.0])
        with world.device.record() as graph:
            x[...] = world.all_reduce(x)
        with world.device.job() as job:
            graph.launch()
            graph.launch()
            gathered = world.all_gather(x).download()
        assert not job.replayable and gathered.result().tolist() == [[world.size**2]] * world.size

    on_each(ranks, body)


def test_mistakes_are_refused_by_name(ranks):
    world, odd = ranks[0], np.zeros(7)
    for call, message in [
        (lambda: world.all_reduce(odd, "mean"), "'mean', and must be one of 'sum'"),
        (lambda: world.broadcast(odd, root=9), "root is 9"),
        (lambda: world.reduce_scatter(odd), "cannot share the rows"),
        (lambda: world.all_to_all(1.0), "cannot share the rows"),
        (lambda: world.all_to_all(odd, [7, 0, 0]), "both lists"),
        (lambda: world.all_to_all(odd, [7], [7]), "not divided"),
        (lambda: world.all_gather(ranks[1].device.upload(odd)), "two Devices"),
        (lambda: ol.World.of([world.device, world.device]), "each opened"),
        (lambda: ol.World.of([]), "from 1 to"),
        (lambda: nn.Trainer(loss, nn.Sgd(), device=ranks[1].device, world=world), "its World"),
        (lambda: nn.Trainer(lambda: loss(7), nn.Sgd(), world=world), "cannot share a batch of 7"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=message):
            call()
    with pytest.raises(ol.UnsupportedError, match="cannot be traced"):
        ol.jit(world.all_reduce)(world.device.upload(odd))
    assert world.failure() is None


def test_a_lost_worker_ends_the_epoch_until_all_rebuild(pair):
    first, second = pair
    kept = first.device.upload([1.0])
    waiting = first.all_reduce(kept)
    kill_worker(second.device)
    with pytest.raises(ol.AbortedError):
        waiting.numpy()
    eventually(first.failure)
    assert isinstance(first.failure(), ol.AbortedError)
    assert on_each(pair, lambda world: world.gather(world.rank + 5).result()) == [[5, 6]] * 2

    on_each(pair, lambda world: world.rebuild().result())
    sums = first.all_reduce(kept), second.all_reduce([2.0])
    assert [each.item() for each in sums] == [3, 3] and first.epoch == second.epoch == 2

    second.abort("enough")
    assert "enough" in str(second.failure())
    second.device.close()
    with pytest.raises(ol.ClosedError):
        second.all_reduce([1.0])
    with pytest.raises(ol.UnavailableError, match="rank 1 has left"):
        first.rebuild().result()


POINTS = values(1, (256, 2), np.float32)


def loss(size=32):
    x, labels = nn.draw_batch(POINTS, (POINTS[:, 0] > 0).astype(np.int32), size=size)
    return nn.cross_entropy(nn.Linear("out", 2, 2)(x), labels)


def trainer(**place):
    return nn.Trainer(loss, nn.Sgd(0.1, max_norm=1), numerics="exact", snapshot_interval=8, **place)


def test_ranks_learn_what_one_would_and_outlive_a_kill(pair):
    def train(world, kill_at=None):
        own = trainer(world=world)
        losses = own.run(
            40, lambda step, _: (step, world.rank) == kill_at and kill_worker(own.device)
        )
        return losses, own.parameters(), own.restarts

    calm, other = on_each(pair, train)
    ol.tree_map(assert_same, calm, other)
    assert_close(calm[0].astype(np.float32), np.float32(trainer(device=pair[0].device).run(40)), 64)
    for killed in on_each(pair, lambda world: train(world, (20, 1))):
        ol.tree_map(assert_same, killed, (*calm[:2], 1))

    trainers = on_each(pair, lambda world: trainer(world=world))
    pair[0].close()
    with pytest.raises(ol.ClosedError, match="World"):
        trainers[0].run(1)


def test_ranks_take_their_own_batches_and_none_waits_for_one_that_failed(pair, tmp_path):
    def fit(x):
        return (nn.Linear("out", 2, 2)(x) ** 2).mean()

    def train(world):
        own = nn.Trainer(fit, nn.Sgd(0.1), world=world, bucket_bytes=1)
        share = [POINTS[world.rank :: 2]]
        refusal = ol.AbortedError if world.rank else ol.InvalidArgumentError
        with pytest.raises(refusal):
            own.run(1, batches=share if world.rank else [])
        with pytest.raises(refusal):
            own.run(1, batches=share, checkpoint=tmp_path / "missing" / "run.safetensors")
        return own.run(
            6,
            lambda step, _: (step, world.rank) == (3, 1) and kill_worker(own.device),
            batches=share,
        )

    alone = nn.Trainer(fit, nn.Sgd(0.1), device=pair[0].device).run(6, batches=[POINTS])
    for losses in on_each(pair, train):
        assert_close(np.float32(losses), np.float32(alone), 64)


def test_ranks_may_use_their_parameters_in_different_orders(pair):
    def train(world, bucket_bytes):
        def fit():
            x = ol.asarray(POINTS[:4])
            for name in ("a", "b")[:: 1 if world.rank else -1]:
                x = nn.Linear(name, 2, 2)(x)
            return (x**2).mean()

        return nn.Trainer(fit, nn.Sgd(0.1), world=world, bucket_bytes=bucket_bytes).run(4).tolist()

    found = on_each(pair, lambda world: train(world, 1))
    assert found == on_each(pair, lambda world: train(world, 1 << 20))


def test_processes_meet_under_mpirun_and_leave_in_any_order(backend):
    script = """
        world = ol.World.join(ol.Device(sys.argv[1], spares=0))
        assert ol.World.this_process() == (world.rank, 2, world.rank)
        if world.rank == 0:
            world.send([7], 1)  # It exits with that in flight.
        else:
            print(world.receive(1, np.int64, 0).item())
    """
    assert output_of(start_script(script, backend, launcher=TWO_RANKS), quiet=False) == "7\n"
