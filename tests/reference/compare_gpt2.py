"""Holds outlive-gpt2 against the transformers library: its tokens, logits and greedy text.

It needs torch and transformers, and downloads the model, so ctest does not run it.
"""

import argparse
import copy
import json
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

TOLERANCE = 1e-3
END = "<|endoftext|>"
PROMPTS = [
    "Hello, I'm a language model,",
    "Zoë's café in 東京 costs €3.50,  doesn't it?\n\n",
    "A GPU runtime orders the work on each buffer, and supervises the process that runs it. " * 4,
]


def hard_text():
    """Characters beside each class of character, and then a jumble of awkward pieces."""
    # PCRE2, Python and the tokenizers library each know another version of Unicode. So the letters
    # and numbers are those of the old version that each Python keeps.
    assigned = [
        c
        for c in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(c) not in ("Cn", "Cs", "Co")
        and (unicodedata.category(c)[0] not in "LN" or unicodedata.ucd_3_2_0.category(c) != "Cn")
    ]
    pieces = [*" \t\n\r\x0b\x1c\x85\xa0\u180e\u2003\u200b\u3000\0'sStdm1²٣.!_é日🙂\u0301", END]
    pieces += ["  ", "'re", "'ve", "'ll", "'LL", " the", "ing", "000", "<|", "\r\n", "aaaa"]
    jumble = "".join(random.Random(0).choices(pieces, k=100_000))
    return "".join(f"a{c}'s {c}1 " for c in assigned) + jumble


def write_random_model(folder):
    """GPT-2's sizes, with no bias or gain left at its first value, and a token for each byte."""
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(initializer_range=0.05))
    for vector in (each for each in model.parameters() if each.ndim == 1):
        vector.data += 0.05 * torch.randn_like(vector)
    model.save_pretrained(folder)
    vocabulary = {token: i for i, token in enumerate([*sorted(ByteLevel.alphabet()), END])}
    GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)


def compare(arguments, folder, scratch):
    def ours(prompt, *flags):
        (scratch / "prompt").write_bytes(prompt.encode())
        command = [arguments.program, folder, "--json", "--prompt-file", scratch / "prompt", *flags]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = hard_text()
    tokens = tokenizer(text, verbose=False).input_ids
    agrees = ours(text, "--tokenize")["prompt"] == tokens
    print(f"{len(tokens)} tokens of hard text: {'the same' if agrees else 'DIFFERENT'}")

    wide = GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float64).eval()
    model = wide if arguments.f64 else copy.deepcopy(wide).float()
    flags = ["--device", arguments.device, "--numerics", arguments.numerics]
    flags += ["--tokens", str(arguments.tokens), "--logits", scratch / "logits.npy"]
    flags += ["--f64"] if arguments.f64 else []
    for prompt in PROMPTS:
        report = ours(prompt, *flags)
        given = tokenizer(prompt, return_tensors="pt")
        whole = model.generate(**given, max_new_tokens=arguments.tokens, do_sample=False)
        added = whole[0, given.input_ids.shape[1] :]
        same = report["prompt"] + report["tokens"] == whole[0].tolist()
        same &= report["text"] == tokenizer.decode(added, clean_up_tokenization_spaces=False)
        read = torch.tensor([report["prompt"] + report["tokens"][:-1]])
        theirs, unrounded = (each(read).logits[0].numpy() for each in (model, wide))
        errors = np.load(scratch / "logits.npy") - theirs
        # In f32 either side shifts whole rows by more than the tolerance, against its own f64.
        # No probability depends on such a shift.
        raw, centred = (np.abs(each).max() for each in (errors, errors - errors.mean(1)[:, None]))
        print(
            f"{len(report['prompt'])} + {len(report['tokens'])} tokens on {report['device']}:",
            f"{'the same' if same else 'DIFFERENT'} text, logits within {raw:.1e},",
            f"or {centred:.1e} but for each row's shift",
            f"(the library's are within {np.abs(theirs - unrounded).max():.1e} of its f64):",
            ascii(report["text"]),
        )
        agrees &= same and (raw if arguments.f64 else centred) <= TOLERANCE
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of outlive-gpt2")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", default="openai-community/gpt2", help="a name, or a folder")
    source.add_argument("--random", action="store_true", help="random weights, and no download")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--numerics", default="repeatable")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--f64", action="store_true", help="compute in f64 on both sides")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, torch.no_grad():
        folder = arguments.model
        if arguments.random:
            folder = Path(directory) / "model"
            write_random_model(folder)
        elif not Path(folder).is_dir():
            wanted = ["config.json", "model.safetensors", "tokenizer*", "vocab.json", "merges.txt"]
            folder = snapshot_download(folder, allow_patterns=wanted)
        agrees = compare(arguments, folder, Path(directory))
    print("agrees" if agrees else "DISAGREES")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
