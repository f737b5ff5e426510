"""The row `torch_call`: BERT-base from host tensors to the pooled output on the host."""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from row import median_and_spread, print_row

import outlive as ol

# A host's speed drifts within seconds, so the two sides take many short turns.
CALLS = 10
ROUNDS = 50


class Pooled(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig())

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.bert(input_ids=ids, attention_mask=mask).pooler_output


def milliseconds_per_call(call: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls * 1e3


def run(device: str, as_json: bool) -> None:
    torch.manual_seed(0)
    model = Pooled().half().eval()
    ids = torch.randint(30_000, (32, 128))
    mask = (torch.arange(128) < torch.randint(64, 129, (32, 1))).long()
    local = copy.deepcopy(model).to(device)

    def in_process() -> Any:
        return local(*(each.to(device, non_blocking=True) for each in (ids, mask))).cpu()

    with torch.inference_mode(), ol.supervise(model, device, warm_up=(ids, mask)) as safe:
        while safe.device.health().warm_spares < 2:
            time.sleep(0.01)
        assert torch.equal(safe(ids, mask), in_process())
        sides = {"ours": lambda: safe(ids, mask), "theirs": in_process}
        samples: dict[str, list[float]] = {name: [] for name in sides}
        for turn in range(ROUNDS):
            for name in reversed(sides) if turn % 2 else sides:
                milliseconds_per_call(sides[name], 10)
                samples[name].append(milliseconds_per_call(sides[name], CALLS))
        model_name = safe.device.info.model
    ours, spread = median_and_spread(samples["ours"])
    baseline = statistics.median(samples["theirs"])
    baseline_is = "the same module in this process"
    print_row("torch_call", ours, baseline, "ms", baseline_is, spread, model_name, as_json)
