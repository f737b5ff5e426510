"""`outlive serve`, `outlive generate` and `outlive verify`, as a shell runs them."""

import concurrent.futures
import contextlib
import json
import os
import signal
import struct
import subprocess
import sys

import pytest
from support import eventually
from tiny_llm import SIZES, Client, serving

from outlive._llm import commands

HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process, and gives its status and both of its outputs."""
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)

    def run_command(name, *arguments):
        status = commands.main(name, [*map(str, arguments), "--device", "cpu"])
        return status, *capsys.readouterr()

    return run_command


@contextlib.contextmanager
def started(folder, *flags, key=None):
    sizes = [f"--{name.replace('_', '-')}={size}" for name, size in SIZES.items()]
    command = [sys.executable, "-m", "outlive", "serve", folder, "--port=0", *sizes, *flags]
    environment = os.environ | ({} if key is None else {"OUTLIVE_API_KEY": key})
    with subprocess.Popen(
        [*command, "--device=cpu"], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            line = process.stdout.readline()
            assert " at http://127.0.0.1:" in line
            yield process, Client(int(line.rpartition(":")[2]))
        finally:
            process.kill()


@contextlib.contextmanager
def workers_paused(process):
    found = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, check=True)
    workers = list(map(int, found.stdout.split()))
    for worker in workers:
        os.kill(worker, signal.SIGSTOP)
    yield
    for worker in workers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGCONT)


def test_sigterm_drains(tiny, tiny_folder):
    with (
        started(tiny_folder, "--name=tiny", key="secret\n") as (process, found),
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        assert found.ask("/v1/models")[0] == 401
        client = Client(found.port, "secret")
        with workers_paused(process):
            answer = pool.submit(client.chunks, prompt="the", seed=1, model="tiny")
            eventually(lambda: client.ask("/health")[1]["running"])
            process.terminate()
            eventually(lambda: client.ask("/health")[1]["status"] == "draining")
            assert client.ask("/health")[0] == client.ask("/v1/completions", {})[0] == 503
        text = "".join(chunk["choices"][0]["text"] for chunk in answer.result())
        assert text == tiny.generate("the", seed=1, max_tokens=16).text
        assert process.wait(60) == 0


def test_past_the_time_to_drain_a_stream_gets_an_error(tiny_folder):
    with (
        started(tiny_folder, "--drain=0") as (process, client),
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        with workers_paused(process):
            answer = pool.submit(client.chunks, prompt="the", max_tokens=100, ignore_eos=True)
            eventually(lambda: client.ask("/health")[1]["running"])
            process.terminate()
            assert answer.result()[-1]["error"]["code"] == "closed"
        assert process.wait(60) == 0


def test_a_bad_address_or_key_is_refused_before_the_model_loads(run, tiny, monkeypatch):
    monkeypatch.delenv("OUTLIVE_API_KEY", raising=False)
    with serving(tiny) as other:
        for flags, message in [
            (["--host", "0.0.0.0"], "needs an API key"),
            (["--host", "::"], "needs an API key"),
            (["--api-key", " "], "not empty"),
            (["--port", other.port], "Address already in use"),
        ]:
            status, _, errors = run("serve", "./absent", *flags)
            assert status == 1 and message in errors


def test_generate_prints_the_likeliest_text(run, tiny, tiny_folder, tmp_path):
    expected = tiny.generate("the\ndog", temperature=0, max_tokens=9).text + "\n"
    (tmp_path / "prompt").write_bytes("the\r\ndog".encode("utf-8-sig"))
    for flags in (["the\ndog"], ["--prompt", "the\ndog"], ["--prompt-file", tmp_path / "prompt"]):
        assert run("generate", tiny_folder, *flags, "--max-tokens", 9) == (0, expected, "")
    status, _, errors = run("generate", tiny_folder, "the", "--max-tokens", 999)
    assert status == 1 and "the context holds 256" in errors


def test_verify_takes_what_generate_saves(run, tiny_folder, tmp_path):
    flags = ["--chat", "--temperature", 1, "--dtype", "bf16", "--max-tokens", 20, "--json"]
    path = tmp_path / "saved.json"
    path.write_text(run("generate", tiny_folder, "hi", *flags, "--numerics=exact_tensor_core")[1])
    status, out, _ = run("verify", tiny_folder, path)
    assert status == 0 and "Each bit agrees" in out and "bf16 and exact_tensor_core" in out
    path.write_text(path.read_text().replace("exact_tensor_core", "repeatable"))
    status, _, errors = run("verify", tiny_folder, path)
    assert status == 2 and "computed in 'repeatable'" in errors


@pytest.fixture
def verify(run, tiny_folder, tmp_path):
    def verify_saved(request, response):
        path = tmp_path / "saved.json"
        path.write_text(json.dumps({"request": request, "response": response}))
        status, out, errors = run("verify", tiny_folder, path, "--json")
        return status, json.loads(out) if out else errors

    return verify_saved


def test_verify_takes_whole_and_streamed_responses(tiny, verify):
    with serving(tiny) as client:
        for request in [
            {"messages": HELLO, "return_token_ids": True, "logprobs": True, "top_logprobs": 2},
            {"prompt": ["a", "b"], "n": 2, "logprobs": 1, "stop": "e", "return_token_ids": True},
            {"prompt": "a", "top_p": 0.8, "frequency_penalty": 1},
            {"messages": HELLO, "ignore_eos": True},
        ]:
            for response in (client.complete(**request), client.chunks(**request)):
                status, verdict = verify(request, response)
                assert (status, verdict["differences"]) == (0, []) and verdict["tokens"] > 0


def test_verify_finds_one_wrong_bit(tiny, verify):
    request = {"prompt": "the", "logprobs": 0, "return_token_ids": True, "ignore_eos": True}
    with serving(tiny) as client:
        right = json.dumps(client.complete(**request, seed=1))

    def differences(change):
        response = json.loads(right)
        change(response["choices"][0])
        status, verdict = verify(request, response)
        assert status == 1
        return "\n".join(verdict["differences"])

    def flip_a_bit(choice):
        logprobs = choice["logprobs"]["token_logprobs"]
        (word,) = struct.unpack("I", struct.pack("f", logprobs[9]))
        (logprobs[9],) = struct.unpack("f", struct.pack("I", word ^ 1))

    assert differences(flip_a_bit).startswith("choices[0].logprobs.token_logprobs[9] is")
    assert "token_ids[3] is 7" in differences(lambda x: x["token_ids"].__setitem__(3, 7))
    assert "choices[0].text has" in differences(lambda x: x.update(text=x["text"] + "!"))
    assert "finish_reason" in differences(lambda x: x["token_ids"].pop())
    assert "prompt_token_ids" in differences(lambda x: x["prompt_token_ids"].append(5))
    for wrong, message in [
        (({"prompt": "the", "seed": 2}, json.loads(right)), "differ in their seeds"),
        ((request, {"choices": []}), "it has no 'seed'"),
        ((request, json.loads(right) | {"choices": []}), "does not have the choices"),
    ]:
        status, errors = verify(*wrong)
        assert status == 2 and message in errors
