"""A tiny language model in a folder, and a server for it in this process."""

import asyncio
import contextlib
import http.client
import json
import os
import signal
import threading

import numpy as np
import tokenizers
from safetensors.numpy import save_file

from outlive._llm.server import running
from outlive._llm.server.app import Server

CONTROLS = ["<|start|>", "<|end|>", "<|text|>"]
START, END, TEXT = range(len(CONTROLS))
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}<|start|>assistant\n{% if thinking %}<think>{% endif %}"
)
CORPUS = ["the quick brown fox jumps over the lazy dog\n\n", "naïve café 日本語 🙂 user assistant"]
CONFIG = {
    "model_type": "llama",
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": True,
    "eos_token_id": END,
}

# Tests that share these share their kernels. The cache holds few of the longest sequences.
SIZES = {"context": 128, "batch": 8, "chunk": 32, "cache_tokens": 256}


def write_tokenizer(folder, template=TEMPLATE):
    """Nearly every token is one byte, so most characters of a random text take several."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=310,
        special_tokens=CONTROLS,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_tokens(["<think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": template, "bos_token": CONTROLS[TEXT]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def random_weights(config=CONFIG):
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    shapes = {"embed_tokens": (config["vocab_size"], width), "norm": (width,)}
    for layer in range(config["num_hidden_layers"]):
        own = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, width),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in own.items()}
    random = np.random.RandomState(0)  # Its numbers are the same in every release of NumPy.
    return {
        f"model.{name}.weight": (random.randint(-99, 100, shape) / 180 + (len(shape) == 1)).astype(
            np.float32
        )
        for name, shape in shapes.items()
    }


def write_model(folder, weights=None, **changes):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    save_file(weights or random_weights(), folder / "model.safetensors")
    write_tokenizer(folder)
    return folder


def bits(answer):
    return answer.tokens, answer.logprobs, answer.alternatives, answer.text, answer.finish


def random_request(random, longest=60):
    """A prompt of tokens and its settings. Many start alike."""
    prompt = [7] * int(random.integers(0, 3)) * 16 + random.integers(3, 300, 20).tolist()
    settings = {"max_tokens": int(random.integers(1, longest)), "seed": int(random.integers(9))}
    for name, value in [
        ("temperature", 0),
        ("top_k", 5),
        ("top_p", 0.7),
        ("frequency_penalty", 0.5),
        ("repetition_penalty", 1.3),
    ]:
        if random.random() < 0.25:
            settings[name] = value
    return prompt[: random.integers(1, len(prompt) + 1)], settings


class Client:
    """Of a server on loopback, with a new connection for each request."""

    def __init__(self, port, key=None):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.headers = {} if key is None else {"Authorization": f"Bearer {key}"}

    @contextlib.contextmanager
    def open(self, path, body=None, headers=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        with contextlib.closing(connection):
            method = "GET" if body is None else "POST"
            connection.request(method, path, data, self.headers | (headers or {}))
            with connection.getresponse() as response:
                yield response

    def ask(self, path, body=None, headers=None):
        """The status and the JSON."""
        with self.open(path, body, headers) as response:
            return response.status, json.loads(response.read())

    def complete(self, **body):
        status, answer = self.ask(path_for(body), body)
        assert status == 200, answer
        return answer

    def chunks(self, **body):
        with self.open(path_for(body), body | {"stream": True}) as response:
            return list(events(response))


def path_for(body):
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


def events(response):
    """Those before [DONE], which must come unless the last is an error."""
    assert response.status == 200, response.read()
    for line in response:
        if line == b"data: [DONE]\n":
            return
        if line != b"\n":
            yield (event := json.loads(line.removeprefix(b"data: ")))
            if "error" in event:
                return
    raise AssertionError("the stream broke off")


@contextlib.contextmanager
def serving(model, key=None, name="tiny"):
    """Gives a Client, whose `server` is the Server."""
    started, loop, stop = threading.Event(), asyncio.new_event_loop(), asyncio.Event()
    server = Server(model, name, key)

    async def serve(bound):
        async with running.listening(server, bound):
            started.set()
            await stop.wait()

    with contextlib.closing(loop), running.bound_socket("127.0.0.1", 0, key) as bound:
        client = Client(bound.getsockname()[1], key)
        client.server = server
        thread = threading.Thread(target=loop.run_until_complete, args=[serve(bound)])
        thread.start()
        try:
            assert started.wait(60)
            yield client
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


@contextlib.contextmanager
def paused(device):
    """Holds the worker still, so that requests stay unfinished. It must end within a heartbeat."""
    worker = device.health().worker_pid
    assert worker > 0
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker, signal.SIGCONT)
