"""Small models of published architectures with seeded weights, and inputs for them."""

import torch
import transformers as hf

TEXT = {
    "vocab_size": 99,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "hidden_size": 32,
    "intermediate_size": 48,
}
IMAGES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "hidden_size": 32,
    "image_size": 32,
    "patch_size": 8,
}
NO_TOKENS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def text(batch=2, tokens=12, vocabulary=99):
    """The last sequence is padded."""
    ids = torch.randint(3, vocabulary, (batch, tokens), generator=torch.Generator().manual_seed(1))
    mask = torch.ones_like(ids)
    mask[-1, (tokens + 1) // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask}


def drawn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def answer(vocabulary=99):
    return {"decoder_input_ids": text(2, 5, vocabulary)["input_ids"]}


SMALL = {
    "bert": lambda: (hf.BertModel(hf.BertConfig(**TEXT)), text()),
    "roberta": lambda: (hf.RobertaModel(hf.RobertaConfig(**TEXT)), text()),
    "gpt2": lambda: (
        hf.GPT2LMHeadModel(
            hf.GPT2Config(
                vocab_size=99, n_layer=2, n_head=2, n_embd=32, use_cache=False, **NO_TOKENS
            )
        ),
        text(),
    ),
    "llama": lambda: (
        hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, num_key_value_heads=1, use_cache=False)),
        text(),
    ),
    "t5": lambda: (
        hf.T5Model(
            hf.T5Config(
                vocab_size=99,
                d_model=32,
                d_kv=16,
                d_ff=48,
                num_layers=1,
                num_heads=2,
                use_cache=False,
            )
        ),
        text() | answer(),
    ),
    "whisper": lambda: (
        hf.WhisperModel(
            hf.WhisperConfig(
                vocab_size=99,
                num_mel_bins=8,
                d_model=32,
                encoder_layers=1,
                decoder_layers=1,
                encoder_attention_heads=2,
                decoder_attention_heads=2,
                encoder_ffn_dim=48,
                decoder_ffn_dim=48,
                max_source_positions=20,
                decoder_start_token_id=1,
                use_cache=False,
                **NO_TOKENS,
            )
        ),
        {"input_features": drawn(2, 8, 40)} | answer(),
    ),
    "vit": lambda: (
        hf.ViTModel(hf.ViTConfig(**IMAGES, intermediate_size=48)),
        {"pixel_values": drawn(2, 3, 32, 32)},
    ),
    "dinov2": lambda: (
        hf.Dinov2Model(hf.Dinov2Config(**IMAGES)),
        {"pixel_values": drawn(2, 3, 48, 48)},
    ),
    "resnet": lambda: (
        hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])),
        {"pixel_values": drawn(2, 3, 32, 32)},
    ),
}


def small(name):
    torch.manual_seed(0)
    module, inputs = SMALL[name]()
    return module.eval(), inputs
