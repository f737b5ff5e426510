"""A softmax over rows, with a learned scale for each column."""

import torch

rows, columns = 128, 4000


class Model(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        return torch.softmax(x * self.scale, dim=1)


def get_inputs():
    return [torch.randn(rows, columns)]


def get_init_inputs():
    return [columns]
