"""Runs the fuzzer on seeds that it makes from the fixtures: run.py BUILD SECONDS [READER...]

What it has learnt, and any input that fails, stays in BUILD/corpus. To run one input again:

    OUTLIVE_FUZZ=journal BUILD/tests/fuzz/outlive-fuzz FILE

clang builds the code that handles an input, with AddressSanitizer and UndefinedBehaviorSanitizer,
and the rest comes from the ordinary build.

- `npy` and `safetensors` read a file. They must give tensors that are smaller than the file, or
  throw `invalid_data`.
- `model` reads a config.json beside fixed weights. It must give a model with a logit for each
  token, or throw `invalid_data` or `unsupported`.
- `journal` reads records, which get right checksums. Each job that is restored must pass through
  the scheduler and end, and any error must be `invalid_data`, `unsupported` or `out_of_memory`.
- `replies` reads what a worker says on its socket and writes into shared memory, between the
  caller's moves. Each job must end once, and no size, time or error kind may be out of range.

No worker starts, so no kernel of a fuzzed journal is compiled or run. SQLite and the worker's
reading of commands are not fuzzed. A worker may crash on a forged journal, which could as well
hold any code.
"""

import json
import math
import os
import sqlite3
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
KINDS = ("opening", "kernel", "memory", "commands", "data", "job", "result", "forget")


def journal():
    """Each job by itself and with the two before it, after the memories and kernels so far."""
    for path in FIXTURES.glob("*.sqlite"):
        database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
        lasting, jobs = b"", [b""]
        for kind, body in database.execute("SELECT kind, body FROM records ORDER BY position"):
            record = b"\n--%d" % KINDS.index(kind) + body[:-8]
            if kind in ("opening", "kernel", "memory"):
                lasting += record
                continue
            jobs[-1] += record
            if kind == "result":
                yield lasting + jobs[-1]
                yield lasting + b"".join(jobs[-3:])
                jobs.append(b"")


LLAMA = {"vocab_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
LLAMA |= {"num_attention_heads": 2, "max_position_embeddings": 4, "tie_word_embeddings": True}
GPT2 = {"vocab_size": 4, "n_embd": 4, "n_inner": 4, "n_layer": 1, "n_head": 2, "n_positions": 4}


def write_models(folder):
    """Weights of zeros, for the settings above."""
    llama = [f"layers.0.self_attn.{x}_proj" for x in "qkvo"]
    llama += [f"layers.0.mlp.{x}_proj" for x in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shapes = {f"{x}.weight": [4, 4] for x in [*llama, "embed_tokens"]}
    gpt2 = {"wte.weight": [4, 4], "wpe.weight": [4, 4]}
    for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"):
        outputs = 12 if name == "attn.c_attn" else 4
        gpt2 |= {f"h.0.{name}.weight": [4, outputs], f"h.0.{name}.bias": [outputs]}
    gpt2 |= {f"{x}.{y}": [4] for x in ("h.0.ln_1", "h.0.ln_2", "ln_f") for y in ("weight", "bias")}
    for name, tensors in [("llama", shapes | {f"{x}.weight": [4] for x in norms}), ("gpt2", gpt2)]:
        header, size = {}, 0
        for key, shape in tensors.items():
            offsets = [size, size := size + 4 * math.prod(shape)]
            header[key] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        text = json.dumps(header).encode()
        (folder / name).mkdir()
        contents = struct.pack("<Q", len(text)) + text + bytes(size)
        (folder / name / "model.safetensors").write_bytes(contents)


def model():
    ramp = {"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 9}
    for kind, more in [
        ("llama", {"rope_scaling": {"rope_type": "llama3", "factor": 8, **ramp}, "head_dim": 2}),
        ("mistral", {"sliding_window": 2, "eos_token_id": [1, 2], "num_key_value_heads": 2}),
        ("qwen2", {"use_sliding_window": True, "layer_types": ["sliding_attention"]}),
    ]:
        yield b"\0" + json.dumps({"model_type": kind, **LLAMA, **more}).encode()
    yield b"\1" + json.dumps({"model_type": "gpt2", "layer_norm_epsilon": 1e-5, **GPT2}).encode()


def npy():
    for version, code, size in ((1, "<f4", 4), (2, ">c16", 16), (3, "|b1", 1)):
        for order in (False, True):
            header = repr({"descr": code, "fortran_order": order, "shape": (2, 3)}).encode()
            length = struct.pack("<H" if version == 1 else "<I", len(header))
            yield b"\x93NUMPY" + bytes([version, 0]) + length + header + bytes(6 * size)


def replies():
    """A greeting, the memory library, and a job that is timed and done."""
    greeting = b"\0\0\0" + b"\0\1\0\2" + b"\4"
    yield greeting + b"\6\x12" + b"\2\0\0\1" + b"\7"


def safetensors():
    yield (FIXTURES / "checkpoint-2.safetensors").read_bytes()
    yield json.dumps({"metadata": {}, "weight_map": {"a": "model-1.safetensors"}}).encode()
    sums = json.dumps({"metadata": {"a": 0}, "tensors": {}})
    checked = {"__metadata__": {"a": "", "outlive_checksums": sums}}
    yield b"!" * 8 + json.dumps(checked).encode() + b"\n"
    content = (FIXTURES / "checkpoint-1.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])
    metadata = header.pop("__metadata__")
    yield content
    for name, entry in header.items():
        size = entry["data_offsets"][1] - entry["data_offsets"][0]
        alone = {"__metadata__": metadata, name: {**entry, "data_offsets": [0, size]}}
        yield b"!" * 8 + json.dumps(alone).encode() + b"\n" + bytes(size)


def main(build, seconds, *chosen):
    for seeds in (journal, model, npy, replies, safetensors):
        name = seeds.__name__
        if chosen and name not in chosen:
            continue
        corpus = Path(build, "corpus", name)
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
        flags = (f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={corpus}-")
        command = [Path(build, "tests/fuzz/outlive-fuzz"), *flags, corpus]
        with tempfile.TemporaryDirectory() as models:
            write_models(Path(models))
            variables = {"OUTLIVE_FUZZ": name, "OUTLIVE_FUZZ_MODELS": models}
            if subprocess.call(command, env=os.environ | variables):
                sys.exit(f"{name} has failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
