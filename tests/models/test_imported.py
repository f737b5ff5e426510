"""Published models through `from_torch`: unchanged on the CPU, and with seeded weights on a GPU."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
import transformers as hf
from architectures import answer, drawn, text
from support import require_backend

import outlive as ol

PICTURES = {"pixel_values": drawn(2, 3, 224, 224)}
NO_CACHE = {"use_cache": False}
MINI = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
SMOL = {"hidden_size": 576, "num_hidden_layers": 30, "intermediate_size": 1536}
SMOL |= {"num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": True}


class Published(NamedTuple):
    name: str
    kind: type
    inputs: dict
    sizes: hf.PretrainedConfig  # So that a machine with no network can build it.


MODELS = {
    "minilm": Published(
        "sentence-transformers/all-MiniLM-L6-v2",
        hf.AutoModel,
        text(2, 24, 30_000),
        hf.BertConfig(**MINI),
    ),
    "bert": Published(
        "google-bert/bert-base-uncased",
        hf.AutoModelForMaskedLM,
        text(2, 24, 30_000),
        hf.BertConfig(),
    ),
    "roberta": Published(
        "FacebookAI/roberta-base",
        hf.AutoModelForMaskedLM,
        text(2, 24, 50_000),
        hf.RobertaConfig(max_position_embeddings=514, type_vocab_size=1),
    ),
    "gpt2": Published(
        "openai-community/gpt2",
        hf.AutoModelForCausalLM,
        text(2, 24, 50_000) | NO_CACHE,
        hf.GPT2Config(),
    ),
    "smollm2": Published(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        hf.AutoModelForCausalLM,
        text(2, 24, 49_000) | NO_CACHE,
        hf.LlamaConfig(vocab_size=49_152, **SMOL),
    ),
    "t5": Published(
        "google-t5/t5-small",
        hf.AutoModelForSeq2SeqLM,
        text(2, 24, 32_000) | answer(32_000) | NO_CACHE,
        hf.T5Config(),
    ),
    "whisper": Published(
        "openai/whisper-tiny",
        hf.AutoModelForSpeechSeq2Seq,
        {"input_features": drawn(2, 80, 3000)} | answer(50_000) | NO_CACHE,
        hf.WhisperConfig(),
    ),
    "vit": Published(
        "google/vit-base-patch16-224",
        hf.AutoModelForImageClassification,
        PICTURES,
        hf.ViTConfig(num_labels=1000),
    ),
    "dinov2": Published(
        "facebook/dinov2-small",
        hf.AutoModel,
        PICTURES,
        hf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14),
    ),
    "resnet": Published(
        "microsoft/resnet-50",
        hf.AutoModelForImageClassification,
        PICTURES,
        hf.ResNetConfig(num_labels=1000),
    ),
}


def in_dtype(inputs, dtype):
    return {
        key: x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
        for key, x in inputs.items()
    }


def results(program, inputs, backend, **options):
    with ol.Device(backend, spares=0) as device:
        found = ol.from_torch(program, device=device, **options)(**inputs)
        return {key: array.numpy() for key, array in found.items()}


def require_pytorchs_accuracy(module, inputs, backend):
    """Ours must be about as near to f64 as PyTorch's own f32 is."""
    ours = results(module, inputs, backend, kwargs=inputs)
    with torch.no_grad():
        theirs = module(**inputs)
        truth = module.double()(**in_dtype(inputs, torch.float64))
    assert list(ours) == list(theirs)
    for key, exact in truth.items():
        errors = [
            np.linalg.norm(np.asarray(x, float) - exact.numpy()) for x in (ours[key], theirs[key])
        ]
        print(key, *(f"{error / float(exact.norm()):.1e}" for error in errors))
        assert errors[0] <= 4 * errors[1]


def seeded(name):
    require_backend("cuda")
    torch.manual_seed(0)
    return MODELS[name].kind.from_config(MODELS[name].sizes).eval(), MODELS[name].inputs


@pytest.mark.parametrize("name", MODELS)
def test_a_published_model_agrees_with_pytorch(name):
    model = MODELS[name]
    module = model.kind.from_pretrained(model.name, dtype=torch.float32).eval()
    require_pytorchs_accuracy(module, model.inputs, "cpu")
    with torch.device("meta"):
        assert model.kind.from_config(model.sizes).num_parameters() == module.num_parameters()


@pytest.mark.parametrize("name", MODELS)
def test_a_seeded_model_agrees_with_pytorch_on_a_gpu(name):
    require_pytorchs_accuracy(*seeded(name), "cuda")


@pytest.mark.parametrize("name", MODELS)
def test_a_seeded_model_has_the_cpus_bits_on_a_gpu(name):
    module, inputs = seeded(name)
    inputs = in_dtype(inputs, torch.bfloat16)
    program = torch.export.export(module.bfloat16(), (), inputs)
    for numerics in ("exact", "exact_tensor_core"):
        gpu, cpu = (results(program, inputs, each, numerics=numerics) for each in ("cuda", "cpu"))
        for key, bits in cpu.items():
            assert np.isfinite(bits.astype(np.float32)).all()
            assert gpu[key].tobytes() == bits.tobytes(), (numerics, key)
