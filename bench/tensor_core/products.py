"""Products in bf16 and `exact_tensor_core`, beside cuBLAS's."""

import math
from collections.abc import Callable
from typing import Any

import torch
from contest import Contest, Operands, Row, on_host

import outlive as ol

# A layer's inputs and outputs. The Llama has 1B parameters, and joins the layers that it can.
GPT2_LAYERS = {
    "projection": (768, 768),
    "up": (768, 3_072),
    "down": (3_072, 768),
    "logits": (768, 50_304),
}
GPT2_TOKENS = 16_384
LLAMA_LAYERS = {
    "qkv": (2_048, 3_072),
    "output": (2_048, 2_048),
    "gate_up": (2_048, 16_384),
    "down": (8_192, 2_048),
    "logits": (2_048, 128_256),
}

# Decoding reads each weight once, so its products take turns among five times the L2 cache.
DECODING_BYTES = 300 << 20
SAMPLED_ROWS = 64


class Product:
    """[m, k] by [k, n], where the factors that `transposed` names lie as their transposes.

    Each side has a graph of one product for each of `copies` second factors. They all write the
    same result, so they run one after another.
    """

    def __init__(self, m: int, k: int, n: int, transposed: str = "", copies: int = 1) -> None:
        self._shapes = (
            (k, m) if "a" in transposed else (m, k),
            (n, k) if "b" in transposed else (k, n),
        )
        self._transposed = transposed
        self._copies = copies
        self._rows = slice(None, None, math.ceil(m / SAMPLED_ROWS) | 1)

        def multiply(a: ol.Array, b: ol.Array) -> ol.Array:
            return (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b)

        self._multiply = ol.jit(multiply, numerics="exact_tensor_core")

    def compile(self, device: ol.Device) -> None:
        self._multiply.plan(*(device.alloc(shape, ol.bfloat16) for shape in self._shapes))

    def prepare(self, operands: Operands) -> Contest:
        a, their_a = operands.draw(self._shapes[0])
        ours, theirs = zip(
            *(operands.draw(self._shapes[1]) for _ in range(self._copies)), strict=True
        )
        with operands.device.record() as first:
            result = self._multiply(a, ours[0])
        others = [first.rebind([(ours[0], b)]) for b in ours[1:]]
        with operands.device.record() as graph:
            for each in (first, *others):
                each.launch()

        left = their_a.T if "a" in self._transposed else their_a
        rights = [b.T if "b" in self._transposed else b for b in theirs]
        their_result = left @ rights[0]
        issue = in_graph(lambda: [torch.mm(left, b, out=their_result) for b in rights], left)
        issue()
        return Contest(
            operands.our_side(graph, lambda: [result[self._rows]]),
            [operands.their_side("cuBLAS, in a CUDA graph", issue, [their_result[self._rows]])],
            {"result": on_host(left[self._rows].double() @ rights[-1].double())},
            repeats=self._copies,
        )


def in_graph(work: Callable[[], Any], operand: torch.Tensor) -> Callable[[], object]:
    if not operand.is_cuda:
        return work
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    # The graph holds only addresses, so the work, with its tensors, must live on.
    return lambda: (graph.replay(), work)


def product_rows(shrink: int) -> dict[str, Row]:
    side, tokens = 4_096 // shrink, GPT2_TOKENS // shrink
    rows: dict[str, Row] = {"4096": Product(side, side, side, "b")}
    for name, sizes in GPT2_LAYERS.items():
        inputs, outputs = (size // shrink for size in sizes)
        rows[f"gpt2_{name}"] = Product(tokens, inputs, outputs, "b")
        rows[f"gpt2_{name}_input_gradient"] = Product(tokens, outputs, inputs)
        rows[f"gpt2_{name}_weight_gradient"] = Product(outputs, tokens, inputs, "a")
    for batch in (1, 64):
        for name, sizes in LLAMA_LAYERS.items():
            inputs, outputs = (size // shrink for size in sizes)
            copies = math.ceil(DECODING_BYTES / (2 * math.prod(sizes)))
            rows[f"llama_{batch}_{name}"] = Product(batch, inputs, outputs, "b", copies)
    return {f"exact_product/{name}": row for name, row in rows.items()}
