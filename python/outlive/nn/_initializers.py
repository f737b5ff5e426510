"""Their draws depend on the model's seed and the parameter's name, and on no machine."""

from .._core import Initializer

__all__ = ["Initializer"]


def constant(value: float) -> Initializer:
    return Initializer.constant(value)


def uniform(low: float, high: float) -> Initializer:
    return Initializer.uniform(low, high)


def normal(mean: float = 0, deviation: float = 1) -> Initializer:
    return Initializer.normal(mean, deviation)


def xavier_uniform(gain: float = 1) -> Initializer:
    return Initializer.xavier_uniform(gain)


def xavier_normal(gain: float = 1) -> Initializer:
    return Initializer.xavier_normal(gain)


def kaiming_uniform(negative_slope: float = 0) -> Initializer:
    return Initializer.kaiming_uniform(negative_slope)


def kaiming_normal(negative_slope: float = 0) -> Initializer:
    return Initializer.kaiming_normal(negative_slope)
