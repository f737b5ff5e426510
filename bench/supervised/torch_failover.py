"""The row `torch_failover`: from a token id out of range to Llama's next right answer."""

import subprocess
import sys
import tempfile
import time
from typing import Any

import torch
import transformers
from row import median_and_spread, print_row

import outlive as ol

FAULTS = 7
TOKENS = 64

# The sizes of Llama 3.2 1B.
CONFIG = transformers.LlamaConfig(
    vocab_size=128_256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)
OPTIONS = {"use_cache": False, "logits_to_keep": 1}

NEW_PROCESS = f"""
import os, sys, torch, transformers
model = transformers.LlamaForCausalLM.from_pretrained(sys.argv[1], device_map=sys.argv[2])
with torch.inference_mode():
    model(torch.arange({TOKENS}, device=model.device)[None], **{OPTIONS}).logits.cpu()
print(flush=True)
os._exit(0)
"""


def build(place: str) -> Any:
    with torch.device(place):
        return transformers.AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval()


def milliseconds_of_new_process(folder: str, device: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-c", NEW_PROCESS, folder, device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.readline(), "the new process failed"
        return (time.perf_counter() - start) * 1e3


def await_spares(safe: ol.Supervised) -> None:
    while safe.device.health().warm_spares < 2:
        time.sleep(0.01)
    time.sleep(0.5)  # For the last worker's memory to be given back.


def run(device: str, as_json: bool) -> None:
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    ids = torch.arange(TOKENS)[None]
    with tempfile.TemporaryDirectory() as folder:
        local = build(device)
        with torch.no_grad():
            wanted = local(ids.to(device), **OPTIONS).logits.cpu()
        local.save_pretrained(folder)
        free = torch.cuda.mem_get_info(device)[0]
        warm_up = {"input_ids": ids, **OPTIONS}
        with ol.supervise(build("meta"), device, weights=folder, warm_up=warm_up) as safe:
            samples, reports = [], []
            await_spares(safe)
            held = free - torch.cuda.mem_get_info(device)[0] - safe.device.load().reserved
            for _ in range(FAULTS):
                await_spares(safe)
                start = time.perf_counter()
                bad = safe.submit(ids + CONFIG.vocab_size * (ids == 0), **OPTIONS)
                good = safe.submit(ids, **OPTIONS)
                assert isinstance(bad.exception(), ol.FaultError)
                reports.append((time.perf_counter() - start) * 1e3)
                logits = good.result().logits
                samples.append((time.perf_counter() - start) * 1e3)
                assert torch.equal(logits, wanted)
            model_name = safe.device.info.model
        baseline = milliseconds_of_new_process(folder, device)
    ours, spread = median_and_spread(samples)
    print_row(
        "torch_failover",
        *(ours, baseline, "ms", "a new process that loads it", spread, model_name, as_json),
        until_error=median_and_spread(reports)[0],
        worker_mib=held / 3 / 2**20,
    )
