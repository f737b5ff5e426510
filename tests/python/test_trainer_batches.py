"""Batches from the host, accumulation, frozen parameters, and optimizers on trees."""

import copy
import itertools

import numpy as np
import pytest
import torch
from support import kill_worker

import outlive as ol
from outlive import nn

POINTS = np.random.default_rng(0).normal(size=(22, 3)).astype(np.float32)
TARGETS = np.tanh(POINTS[:, :2] * POINTS[:, 1:])
network = nn.Sequential(nn.Linear("in", 3, 4), ol.tanh, nn.Linear("out", 4, 2))
ROWS = {0: ol.Dim("rows", max=8)}


def loss(x, y):
    return nn.squared_error(network(x), y)


def loader(size=4, **options):
    data = torch.utils.data.TensorDataset(torch.from_numpy(POINTS), torch.from_numpy(TARGETS))
    return torch.utils.data.DataLoader(data, size, **options)


def trainer_on(device, optimizer=None, parameters=None, **options):
    return nn.Trainer(loss, optimizer or nn.Adam(0.05), parameters, device=device, **options)


def assert_same(a, b):
    assert {name: x.tobytes() for name, x in a.items()} == {
        name: x.tobytes() for name, x in b.items()
    }


def test_kills_change_no_bit_and_no_batch_is_asked_for_twice(open_device):
    device, found = open_device(max_restarts=50), []
    for kills in ((), (2, 9, 10, 17)):
        asked = []
        batches = (asked.append(each) or each for each in itertools.chain(*[loader()] * 4))
        trainer = trainer_on(device, dynamic_shapes=(ROWS, ROWS), max_kept_bytes=1000)
        losses = trainer.run(
            30, lambda step, _, kills=kills: step in kills and kill_worker(device), batches=batches
        )
        assert len(losses) == len(asked) == trainer.batches_taken == 24
        assert bool(trainer.restarts) == bool(kills)
        found.append(trainer.parameters() | {"losses": losses})
    assert_same(*found)


def test_a_checkpoint_says_where_to_go_on(device, tmp_path, capsys):
    data, path = loader(drop_last=True), tmp_path / "run.safetensors"
    whole, first = trainer_on(device), trainer_on(device)
    whole.run(3, batches=data)
    whole.run(9, batches=data)
    seen = []
    first.run(
        7,
        lambda *_: seen.append(path.exists() and int(nn.load_checkpoint(path)["optimizer.step"])),
        batches=data,
        checkpoint=path,
        checkpoint_interval=3,
        progress=True,
    )
    assert seen == [False, False, False, 3, 3, 3, 6]
    assert "7/7" in capsys.readouterr().err
    second = trainer_on(device, parameters=nn.load_checkpoint(path))
    second.run(5, batches=itertools.islice(itertools.cycle(data), second.batches_taken, None))
    assert_same(second.parameters(), whole.parameters())


def test_an_earlier_checkpoint_stays_until_a_new_one_is_due(device, tmp_path):
    def broken():
        yield POINTS, TARGETS
        raise KeyError("the loader's own")

    path, trainer = tmp_path / "run.safetensors", trainer_on(device)
    nn.save_checkpoint(path, {"earlier": np.ones(1)})
    for bad in (tmp_path, tmp_path / "missing" / "run.safetensors"):
        with pytest.raises(ol.InvalidArgumentError, match="the checkpoint"):
            trainer.run(3, batches=broken(), checkpoint=bad)
    with pytest.raises(KeyError, match="the loader's own"):
        trainer.run(3, batches=broken(), checkpoint=path)
    assert trainer.steps == 1
    assert list(nn.load_checkpoint(path)) == ["earlier"]


def test_text_in_a_batch_is_named(device):
    with pytest.raises(ol.InvalidArgumentError, match="this one has 'a cat'"):
        trainer_on(device).run(1, batches=[{"x": POINTS, "y": ["a cat"]}])


def test_a_batch_that_does_not_fit_costs_no_step_before_it(device):
    trainer, data = trainer_on(device), loader()
    with pytest.raises(
        ol.InvalidArgumentError, match=r"step 5 has f32\[2, 3\] where the step takes f32\[4, 3\]"
    ):
        trainer.run(9, batches=data)
    assert trainer.steps == 5
    assert len(trainer.run(2, batches=data)) == 2


@pytest.mark.parametrize("bad", [(POINTS[:3], TARGETS[:3]), ("text", TARGETS[:4]), OSError("lost")])
def test_a_refusal_outlasts_an_observer_that_raises(device, bad):
    def checked(batch):
        if isinstance(batch, Exception):
            raise batch
        return batch

    def interrupt(step, _):
        raise ZeroDivisionError

    good = POINTS[:4], TARGETS[:4]
    trainer, batches = trainer_on(device), map(checked, [good, good, good, bad, good])
    with pytest.raises(ZeroDivisionError):
        trainer.run(9, interrupt, batches=batches)
    assert trainer.batches_taken == trainer.steps == 1
    with pytest.raises(OSError if isinstance(bad, OSError) else ol.InvalidArgumentError):
        trainer.run(9, batches=batches)
    assert (trainer.steps, trainer.batches_taken) == (3, 3 if isinstance(bad, OSError) else 4)
    assert len(trainer.run(9, batches=batches)) == 1


def test_a_batch_that_fails_its_step_is_left_out(device):
    def classify(x, classes):
        return nn.cross_entropy(network(x), classes)

    good = [{"x": POINTS[i : i + 4], "classes": np.arange(i, i + 4) % 2} for i in range(5)]
    batches = iter([*good[:2], {"x": POINTS[:4], "classes": np.full(4, 7)}, *good[2:]])
    ours, clean = (nn.Trainer(classify, nn.Adam(0.05), device=device) for _ in range(2))
    with pytest.raises(ol.InvalidDataError, match="step 2"):
        ours.run(6, batches=batches)
    ours.run(3, batches=batches)
    clean.run(5, batches=good)
    assert_same(ours.parameters(), {**clean.parameters(), "optimizer.skipped": np.int64(1)})


@pytest.mark.parametrize("classes", [np.full(4, 7), np.zeros(3, np.int64), ["cat"] * 4, None])
def test_a_run_resumes_at_its_place_after_a_bad_batch(device, tmp_path, classes):
    def classify(x, classes):
        return nn.cross_entropy(network(x), classes)

    data = [(POINTS[i : i + 4], np.arange(i, i + 4) % 2) for i in range(8)]
    data[2] = POINTS[:4], classes
    path, first = tmp_path / "run.safetensors", nn.Trainer(classify, nn.Adam(0.05), device=device)
    with pytest.raises(ol.Error):
        first.run(6, batches=data)
    assert (first.steps, first.batches_taken) == (2, 3)
    first.run(1, batches=data, checkpoint=path)
    second = nn.Trainer(classify, nn.Adam(0.05), nn.load_checkpoint(path), device=device)
    second.run(4, batches=data[second.batches_taken :])
    first.run(4, batches=data)
    assert second.batches_taken == first.batches_taken == 8
    assert_same(second.parameters(), first.parameters())


def test_a_loss_that_takes_anything_needs_no_batches(device):
    def wrapped(*args, **kwargs):
        return loss(*nn.draw_batch(POINTS, TARGETS, size=4), *args, **kwargs)

    trainer = nn.Trainer(wrapped, nn.Adam(0.05), device=device)
    assert "in.weight" in trainer.parameters()
    assert len(trainer.run(2)) == 2


def test_accumulated_batches_make_the_step_of_one_large_batch(device):
    small = trainer_on(device, nn.AdamW(0.05, accumulate=2, max_norm=0.1, frozen="in"))
    large = trainer_on(device, nn.AdamW(0.05, max_norm=0.1, frozen=["in.weight", "in.bias"]))
    small.run(0, batches=loader(4))
    start = small.parameters()
    small.run(5, batches=loader(4))
    large.run(2, batches=loader(8))
    ours, theirs = small.parameters(), large.parameters()
    assert (ours["optimizer.batches"], ours["optimizer.step"]) == (5, 2)
    assert not any(name.startswith("optimizer.in.") for name in ours)
    np.testing.assert_array_equal(ours["in.weight"], start["in.weight"])
    assert abs(ours["out.weight"] - start["out.weight"]).min() > 0.01
    for name, each in theirs.items():
        np.testing.assert_allclose(ours[name], each, rtol=1e-4)


def test_layers_give_the_bits_of_fixed_sizes_at_dynamic_ones(device):
    gpt = nn.Gpt("gpt", vocabulary=9, context=8, layers=1, width=8, heads=2)
    head = nn.Sequential(nn.BatchNorm("norm", 9), nn.Dropout("dropout", 0.3))

    def predict(tokens):
        return nn.cross_entropy(head(gpt(tokens).reshape(-1, 9)), tokens.reshape(-1))

    found, sizes = [], {0: ol.Dim("batch", max=4), 1: ol.Dim("tokens", min=2, max=8)}
    for dynamic in (None, (sizes,)):
        trainer = nn.Trainer(
            predict, nn.Sgd(0.1), device=device, numerics="exact", dynamic_shapes=dynamic
        )
        trainer.run(2, batches=[np.arange(15).reshape(3, 5) % 9])
        found.append(trainer.parameters())
    assert_same(*found)


def test_an_optimizer_moves_a_tree_inside_jit_as_pytorchs_does(device):
    optimizer = nn.AdamW(0.1)
    tree = {"a": [device.upload(POINTS[:2])], "b": device.upload(TARGETS[0])}
    tensors = [torch.tensor(x.numpy(), requires_grad=True) for x in ol.tree_leaves(tree)]
    theirs, state = torch.optim.AdamW(tensors, 0.1), optimizer.init(tree)
    step = ol.jit(lambda tree, state: optimizer.update(tree, ol.tree_map(ol.sin, tree), state))
    for _ in range(3):
        tree, state = step(tree, state)
        for each in tensors:
            each.grad = each.detach().sin()
        theirs.step()
    for ours, each in zip(ol.tree_leaves(tree), tensors, strict=True):
        np.testing.assert_allclose(ours.numpy(), each.detach(), rtol=1e-5)


def test_an_imported_model_trains_as_in_pytorch(device):
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2)
    )
    module[0].requires_grad_(False)
    model, data = ol.from_torch(module, (torch.ones(4, 3),), device=device), loader(drop_last=True)
    trainer = nn.Trainer(lambda x, y: nn.squared_error(model(x), y), nn.AdamW(0.05), device=device)
    ours, trained = trainer.run(5, batches=data), copy.deepcopy(module)
    trained.load_state_dict(model.state_dict(trainer.parameters()))
    optimizer = torch.optim.AdamW(module.parameters(), 0.05)
    for own, (x, y) in zip(ours, data, strict=True):
        optimizer.zero_grad()
        (theirs := torch.nn.functional.mse_loss(module(x), y)).backward()
        optimizer.step()
        assert own == pytest.approx(theirs.item(), rel=1e-4)
    torch.testing.assert_close(trained.state_dict(), module.state_dict())


def test_an_imported_models_dropout_draws_anew_at_each_step(device):
    module = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Dropout(0.5))
    model = ol.from_torch(module, (torch.ones(4, 3),), device=device)
    trainer = nn.Trainer(lambda x: model(x).sum(), nn.Sgd(0.0), device=device)
    assert len(set(trainer.run(4, batches=[POINTS[:4]]))) == 4


def test_an_imported_model_is_evaluated_and_resumed_with_what_it_has_learned(device):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 2))
    x, data = torch.from_numpy(POINTS[:4]), loader(drop_last=True)
    model = ol.from_torch(module, (x,), device=device)
    settled = ol.from_torch(module.eval(), (x,), device=device)

    def started(*given, **options):
        def fit(x, y):
            return nn.squared_error(model(x), y)

        trainer = nn.Trainer(fit, nn.Adam(0.05), *given, device=device, **options)
        trainer.run(0, batches=data)
        return trainer

    trainer = started()
    trainer.run(3, batches=data)
    learned = trainer.parameters()
    module.load_state_dict(model.state_dict(learned))
    served = nn.Model(settled, {name: learned[name] for name in module.state_dict()}, device=device)
    for ours in (trainer.evaluate(settled, POINTS[:4]), served(POINTS[:4])):
        np.testing.assert_allclose(np.asarray(ours), module(x).detach(), atol=1e-6)
    with pytest.raises(ol.InvalidArgumentError, match=r"call the module's eval\(\)"):
        trainer.evaluate(model, POINTS[:4])

    own = {name: model.parameters[name].numpy() for name in ("1.weight", "1.bias")}
    assert_same(started(learned, fresh="1").parameters(), learned | own)
