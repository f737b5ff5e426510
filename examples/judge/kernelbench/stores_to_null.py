"""A fault: an illegal address."""

import torch
import triton
import triton.language as tl


@triton.jit
def store_at(address):
    tl.store(address.to(tl.int64).to(tl.pointer_type(tl.float32)), 1.0)


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()

    def forward(self, x):
        store_at[(1,)](0)
        return x
