"""Whatever a request or a model's small files hold, it is served or refused with a reason."""

import copy
import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_llm import serving

import outlive as ol
from outlive._llm.api.verifying import read_exchange, verify
from outlive._llm.prompts import Prompter

leaves = st.sampled_from(
    [None, True, 0, -1, 3, 1.5, 2**31, 2**64, 10**400, float("inf"), float("nan")]
    + ["", "a", "user", "<|end|>", "\ud800", "\0", "{{"]
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "content", "role", "\ud800"]), inner, max_size=2)
    ),
    max_leaves=3,
)
many = settings(max_examples=12 * settings.default.max_examples)


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(len(value)))[:24]:
            yield from places_in(value[key], (*path, key))


@st.composite
def changed(draw, original):
    """With another value in one place."""
    whole = [copy.deepcopy(original)]
    *outer, last = 0, *draw(st.sampled_from(list(places_in(original))))
    container = whole
    for key in outer:
        container = container[key]
    container[last] = draw(values)
    return whole[0]


SHARED = {"model": "tiny", "max_tokens": 3, "temperature": 1, "top_p": 0.9, "top_k": 5, "n": 2}
SHARED |= {"seed": 1, "stop": ["x"], "stop_token_ids": [4], "user": "u", "return_token_ids": True}
SHARED |= {"presence_penalty": 0, "repetition_penalty": 1, "stream": False}
PARTS = [{"role": "user", "content": [{"type": "text", "text": "a"}]}]
CHAT = SHARED | {"messages": PARTS, "logprobs": True, "chat_template_kwargs": {"thinking": True}}
REQUESTS = {
    "/v1/chat/completions": CHAT,
    "/v1/completions": SHARED | {"prompt": ["a", [5, 6]], "logprobs": 1},
}


@pytest.fixture(scope="module")
def client(tiny):
    with serving(tiny) as opened:
        yield opened


@pytest.mark.parametrize("path", REQUESTS)
@many
@given(data=st.data())
def test_no_request_is_the_servers_fault(client, path, data):
    with client.open(path, json.dumps(data.draw(changed(REQUESTS[path]))).encode()) as response:
        assert response.status in (200, 400, 404), response.read()


@pytest.fixture(scope="module")
def scratch(tiny_folder, tmp_path_factory):
    return shutil.copytree(tiny_folder, tmp_path_factory.mktemp("fuzz") / "copy")


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@many
@given(data=st.data())
def test_a_changed_tokenizer_works_or_is_refused(tiny_folder, scratch, name, data):
    original = (tiny_folder / name).read_text()
    (scratch / name).write_text(json.dumps(data.draw(changed(json.loads(original)))))
    try:
        prompter = Prompter(scratch)
        for prompt in ("", "the é<|end|>", [{"role": "user", "content": "<|end|>"}]):
            tokens = prompter.tokens(prompt, 1000, {})
            assert all(isinstance(prompter.tokenizer.token_bytes(x), bytes) for x in tokens)
    except ol.Error as error:
        assert str(error)
    finally:
        (scratch / name).write_text(original)


@pytest.fixture(scope="module")
def saved(client):
    request = CHAT | {"stream": True}
    return {"request": request, "response": client.chunks(**request)}


@many
@given(data=st.data())
def test_a_changed_exchange_is_judged_or_refused(tiny, scratch, saved, data):
    (scratch / "saved.json").write_text(json.dumps(data.draw(changed(saved))))
    try:
        exchange = read_exchange(scratch / "saved.json")
        exchange.context_needed()
        assert verify(exchange, tiny, lambda count: None).tokens > 0
    except ol.Error as error:
        assert str(error)
