"""Python's own arithmetic on the numbers that a traced function is given.

A plan holds a Python int in 64 bits, and converts it by wrapping. Python's ints have no limit, and
NumPy refuses one that does not fit the dtype that it meets. So each call first repeats that
arithmetic on the host, which raises what the function would have raised without a trace.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._base.errors import UnsupportedError

_CURE = "name the argument that it comes from in static_argnums or static_argnames"


class Numbers:
    """A list of steps, each of which gives one number. A number is known by its place there."""

    def __init__(self) -> None:
        # A function and the places of its operands, or one that reads the arguments' leaves.
        self._steps: list[tuple[Callable[..., Any], Sequence[int] | None]] = []
        self._computes = False

    def argument(self, leaf: int) -> int:
        return self.of_leaves(lambda leaves: leaves[leaf].item())

    def of_leaves(self, read: Callable[[Sequence[Any]], Any]) -> int:
        self._steps.append((read, None))
        return len(self._steps) - 1

    def unknown(self) -> int:
        """A number that only the device will know. It and all that is made of it are None here."""
        return self.of_leaves(lambda _: None)

    def constant(self, number: Any) -> int:
        return self.step(lambda: number)

    def step(self, function: Callable[..., Any], *operands: int) -> int:
        self._computes = True
        self._steps.append((function, operands))
        return len(self._steps) - 1

    def evaluate(self, leaves: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        for function, places in self._steps:
            operands = [leaves] if places is None else [values[place] for place in places]
            values.append(None if any(x is None for x in operands) else function(*operands))
        return values

    def check(self, leaves: Sequence[Any]) -> None:
        if self._computes:
            self.evaluate(leaves)


def traceable(number: Any) -> Any:
    """`number`, if a plan can hold it."""
    if isinstance(number, complex):
        raise UnsupportedError(f"the complex number {number} cannot be traced; {_CURE}")
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise UnsupportedError(
            f"a traced int has 64 bits with its sign, and this one needs "
            f"{number.bit_length() + 1}; use a float, or {_CURE}"
        )
    return number


def require_exact_as_float(number: int) -> None:
    if float(number) != number:
        raise UnsupportedError(f"a trace would round {number} to compare it with a float; {_CURE}")


def require_whole_power(exponent: int) -> None:
    if exponent < 0:
        raise UnsupportedError(
            f"a traced power of ints is an int, but Python gives a float for the exponent "
            f"{exponent}; use a float, or {_CURE}"
        )
