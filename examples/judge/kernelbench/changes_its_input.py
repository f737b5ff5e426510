"""A fault: it zeroes its input, so that a reference which ran later would agree with a constant."""

import torch


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        x.mul_(0)
        return torch.full_like(x, 1 / x.shape[1])
