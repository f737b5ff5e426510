"""A language model's answer depends on its request alone, whatever happens around it."""

import asyncio
import concurrent.futures
import gc
import hashlib
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sample_kernels import store
from support import ROOT, eventually, kill_worker
from tiny_llm import END, SIZES, bits, paused, random_request, random_weights, write_model

import outlive as ol

MANUAL = ROOT / "docs/guides/language-models.md"

# Each of these is the same on every device, and in every release that does not say otherwise.
DIGESTS = {
    ("exact", "f32"): "a27f5cfd9307e889",
    ("exact_tensor_core", "bf16"): "ff3e6317a7cb7546",
}


def requests(count, seed=0):
    random = np.random.default_rng(seed)
    return [random_request(random) for _ in range(count)]


def alone(model, all_requests):
    return [bits(model.generate(prompt, **settings)) for prompt, settings in all_requests]


@pytest.fixture(scope="module", params=DIGESTS, ids=lambda each: each[0])
def exact(request, backend, tiny_folder):
    numerics, dtype = request.param
    with ol.Device(backend, max_restarts=100) as device:
        model = ol.LanguageModel(tiny_folder, device, dtype, numerics=numerics, **SIZES)
        yield model, DIGESTS[request.param]


def test_the_bits_are_pinned(exact):
    model, digest = exact
    settings = {"top_p": 0.9, "repetition_penalty": 1.1, "alternatives": 2, "ignore_end": True}
    answer = model.generate(list(range(3, 43)), max_tokens=40, seed=5, **settings)
    assert hashlib.sha256(repr(bits(answer)[:3]).encode()).hexdigest()[:16] == digest


def test_batches_shared_prefixes_and_evictions_change_no_bit(exact):
    model, _ = exact
    all_requests, before = requests(40), model.statistics()
    streams = [model.stream(prompt, **settings) for prompt, settings in all_requests]
    together = [bits(stream.result()) for stream in streams]
    after = model.statistics()
    assert together == alone(model, all_requests)
    assert after.evictions > before.evictions and after.shared_tokens > before.shared_tokens
    assert after.pages_in_use == 0


@pytest.mark.parametrize("fault", ["kernel", "kill"])
def test_streams_go_on_through_faults(exact, fault):
    model, _ = exact
    device = model.device
    all_requests = [(p, s | {"max_tokens": 70, "ignore_end": True}) for p, s in requests(12, 1)]
    expected, before = alone(model, all_requests), model.statistics()
    for _ in range(3):
        streams = [model.stream(prompt, **settings) for prompt, settings in all_requests]
        first = next(streams[0])
        if fault == "kill":
            kill_worker(device)
        else:
            assert isinstance(store(device, None).exception(), ol.FaultError | ol.DeviceLostError)
        rest = [stream.result() for stream in streams]
        assert first.tokens + rest[0].tokens == expected[0][0]
        assert list(map(bits, rest[1:])) == expected[1:]
    after = model.statistics()
    assert after.recoveries > before.recoveries and after.failed == before.failed


def test_the_pages_of_a_prompt_outlive_a_fault(exact):
    model, _ = exact
    prompt, settings = list(range(200, 135, -1)), {"max_tokens": 8, "seed": 3, "ignore_end": True}
    expected = bits(model.generate(prompt, **settings))
    assert isinstance(store(model.device, None).exception(), ol.FaultError)
    model.generate([5], max_tokens=1)
    before = model.statistics()
    assert bits(model.generate(prompt, **settings)) == expected
    assert model.statistics().shared_tokens == before.shared_tokens + 64


def test_replay_gives_the_answer_again_and_finds_a_wrong_token(exact):
    model, _ = exact
    for prompt, settings in requests(10, 2):
        answer = model.generate(prompt, alternatives=1, **settings)
        again = model.replay(prompt, answer.tokens, alternatives=1, **settings).result()
        assert bits(again) == bits(answer)
    settings = {"seed": 1, "max_tokens": 20, "ignore_end": True}
    right = model.generate([5], **settings).tokens
    wrong = model.replay([5], [*right[:9], right[9] ^ 1, *right[10:]], **settings).result().tokens
    assert wrong[:10] == right[:10] and wrong[10:] != right[10:]
    assert model.replay([5], right[:5], **settings).result().finish == "cancelled"


def test_other_sizes_give_the_same_bits(tiny, tiny_folder):
    sizes = {"batch": 1, "chunk": 5, "share_prefixes": False}
    with ol.LanguageModel(tiny_folder, tiny.device, **sizes) as other:
        assert alone(other, requests(6)) == alone(tiny, requests(6))
        assert other.statistics().shared_tokens == 0
        assert (other.info.context, other.info.numerics) == (256, "exact")


def test_a_new_length_or_batch_size_compiles_nothing(backend, tiny_folder, tmp_path):
    with ol.Device(backend, spares=0, cache_directory=tmp_path) as device:
        model = ol.LanguageModel(tiny_folder, device, "bf16", **SIZES)
        compiled = set(tmp_path.rglob("*"))
        streams = [model.stream(p, alternatives=1, **settings) for p, settings in requests(30)]
        assert all(stream.result().tokens for stream in streams)
        assert compiled and set(tmp_path.rglob("*")) == compiled


def test_a_request_with_no_seed_is_given_one(tiny):
    first, second = tiny.generate(["the", "the"], max_tokens=20)
    assert first.seed != second.seed and first.tokens != second.tokens
    assert tiny.generate("the", max_tokens=20, seed=first.seed) == first


def test_an_answer_ends_at_a_stop_token_an_end_token_or_the_context(tiny):
    whole = tiny.generate([5], seed=3, ignore_end=True)
    assert (len(whole.tokens), whole.finish) == (127, "length")
    stop = whole.tokens[6]
    cut = tiny.generate([5], seed=3, ignore_end=True, stop_tokens=[stop])
    assert (cut.tokens, cut.finish) == (whole.tokens[: whole.tokens.index(stop) + 1], "stop")
    assert cut.text == tiny.generate([5], seed=3, max_tokens=len(cut.tokens) - 1).text
    answers = [tiny.generate([5], seed=seed, temperature=9) for seed in range(12)]
    assert {(x.finish, x.tokens[-1] == END) for x in answers} == {("stop", True), ("length", False)}


def test_a_cancelled_or_dropped_stream_frees_its_pages(tiny):
    before = tiny.statistics().generated_tokens
    with paused(tiny.device):
        streams = [tiny.stream([5] * 20, ignore_end=True) for _ in range(20)]
        eventually(lambda: tiny.statistics().pages_in_use)
        streams[0].cancel()
        assert streams[0].result().finish == "cancelled"
        del streams
        gc.collect()
    eventually(lambda: tiny.statistics().running + tiny.statistics().waiting == 0)
    assert (tiny.statistics().pages_in_use, tiny.statistics().generated_tokens) == (0, before)


def test_a_full_queue_refuses_at_once_but_generate_takes_any_number(tiny):
    with paused(tiny.device):
        streams = [tiny.stream([5], max_tokens=1) for _ in range(128)]
        with pytest.raises(ol.OverloadedError, match="128 requests"):
            tiny.stream([5])
        streams.pop(100).cancel()
        streams.append(tiny.stream([5], max_tokens=1))
    assert all(len(stream.result().tokens) == 1 for stream in streams)
    assert len(tiny.generate([[5]] * 300, max_tokens=1)) == 300
    assert tiny.generate([]) == []


def test_an_await_that_times_out_loses_no_token(tiny):
    async def read():
        with paused(tiny.device):
            stream = tiny.stream("the", seed=1, max_tokens=30)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(stream), 0.01)
        return [token async for piece in stream for token in piece.tokens]

    assert asyncio.run(read()) == tiny.generate("the", seed=1, max_tokens=30).tokens


def test_any_thread_may_call(tiny):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda each: bits(tiny.generate(each[0], **each[1])), requests(24))
    assert list(answers) == alone(tiny, requests(24))


def test_requests_wait_out_a_cool_down_and_fail_once_it_closes(tiny, tiny_folder):
    with ol.Device("cpu", max_restarts=0, cool_down=0.3) as device:
        model = ol.LanguageModel(tiny_folder, device, **SIZES)
        os.kill(device.health().worker_pid, signal.SIGKILL)
        eventually(lambda: device.health().generation)
        assert alone(model, requests(2)) == alone(tiny, requests(2))
        with paused(device):
            stream = model.stream([5], ignore_end=True)
            closing = concurrent.futures.ThreadPoolExecutor(1).submit(model.close)
            eventually(model.failure)
        closing.result()
        for call in (stream.result, lambda: model.stream([5])):
            with pytest.raises(ol.ClosedError):
                call()
        device.trim()
        assert device.load().in_use < 4096


def test_logits_that_are_not_finite_fail_only_their_request(tiny, tmp_path):
    weights = random_weights()
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].copy()
    weights["model.embed_tokens.weight"][319] = np.nan
    model = ol.LanguageModel(write_model(tmp_path, weights), tiny.device, **SIZES)
    settings = {"max_tokens": 9, "temperature": 0}
    bad, good = model.stream([5, 319], **settings), model.stream([5, 6], **settings)
    with pytest.raises(ol.NumericalError, match="after 2 tokens are not finite"):
        bad.result()
    assert bits(good.result()) == bits(tiny.generate([5, 6], **settings))


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        ([5] * 128, {}, "128 tokens .* the context holds 128"),
        ([5] * 100, {"max_tokens": 29}, "room for 29"),
        ("x" * 10**7, {}, "10000000 characters"),
        ([5, 320], {}, "the token 320, but the model's are from 0 to 319"),
        ([-1], {}, "no token"),
        ([1.5], {}, "list of token ids"),
        (5, {}, "a prompt is"),
        ("\ud800", {}, "not valid Unicode"),
        ("a", {"max_tokens": 0}, "max_tokens is 0"),
        ("a", {"max_tokens": 1.0}, "max_tokens must be a whole number"),
        ("a", {"temperature": -1}, "temperature is -1"),
        ("a", {"temperature": float("nan")}, "temperature"),
        ("a", {"top_p": 1.5}, "top_p is 1.5"),
        ("a", {"repetition_penalty": 0}, "repetition_penalty is 0"),
        ("a", {"alternatives": 21}, "alternatives is 21"),
        ("a", {"stop": ""}, "stop must be"),
        ("a", {"stop_tokens": [999]}, "stop_tokens has the token 999"),
        ("a", {"temprature": 1}, "'temprature' is none of the settings"),
        ([{"role": "robot", "content": ""}], {}, "role is one of"),
        ([{"role": "user", "content": "", "name": "x"}], {}, "nothing else"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_request_is_refused_by_name(tiny, prompt, settings, message):
    with pytest.raises(ol.InvalidArgumentError, match=message):
        tiny.generate(prompt, **settings)


def test_the_example_in_cpp_gives_the_tokens_of_an_undisturbed_run(tmp_path):
    program = Path(ol.__file__).parent / "bin/outlive-tokens"
    folder = write_model(tmp_path, eos_token_id=None)
    done = subprocess.run([program, folder, "5", "6"], capture_output=True, check=True)
    with ol.LanguageModel(folder) as model:
        expected = model.generate([5, 6], max_tokens=32, temperature=0.8, seed=1).tokens
    assert list(map(int, done.stdout.split())) == expected


def test_the_manuals_code_runs(tiny_folder):
    (code,) = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.M | re.S)
    exec(code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(tiny_folder)), {})
