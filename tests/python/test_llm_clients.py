"""The server as others' programs meet it: OpenAI's own client, and its page in Chromium."""

import shutil

import openai
import pytest
from playwright.sync_api import expect, sync_playwright
from support import kill_worker
from tiny_llm import paused, serving

HELLO = [{"role": "user", "content": "hello"}]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def client(tiny):
    # The strict client checks each response against OpenAI's schema.
    with (
        serving(tiny, key="secret", name="org/tiny") as own,
        openai.OpenAI(
            base_url=f"{own.url}/v1",
            api_key="secret",
            max_retries=0,
            _strict_response_validation=True,
        ) as theirs,
    ):
        yield theirs


def test_openais_client_lists_the_model_and_chats(tiny, client):
    assert [each.id for each in client.models.list()] == ["org/tiny"]
    assert client.models.retrieve("org/tiny").owned_by == "outlive"
    request = {"model": "org/tiny", "messages": HELLO, "seed": 1, "max_completion_tokens": 20}
    expected = tiny.generate(HELLO, seed=1, max_tokens=20, alternatives=2)
    response = client.chat.completions.create(**request, logprobs=True, top_logprobs=2)
    (choice,) = response.choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, expected.finish)
    assert choice.logprobs.content[3].top_logprobs[1].logprob == expected.alternatives[3][1][1]
    assert response.usage.completion_tokens == len(expected.tokens)

    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta"]
        assert stream.current_completion_snapshot.usage == response.usage
    assert "".join(deltas) == expected.text

    more = [*HELLO, choice.message.model_copy(update={"content": "yes"}), *HELLO]
    assert client.chat.completions.create(**request | {"messages": more}).choices


@pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of this whole endpoint.
def test_openais_client_completes(tiny, client):
    request = {"model": "org/tiny", "prompt": "the", "seed": 1, "extra_body": {"top_k": 9}}
    expected = tiny.generate("the", seed=1, max_tokens=16, top_k=9)
    (choice,) = client.completions.create(**request, logprobs=1).choices
    assert (choice.text, choice.logprobs.token_logprobs) == (expected.text, expected.logprobs)
    # OpenAI's schema has no null for a chunk's finish_reason, though its own servers send that.
    lenient = openai.OpenAI(base_url=client.base_url, api_key="secret")
    with lenient, lenient.completions.create(**request, stream=True) as chunks:
        assert "".join(chunk.choices[0].text for chunk in chunks) == expected.text


def test_openais_client_understands_the_errors(client):
    request = {"model": "org/tiny", "messages": HELLO}
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(**request, logit_bias={"5": 1})
    assert refused.value.param == "logit_bias"
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**request | {"model": "other"})
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").chat.completions.create(**request)


def test_the_page_shows_health_and_lets_a_person_chat(tiny):
    with serving(tiny, key="secret", name=MARKUP) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell")
        )
        page, errors = browser.new_page(), []
        expect.set_options(timeout=60_000)
        page.on("pageerror", errors.append)
        page.goto(server.url)
        expect(page.locator("#status")).to_have_text("ready")
        expect(page.locator("h1")).to_have_text(MARKUP)

        def say(words):
            page.get_by_label("Message").fill(words)
            page.get_by_label("Message").press("Enter")
            return page.locator("article.assistant").last

        expect(say("hello")).to_contain_text("the API key is missing or wrong")
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Clear").click()
        answer = say(MARKUP)
        expect(answer.locator("small")).to_contain_text("seed")
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        seed = int(answer.locator("small").text_content().split()[1])
        expected = tiny.generate([{"role": "user", "content": MARKUP}], seed=seed, temperature=0.7)
        assert answer.locator("p").text_content() == expected.text
        assert page.locator("img").count() == 0

        tiny.generate([[5]] * 20, max_tokens=50)
        page.wait_for_function("() => Number(document.getElementById('rate').textContent) > 0")
        page.get_by_role("button", name="Clear").click()
        with paused(tiny.device):
            answer = say("hello")
            expect(page.locator("#requests")).to_have_text("1, 0")
            page.get_by_role("button", name="Stop").click()
            expect(answer).to_have_text("stopped")
        kill_worker(tiny.device)
        expect(page.locator("#faults")).to_have_text(str(tiny.device.health().generation))
        browser.close()
    assert not errors
