"""The rows that time single steps: `decode`, `decode_batch`, `decode_limit` and `prefill`."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from bench_setup import Setup
from row import median_and_spread, print_row
from static_llama import StaticLlama, compiled, timed

import outlive as ol

PROMPT = 512
LONG_PROMPT = 2048

# Logits of bf16 near 4 are 0.03 apart, and each side rounds them.
TOLERANCE = 0.15


def seconds_per_step(setup: Setup, model: ol.LanguageModel, batch: int) -> float:
    """It counts only the steps in which every stream decodes."""
    ahead = batch * PROMPT // model.info.chunk + 2  # By then the last prompt has been read.
    streams = [
        model.stream(setup.prompt(PROMPT), max_tokens=ahead + setup.steps, temperature=0)
        for _ in range(batch)
    ]
    next(streams[-1])
    first, start = model.statistics().steps, time.perf_counter()
    streams[0].result()
    seconds, last = time.perf_counter() - start, model.statistics().steps
    for stream in streams:
        stream.result()
    return seconds / (last - first)


def seconds_per_prompt(setup: Setup, model: ol.LanguageModel) -> float:
    prompt, start = setup.prompt(LONG_PROMPT), time.perf_counter()
    model.generate(prompt, max_tokens=1, temperature=0)
    return time.perf_counter() - start


def check(setup: Setup, model: ol.LanguageModel, theirs: StaticLlama) -> None:
    """Both a prompt's token and a decoded one must have the baseline's log-probabilities."""
    prompt = setup.prompt(PROMPT)
    answer = model.generate(prompt, max_tokens=2, temperature=0, alternatives=20)
    cache = theirs.new_cache(1, PROMPT + 1)
    for tokens, first, others in zip(
        (prompt, answer.tokens[:1]), (0, PROMPT), answer.alternatives, strict=True
    ):
        positions = torch.arange(first, first + len(tokens), device=setup.device)
        logits = theirs.logits(torch.tensor([tokens], device=setup.device), positions, cache)
        expected = logits[0].float().log_softmax(0).tolist()
        if not (error := max(abs(x - expected[token]) for token, x in others)) <= TOLERANCE:
            raise ArithmeticError(f"a log-probability differs from PyTorch's by {error:.3g}")


def compare(
    setup: Setup,
    name: str,
    size: str,
    ours: Callable[[ol.LanguageModel], float],
    theirs: Callable[[], float],
    baseline_is: str,
) -> None:
    default, other = setup.model(size), setup.model(size, "fast")
    sides: list[Callable[[], float]] = [lambda: ours(default), theirs, lambda: ours(other)]
    for side in sides:
        side()
    own, baseline, fast = zip(*([side() * 1e3 for side in sides] for _ in range(5)), strict=True)
    median, spread = median_and_spread(list(own))
    print_row(
        *(name, median, statistics.median(baseline), "ms", baseline_is, spread),
        *(setup.card, setup.as_json),
        fast=statistics.median(fast),
    )


def _decode(setup: Setup, name: str, batch: int) -> None:
    theirs = StaticLlama(setup.folder(setup.size), setup.device)
    check(setup, setup.model(setup.size), theirs)
    cache = theirs.new_cache(batch, PROMPT + 64)
    tokens = torch.tensor([setup.prompt(1) for _ in range(batch)], device=setup.device)
    position = torch.tensor([PROMPT + setup.steps // 2], device=setup.device)
    step = compiled(lambda: theirs.logits(tokens, position, cache).argmax(-1), setup.device)
    compare(
        *(setup, name, setup.size),
        lambda model: seconds_per_step(setup, model, batch),
        timed(step, setup.device, setup.steps),
        "torch.compile with a static cache",
    )


def decode(setup: Setup) -> None:
    _decode(setup, "decode", 1)


def decode_batch(setup: Setup) -> None:
    _decode(setup, "decode_batch", setup.model(setup.size).info.batch)


def decode_limit(setup: Setup) -> None:
    size = setup.size if setup.device == "cpu" else "8b"
    model = setup.model(size)
    theirs = StaticLlama(setup.folder(size), setup.device)
    check(setup, model, theirs)
    # Of a table that is not also the head, a step reads one row.
    elements = model.info.parameters - (theirs.head is not theirs.table) * theirs.table.numel()
    del theirs
    weights: Any = torch.rand(elements // 2, device=setup.device)
    compare(
        *(setup, "decode_limit", size),
        lambda each: seconds_per_step(setup, each, 1),
        timed(weights.sum, setup.device, setup.steps),
        "one kernel that reads as many bytes as the weights",
    )


def prefill(setup: Setup) -> None:
    theirs = StaticLlama(setup.folder(setup.size), setup.device)
    check(setup, setup.model(setup.size), theirs)
    cache = theirs.new_cache(1, LONG_PROMPT)
    tokens = torch.tensor([setup.prompt(LONG_PROMPT)], device=setup.device)
    positions = torch.arange(LONG_PROMPT, device=setup.device)
    step = compiled(lambda: theirs.logits(tokens, positions, cache).argmax(-1), setup.device)
    compare(
        *(setup, "prefill", setup.size),
        lambda model: seconds_per_prompt(setup, model),
        timed(step, setup.device, 1),
        "torch.compile",
    )
