"""Judges KernelBench's candidates. Only the package `worker` imports PyTorch, and only workers
import that."""

from .judging import Judge, judge
from .verdict import Verdict

__all__ = ["Judge", "Verdict", "judge"]
