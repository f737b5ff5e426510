"""Unchanged models under `ol.supervise`, held against PyTorch's own bits.

With a GPU the seeded models have their real sizes and run there. Without one they are small. The
published models run on the CPU, and are downloaded. After scripts/test, this runs any test of this
folder, and in a pack `check seeded` runs those with seeded weights:

    PYTHONPATH=build/release/python build/references/bin/python -m pytest -s tests/models -k NAME

- `seeded`: Llama 3.2 1B, BERT-base and ResNet-50 give the same bits after each kind of failure.
- `published_files`: a model on `meta` that `weights=` fills has the bits of `from_pretrained`.
- `200_kills`: four threads get the right bits while the worker is killed 200 times, and nothing
  grows between the 10th kill and the last. A call is attempted three times at most, so each kill
  waits until every thread has had an answer since the one before.
- `imported`: ten published models are as near to their results in f64 as PyTorch is.
- `fine_tuning`: the example has PyTorch's first losses, and ends on the same bits with kills.
- `language_models`: greedy tokens are those of transformers, and 32 streams go through 10 faults.
- `aten_samples`: all of PyTorch's samples for the operators that have rules. CI runs one of each.
"""

import contextlib
import functools
import gc
import os
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mishaps
import pytest
import torch
import transformers as hf
from huggingface_hub import snapshot_download
from support import eventually, kill_worker

import outlive as ol

ON_GPU = os.environ.get("OUTLIVE_REQUIRE_GPU") == "1" or ol.devices()[0].backend == "cuda"
DEVICE = "cuda" if ON_GPU else "cpu"
SMALL = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 9000}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def assert_same_bits(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_device=False)


def llama():
    """The configuration of Llama 3.2 1B."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    config = hf.LlamaConfig(
        **sizes | {"vocab_size": 128256} if ON_GPU else SMALL,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=131072,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 500000.0,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    )
    model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def run(model, ids):
        # Random weights soon repeat one token, so the logits of each step are compared too.
        made = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=8,
            do_sample=False,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return model(ids).logits, made.sequences, made.logits

    return model, torch.randint(3, config.vocab_size, (2, 16)), run


def bert():
    config = hf.BertConfig() if ON_GPU else hf.BertConfig(**SMALL, num_attention_heads=4)

    def run(model, ids):
        return model(ids, attention_mask=(ids % 7 > 0).long()).to_tuple()

    return hf.BertModel(config), torch.randint(config.vocab_size, (4, 64)), run


def resnet():
    import timm

    # By default each block's last scale is zero, which would hide most of the weights.
    model = timm.create_model("resnet50" if ON_GPU else "resnet10t", zero_init_last=False)
    side = 224 if ON_GPU else 32
    model(torch.randn(4, 3, side, side))  # In training mode this moves the norms' statistics.
    return model, torch.randn(2, 3, side, side), lambda model, images: model(images)


@pytest.mark.parametrize("make", [llama, bert, resnet])
@torch.no_grad()
def test_a_seeded_model_outlives_each_kind_of_fault(make):
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model, x, run = make()
    expected = run(model.eval(), x)
    x = x.cpu()
    for name in vars(mishaps):
        if callable(mishap := getattr(mishaps, name)):
            setattr(model, name, functools.partial(mishap, model))
    size = sum(each.nbytes for each in model.parameters())

    with ol.supervise(model, DEVICE, warm_up=(x,)) as safe:
        uploaded = safe.device.load().bytes_uploaded
        assert size <= uploaded < 1.1 * size
        assert_same_bits(run(safe, x), expected)

        # A token that is out of range is the bad request that language models really get.
        bad_index = safe.index_out_of_range
        if not x.is_floating_point():
            bad_index = functools.partial(safe, torch.full_like(x, 1 << 30))
        for call, error, message in [
            (functools.partial(safe, x.to(torch.complex64)), RuntimeError, "(?i)complex"),
            (safe.run_out_of_memory, RuntimeError, "memory"),
            (bad_index, *((ol.FaultError, "(?i)assert") if ON_GPU else (IndexError, "out of"))),
            (safe.store_to_null, ol.FaultError, None),
            (safe.store_to_weights, ol.FaultError, None),
            (safe.crash, ol.FaultError, "in crash"),
            (safe.hang.with_options(run_limit=0.5), ol.RunLimitError, "in hang"),
        ]:
            before = safe.device.health().generation
            with pytest.raises(error, match=message):
                call()
            assert_same_bits(run(safe, x), expected)
            costs_worker = error in (ol.FaultError, ol.RunLimitError)
            assert safe.device.health().generation == before + costs_worker

        # What has been uploaded since is the calls' own arguments.
        assert safe.device.load().bytes_uploaded - uploaded < 0.2 * size


def download(name):
    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (MINILM, hf.AutoModel),
        ("google-bert/bert-base-uncased", hf.AutoModelForMaskedLM),
        ("openai-community/gpt2", hf.AutoModelForCausalLM),
    ],
)
@torch.no_grad()
def test_published_files_fill_a_model_on_meta(name, kind):
    folder = download(name)
    inputs = hf.AutoTokenizer.from_pretrained(folder)("A worker fell over.", return_tensors="pt")
    with torch.device("meta"):
        empty = kind.from_config(hf.AutoConfig.from_pretrained(folder)).eval()
    with ol.supervise(empty, "cpu", weights=folder, spares=0) as safe:
        assert_same_bits(safe(**inputs)[0], kind.from_pretrained(folder)(**inputs)[0])


def descendants(pid):
    found = []
    for each in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, each.read_text().split()):
                found += [child, *descendants(child)]
    return found


def holdings(device):
    """What this process and its descendants hold, once the device is idle and has its spares."""
    gc.collect()
    device.synchronize().result()
    eventually(lambda: device.health().warm_spares == 2)
    device.trim()
    processes = [os.getpid(), *descendants(os.getpid())]
    folders = [Path(f"/proc/{pid}") for pid in processes]
    maps = [line for each in folders for line in (each / "maps").read_text().splitlines()]
    status = "".join((each / "status").read_text() for each in folders)
    pinned = re.search(r'reserved_bytes\{.*"pinned"\} (\S+)', ol.metrics(device))
    return {
        "processes": len(processes),
        "descriptors": sum(len(os.listdir(each / "fd")) for each in folders),
        "shared mappings": sum(line.split()[1].endswith("s") for line in maps),
        "device bytes": device.load().reserved,
        "pinned bytes": float(pinned[1]),
    }, {
        "mappings": len(maps),
        "resident MiB": sum(map(int, re.findall(r"RssAnon:\s*(\d+)", status))) >> 10,
    }


@torch.no_grad()
def test_the_published_minilm_goes_through_200_kills():
    folder = download(MINILM)
    model, tokenize = hf.AutoModel.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)
    texts = [f"Request {i} asks " + "again and " * i + "again." for i in range(16)]
    requests = [dict(tokenize(text, return_tensors="pt")) for text in texts]
    expected = [model(**each).to_tuple() for each in requests]
    answered = [0] * 4

    def call_until(done, thread):
        choices = random.Random(thread)
        while not done.is_set():
            chosen = choices.randrange(len(requests))
            assert_same_bits(safe(**requests[chosen]).to_tuple(), expected[chosen])
            answered[thread] += 1

    def kill_under_calls(kills):
        pauses, done = random.Random(kills), threading.Event()
        with ThreadPoolExecutor(len(answered)) as pool:
            callers = [pool.submit(call_until, done, thread) for thread in range(len(answered))]
            try:
                for _ in range(kills):
                    time.sleep(pauses.uniform(0, 0.05))
                    kill_worker(safe.device)
                    # A call is attempted three times at most, so each thread gets an answer first.
                    for thread, count in enumerate(list(answered)):
                        eventually(lambda t=thread, n=count: answered[t] > n or callers[t].done())
                    if any(each.done() for each in callers):
                        break
            finally:
                done.set()
        for each in callers:
            each.result()

    with ol.supervise(model, "cpu", warm_up=requests[-1], max_restarts=1000) as safe:
        kill_under_calls(10)
        counts, sizes = holdings(safe.device)
        kill_under_calls(190)
        later_counts, later_sizes = holdings(safe.device)
        print(
            f"{sum(answered)} right answers", counts | sizes, later_counts | later_sizes, sep="\n"
        )
        assert safe.device.health().generation == 200
        assert later_counts == counts
        # A heap's size varies a little. One mapping or 100 KiB lost with each kill would show.
        assert later_sizes["mappings"] < sizes["mappings"] + 100
        assert later_sizes["resident MiB"] < sizes["resident MiB"] + 16
        size = sum(each.nbytes for each in model.parameters())
        assert safe.device.load().bytes_uploaded < 2 * size
    eventually(lambda: not descendants(os.getpid()))
