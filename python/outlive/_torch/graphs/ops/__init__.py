"""The rules for ATen's operators, by family. Importing a module enters its rules in the table."""

from . import attention, creation, elementwise, indexing, layers, reductions, shapes

__all__ = ["attention", "creation", "elementwise", "indexing", "layers", "reductions", "shapes"]
