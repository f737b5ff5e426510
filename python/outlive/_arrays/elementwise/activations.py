"""The activation functions of neural networks, and the error function."""

from __future__ import annotations

from ..._device.array import Array, Operand
from .applying import apply, primitive_of_floats

__all__ = ["erf", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "softplus"]

erf = primitive_of_floats("erf")
sigmoid = primitive_of_floats("sigmoid")
silu = primitive_of_floats("silu")
softplus = primitive_of_floats("softplus")
gelu = primitive_of_floats("gelu")
gelu_tanh = primitive_of_floats("gelu_tanh", about="The approximation of gelu by tanh.")


def relu(x: Operand, /) -> Array:
    return apply("relu", "iuf", x)
