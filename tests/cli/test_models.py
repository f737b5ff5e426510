"""The examples that run networks. GPT-2 is held against a forward pass in NumPy."""

import itertools
import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from test_commands import FASHION, devices, idx, run

END = "<|endoftext|>"
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
SPELLINGS = {byte: chr(byte) for byte in PRINTABLE} | {
    byte: chr(256 + i) for i, byte in enumerate(sorted(set(range(256)) - set(PRINTABLE)))
}


def spelled(text):
    return "".join(SPELLINGS[byte] for byte in text.encode())


def vocabulary_of(merges):
    """A byte's token is its value."""
    tokens = [*(SPELLINGS[byte] for byte in range(256)), END, *map("".join, merges)]
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def two_files(merges, newline="\n"):
    lines = ["#version: 0.2", *map(" ".join, merges), ""]
    return {"vocab.json": vocabulary_of(merges), "merges.txt": newline.join(lines).encode()}


def one_file(merges, form=list, **changes):
    model = {"vocab": vocabulary_of(merges), "merges": [form(pair) for pair in merges]}
    splitter = {"type": "ByteLevel", "add_prefix_space": False}
    added = [{"id": 256, "content": END}]
    whole = {"model": model, "pre_tokenizer": splitter, "added_tokens": added}
    return {"tokenizer.json": whole | changes}


class InFolder(unittest.TestCase):
    def folder(self, files):
        directory = tempfile.TemporaryDirectory(suffix=" é")
        self.addCleanup(directory.cleanup)
        folder = Path(directory.name)
        for name, content in files.items():
            if content is not None:
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                (folder / name).write_bytes(data)
        return folder

    def report(self, *command):
        done = run(*command, "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_refused(self, words, *command):
        done = run(*command)
        self.assertGreater(done.returncode, 0)
        self.assertRegex(done.stderr, words)


# As the transformers library cuts them.
WORDS = [
    ["I", "'m", " sure", " he", "'ll", " '", "s", "'", "S"],
    ["we", "'ve", "'re", "'d", "'t", "''", "s", "'s", "o"],
    ["a", "  ", " b", "\n\n", "\n", "c", "\t", "d", "  "],
    ["x", "12", " 3", ".", "5", "%!", " (_", "y", "²½٣"],
    ["naïve", " Ελλάς", " 日本", "。", "e", "\u0301"],
    ["a", "\xa0", "\u3000", "b", "\x85", "!\u180e\x1c\0", "\u2028", "?", " 🙂👍"],
    ["a", " ", END, END, " <|", "end"],
]


class Tokenizer(InFolder):
    def tokens(self, files, text):
        folder = self.folder({**files, "prompt": text.encode()})
        flags = ("--tokenize", "--prompt-file", folder / "prompt")
        return self.report("outlive-gpt2", folder, *flags)["prompt"]

    def test_text_is_cut_into_the_words_of_gpt2(self):
        for words in WORDS:
            # Any two neighbours merge, so each word becomes one token wherever the cuts fall.
            text = spelled("".join(words))
            cuts = itertools.combinations(range(len(text) + 1), 3)
            merges = sorted({(text[a:b], text[b:c]) for a, b, c in cuts})
            names = list(vocabulary_of(merges))
            found = self.tokens(one_file(merges), "".join(words))
            self.assertEqual([names[token] for token in found], list(map(spelled, words)))

    def test_merges_go_by_rank_and_then_from_the_left_in_each_format(self):
        merges = [("b", "c"), ("a", "b"), ("a", "a"), ("aa", "aa"), ("Ġ", "a"), ("bc", "d")]
        expected = ["a", "bcd", "Ġ", "aaaa", "aa", "a", END, "Ġa", "Ġ", "ab"]
        for files in (
            one_file(merges),
            one_file(merges, " ".join),
            two_files(merges),
            two_files(merges, "\r\n"),
        ):
            found = self.tokens(files, f"abcd aaaaaaa{END} a ab")
            self.assertEqual(found, [vocabulary_of(merges)[token] for token in expected])
        long_word = self.tokens(one_file(merges), "a" * 100_000)
        self.assertEqual(long_word, [vocabulary_of(merges)["aaaa"]] * 25_000)


CONFIG = {"vocab_size": 257, "n_positions": 45, "n_layer": 2, "n_embd": 24, "n_head": 3}


def random_weights():
    width = CONFIG["n_embd"]
    shapes = {"wte.weight": (257, width), "wpe.weight": (CONFIG["n_positions"], width)}
    layers = {"ln_f": (width,)}
    for i in range(CONFIG["n_layer"]):
        layers |= {f"h.{i}.ln_1": (width,), f"h.{i}.ln_2": (width,)}
        layers |= {f"h.{i}.attn.c_attn": (width, 3 * width), f"h.{i}.attn.c_proj": (width, width)}
        layers |= {f"h.{i}.mlp.c_fc": (width, 4 * width), f"h.{i}.mlp.c_proj": (4 * width, width)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    generator = np.random.default_rng(0)
    weights = {name: generator.normal(0, 0.4, shape) for name, shape in shapes.items()}
    for name in layers:
        weights[f"{name}.weight"] += "ln_" in name
    return {name: array.astype(np.float32) for name, array in weights.items()}


WEIGHTS = random_weights()
MODEL = {"config.json": CONFIG, "model.safetensors": save(WEIGHTS), **two_files([])}


def forward(weights, tokens):
    """The logits after each token, in f64 and with no cache."""

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    count = len(tokens)
    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][:count]
    for i in range(CONFIG["n_layer"]):
        joined = linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x))
        q, k, v = joined.reshape(count, 3, CONFIG["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])))
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + linear(f"h.{i}.attn.c_proj", mixed.transpose(1, 0, 2).reshape(count, -1))
        y = linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x))
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + linear(f"h.{i}.mlp.c_proj", y)
    return norm("ln_f", x) @ weights["wte.weight"].T


class Gpt2(InFolder):
    def generate(self, *arguments):
        path = self.folder({}) / "logits.npy"
        return self.report("outlive-gpt2", *arguments, "--logits", path), np.load(path)

    def assert_as_in_numpy(self, weights, prompt, report, logits, tolerance=2e-4):
        expected = forward(weights, prompt + report["tokens"][:-1])
        np.testing.assert_allclose(logits, expected, rtol=0, atol=tolerance)
        self.assertEqual(report["tokens"], expected[len(prompt) - 1 :].argmax(-1).tolist())

    def test_cached_decoding_is_the_full_pass_up_to_the_last_place(self):
        folder = self.folder(MODEL)
        for device, prompt in itertools.product(devices(), ("Hé there", "x" * 31 + "y")):
            with self.subTest(device=device, prompt=prompt):
                count = 46 - len(prompt.encode())
                flags = ("--device", device, "--prompt", prompt, "--tokens", count)
                report, logits = self.generate(folder, *flags)
                self.assertEqual(logits.shape, (45, 257))
                self.assertGreater(len(set(report["tokens"])), 3)
                self.assert_as_in_numpy(WEIGHTS, list(prompt.encode()), report, logits)
                text = b"".join(END.encode() if t == 256 else bytes([t]) for t in report["tokens"])
                self.assertEqual(report["text"], text.decode(errors="replace"))
                again = self.report("outlive-gpt2", folder, *flags, "--runs", 5)
                self.assertEqual(again["tokens"], report["tokens"])

    def test_a_prompt_may_fill_the_context_and_exact_has_one_answer(self):
        prompt = "The quick brown fox jumps over the lazy dog. "
        flags = ("--prompt", prompt, "--tokens", 1, "--numerics", "exact")
        found = [self.generate(self.folder(MODEL), *flags, "--device", d) for d in devices()]
        for report, logits in found:
            self.assert_as_in_numpy(WEIGHTS, list(prompt.encode()), report, logits)
            self.assertIsNone(report["tokens_per_second"])
            self.assertEqual(logits.tobytes(), found[0][1].tobytes())

    def test_weights_may_have_a_prefix_and_16_bits(self):
        halves = {name: array.astype(np.float16) for name, array in WEIGHTS.items()}
        stored = save({f"transformer.{name}": array for name, array in halves.items()})
        folder = self.folder({**MODEL, "model.safetensors": stored})
        found = self.generate(folder, "--device", "cpu", "--prompt", "abc", "--tokens", 4)
        self.assert_as_in_numpy(halves, list(b"abc"), *found)

    def test_f64_leaves_only_the_rounding_of_the_file(self):
        flags = ("--device", "cpu", "--prompt", "abc", "--f64")
        self.assert_as_in_numpy(
            WEIGHTS, list(b"abc"), *self.generate(self.folder(MODEL), *flags), 1e-6
        )

    def test_the_end_of_a_text_stops_it_and_starts_an_empty_one(self):
        flags = ("--device", "cpu", "--tokens", 12, "--prompt")
        tokens = self.generate(self.folder(MODEL), *flags, "abc")[0]["tokens"]
        end = tokens[4]
        folder = self.folder({**MODEL, "config.json": CONFIG | {"eos_token_id": end}})
        report, logits = self.generate(folder, *flags, "abc")
        self.assertEqual(report["tokens"], tokens[: tokens.index(end) + 1])
        self.assert_as_in_numpy(WEIGHTS, list(b"abc"), report, logits)
        self.assert_as_in_numpy(WEIGHTS, [end], *self.generate(folder, *flags, ""))

    def test_at_full_size_a_gpu_agrees_with_the_cpu(self):
        if "cuda:0" not in devices():
            self.skipTest("there is no GPU")
        (cpu, expected), (gpu, logits) = (
            self.generate("--random", "--device", device) for device in ("cpu", "cuda:0")
        )
        self.assertGreater(len(set(cpu["tokens"])), 8)
        self.assertEqual(gpu["tokens"], cpu["tokens"])
        np.testing.assert_allclose(logits, expected, rtol=0, atol=5e-3)

    def test_a_bad_file_is_named(self):
        lacking = {name: array for name, array in WEIGHTS.items() if name != "h.1.ln_2.bias"}
        integers = WEIGHTS | {"wpe.weight": WEIGHTS["wpe.weight"].astype(np.int8)}
        for changes, words in (
            ({"config.json": None}, "config.json: No such file"),
            ({"config.json": b'{"n_layer": 2'}, "config.json: it is damaged"),
            ({"config.json": CONFIG | {"n_head": "3"}}, 'config.json: "n_head" must be'),
            ({"config.json": CONFIG | {"n_head": 5}}, "config.json: .* does not divide"),
            ({"config.json": CONFIG | {"activation_function": "relu"}}, 'only "gelu_new"'),
            ({"config.json": CONFIG | {"n_layer": 1}}, "model.safetensors: it has more layers"),
            ({"config.json": CONFIG | {"n_embd": 48}}, r"wte.weight is \[257, 24\], but"),
            ({"model.safetensors": None}, "model.safetensors.*No such file"),
            ({"model.safetensors": save(WEIGHTS)[:-1]}, "model.safetensors.*cut short"),
            ({"model.safetensors": save(lacking)}, "lacks the tensor h.1.ln_2.bias"),
            ({"model.safetensors": save(integers)}, "wpe.weight is of i8"),
            ({"vocab.json": None}, "neither tokenizer.json nor vocab.json"),
            ({"vocab.json": {"a": 0}}, "vocab.json: the vocabulary lacks"),
            ({"vocab.json": vocabulary_of([("a", "b")])}, "merges.txt.*cut short"),
            ({"merges.txt": None}, "merges.txt: No such file"),
            ({"merges.txt": b"abc\n"}, "merges.txt.*merge 1 is not two tokens"),
            ({"merges.txt": b"a b\n"}, 'merges.txt.*lacks the token "ab"'),
            (one_file([], normalizer={"type": "NFC"}), 'tokenizer.json: "normalizer"'),
            (one_file([("l", "l")]), "the token 257, but the model has only 257"),
        ):
            with self.subTest(words):
                folder = self.folder(MODEL | changes)
                self.assert_refused(words, "outlive-gpt2", folder, "--device", "cpu", "--tokens", 1)

    def test_a_bad_request_is_named(self):
        folder = self.folder({**MODEL, "latin1": b"caf\xe9 noir"})
        for arguments, words in (
            ((folder, "--prompt", "a" * 46), "46 tokens, and the context holds 45\n"),
            ((folder, "--prompt", "a" * 40, "--tokens", 7), "--tokens can be at most 6"),
            ((folder, "--prompt-file", folder / "latin1"), "not UTF-8, from byte 3"),
            ((folder, "--prompt-file", folder), "Is a directory"),
            ((folder, "--numerics", "rough"), "--numerics"),
            ((folder, "--random"), "excludes"),
            ((), "folder"),
        ):
            self.assert_refused(words, "outlive-gpt2", *arguments, "--device", "cpu")


def bars(name, count, height=8, width=10, mislabelled=0):
    """Noise, with a bright column at the place that the label gives."""
    generator = np.random.default_rng(count)
    labels = generator.integers(0, 10, count, np.uint8)
    images = generator.integers(0, 100, (count, height, width), np.uint8)
    images[np.arange(count), :, labels % width] = 255
    labels[count - mislabelled :] = (labels[count - mislabelled :] + 1) % 10
    return {
        f"{name}-images-idx3-ubyte": idx(images.shape, images.tobytes()),
        f"{name}-labels-idx1-ubyte": idx(labels.shape, labels.tobytes()),
    }


class Fashion(InFolder):
    def test_it_learns_and_counts_each_test_image_once(self):
        folder = self.folder(bars("train", 400) | bars("t10k", 263, mislabelled=7))
        for device in devices():
            command = ("outlive-fashion", folder, "--device", device, "--steps", 80, "--batch", 16)
            first, again, other = (self.report(*command, "--seed", seed) for seed in (1, 1, 2))
            self.assertEqual((first["right"], first["tested"]), (256, 263))
            self.assertEqual(first["accuracy"], 256 / 263)
            self.assertEqual(first["loss"], again["loss"])
            self.assertNotEqual(first["loss"], other["loss"])

    @unittest.skipUnless(FASHION.is_dir(), "Fashion-MNIST is absent")
    def test_fashion_mnist_reaches_90_percent_on_a_gpu(self):
        if "cuda:0" not in devices():
            self.skipTest("there is no GPU")
        report = self.report("outlive-fashion", FASHION, "--device", "cuda:0")
        self.assertEqual(report["tested"], 10000)
        self.assertGreaterEqual(report["right"], 9000)

    def test_unsuitable_data_is_named(self):
        good = bars("train", 3) | bars("t10k", 2)
        for files, words in (
            (good | bars("t10k", 2, 10, 8), "differ in size"),
            (bars("train", 3, 3) | bars("t10k", 2, 3), "at least 4 by 4"),
            (good | {"t10k-labels-idx1-ubyte": idx((2,), [0, 10])}, "from 0 to 9"),
            (bars("train", 3), "there is no .*t10k-images"),
        ):
            self.assert_refused(words, "outlive-fashion", self.folder(files), "--device", "cpu")


if __name__ == "__main__":
    unittest.main()
