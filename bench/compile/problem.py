"""What Outlive hands a baseline: a model's settings, its first weights and one batch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Array = Any

# The defaults of Outlive and of PyTorch alike.
BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
WEIGHT_DECAY = 0.01
NORM_EPSILON = 1e-5

STEPS_IN_CALL = 20  # Of the forms that take many.


@dataclass
class Problem:
    weights: dict[str, Array]  # By Outlive's names, in PyTorch's layouts.
    tokens: Array
    targets: Array
    layers: int  # Of a GPT, which takes AdamW. With none it is the MLP, which takes SGD.
    heads: int
    rate: float
    in_bf16: bool
    checked_steps: int


class Trainer(Protocol):
    title: str
    losses: list[float]  # Of the checked steps.
    peak_bytes: int  # 0 where the tool does not tell.

    def run(self, steps: int) -> None:
        """Returns when the last step has ended."""


def calls_for(steps: int, steps_in_call: int) -> int:
    if steps % steps_in_call != 0:
        raise ValueError(f"{steps} steps do not make whole calls of {steps_in_call}")
    return steps // steps_in_call


def read(path: Path) -> Problem:
    """From a safetensors file."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = np.fromfile(file, np.uint8)
    settings = json.loads(header.pop("__metadata__")["settings"])
    arrays = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        dtype = {"F32": np.float32, "I32": np.int32}[entry["dtype"]]
        arrays[name] = data[begin:end].view(dtype).reshape(entry["shape"])
    # An expert makes one product of the three.
    for layer in range(settings["layers"]):
        prefix = f"block{layer}.attention"
        for kind in ("weight", "bias"):
            parts = [arrays.pop(f"{prefix}.{part}.{kind}") for part in ("query", "key", "value")]
            arrays[f"{prefix}.qkv.{kind}"] = np.concatenate(parts)
    tokens, targets = arrays.pop("tokens"), arrays.pop("targets")
    return Problem(arrays, tokens, targets, **settings)
