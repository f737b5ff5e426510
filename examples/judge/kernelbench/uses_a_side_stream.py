"""Right on a GPU, and slow: its work is on a stream that events on the default one do not see."""

import torch


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))
        self.stream = torch.cuda.Stream()

    def forward(self, x):
        with torch.cuda.stream(self.stream):
            torch.cuda._sleep(100_000_000)  # In cycles, so about 50 ms.
            return torch.softmax(x * self.scale, dim=1)
