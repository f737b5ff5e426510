"""Batches from the host, as the arguments of a loss."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NoReturn

from .._base import dtypes, trees
from .._base.errors import InvalidArgumentError
from .._device.dlpack import host_copy
from .._tracing.call import Given


class BatchSource:
    """It goes through an iterable again and again, and keeps its place from one run to the next."""

    def __init__(self) -> None:
        self._iterable: Iterable[Any] | None = None
        self._iterator: Iterator[Any] = iter(())
        self.given = 0  # How many batches it has moved past.

        # An error that waits for the steps before it, and how many batches it has cost.
        self._refusal: tuple[Exception, int] | None = None

    def take_from(self, iterable: Iterable[Any]) -> None:
        if iterable is not self._iterable:
            self._iterable, self._iterator = iterable, iter(iterable)

    def next(self) -> Given | None:
        """A tuple or a list is the positional arguments, and a mapping is those by keyword."""
        assert self._iterable is not None
        if (batch := next(self._iterator, _END)) is _END:
            self._iterator = iter(self._iterable)
            if (batch := next(self._iterator, _END)) is _END:
                return None
        self.given += 1
        if isinstance(batch, Mapping):
            return (), _on_host(dict(batch))
        return _on_host(tuple(batch) if isinstance(batch, tuple | list) else (batch,)), {}

    def next_tensors(
        self, structure: trees.Node | None
    ) -> list[dtypes.Tensor] | Literal[False] | None:
        """The next batch for a Trainer, which asks some steps ahead; or None at the end.

        After an error this gives False, until the Trainer has come so far and calls `refuse`.
        """
        if self._refusal is not None:
            return False
        before = self.given
        try:
            if (given := self.next()) is None:
                return None
            leaves = trees.leaves_like(structure, given, "a batch and the first one")
            return [dtypes.to_tensor(each) for each in leaves]
        except Exception as error:
            self._refusal, self.given = (error, self.given - before), before
            return False

    def refuse(self) -> NoReturn:
        """Raises the error that `next_tensors` met."""
        assert self._refusal is not None
        self.given += self._refusal[1]
        try:
            raise self._refusal[0]
        finally:
            self._refusal = None

    def peek(self) -> Given:
        if (given := self.next()) is None:
            raise InvalidArgumentError("the Trainer was given no batch")
        self._iterator = itertools.chain([given[1] or given[0]], self._iterator)
        self.given -= 1
        return given


_END = object()


def _on_host(tree: Any) -> Any:
    """A tokenizer's result is a mapping, but no dict."""

    def leaf(x: Any) -> Any:
        if isinstance(x, str | bytes):
            raise InvalidArgumentError(
                f"a batch holds only numbers and arrays, but this one has {reprlib.repr(x)}; "
                "leave its text out"
            )
        return _on_host(dict(x)) if isinstance(x, Mapping) else host_copy(x)

    return trees.tree_map(leaf, tree)
