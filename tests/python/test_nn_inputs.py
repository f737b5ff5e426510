"""What a Model and a Trainer read: their data, and the parameters that they are given."""

import itertools

import numpy as np
import pytest
from support import assert_same, kill_worker, values
from test_world import on_each, opened

import outlive as ol
from outlive import nn

ROWS = values(1, (40, 2), np.float32)
LINE = nn.Linear("line", 2, 1)
NORMED = nn.Sequential(nn.BatchNorm("norm", 2), nn.Dropout("drop", 0.25), LINE)


def weight():
    return nn.parameter("w", (), nn.constant(0))


def descending(slope, device, **options):
    """Each step takes the sum of `slope` off w, and its loss is w times that sum."""
    return nn.Trainer(lambda: weight() * ol.sum(slope), nn.Sgd(1), device=device, **options)


def late_change():
    """One buffer, of which each batch changes only the last element."""
    buffer = ROWS.copy()
    while True:
        buffer[-1, -1] += 1
        yield buffer


LOADERS = {
    "batches": lambda device: iter(np.split(ROWS, 4)),
    "one batch": lambda device: iter([ROWS]),
    "one buffer": lambda device: late_change(),
    "arrays": lambda device: iter([device.upload(each) for each in np.split(ROWS, 4)]),
    "uploads": lambda device: iter(list(device.upload(ROWS.reshape(4, 10, 2)))),
    "numbers": lambda device: (ol.ones((1, 2)) * n for n in itertools.count(1)),
    "slices": lambda device: (ol.asarray(ROWS)[n : n + 2] for n in itertools.count()),
}


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("by_model", [False, True])
def test_a_loss_that_takes_from_a_loader_is_refused(device, kind, by_model):
    loader = LOADERS[kind](device)

    def loss():
        return LINE(next(loader)).sum()

    with pytest.raises(ValueError, match="a second trace.*batches=loader.*draw_batch"):
        if by_model:
            nn.Model(loss, optimizer=nn.Sgd(), device=device)()
        else:
            nn.Trainer(loss, nn.Sgd(), device=device)


def test_a_rate_that_counts_in_python_is_refused(device):
    rates = itertools.count(1)
    with pytest.raises(ValueError, match="a second trace had other numbers"):
        nn.Trainer(weight, nn.Sgd(lambda _: 1 / next(rates)), device=device)


def test_a_loss_may_make_equal_data_at_each_trace(device):
    views = iter([device.upload(np.float32([1, 2])) for _ in range(2)])
    trainer = nn.Trainer(lambda: weight() * ol.sum(next(views)), nn.Sgd(1), device=device)
    assert trainer.run(2).tolist() == [0, -9]


def test_each_run_reads_an_array_that_was_written(device):
    whole = device.upload(np.float32([1, 9, 0]))
    trainer = descending(whole[::2], device)
    trainer.run(2)
    whole[2] = 9
    assert trainer.run(2).tolist() == [-20, -120]
    with device.record() as doubling:
        whole *= 2
    doubling.launch()
    trainer.run(1)
    assert trainer.parameters() == {"optimizer.step": 5, "w": -42}


def test_a_replay_gives_each_step_the_elements_that_it_had(fresh):
    slope = fresh.upload(np.float32([1, 0]))
    trainer = descending(slope, fresh)
    trainer.run(3)
    slope[0] = 10
    trainer.run(2)
    slope.synchronize().result()
    assert (slope + 1).tolist() == [11, 1]
    kill_worker(fresh)  # `slope` is stale from here on, but was not written since it was copied.
    trainer.run(1)
    assert (trainer.parameters()["w"], trainer.restarts) == (-33, 1)


def test_a_write_that_a_fault_has_lost_is_an_error_until_it_is_made_again(fresh):
    slope = fresh.upload(np.float32([1, 0]))
    trainer = descending(slope, fresh)
    trainer.run(3)
    slope[0] = 10
    slope.synchronize().result()
    kill_worker(fresh)
    with pytest.raises(ol.StaleBufferError):
        trainer.run(1)
    slope[...] = np.float32([10, 0])
    trainer.run(1)
    assert (trainer.parameters()["w"], trainer.steps) == (-13, 4)


def test_what_the_observer_writes_counts_from_the_next_step(device):
    slope, heard = device.upload(np.float32([1, 0])), []

    def observer(step, _):
        heard.append(step)
        if step in (2, 3):
            slope[0] = 10 ** (step - 1)

    trainer = descending(slope, device)
    assert trainer.run(6, observer).tolist() == [0, -1, -2, -30, -1300, -11300]
    assert heard == list(range(6)) and trainer.parameters()["w"] == -213


def test_a_loss_reaches_sealed_and_shared_arrays_and_those_of_other_devices(device):
    assert descending(device.upload(np.float32([1, 2]), sealed=True), device).run(2)[1] == -9
    with ol.Device("cpu", spares=0) as other:
        for slope in other.upload(np.float32([1, 2])), device.alloc(2, shareable=True):
            trainer = descending(slope, device)
            slope[...] = 2
            assert trainer.run(2)[1] == -16


def test_a_write_through_dlpack_is_read_too():
    with ol.Device("cpu", spares=0) as cpu:
        slope = cpu.upload(np.float32([1, 0]))
        trainer = descending(slope, cpu)
        np.from_dlpack(slope, copy=False)[0] = 3
        assert trainer.run(2)[1] == -9


def test_evaluate_reads_an_array_that_was_written(fresh):
    trainer, x = descending(fresh.upload(np.float32([1, 0])), fresh), fresh.upload(np.float32(1))

    def shifted():
        return weight() + x

    assert trainer.evaluate(shifted) == 1
    x += 4
    assert trainer.evaluate(shifted) == 5
    kill_worker(fresh)
    assert trainer.evaluate(shifted) == 5


def normed_loss():
    return NORMED(*nn.draw_batch(ROWS, size=8)).sum()


@pytest.fixture(scope="module")
def checkpoint(device):
    trainer = nn.Trainer(normed_loss, nn.Adam(0.1), device=device)
    trainer.run(3)
    return trainer.parameters()


def without(parameters, *endings):
    return {name: each for name, each in parameters.items() if not name.endswith(endings)}


def test_a_misspelled_state_is_listed_beside_the_missing_one(device, checkpoint):
    given = without(checkpoint, "running_var") | {"norm.running_variance": np.ones(2)}
    with pytest.raises(ValueError, match=r'running_var" is missing.*running_variance".*`fresh`'):
        nn.Model(NORMED, given, device=device)(ROWS)
    with pytest.raises(ValueError, match=r'running_var" is missing.*running_variance'):
        nn.Trainer(normed_loss, nn.Adam(0.1), given, device=device)


@pytest.mark.parametrize(
    "lacking, named",
    [
        ((".mean", ".square"), "optimizer.line.bias.mean, optimizer.line.bias.square"),
        (("step",), "optimizer.step"),
        (("batch.key",), "batch.key"),
        (("running_mean", "running_var"), "norm.running_mean, norm.running_var"),
    ],
)
def test_training_does_not_resume_from_a_part_of_a_checkpoint(device, checkpoint, lacking, named):
    with pytest.raises(ValueError, match=named):
        nn.Trainer(normed_loss, nn.Adam(0.1), without(checkpoint, *lacking), device=device)


def test_weights_alone_and_parts_that_are_asked_for_start_afresh(device, checkpoint):
    def start(given, **options):
        return nn.Trainer(normed_loss, nn.Adam(0.1), given, device=device, **options).parameters()

    initial = start(None)
    weights = {name: x for name, x in checkpoint.items() if name.startswith(("norm.", "line."))}
    ol.tree_map(assert_same, start(weights | {"unused": [1]}), initial | weights)

    given = without(checkpoint, ".square", "drop.key") | {"line.weight": np.ones((7, 2))}
    kept = {name: x for name, x in given.items() if name.startswith(("norm.", "batch."))}
    ol.tree_map(assert_same, start(given, fresh=["line", "optimizer"]), initial | kept)
    with pytest.raises(ValueError, match='"lin", which is no part'):
        start(checkpoint, fresh="lin")


def test_a_cache_is_given_whole_or_not_at_all(device):
    attention = nn.MultiHeadAttention("a", 2, bias=False, cache=(1, 4))
    weights = {f"a.{name}.weight": np.eye(2) for name in ("query", "key", "value", "output")}
    x = np.float32([[[1, 2]]])
    with pytest.raises(ValueError, match="lack a.keys, a.values"):
        nn.Model(attention, weights | {"a.position": 2}, decoding=True, device=device)(x)
    model = nn.Model(attention, weights, decoding=True, device=device)
    assert_same(model(x), x)
    model.load({"a.position": 0})
    assert_same(model(2 * x), 2 * x)


def test_a_model_draws_nothing_that_it_is_not_asked_to(device):
    """No machine could draw this table, so only a Model that does not try can name its mistake."""
    model = nn.Model(nn.Embedding("e", 1 << 24, 1 << 24), {"e.weight": ROWS}, device=device)
    with pytest.raises(ValueError, match=r'"e.weight" must be f32.16777216, 16777216., but is'):
        model(np.zeros(1, int))


def test_one_rank_may_write_its_array_between_runs(backend):
    def train(world):
        slope, rate = world.device.upload(np.float32([2, 0])), world.device.upload(np.float64(1))
        optimizer = nn.Sgd(lambda step: step * 0 + rate)
        trainer = nn.Trainer(lambda: weight() * ol.sum(slope), optimizer, world=world)
        trainer.run(3)
        if world.rank == 1:
            slope[0] = 18
        trainer.run(2)
        if world.rank == 0:
            kill_worker(world.device)
        found = trainer.parameters()["w"]
        with pytest.raises(ValueError if world.rank else ol.AbortedError, match="rank"):
            trainer.run(2000, lambda *_: world.rank and slope.__setitem__(..., 1))
        return found

    with opened(backend) as worlds:
        assert list(on_each(worlds, train)) == [-26, -26]
