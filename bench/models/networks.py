"""The networks of the suite `models`, with seeded weights, and inputs for them."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import (
    BertConfig,
    BertModel,
    ResNetConfig,
    ResNetForImageClassification,
    ViTConfig,
    ViTForImageClassification,
)

Example = tuple[Any, tuple[Any, ...]]  # A module, and its arguments.

TOKENS = 128
PIXELS = 224
CLASSES = 1000


class OneOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, output: str) -> None:
        super().__init__()
        self.network, self.output = network, output

    def forward(self, *inputs: Any) -> Any:
        return getattr(self.network(*inputs), self.output)


def transformer_sizes(shrink: int) -> dict[str, int]:
    heads = max(12 // shrink, 1)
    return {
        "num_hidden_layers": heads,
        "num_attention_heads": heads,
        "hidden_size": 64 * heads,
        "intermediate_size": 256 * heads,
    }


def bert(batch: int, shrink: int) -> Example:
    """Up to half of each sequence is padding."""
    network = BertModel(BertConfig(**transformer_sizes(shrink)))
    tokens = max(TOKENS // shrink, 4)
    ids = torch.randint(network.config.vocab_size, (batch, tokens))
    mask = torch.arange(tokens) < torch.randint(tokens // 2, tokens, (batch, 1))
    return OneOutput(network, "pooler_output"), (ids, mask.long())


def vit(batch: int, shrink: int) -> Example:
    pixels = max(PIXELS // shrink, 32)
    config = ViTConfig(image_size=pixels, num_labels=CLASSES, **transformer_sizes(shrink))
    images = torch.randn(batch, 3, pixels, pixels).half()
    return OneOutput(ViTForImageClassification(config), "logits"), (images,)


def resnet(batch: int, shrink: int) -> Example:
    config = ResNetConfig(
        embedding_size=max(64 // shrink, 1),
        hidden_sizes=[4 * max(width // shrink, 1) for width in (64, 128, 256, 512)],
        depths=[max(depth // shrink, 1) for depth in (3, 4, 6, 3)],
        num_labels=CLASSES,
    )
    network = ResNetForImageClassification(config)
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):  # A new one changes nothing.
            torch.nn.init.uniform_(norm.weight, 0.5, 1)
            torch.nn.init.uniform_(norm.running_var, 0.5, 1.5)
            torch.nn.init.normal_(norm.bias, std=0.1)
            torch.nn.init.normal_(norm.running_mean, std=0.1)
    pixels = max(PIXELS // shrink, 32)
    return OneOutput(network, "logits"), (torch.randn(batch, 3, pixels, pixels).half(),)


NETWORKS: dict[str, Callable[[int, int], Example]] = {"bert": bert, "resnet": resnet, "vit": vit}


def example(name: str, batch: int, shrink: int) -> Example:
    """In f16, on the host. Each process gets the same numbers."""
    torch.manual_seed(0)
    module, inputs = NETWORKS[name](batch, shrink)
    return module.half().eval().requires_grad_(False), inputs
