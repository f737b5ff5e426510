"""PyTorch's exported graphs, as traces of ours. PyTorch is imported only once one is asked for."""

from .imported import Imported, from_torch

__all__ = ["Imported", "from_torch"]
