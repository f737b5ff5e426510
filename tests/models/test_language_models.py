"""Published language models on the CPU, and one of the 1B's sizes on a GPU."""

import json
import subprocess
import sys

import llamas
import numpy as np
import pytest
import torch
import transformers as hf
from sample_kernels import store
from support import eventually, require_backend
from tiny_llm import bits, serving

import outlive as ol

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
TEXTS = [
    "Hello, I'm a language model,",
    "def fibonacci(n):\n    ",
    "Naïve café — 日本語 🙂 " * 30,
    "  leading spaces\r\nand a control token: <|endoftext|>",
]
CHATS = [
    [{"role": "user", "content": "What is the capital of France?"}],
    [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": "\n\nIs 1 < 2? [yes/no]"},
        {"role": "assistant", "content": "Yes."},
        {"role": "user", "content": "Write 'thanks' in Japanese, with an emoji."},
    ],
]


@pytest.mark.parametrize("name", [SMOL, GPT2])
def test_a_published_model_gives_the_greedy_tokens_of_transformers(name):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    theirs = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with ol.LanguageModel(name, "cpu", "f32") as model:
        prompts = TEXTS + (CHATS if model.can_chat else [])
        answers = model.generate(prompts, max_tokens=48, temperature=0)
    for prompt, answer in zip(prompts, answers, strict=True):
        if isinstance(prompt, str):
            given = tokenizer(prompt, return_tensors="pt")
        else:
            given = tokenizer.apply_chat_template(
                prompt, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
        assert answer.prompt == given.input_ids[0].tolist()
        tokens = theirs.generate(**given, max_new_tokens=48, do_sample=False)[
            0, len(answer.prompt) :
        ]
        assert answer.tokens == tokens.tolist()
        assert answer.text == tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )


def test_openais_client_chats_with_a_published_model():
    import openai

    with (
        ol.LanguageModel(SMOL, "cpu") as model,
        serving(model, name=SMOL) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client,
        client.chat.completions.create(
            model=SMOL, messages=CHATS[0], temperature=0, stop=".", stream=True
        ) as chunks,
    ):
        text = "".join(chunk.choices[0].delta.content for chunk in chunks)
    assert text == "The capital of France is Paris"


@pytest.mark.parametrize(("backend", "size"), [("cpu", "135m"), ("cuda", "1b")])
def test_seeded_streams_go_through_ten_faults_and_the_cpu_verifies_one(backend, size, tmp_path):
    require_backend(backend)
    folder = llamas.write_llama(tmp_path / size, llamas.CONFIGS[size], "cpu")
    count, length = (32, 600) if backend == "cuda" else (3, 50)
    random = np.random.default_rng(0)
    prompts = [random.integers(0, 40_000, random.integers(1, length // 4)) for _ in range(count)]
    settings = {"max_tokens": length, "top_p": 0.9, "repetition_penalty": 1.1, "seed": 1}
    with ol.LanguageModel(folder, backend, numerics="exact_tensor_core", context=1024) as model:
        expected = model.generate(prompts, **settings)
        streams = [model.stream(prompt, **settings) for prompt in prompts]
        for fault in range(10):
            since = model.statistics().generated_tokens
            eventually(lambda since=since: model.statistics().generated_tokens >= since + count)
            assert store(model.device, None).exception() is not None
            eventually(lambda fault=fault: model.statistics().recoveries > fault)
        assert [bits(stream.result()) for stream in streams] == list(map(bits, expected))
        request = {"prompt": prompts[0].tolist(), "logprobs": 0, "return_token_ids": True}
        request |= settings | {"max_tokens": 48}
        with serving(model) as server:
            response = server.complete(**request)
    assert response["choices"][0]["logprobs"]["token_logprobs"] == expected[0].logprobs[:48]
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps({"request": request, "response": response}))
    command = [sys.executable, "-m", "outlive", "verify", folder, saved, "--device=cpu"]
    assert "Each bit agrees: 48 tokens" in subprocess.check_output(command, text=True)
