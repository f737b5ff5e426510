"""The rows `cached_token`: a token is written into a donated cache, and attends to those so far."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from row import median_and_spread, print_row

import outlive as ol

BATCH, HEADS, KEY_HEADS, WIDTH = 8, 32, 8, 64  # The heads are those of a Llama of 1B.
CALLS = 50
ROUNDS = 9


def step(cache: list[ol.Array], at: Any, q: ol.Array) -> tuple[ol.Array, list[ol.Array]]:
    k, v = (ol.dynamic_update(each, 2, at, q[:, :KEY_HEADS]) for each in cache)
    return ol.dnn.attention(q, k[:, :, : at + 1], v[:, :, : at + 1]), [k, v]


def decoder(device: ol.Device, capacity: int, length: int, fixed: bool) -> Callable[[], ol.Array]:
    """Each call decodes the last of `length` tokens. A `fixed` plan serves only that length."""
    random = np.random.default_rng(1)
    q = device.upload(random.normal(size=(BATCH, HEADS, 1, WIDTH)).astype(np.float16))
    cache = [ol.zeros((BATCH, KEY_HEADS, capacity, WIDTH), q.dtype, device=device) for _ in "kv"]
    for each in cache:
        each[:, :, :length] = random.normal(size=(KEY_HEADS, length, WIDTH)).astype(q.dtype)
    jitted = ol.jit(step, donate_argnums=0, static_argnums=(1,) if fixed else ())
    at = length - 1 if fixed else device.upload(length - 1)

    def call() -> ol.Array:
        y, cache[:] = jitted(cache, at, q)
        return y

    return call


def microseconds_per_token(call: Callable[[], ol.Array], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        y = call()
    y.synchronize().result()
    return (time.perf_counter() - start) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    device = ol.Device(options.device)

    for name, length, capacity, fixed, baseline_is in [
        ("cached_token/capacity", 256, 256, False, "a cache of 256"),
        ("cached_token/short", 256, 256, True, "a plan for that length"),
        ("cached_token/long", 32_768, 32_768, True, "a plan for that length"),
    ]:
        sides = [decoder(device, 32_768, length, False), decoder(device, capacity, length, fixed)]
        np.testing.assert_allclose(sides[0]().numpy(), sides[1]().numpy(), atol=2e-3)
        samples: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for call, own in zip(sides, samples, strict=True):
                microseconds_per_token(call, 10)
                own.append(microseconds_per_token(call, CALLS))
        ours, spread = median_and_spread(samples[0])
        baseline = statistics.median(samples[1])
        print_row(name, ours, baseline, "us", baseline_is, spread, device.info.model, options.json)


if __name__ == "__main__":
    main()
