import _thread
import threading

import numpy as np
import pytest
from sample_kernels import delay
from support import assert_close, assert_same, kill_worker, values

import outlive as ol
from outlive import nn

POINTS = values(1, (256, 2), np.float32)
CLASSES = (POINTS[:, 0] * POINTS[:, 1] > 0).astype(np.int32)
NETWORK = nn.Sequential(
    nn.Linear("in", 2, 16), ol.tanh, nn.Dropout("drop", 0.05), nn.Linear("out", 16, 2)
)
OPTIMIZER = nn.AdamW(nn.warmup_cosine(0.05, 10, 400), max_norm=1)


def loss():
    x, labels = nn.draw_batch(POINTS, CLASSES, size=32)
    return nn.cross_entropy(NETWORK(x), labels)


def trainer(device, parameters=None):
    return nn.Trainer(
        loss, OPTIMIZER, parameters, device=device, numerics="exact", snapshot_interval=32
    )


def test_training_ends_on_the_same_bits_after_a_kill_and_a_resume(fresh, tmp_path):
    with ol.Device("cpu", spares=0) as cpu:
        calm = trainer(cpu)
        losses, expected = calm.run(300), calm.parameters()
        assert (calm.evaluate(NETWORK, POINTS).argmax(1) == CLASSES).mean() > 0.9

    first, heard = trainer(fresh), []

    def observer(step, value):
        heard.append((step, value))
        if step == 50:
            kill_worker(fresh)

    first.run(200, observer)
    nn.save_checkpoint(tmp_path / "model.safetensors", first.parameters())
    assert heard == list(enumerate(losses[:200])) and (first.steps, first.restarts) == (200, 1)
    second = trainer(fresh, nn.load_checkpoint(tmp_path / "model.safetensors"))
    assert_same(second.run(100), losses[200:])
    ol.tree_map(assert_same, second.parameters(), expected)


def test_an_observer_that_raises_makes_its_step_the_last(device):
    stopped = trainer(device)
    with pytest.raises(ZeroDivisionError):
        stopped.run(1000, lambda step, _: 1 / (step - 4))
    assert stopped.steps == 5 == stopped.parameters()["optimizer.step"]
    with pytest.raises(ValueError, match="is running"):
        stopped.run(1, lambda *_: stopped.parameters())


def test_ctrl_c_stops_training_at_a_whole_step(device):
    stopped = trainer(device)
    alarm = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        alarm.start()
        stopped.run(10**9)
    assert stopped.steps == stopped.parameters()["optimizer.step"] < 10**9


@pytest.mark.parametrize("call", [lambda each: each.run(8), nn.Trainer.parameters])
def test_ctrl_c_ends_a_trainers_wait_behind_other_work_and_changes_no_bit(fresh, call):
    calm, stopped = trainer(fresh), trainer(fresh)
    expected = calm.run(48)
    stopped.run(8)
    delay(fresh, 0).result()
    with fresh.job(exclusive=True):
        ahead = delay(fresh, 4)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        call(stopped)
    assert not ahead.done() and stopped.steps == 8
    assert_same(stopped.run(40), expected[8:])


def test_a_model_serves_sealed_parameters_through_a_fault(fresh):
    given = {"line.weight": [[1.0, 2.0]], "line.bias": [3.0], "unused": [0]}
    model = nn.Model(nn.Linear("line", 2, 1), given, device=fresh)
    assert model(np.ones((1, 2))).tolist() == [[6]]
    kill_worker(fresh)
    with fresh.job() as job:
        answer = model(np.ones((1, 2))).download()
    assert job.replayable and answer.result().tolist() == [[6]]
    with ol.Batcher(fresh, model, np.zeros(2), sizes=[1]) as batcher:
        assert batcher.submit([2, 2]).result().tolist() == [9]


@pytest.mark.parametrize(
    "optimizer, change",
    [
        (nn.Sgd(0.5, weight_decay=0.25), -0.5 * (3 + 0.25 * 2)),
        (nn.Sgd(lambda step: step + 1, momentum=0.5, nesterov=True, max_norm=1), -1.5),
        (nn.Adam(nn.piecewise(0.25, {1: 9}), epsilon=1), -0.25 * 3 / (3 + 1)),
        (nn.AdamW(0.25, weight_decay=0.5), -0.25 * (1 + 0.5 * 2)),
    ],
)
def test_a_model_with_an_optimizer_steps_at_each_call(device, optimizer, change):
    def slope(x):
        return ol.sum(x * nn.parameter("w", 1, nn.constant(2))), {"x": x}

    model = nn.Model(slope, optimizer=optimizer, device=device)
    value, extra = model(np.float32(3))
    assert (value.item(), extra["x"].item()) == (6, 3)
    assert_close(model.parameters()["w"], np.float32([2 + change]), 16)
    model.load({"w": [1.0]})
    assert model(np.float32(3))[0].item() == 3


def traced_only(function, *args, mode="training", optimizer=None):
    """The interpreter's results and the names of the parameters, which takes no compiler."""
    arguments = ol._tracing.plan.Arguments.of(args, {})
    traced = nn._recipe.Recipe(0, np.dtype(np.float32)).trace(function, arguments, mode, optimizer)
    results = traced.results(
        traced.network.interpret(traced.entry, traced.tensors(arguments), "exact")
    )
    return results, {name: each[1] for name, each in traced.network.parameters().items()}


def test_layers_have_pytorchs_shapes():
    image = nn.Sequential(
        nn.Conv2d("conv", 2, 4, (3, 2), stride=2, padding=1, groups=2, bias=False),
        nn.BatchNorm("norm", 4),
    )
    y, shapes = traced_only(image, values(1, (5, 2, 6, 6), float))
    assert (y.shape, y.dtype, shapes["conv.weight"]) == ((5, 4, 3, 4), np.float32, (4, 1, 3, 2))
    assert "conv.bias" not in shapes and abs(y.mean((0, 2, 3))).max() < 1e-6

    text = nn.Sequential(
        nn.Embedding("words", 7, 8, initializer=nn.uniform(-1, 1)),
        nn.RmsNorm("rms", 8),
        nn.MultiHeadAttention("attention", 8, 4, key_heads=2, causal=True, rope_base=1e4),
        nn.LayerNorm("norm", 8, epsilon=0),
    )
    y, shapes = traced_only(text, np.array([[1, 2, 3], [1, 2, 6]]))
    assert shapes["attention.key.weight"] == (4, 8) and np.allclose(y.std(-1), 1)
    assert (y[0] == y[1]).all(-1).tolist() == [True, True, False]

    def squared(x):
        return nn.squared_error(nn.Linear("only", 2, 2, bias=False)(x), x)

    assert "optimizer.step" in traced_only(squared, POINTS, optimizer=nn.Muon())[1]


def test_decoding_with_a_cache_gives_the_logits_of_the_whole_text(device):
    gpt = nn.Gpt("gpt", vocabulary=5, context=4, layers=1, width=8, heads=2, cache=1)
    tokens = np.array([[1, 4, 2]])
    whole, _ = traced_only(gpt, tokens, mode="evaluation")
    model = nn.Model(gpt, decoding=True, device=device)
    assert_close(ol.concatenate([model(tokens[:, [n]]) for n in range(3)], 1), whole, 16, scale=1)


def test_mistakes_are_named(device, tmp_path):
    with pytest.raises(ValueError, match="the layer 'in' can be called only by"):
        NETWORK(POINTS)
    with pytest.raises(ValueError, match="lack in.bias, out.bias, out.weight"):
        trainer(device, {"in.weight": np.ones((16, 2))})
    with pytest.raises(ValueError, match="must return its loss"):
        nn.Trainer(lambda: NETWORK(POINTS), OPTIMIZER, device=device)
    with pytest.raises(ValueError, match="interval and period"):
        nn.Trainer(loss, OPTIMIZER, device=device, numerics="exact", snapshot_period=0)
    (tmp_path / "empty").touch()
    with pytest.raises(ol.InvalidDataError, match="empty"):
        nn.load_checkpoint(tmp_path / "empty")
