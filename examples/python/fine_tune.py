"""Fine-tunes a published encoder to tell praise from blame, from a PyTorch DataLoader.

Kill a worker while it runs: it ends on the same digest.
"""

import argparse
import hashlib
import itertools
from collections.abc import Callable
from typing import Any

import torch
import transformers

import outlive as ol
from outlive import nn

THINGS = ("film", "meal", "book", "hotel room", "concert", "second half of the play")
VERDICTS = (
    ("dreadful", "dull", "a waste of time"),
    ("wonderful", "a delight", "better than I hoped"),
)
FRAMES = ("The {} was {}.", "I thought that the {} was {}.", "Honestly? That {} was {}!")
RATE = 5e-5


def loader_for(name: str) -> Any:
    """Each batch is padded to its own longest sentence, and the last one is short."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    reviews = [
        (frame.format(thing, verdict), label)
        for frame, thing, label in itertools.product(FRAMES, THINGS, (0, 1))
        for verdict in VERDICTS[label]
    ]

    def collate(rows: list[tuple[str, int]]) -> dict[str, Any]:
        texts, labels = zip(*rows, strict=True)
        tokens = tokenizer(
            list(texts), padding=True, return_tensors="pt", return_token_type_ids=False
        )
        return {**tokens, "labels": torch.tensor(labels)}

    order = torch.Generator().manual_seed(0)
    return torch.utils.data.DataLoader(
        reviews, 16, shuffle=True, generator=order, collate_fn=collate
    )


def classifier(name: str, **settings: Any) -> Any:
    torch.manual_seed(0)  # For its new head.
    return transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=2, **settings
    ).train()


def fine_tune(
    module: Any,
    name: str,
    steps: int,
    device: ol.Device,
    observer: Callable[[int, float], object] | None = None,
) -> list[float]:
    """It leaves the trained weights in the module, and gives the losses."""
    batch, tokens = ol.Dim("batch", max=16), ol.Dim("tokens", max=32)
    shapes = {
        "input_ids": {0: batch, 1: tokens},
        "attention_mask": {0: batch, 1: tokens},
        "labels": {0: batch},
    }
    model = ol.from_torch(
        module, kwargs=next(iter(loader_for(name))), dynamic_shapes=shapes, device=device
    )
    trainer = nn.Trainer(
        lambda **given: model(**given).loss, nn.AdamW(RATE), device=device, dynamic_shapes=shapes
    )
    losses = trainer.run(steps, observer, batches=loader_for(name), progress=True)
    module.load_state_dict(model.state_dict(trainer.parameters()))
    return list(losses)


def digest_of(module: Any) -> str:
    return hashlib.sha256(
        b"".join(x.numpy().tobytes() for x in module.state_dict().values())
    ).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    module = classifier(options.model)
    with ol.Device(options.device) as device:
        losses = fine_tune(module, options.model, options.steps, device)
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}.")
    print(f"The digest of the weights is {digest_of(module)}.")


if __name__ == "__main__":
    main()
