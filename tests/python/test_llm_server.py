"""The server over HTTP: its answers, its limits, its guards and what it says of itself."""

import concurrent.futures
import contextlib
import json
import re
import socket
import subprocess

import pytest
from support import ROOT, eventually, kill_worker
from tiny_llm import SIZES, events, paused, serving

import outlive as ol
from outlive._llm.server import completions

HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture(scope="module")
def client(tiny):
    with serving(tiny) as opened:
        yield opened


def is_idle(model):
    now = model.statistics()
    return now.running == now.waiting == now.pages_in_use == 0


def test_a_response_is_the_models_answer_and_names_its_numerics_and_seed(tiny, client):
    response = client.complete(messages=HELLO, max_tokens=20, return_token_ids=True, logprobs=True)
    answer = tiny.generate(HELLO, max_tokens=20, seed=response["seed"])
    (choice,) = response["choices"]
    assert choice["message"] == {"role": "assistant", "content": answer.text}
    assert (choice["token_ids"], choice["prompt_token_ids"]) == (answer.tokens, answer.prompt)
    assert [each["logprob"] for each in choice["logprobs"]["content"]] == answer.logprobs
    assert (response["numerics"], response["dtype"], response["model"]) == ("exact", "f32", "tiny")
    assert response["usage"]["total_tokens"] == len(answer.prompt) + len(answer.tokens)
    assert "token_ids" not in client.complete(prompt="the")["choices"][0]


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ({"temperature": 0.5}, None),
        ({"top_p": 0.3}, None),
        ({"top_k": 2}, None),
        ({"presence_penalty": -2}, None),
        ({"frequency_penalty": 2}, None),
        ({"repetition_penalty": 3}, None),
        ({"stop": "\ufffd"}, None),
        ({"stop_token_ids": list(range(100))}, {"stop_tokens": range(100)}),
    ],
)
def test_each_parameter_is_honoured(tiny, client, body, settings):
    usual = {"seed": 4, "max_tokens": 60}
    found = client.complete(prompt="the", **usual, **body)["choices"][0]["text"]
    assert found == tiny.generate("the", **usual, **(settings or body)).text
    assert found != tiny.generate("the", **usual).text


def test_choice_i_of_each_prompt_has_the_seed_plus_i(tiny, client):
    prompts = ["the", [9, 9]]
    response = client.complete(prompt=prompts, n=2, seed=-1)
    answers = [tiny.generate(p, seed=seed, max_tokens=16) for p in prompts for seed in (-1, 0)]
    assert [each["text"] for each in response["choices"]] == [each.text for each in answers]
    assert response["usage"]["prompt_tokens"] == len(answers[0].prompt) + 2


def test_a_stream_joins_into_the_whole_response(client):
    body = {"messages": HELLO, "n": 2, "seed": 1, "max_tokens": 50, "return_token_ids": True}
    whole = client.complete(**body)
    *chunks, last = client.chunks(**body, stream_options={"include_usage": True})
    assert (last["choices"], last["usage"]) == ([], whole["usage"])
    for choice in whole["choices"]:
        own = [x for chunk in chunks for x in chunk["choices"] if x["index"] == choice["index"]]
        assert "".join(each["delta"]["content"] for each in own) == choice["message"]["content"]
        assert [token for each in own for token in each["token_ids"]] == choice["token_ids"]
        assert [x["finish_reason"] for x in own if x["finish_reason"]] == [choice["finish_reason"]]
        assert own[0]["delta"]["role"] == "assistant"


@pytest.mark.parametrize(
    ("changes", "parameter"),
    [
        ({"tools": [{"type": "function"}]}, "tools"),
        ({"logit_bias": {"5": 1}}, "logit_bias"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"made_up": 1}, "made_up"),
        ({"prompt": "x"}, "prompt"),
        ({"temperature": 3}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"max_tokens": True}, "max_tokens"),
        ({"max_tokens": 2, "max_completion_tokens": 3}, "max_completion_tokens"),
        ({"n": 129}, "n"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"stream_options": {"include_usage": True}}, "stream_options"),
        ({"stream": True, "stream_options": {"other": 1}}, "stream_options.other"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role"),
        ({"messages": [HELLO[0] | {"name": "x"}]}, "messages[0].name"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages[0].content[0].type",
        ),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(client, changes, parameter):
    status, body = client.ask("/v1/chat/completions", {"messages": HELLO} | changes)
    assert (status, body["error"]["type"]) == (400, "invalid_request_error")
    assert body["error"]["param"] == parameter and parameter in body["error"]["message"]


def test_values_that_ask_for_nothing_are_accepted(client):
    usual = {"seed": 1, "max_tokens": 9}
    parts = [{"role": "user", "content": [{"type": "text", "text": "hello"}]}]
    neutral = {"tools": [], "stop": None, "response_format": {"type": "text"}, "user": "u\n"}
    expected = client.complete(messages=HELLO, **usual)["choices"]
    assert client.complete(messages=parts, **usual, **neutral)["choices"] == expected
    assert client.complete(messages=HELLO, seed=1.0, max_tokens=9.0)["choices"] == expected


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/completions", b"{", 400, "not valid JSON"),
        ("/v1/completions", b"\xff", 400, "not valid JSON"),
        ("/v1/completions", b"[" * 100_000, 400, "not valid JSON"),
        ("/v1/completions", b"[]", 400, "must be a JSON object"),
        ("/v1/completions", b'{"prompt": "\\ud800"}', 400, "not valid Unicode"),
        ("/v1/completions", {"prompt": [HELLO]}, 400, "prompt must be"),
        ("/v1/completions", {"prompt": []}, 400, "the prompt is empty"),
        ("/v1/completions", {"prompt": ["a", [5] * 200]}, 400, "the context holds 128"),
        ("/v1/completions", {"prompt": "x" * 4_000_000}, 400, "the context holds 128"),
        ("/v1/completions", {"prompt": "a", "model": "other"}, 404, "only the model tiny"),
        ("/v1/completions", None, 405, "Method Not Allowed"),
        ("/v1/embeddings", {}, 404, "Not Found"),
        ("/v1/models/other", None, 404, "only the model tiny"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_bad_request_gets_an_error_in_openais_format(tiny, client, path, body, status, message):
    found, answer = client.ask(path, body)
    assert found == status and message in answer["error"]["message"]
    assert set(answer["error"]) == {"message", "type", "param", "code"}
    eventually(lambda: is_idle(tiny))


@contextlib.contextmanager
def raw_post(client, body, length=None, small_window=False):
    with socket.socket() as connection:
        if small_window:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", client.port))
        data = json.dumps(body).encode()
        head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
        connection.sendall(f"{head}Content-Length: {length or len(data)}\r\n\r\n".encode() + data)
        yield connection


def test_a_large_body_is_refused_before_it_has_been_sent(client):
    with raw_post(client, {}, length=(4 << 20) + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_full_queue_is_answered_at_once(tiny, client):
    with paused(tiny.device):
        streams = [tiny.stream([5], max_tokens=1) for _ in range(127)]
        with client.open("/v1/completions", {"prompt": "a", "n": 2}) as response:
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
            assert json.load(response)["error"]["type"] == "rate_limit_error"
    assert all(stream.result().tokens for stream in streams)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_goes_away_frees_its_pages(tiny, client, stream):
    before = tiny.statistics().generated_tokens
    body = {"prompt": "a", "max_tokens": 100, "n": 3, "ignore_eos": True, "stream": stream}
    with paused(tiny.device):
        with raw_post(client, body):
            eventually(lambda: tiny.statistics().pages_in_use and client.server.unfinished)
        eventually(lambda: not client.server.unfinished)
        client.ask("/health")  # The server's loop has then had another turn.
    eventually(lambda: is_idle(tiny))
    assert tiny.statistics().generated_tokens == before


def test_a_client_that_does_not_read_holds_up_nobody_and_is_cut_off(tiny, client, monkeypatch):
    monkeypatch.setattr(completions, "PATIENCE", 2)
    body = {"prompt": "a", "max_tokens": 120, "n": 100, "logprobs": 20, "ignore_eos": True}
    before = client.server.monitor.responses[499]
    with raw_post(client, body | {"stream": True}, small_window=True):
        eventually(lambda: client.server.unfinished)
        assert client.complete(prompt="a")["choices"][0]["finish_reason"]
        eventually(lambda: not client.server.unfinished)
    assert client.server.monitor.responses[499] == before + 1
    eventually(lambda: is_idle(tiny))


def test_a_stream_goes_on_through_a_kill_and_health_counts_it(tiny, client):
    body = {"prompt": "the", "max_tokens": 100, "seed": 1, "ignore_eos": True}
    expected, faults = client.complete(**body), client.ask("/health")[1]["faults"]
    with client.open("/v1/completions", body | {"stream": True}) as response:
        chunks = events(response)
        first = next(chunks)
        kill_worker(tiny.device)
        text = "".join(chunk["choices"][0]["text"] for chunk in [first, *chunks])
    assert text == expected["choices"][0]["text"]
    status, health = client.ask("/health")
    assert (status, health["faults"], health["last_fault"]) == (200, faults + 1, "device_lost")


def test_health_tells_of_a_stall_a_cool_down_and_the_end(tiny_folder):
    options = {"stall_after": 0.05, "max_restarts": 0, "cool_down": 60, "heartbeat_timeout": 60}
    with ol.Device("cpu", **options) as device:
        model = ol.LanguageModel(tiny_folder, device, **SIZES)
        with serving(model) as client, concurrent.futures.ThreadPoolExecutor() as pool:

            def is_now(code, status):
                found, health = client.ask("/health")
                return (found, health["status"]) == (code, status)

            with paused(device):
                answer = pool.submit(client.complete, prompt="a")
                eventually(lambda: is_now(503, "stalled"))
            answer.result()
            eventually(lambda: is_now(200, "ready"))
            kill_worker(device)
            eventually(lambda: is_now(503, "cooling_down"))
            streamed = pool.submit(client.chunks, prompt="a")
            eventually(lambda: model.statistics().waiting)
            model.close()
            assert streamed.result()[-1]["error"]["code"] == "closed"
            assert is_now(503, "failed")
            assert client.ask("/v1/completions", {"prompt": "a"})[0] == 503


def test_the_metrics_are_prometheuss_and_count_tokens(client):
    def read():
        with client.open("/metrics") as response:
            text = response.read().decode()
        return text, int(re.search(r"^outlive_llm_generated_tokens_total (\d+)", text, re.M)[1])

    before = read()[1]
    client.complete(prompt="a", max_tokens=7, ignore_eos=True)
    text, after = read()
    assert after == before + 7 and 'outlive_http_responses_total{code="200"}' in text
    if not (promtool := ROOT / "build/tools/promtool").exists():
        pytest.skip("no promtool")
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)


def test_without_a_key_other_sites_cannot_use_it_through_a_browser(client):
    own = {"Origin": client.url}
    assert client.ask("/v1/models", headers=own)[0] == 200
    assert client.ask("/v1/models", headers={"Host": f"[::1]:{client.port}"})[0] == 200
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Host": "a.invalid"}):
        assert client.ask("/v1/completions", {"prompt": "a"}, headers)[0] == 403


def test_with_a_key_only_the_page_and_health_are_open(tiny):
    with serving(tiny, key="secret") as client:
        assert client.ask("/v1/models", headers={"Host": "a.invalid"})[0] == 200
        for wrong in ("", "Bearer", "Bearer secre", "Basic secret", "Bearer \xe9"):
            for path, body in [("/v1/completions", {}), ("/v1/models", None), ("/metrics", None)]:
                status, answer = client.ask(path, body, {"Authorization": wrong})
                assert (status, answer["error"]["code"]) == (401, "invalid_api_key")
        assert client.ask("/health", headers={"Authorization": ""})[0] == 200
