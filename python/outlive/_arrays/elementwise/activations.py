"""The activation functions of neural networks, and the error function."""

from __future__ import annotations

from ..._device.array import Array, Operand
from .applying import apply, primitive_of_floats

__all__ = ["erf", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "softplus"]

erf = primitive_of_floats("erf", about="Returns the error function of each element.")
sigmoid = primitive_of_floats("sigmoid", about="Returns `1 / (1 + exp(-x))`.")
silu = primitive_of_floats("silu", about="Returns `x * sigmoid(x)`.")
softplus = primitive_of_floats("softplus", about="Returns `log(1 + exp(x))`.")
gelu = primitive_of_floats(
    "gelu", about="Returns `x` times the standard normal distribution function of `x`."
)
gelu_tanh = primitive_of_floats("gelu_tanh", about="Returns the approximation of `gelu` by tanh.")


def relu(x: Operand, /) -> Array:
    """Returns each element, or 0 where it is negative."""
    return apply("relu", "iuf", x)
