"""Wrong: it rounds to f16."""

import torch


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        return torch.softmax(x * self.scale, dim=1).half().float()
