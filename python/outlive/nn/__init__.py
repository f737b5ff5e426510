"""Layers, optimizers, models that keep their parameters on a device, and the Trainer."""

from ._checkpoints import load_checkpoint, save_checkpoint
from ._initializers import (
    Initializer,
    constant,
    kaiming_normal,
    kaiming_uniform,
    normal,
    uniform,
    xavier_normal,
    xavier_uniform,
)
from ._layers import (
    BatchNorm,
    Conv2d,
    Dropout,
    Embedding,
    Gpt,
    LayerNorm,
    Linear,
    MultiHeadAttention,
    RmsNorm,
    Sequential,
    draw_batch,
    parameter,
)
from ._losses import cross_entropy, squared_error
from ._model import Model
from ._optimizers import Adam, AdamW, Muon, Optimizer, Sgd, piecewise, warmup_cosine
from ._trainer import Trainer

__all__ = [
    "Adam", "AdamW", "BatchNorm", "Conv2d", "Dropout", "Embedding", "Gpt", "Initializer",
    "LayerNorm", "Linear", "Model", "MultiHeadAttention", "Muon", "Optimizer", "RmsNorm",
    "Sequential", "Sgd", "Trainer", "constant", "cross_entropy", "draw_batch", "kaiming_normal",
    "kaiming_uniform", "load_checkpoint", "normal", "parameter", "piecewise", "save_checkpoint",
    "squared_error", "uniform", "warmup_cosine", "xavier_normal", "xavier_uniform",
]  # fmt: skip
