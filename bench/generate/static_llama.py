"""The baseline: a Llama with a static cache, under torch.compile and in a CUDA graph."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from row import seconds_per_call
from torch.nn import functional

Tensor = Any


class StaticLlama:
    """Products that read the same input are merged, as an expert would.

    It computes in `dtype`, which may be changed. The weights stay in bf16.
    """

    def __init__(self, folder: Path, device: str) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        self.device, self.dtype = device, torch.bfloat16
        stored = safetensors.torch.load_file(folder / "model.safetensors", device)

        def joined(prefix: str, *names: str) -> Tensor:
            return torch.cat([stored.pop(f"{prefix}{name}.weight") for name in names])

        self.table = joined("model.", "embed_tokens")
        self.head = stored.pop("lm_head.weight", self.table)
        self.last_norm = joined("model.", "norm")
        groups = [
            ["input_layernorm"],
            ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            ["self_attn.o_proj"],
            ["post_attention_layernorm"],
            ["mlp.gate_proj", "mlp.up_proj"],
            ["mlp.down_proj"],
        ]
        self.layers = [
            [joined(f"model.layers.{index}.", *names) for names in groups]
            for index in range(self.config["num_hidden_layers"])
        ]
        self.heads = [self.config["num_attention_heads"], *[self.config["num_key_value_heads"]] * 2]
        self.features = self.config["hidden_size"] // self.heads[0]
        exponents = torch.arange(0, self.features, 2, device=device) / self.features
        angles = torch.outer(
            torch.arange(self.config["max_position_embeddings"], device=device),
            self.config["rope_theta"] ** -exponents,
        )
        self.turns = angles.cos(), angles.sin()

    def new_cache(self, batch: int, tokens: int) -> list[list[Tensor]]:
        shape = (batch, self.heads[1], tokens, self.features)
        return [[self.table.new_zeros(shape, dtype=self.dtype) for _ in "kv"] for _ in self.layers]

    def logits(self, tokens: Tensor, positions: Tensor, cache: list[list[Tensor]]) -> Tensor:
        """After the last of `tokens`, which are either one token or a whole prompt."""
        cosines, sines = (each[positions] for each in self.turns)

        def norm(x: Tensor, weight: Tensor) -> Tensor:
            return functional.rms_norm(x, weight.shape, weight, self.config["rms_norm_eps"])

        def turned(x: Tensor) -> Tensor:
            a, b = x.float().chunk(2, -1)
            return torch.cat([a * cosines - b * sines, b * cosines + a * sines], -1).type_as(x)

        x = self.table[tokens].to(self.dtype)
        for weights, (keys, values) in zip(self.layers, cache, strict=True):
            norm1, qkv, out, norm2, gate_up, down = (each.to(self.dtype) for each in weights)
            heads = (norm(x, norm1) @ qkv.T).unflatten(-1, (-1, self.features)).transpose(1, 2)
            q, k, v = heads.split(self.heads, 1)
            q, k = turned(q), turned(k)
            keys[:, :, positions], values[:, :, positions] = k, v
            if tokens.shape[1] > 1:
                seen = functional.scaled_dot_product_attention(
                    q, k, v, is_causal=True, enable_gqa=True
                )
            else:  # The heads that share their keys are the rows of one attention.
                mask = torch.arange(keys.shape[2], device=x.device) <= positions[:, None]
                grouped = q.reshape(len(x), self.heads[1], -1, self.features)
                seen = functional.scaled_dot_product_attention(grouped, keys, values, mask)
            x = x + seen.reshape(q.shape).transpose(1, 2).flatten(2) @ out.T
            gate, up = (norm(x, norm2) @ gate_up.T).chunk(2, -1)
            x = x + (functional.silu(gate) * up) @ down.T
        return norm(x[:, -1], self.last_norm.to(self.dtype)) @ self.head.to(self.dtype).T


def timed(call: Callable[[], object], device: str, calls: int) -> Callable[[], float]:
    """A function that gives the seconds for each of so many calls, on a GPU from a CUDA graph."""
    for _ in range(3):
        call()
    if device != "cpu":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        call = graph.replay

    return lambda: seconds_per_call(
        call, lambda: device == "cpu" or torch.cuda.synchronize(), calls
    )


def compiled(function: Callable[[], Tensor], device: str) -> Any:
    # This option also lets it write a product of one row as a sum, which fuses.
    options = {"coordinate_descent_tuning": True} if device != "cpu" else {}
    return torch.compile(function, fullgraph=True, dynamic=False, options=options)
