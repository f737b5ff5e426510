"""The example that fine-tunes a published model."""

import runpy
import types
from pathlib import Path

import numpy as np
import torch
from support import kill_worker

import outlive as ol

NAME = "sentence-transformers/all-MiniLM-L6-v2"
example = types.SimpleNamespace(
    **runpy.run_path(Path(__file__).parents[2] / "examples/python/fine_tune.py")
)


def test_its_first_losses_are_pytorchs():
    ours, theirs = (
        example.classifier(NAME, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
        for _ in range(2)
    )
    optimizer, expected = torch.optim.AdamW(theirs.parameters(), example.RATE), []
    for batch in example.loader_for(NAME):
        optimizer.zero_grad()
        (loss := theirs(**batch).loss).backward()
        optimizer.step()
        expected.append(loss.item())
    with ol.Device("auto") as device:
        np.testing.assert_allclose(
            example.fine_tune(ours, NAME, len(expected), device), expected, rtol=1e-4
        )


def test_with_kills_it_ends_on_the_bits_of_an_undisturbed_run():
    digests = []
    for kills in ((), (3, 11, 12, 25)):
        module = example.classifier(NAME)
        with ol.Device("auto", max_restarts=10) as device:
            losses = example.fine_tune(
                module,
                NAME,
                30,
                device,
                lambda step, _, kills=kills: step in kills and kill_worker(device),
            )
            assert device.health().generation >= len(kills)
        assert losses[-1] < losses[0] / 2
        digests.append(example.digest_of(module))
    assert digests[0] == digests[1]
