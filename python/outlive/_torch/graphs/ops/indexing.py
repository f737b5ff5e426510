"""Operators that pick elements by indices."""

from __future__ import annotations

from typing import Any

from ...._arrays.elementwise import where
from ...._device.array import Array
from ...._spaces.dispatch import space_of
from ...._tracing.derivatives import stop_gradient
from ..rules import Site, rule


@rule("embedding")
def embedding(site: Site, weight: Array, indices: Array, padding: int, *_: Any) -> Array:
    rows = space_of().gather(weight, indices, 0)
    return (
        rows if padding < 0 else where((indices == padding)[..., None], stop_gradient(rows), rows)
    )
