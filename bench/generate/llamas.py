"""Llamas of published sizes, with seeded random weights, as folders."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import tokenizers
import torch

Config = dict[str, Any]


def _llama(width: int, inner: int, layers: int, heads: tuple[int, int], vocabulary: int) -> Config:
    return {
        "model_type": "llama",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500_000.0,
        "tie_word_embeddings": width < 4096,
        "eos_token_id": None,
    }


# SmolLM2-135M, Llama 3.2 1B and Llama 3.1 8B.
CONFIGS = {
    "135m": _llama(576, 1536, 30, (9, 3), 49_152),
    "1b": _llama(2048, 8192, 16, (32, 8), 128_256),
    "8b": _llama(4096, 14_336, 32, (32, 8), 128_256),
}


def shapes_of(config: Config) -> dict[str, tuple[int, ...]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = shapes["model.embed_tokens"]
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_llama(folder: Path, config: Config, device: str) -> Path:
    """The weights are of bf16, and are drawn on `device`."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    random = torch.Generator(device).manual_seed(0)
    weights = {}
    for name, shape in shapes_of(config).items():
        drawn = torch.randn(shape, generator=random, device=device) * 0.02
        weights[name] = (drawn + (len(shape) == 1)).bfloat16().cpu()
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})

    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    words = (f"\u0120w{index}" for index in range(config["vocab_size"] - len(letters)))
    vocabulary = {name: token for token, name in enumerate([*letters, *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
