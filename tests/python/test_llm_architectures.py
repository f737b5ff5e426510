"""Each architecture against transformers, on random weights; and folders as users have them."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from safetensors.numpy import save_file
from tiny_llm import CONFIG, SIZES, bits, random_weights, write_model, write_tokenizer

import outlive as ol

COMMON = {name: value for name, value in CONFIG.items() if name != "model_type"}
UNTIED = COMMON | {"tie_word_embeddings": False}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CONFIGS = {
    "llama_2": lambda: hf.LlamaConfig(**UNTIED),
    "llama_3": lambda: hf.LlamaConfig(**COMMON, rope_parameters=dict(LLAMA_3)),
    "llama_with_biases": lambda: hf.LlamaConfig(
        **COMMON,
        attention_bias=True,
        mlp_bias=True,
        rope_parameters={"rope_type": "linear", "factor": 3.0, "rope_theta": 1000.0},
    ),
    "mistral": lambda: hf.MistralConfig(**UNTIED, sliding_window=19),
    "qwen2": lambda: hf.Qwen2Config(
        **COMMON, use_sliding_window=True, sliding_window=19, max_window_layers=1
    ),
    "qwen3": lambda: hf.Qwen3Config(**COMMON, head_dim=16, rms_norm_eps=1e-3),
    "gpt2": lambda: hf.GPT2Config(
        vocab_size=320,
        n_positions=128,
        n_embd=32,
        n_layer=2,
        n_head=4,
        bos_token_id=1,
        eos_token_id=1,
    ),
}
PROMPT = list(range(10, 55))


def saved(name, folder, **options):
    torch.manual_seed(0)
    theirs = hf.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()
    with torch.no_grad():
        for key, parameter in theirs.named_parameters():
            is_scale = parameter.ndim == 1 and key.endswith("weight")
            parameter.normal_(float(is_scale), 0.2)
    theirs.save_pretrained(folder, **options)
    write_tokenizer(folder)
    return theirs


def logprobs_of(theirs, tokens):
    with torch.no_grad():
        logits = theirs(torch.tensor([PROMPT + tokens[:-1]])).logits[0, len(PROMPT) - 1 :]
    return logits.double().log_softmax(-1).numpy()


def error_of(answer, expected):
    """The largest among the tokens that were drawn and their alternatives."""
    return max(
        abs(logprob - row[token])
        for row, drawn, own, others in zip(
            expected, answer.tokens, answer.logprobs, answer.alternatives, strict=True
        )
        for token, logprob in [(drawn, own), *others]
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_it_agrees_with_transformers(device, name, tmp_path):
    theirs = saved(name, tmp_path, max_shard_size="30KB" if name == "mistral" else "1GB")
    assert (tmp_path / "model.safetensors.index.json").exists() == (name == "mistral")
    model = ol.LanguageModel(tmp_path, device, **SIZES)
    answer = model.generate(PROMPT, max_tokens=30, temperature=0, alternatives=20, ignore_end=True)
    expected = logprobs_of(theirs, answer.tokens)
    assert answer.tokens == expected.argmax(1).tolist()
    assert error_of(answer, expected) < 2e-5
    assert model.info.parameters == theirs.num_parameters()


@pytest.mark.parametrize(
    ("dtype", "numerics"), [("bfloat16", "exact_tensor_core"), ("float16", "repeatable")]
)
def test_in_16_bits_its_error_is_that_of_transformers(device, dtype, numerics, tmp_path):
    theirs = saved("llama_2", tmp_path).to(getattr(torch, dtype))
    theirs.save_pretrained(tmp_path)
    model = ol.LanguageModel(tmp_path, device, numerics=numerics, **SIZES)
    assert model.info.dtype.name == dtype
    answer = model.generate(PROMPT, max_tokens=30, seed=1, alternatives=20, ignore_end=True)
    narrow = logprobs_of(hf.AutoModelForCausalLM.from_pretrained(tmp_path), answer.tokens)
    wide = hf.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float64)
    expected = logprobs_of(wide, answer.tokens)
    assert error_of(answer, expected) <= abs(narrow - expected).max()


def test_the_repetition_penalty_is_that_of_transformers(device, tmp_path):
    theirs = saved("llama_2", tmp_path)
    expected = theirs.generate(
        torch.tensor([PROMPT]), max_new_tokens=40, repetition_penalty=1.5, do_sample=False
    )
    model = ol.LanguageModel(tmp_path, device, **SIZES)
    settings = {"max_tokens": 40, "temperature": 0}
    ours = model.generate(PROMPT, repetition_penalty=1.5, **settings).tokens
    assert ours == expected[0, len(PROMPT) :].tolist() != model.generate(PROMPT, **settings).tokens


def answer_from(folder, device):
    return bits(ol.LanguageModel(folder, device, **SIZES).generate("the", max_tokens=20, seed=1))


def test_older_settings_for_rotary_embedding_mean_the_same(tiny, tmp_path):
    scaling = {name: value for name, value in LLAMA_3.items() if name != "rope_theta"}
    old = write_model(tmp_path / "old", rope_theta=500, rope_scaling=scaling)
    new = write_model(tmp_path / "new", rope_parameters=LLAMA_3)
    plain = bits(tiny.generate("the", max_tokens=20, seed=1))
    assert answer_from(old, tiny.device) == answer_from(new, tiny.device) != plain


def test_a_folder_as_users_save_it_gives_the_same_answer(tiny, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "copy")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    cut = {"direction": "Right", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"truncation": cut}))
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=2).replace("\n", "\r\n")
        path.write_bytes(text.encode("utf-8-sig"))
    weights = {name.removeprefix("model."): x for name, x in random_weights().items()}
    weights["lm_head.weight"] = weights["embed_tokens.weight"].copy()
    weights["layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(4, np.float32)
    save_file(weights, folder / "model.safetensors")
    model = ol.LanguageModel(folder, tiny.device, **SIZES)
    assert model.info.parameters == tiny.info.parameters
    assert model.generate("the lazy dog", seed=1) == tiny.generate("the lazy dog", seed=1)


def test_generation_config_names_the_end_tokens(tiny, tmp_path):
    (write_model(tmp_path) / "generation_config.json").write_text('{"eos_token_id": [4, 9]}')
    assert ol.LanguageModel(tmp_path, tiny.device, **SIZES).info.end_tokens == [4, 9]


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"model_type": "gemma"}, ol.UnsupportedError, '"model_type" is "gemma"'),
        ({"architectures": ["LlamaForTokenClassification"]}, ol.UnsupportedError, "ForToken"),
        ({"quantization_config": {"bits": 4}}, ol.UnsupportedError, "quantization_config"),
        ({"auto_map": {"AutoModel": "own.Model"}}, ol.UnsupportedError, "auto_map.*no code"),
        ({"hidden_act": "gelu"}, ol.UnsupportedError, '"hidden_act" is "gelu"'),
        ({"rope_scaling": {"type": "yarn"}}, ol.UnsupportedError, 'rope_scaling.type" is "yarn'),
        ({"partial_rotary_factor": 0.5}, ol.UnsupportedError, "partial_rotary_factor"),
        ({"hidden_size": None}, ol.InvalidDataError, '"hidden_size" is missing'),
        ({"vocab_size": -1}, ol.InvalidDataError, '"vocab_size" is -1'),
        ({"num_key_value_heads": 3}, ol.InvalidDataError, "a divisor"),
        ({"intermediate_size": 40}, ol.InvalidDataError, r"is \[48, 32\], but .* \[40, 32\]"),
        ({"num_hidden_layers": 10**7}, ol.InvalidDataError, 'no tensor "layers.2'),
        ({"num_hidden_layers": 1}, ol.InvalidDataError, "no use for 9 of its tensors"),
        ({"tie_word_embeddings": False}, ol.InvalidDataError, 'no tensor "lm_head.weight"'),
    ],
)
def test_what_is_lacking_or_wrong_is_refused_by_name(tiny, tmp_path, changes, kind, message):
    with pytest.raises(kind, match=message):
        ol.LanguageModel(write_model(tmp_path, **changes), tiny.device, **SIZES)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("config.json", None, "no folder with a config.json"),
        ("config.json", b"{", "config.json: it is not valid JSON"),
        ("model.safetensors", None, "must first be saved as safetensors"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", b"{}", "describes no tokenizer"),
        ("chat_template.jinja", b"{% if %}", "chat template is malformed"),
    ],
)
def test_a_missing_or_damaged_file_is_named(tiny, tmp_path, name, contents, message):
    path = write_model(tmp_path) / name
    path.unlink() if contents is None else path.write_bytes(contents)
    with pytest.raises(ol.Error, match=message):
        ol.LanguageModel(tmp_path, tiny.device, **SIZES)


def test_options_that_cannot_be_met_are_refused(tiny, tiny_folder, tmp_path):
    for options, message in [
        ({"context": 257}, "context is 257, but must be from 2 to 256"),
        ({"context": 64, "cache_tokens": 32}, "cache_tokens is 32"),
        ({"batch": 0}, "batch is 0"),
        ({"dtype": np.float64}, "not in f64"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=message):
            ol.LanguageModel(tiny_folder, tiny.device, **options)
    with pytest.raises(ol.UnavailableError, match="is not a folder"):
        ol.LanguageModel(tmp_path / "absent", tiny.device)
