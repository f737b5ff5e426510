"""Their draws depend on the model's seed and the parameter's name, and on no machine."""

from .._core import Initializer

__all__ = ["Initializer"]


def constant(value: float) -> Initializer:
    """Returns an initializer that sets every element to `value`."""
    return Initializer.constant(value)


def uniform(low: float, high: float) -> Initializer:
    """Returns an initializer that draws evenly from `low` to `high`."""
    return Initializer.uniform(low, high)


def normal(mean: float = 0, deviation: float = 1) -> Initializer:
    """Returns an initializer that draws from a normal distribution."""
    return Initializer.normal(mean, deviation)


def xavier_uniform(gain: float = 1) -> Initializer:
    """Returns Xavier's uniform initializer, scaled by `gain`."""
    return Initializer.xavier_uniform(gain)


def xavier_normal(gain: float = 1) -> Initializer:
    """Returns Xavier's normal initializer, scaled by `gain`."""
    return Initializer.xavier_normal(gain)


def kaiming_uniform(negative_slope: float = 0) -> Initializer:
    """Returns Kaiming's uniform initializer, for a leaky ReLU of this slope."""
    return Initializer.kaiming_uniform(negative_slope)


def kaiming_normal(negative_slope: float = 0) -> Initializer:
    """Returns Kaiming's normal initializer, for a leaky ReLU of this slope."""
    return Initializer.kaiming_normal(negative_slope)
