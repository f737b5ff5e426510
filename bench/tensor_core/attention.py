"""Attention in bf16, beside each back end of PyTorch's that serves it."""

import itertools
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from contest import Contest, Operands, Row, Sample, Side, on_host
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import outlive as ol

Numerics = Literal["fast", "repeatable", "exact_tensor_core"]

WIDTH = 2_048  # Of all heads together.
TOKENS = 4_096

# There is little padding, so that leaving it out cannot make up for a slow kernel.
LENGTHS = (4_096, 3_907, 3_730, 3_501)

BACK_ENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "FlashAttention": SDPBackend.FLASH_ATTENTION,
    "the memory-efficient back end": SDPBackend.EFFICIENT_ATTENTION,
}
RESULTS = ("result", "q's gradient", "k's gradient", "v's gradient")


class Attention:
    """It is causal, or else each sequence has a length that lies on the device."""

    def __init__(
        self, numerics: Numerics, features: int, causal: bool, backward: bool, shrink: int
    ) -> None:
        tokens = TOKENS // shrink
        self._shape = len(LENGTHS), tokens, math.ceil(WIDTH / features / shrink), features
        self._lengths = np.array([tokens if causal else n // shrink for n in LENGTHS], np.int32)
        self._causal = causal
        self._backward = backward

        def attend(q: Any, k: Any, v: Any, cotangent: Any, lengths: Any) -> list[ol.Array]:
            def forward(q: Any, k: Any, v: Any) -> ol.Array:
                if causal:
                    return ol.dnn.attention(q, k, v, causal=True)
                return ol.dnn.attention(q, k, v, query_lengths=lengths, key_lengths=lengths)

            if not backward:
                return [forward(q, k, v)]
            result, pull = ol.vjp(forward, q, k, v)
            return [result, *pull(cotangent)]

        # Both sides keep their arrays as a model does, in [batch, tokens, heads, features].
        def by_tokens(arrays: list[ol.Array], lengths: ol.Array) -> list[ol.Array]:
            q, k, v, cotangent = (x.swapaxes(1, 2) for x in arrays)
            return [x.swapaxes(1, 2) for x in attend(q, k, v, cotangent, lengths)]

        self._attend = ol.jit(by_tokens, numerics=numerics)

    def compile(self, device: ol.Device) -> None:
        arrays = [device.alloc(self._shape, ol.bfloat16) for _ in range(4)]
        self._attend.plan(arrays, device.upload(self._lengths))

    def prepare(self, operands: Operands) -> Contest:
        ours, theirs = zip(*(operands.draw(self._shape) for _ in range(4)), strict=True)
        lengths = operands.device.upload(self._lengths)
        with operands.device.record() as graph:
            results = self._attend(list(ours), lengths)

        # PyTorch knows of no padding among the queries, so theirs get no cotangent.
        for cotangent, length in zip(theirs[3], self._lengths, strict=True):
            cotangent[length:] = 0
        tensors = [x.transpose(1, 2) for x in theirs]
        return Contest(
            operands.our_side(graph, lambda: [self._sample(x.swapaxes(1, 2)) for x in results]),
            self._rivals(operands, tensors),
            self._reference(tensors),
        )

    def _sample(self, x: Any) -> Any:
        """The last head of the last sequence, without its padding."""
        return x[-1, -1, : int(self._lengths[-1])]

    def _results(self, forward: Callable[..., Any], tensors: Sequence[Any]) -> list[Any]:
        *inputs, cotangent = tensors
        if not self._backward:
            return [forward(*inputs)]
        inputs = [x.detach().requires_grad_() for x in inputs]
        result = forward(*inputs)
        return [result, *torch.autograd.grad(result, inputs, cotangent)]

    def _rivals(self, operands: Operands, tensors: Sequence[Any]) -> list[Side]:
        seen = np.arange(self._shape[1]) < self._lengths[:, None, None, None]
        hiding = torch.tensor(np.where(seen, 0, -math.inf)).to(tensors[0])

        def served_by(title: str) -> Side:
            def forward(q: Any, k: Any, v: Any) -> Any:
                with sdpa_kernel(BACK_ENDS[title]):
                    if self._causal:
                        return scaled_dot_product_attention(q, k, v, is_causal=True)
                    return scaled_dot_product_attention(q, k, v, hiding)

            return operands.their_side(
                f"PyTorch, by {title}" + ("" if self._causal else ", with a mask"),
                lambda: self._results(forward, tensors),
                [self._sample(x) for x in self._results(forward, tensors)],
            )

        rivals = []
        for title in BACK_ENDS:
            try:
                with warnings.catch_warnings(action="ignore"):
                    rivals.append(served_by(title))
            except RuntimeError as error:  # The back end does not serve this.
                if not re.search("No (available kernel|viable backend)", str(error)):
                    raise
        return rivals

    def _reference(self, tensors: Sequence[Any]) -> dict[str, Sample]:
        def forward(q: Any, k: Any, v: Any) -> Any:
            scores = q @ k.T / math.sqrt(q.shape[-1])
            if self._causal:
                scores = scores + torch.full_like(scores, -math.inf).triu(1)
            return scores.softmax(-1) @ v

        results = self._results(forward, [self._sample(x).double() for x in tensors])
        return dict(zip(RESULTS, map(on_host, results), strict=False))


def attention_rows(prefix: str, numerics: Numerics, shrink: int) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for causal, features, backward in itertools.product((True, False), (64, 128), (False, True)):
        name = f"{'causal' if causal else 'padded'}_{features}_{'both' if backward else 'forward'}"
        rows[f"{prefix}/{name}"] = Attention(numerics, features, causal, backward, shrink)
    return rows
