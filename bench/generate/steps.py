"""The rows that time single steps: `decode`, `decode_batch`, `decode_limit` and `prefill`."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from bench_setup import Setup
from llamas import CONFIGS
from rival import Step
from row import median_and_spread, print_row
from static_llama import StaticLlama, timed

import outlive as ol

PROMPT = 512
LONG_PROMPT = 2048


def baseline_steps(setup: Setup) -> dict[str, Step]:
    middle = range(PROMPT + setup.steps // 2, PROMPT + setup.steps // 2 + 1)
    return {
        "decode": Step(1, middle, PROMPT + 64, setup.steps),
        "decode_batch": Step(setup.batch, middle, PROMPT + 64, setup.steps),
        "prefill": Step(1, range(LONG_PROMPT), LONG_PROMPT, 1),
    }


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
    """As on the baseline's side, an untimed one comes first."""
    for prompt in [setup.prompt(LONG_PROMPT) for _ in range(2)]:
        start = time.perf_counter()
        model.generate(prompt, max_tokens=1, temperature=0)
    return time.perf_counter() - start


def log_probabilities(theirs: StaticLlama, dtype: Any, prompt: list[int], token: int) -> Any:
    """After the prompt, and after the token that follows it."""
    theirs.dtype = dtype
    cache, rows = theirs.new_cache(1, len(prompt) + 1), []
    for tokens, first in ((prompt, 0), ([token], len(prompt))):
        positions = torch.arange(first, first + len(tokens), device=theirs.device)
        logits = theirs.logits(torch.tensor([tokens], device=theirs.device), positions, cache)
        rows.append(logits[0].float().log_softmax(0))
    return torch.stack(rows)


@functools.cache
def check(setup: Setup, size: str) -> None:
    """Our log-probabilities must be about as near to those of f32 as the baseline's own are."""
    prompt = setup.prompt(PROMPT)
    answer = setup.model(size).generate(prompt, max_tokens=2, temperature=0, alternatives=20)
    ours = torch.tensor(answer.alternatives, dtype=torch.float64, device=setup.device)
    llama = StaticLlama(setup.folder(size), setup.device)
    theirs, truth = (
        log_probabilities(llama, dtype, prompt, answer.tokens[0]).gather(1, ours[..., 0].long())
        for dtype in (torch.bfloat16, torch.float32)
    )
    own_error, their_error = (float((x - truth).norm()) for x in (ours[..., 1], theirs))
    if not own_error <= 2 * their_error:
        raise ArithmeticError(f"our error is {own_error:.3g}, and PyTorch's {their_error:.3g}")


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


def _against_compiled(setup: Setup, name: str, ours: Callable[[ol.LanguageModel], float]) -> None:
    check(setup, setup.size)
    baseline_is = "torch.compile with a static cache"
    compare(setup, name, setup.size, ours, lambda: setup.rivals.seconds(name), baseline_is)
    setup.rivals.close(name)


def decode(setup: Setup) -> None:
    _against_compiled(setup, "decode", lambda model: seconds_per_step(setup, model, 1))


def decode_batch(setup: Setup) -> None:
    _against_compiled(
        setup, "decode_batch", lambda model: seconds_per_step(setup, model, setup.batch)
    )


def prefill(setup: Setup) -> None:
    _against_compiled(setup, "prefill", lambda model: seconds_per_prompt(setup, model))


def decode_limit(setup: Setup) -> None:
    size = setup.large_size
    check(setup, size)
    # Of a table that is not also the head, a step reads one row.
    config = CONFIGS[size]
    unread = 0 if config["tie_word_embeddings"] else config["vocab_size"] * config["hidden_size"]
    elements = setup.model(size).info.parameters - unread
    weights: Any = torch.rand(elements // 2, device=setup.device)
    compare(
        *(setup, "decode_limit", size),
        lambda each: seconds_per_step(setup, each, 1),
        timed(weights.sum, setup.device, setup.steps),
        "one kernel that reads as many bytes as the weights",
    )
