"""The rows of many streams: `serving` and `stream_gap`."""

import asyncio
import itertools
import json
import subprocess
import sys
import time

import aiohttp
import transformers
from bench_setup import CACHE_TOKENS, Setup
from row import median_and_spread, print_row

import outlive as ol

ROUNDS = 3

NEW_PROCESS = """
import os, sys, torch, transformers
model = transformers.LlamaForCausalLM.from_pretrained(sys.argv[1]).to(sys.argv[2])
with torch.inference_mode():
    model(torch.arange(64, device=model.device)[None], logits_to_keep=1).logits.cpu()
print(flush=True)
os._exit(0)
"""

Work = list[tuple[list[int], int]]  # Each prompt, and the length of its answer.


async def seconds_over_http(url: str, work: Work, clients: int) -> float:
    left = iter(work)

    async def client(session: aiohttp.ClientSession) -> None:
        for prompt, length in left:
            body = {"prompt": prompt, "max_tokens": length, "temperature": 0, "stream": True}
            body["stream_options"] = {"include_usage": True}
            async with session.post(f"{url}/v1/completions", json=body) as response:
                usage = (await response.read()).split(b"data: ")[-2]
            assert json.loads(usage)["usage"]["completion_tokens"] == length

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
        start = time.perf_counter()
        await asyncio.gather(*(client(session) for _ in range(clients)))
        return time.perf_counter() - start


def seconds_of_transformers(setup: Setup, rounds: list[Work], clients: int) -> list[float]:
    model = transformers.LlamaForCausalLM.from_pretrained(setup.folder(setup.size)).to(setup.device)
    greedy = transformers.GenerationConfig(do_sample=False, eos_token_id=-1, max_new_tokens=256)
    sizes = transformers.ContinuousBatchingConfig(
        num_blocks=CACHE_TOKENS // 256 // setup.scale, max_batch_tokens=2048 // setup.scale
    )
    samples = []
    with model.continuous_batching_context_manager(
        greedy, continuous_batching_config=sizes
    ) as manager:
        for work in rounds:
            start = time.perf_counter()
            for index in range(len(work) + clients):
                if index >= clients:
                    assert manager.get_result(timeout=600).generated_tokens
                if index < len(work):
                    manager.add_request(work[index][0], max_new_tokens=work[index][1])
            samples.append(time.perf_counter() - start)
    return samples


def serving(setup: Setup) -> None:
    """The first round of each side is not counted."""
    clients = 64 // setup.scale
    lengths = setup.random.integers((32, 32), (1024, 256), (256 // setup.scale, 2)) // setup.scale
    rounds = [[(setup.prompt(a), b) for a, b in lengths.tolist()] for _ in range(ROUNDS + 1)]
    command = [sys.executable, "-m", "outlive", "serve", str(setup.folder(setup.size)), "--port=0"]
    command += [f"--device={setup.device}", f"--cache-tokens={CACHE_TOKENS}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout and (line := server.stdout.readline()), "the server did not start"
            url = line.split()[-1].decode()
            ours = [asyncio.run(seconds_over_http(url, work, clients)) for work in rounds]
        finally:
            server.terminate()
    # Its rounds are long. They also vary much, so the better of two counts.
    theirs = [rounds[0][:clients], *rounds[1:3]]
    baseline = min(seconds_of_transformers(setup, theirs, clients)[1:])
    median, spread = median_and_spread(ours[1:])
    print_row(
        *("serving", median, baseline, "s", "transformers' continuous batching", spread),
        *(setup.card, setup.as_json),
        tokens_per_second=int(lengths[:, 1].sum()) / median,
    )


async def longest_pause(
    model: ol.LanguageModel, prompts: list[list[int]], length: int, faults: bool
) -> tuple[float, list[list[int]]]:
    """The fault comes when the streams have about `length` tokens each, half of them generated."""
    crash = model.device.compile("__global__ void bad(int* p) { *p = 1; }", "bad")
    streams = [model.stream(each, max_tokens=length, seed=1) for each in prompts]
    fault_times = [] if faults else [0.0]

    async def read(stream: ol.TextStream) -> tuple[float, list[int]]:
        tokens, times = [], []
        async for piece in stream:
            tokens += piece.tokens
            times.append(time.perf_counter())
            if stream is streams[-1] and len(tokens) >= length // 2 and not fault_times:
                fault_times.append(times[-1])
                crash(None)
        pauses = [b - a for a, b in itertools.pairwise(times) if fault_times and b > fault_times[0]]
        return max(pauses, default=0.0), tokens

    pauses, answers = zip(*await asyncio.gather(*map(read, streams)), strict=True)
    return max(pauses), list(answers)


def stream_gap(setup: Setup) -> None:
    model, length = setup.model(setup.size), 512 // setup.scale
    prompts = [setup.prompt(length // 2) for _ in range(32 // setup.scale)]
    _, expected = asyncio.run(longest_pause(model, prompts, length, faults=False))
    samples = []
    for _ in range(5):
        while model.device.health().warm_spares < 2:
            time.sleep(0.01)
        before = model.statistics().recoveries
        pause, answers = asyncio.run(longest_pause(model, prompts, length, faults=True))
        assert model.statistics().recoveries > before, "no step met the fault"
        assert answers == expected or "exact" not in model.info.numerics
        samples.append(pause * 1e3)
    start = time.perf_counter()
    command = [sys.executable, "-c", NEW_PROCESS, str(setup.folder(setup.size)), setup.device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.readline(), "the new process failed"
        baseline = (time.perf_counter() - start) * 1e3
    median, spread = median_and_spread(samples)
    print_row(
        *("stream_gap", median, baseline, "ms", "a new process that loads it", spread),
        *(setup.card, setup.as_json),
    )
