"""Files that other libraries wrote or changed."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import assert_same

import outlive as ol
from outlive import nn

WEIGHTS = {"a": np.arange(4096, dtype=np.float32), "b": np.ones((2, 3), np.float16)}


def test_an_index_loads_the_shards_that_another_library_wrote(tmp_path):
    shards = {name: f"model-{i:05}-of-00002.safetensors" for i, name in enumerate(WEIGHTS, 1)}
    for name, shard in shards.items():
        save_file({name: WEIGHTS[name]}, tmp_path / shard, {"format": "pt"})
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(
        json.dumps({"metadata": {"total_size": 16396}, "weight_map": shards}, indent=2)
    )
    ol.tree_map(assert_same, nn.load_checkpoint(index), WEIGHTS)

    np.savez(tmp_path / "weights.npz", **WEIGHTS)
    with pytest.raises(ol.InvalidDataError, match="zip archive"):
        nn.load_checkpoint(tmp_path / "weights.npz")


def test_another_library_may_read_a_checkpoint_and_add_to_its_metadata(tmp_path):
    path = tmp_path / "model.safetensors"
    nn.save_checkpoint(path, WEIGHTS)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), path, {**metadata, "format": "pt"})
    ol.tree_map(assert_same, nn.load_checkpoint(path), WEIGHTS)

    changed = {**WEIGHTS, "b": -WEIGHTS["b"]}
    save_file(changed, path, metadata)
    with pytest.raises(ol.InvalidDataError, match=r'"b" does not match.*without Outlive'):
        nn.load_checkpoint(path)
    save_file(changed, path)
    ol.tree_map(assert_same, nn.load_checkpoint(path), changed)
