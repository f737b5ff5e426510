"""Right: one Triton kernel, with a program for each row."""

import torch
import triton
import triton.language as tl


@triton.jit
def scaled_softmax(x, scale, y, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    place = tl.program_id(0) * columns + column
    scaled = tl.load(x + place, mask=inside) * tl.load(scale + column, mask=inside)
    scaled = tl.where(inside, scaled, -float("inf"))
    powers = tl.exp(scaled - tl.max(scaled, 0))
    tl.store(y + place, powers / tl.sum(powers, 0), mask=inside)


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        rows, columns = x.shape
        y = torch.empty_like(x)
        scaled_softmax[(rows,)](x, self.scale, y, columns, triton.next_power_of_2(columns))
        return y
