"""Published models through `from_torch`, unchanged, beside PyTorch on the CPU."""

import numpy as np
import pytest
import torch
import transformers as hf
from architectures import answer, drawn, text

import outlive as ol

PICTURES = {"pixel_values": drawn(2, 3, 224, 224)}
NO_CACHE = {"use_cache": False}

PUBLISHED = {
    "sentence-transformers/all-MiniLM-L6-v2": (hf.AutoModel, text(2, 24, 30_000)),
    "google-bert/bert-base-uncased": (hf.AutoModelForMaskedLM, text(2, 24, 30_000)),
    "FacebookAI/roberta-base": (hf.AutoModelForMaskedLM, text(2, 24, 50_000)),
    "openai-community/gpt2": (hf.AutoModelForCausalLM, text(2, 24, 50_000) | NO_CACHE),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (
        hf.AutoModelForCausalLM,
        text(2, 24, 49_000) | NO_CACHE,
    ),
    "google-t5/t5-small": (
        hf.AutoModelForSeq2SeqLM,
        text(2, 24, 32_000) | answer(32_000) | NO_CACHE,
    ),
    "openai/whisper-tiny": (
        hf.AutoModelForSpeechSeq2Seq,
        {"input_features": drawn(2, 80, 3000)} | answer(50_000) | NO_CACHE,
    ),
    "google/vit-base-patch16-224": (hf.AutoModelForImageClassification, PICTURES),
    "facebook/dinov2-small": (hf.AutoModel, PICTURES),
    "microsoft/resnet-50": (hf.AutoModelForImageClassification, PICTURES),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_is_as_near_to_f64_as_pytorch_is(name):
    kind, inputs = PUBLISHED[name]
    module = kind.from_pretrained(name, dtype=torch.float32).eval()
    with ol.Device("cpu", spares=0) as cpu:
        found = ol.from_torch(module, kwargs=inputs, device=cpu)(**inputs)
        ours = {key: array.numpy() for key, array in found.items()}
    wide = {
        key: x.double() if torch.is_tensor(x) and x.is_floating_point() else x
        for key, x in inputs.items()
    }
    with torch.no_grad():
        theirs = module(**inputs)
        truth = module.double()(**wide)
    assert list(ours) == list(theirs)
    for key, exact in truth.items():
        errors = [
            np.linalg.norm(np.asarray(x, float) - exact.numpy()) for x in (ours[key], theirs[key])
        ]
        print(name, key, *(f"{error / float(exact.norm()):.1e}" for error in errors))
        assert errors[0] <= 4 * errors[1]
