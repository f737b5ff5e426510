"""Attention, which `dnn` exports."""

from __future__ import annotations

import math
from typing import Literal

from ._arrays import elementwise
from ._base.dtypes import KIND
from ._base.errors import InvalidArgumentError, UnsupportedError
from ._device.array import Array, Operand
from ._spaces.dispatch import space_of
from ._spaces.eager import Eager
from ._spaces.space import Space
from ._spaces.trace import Trace
from ._tracing.once import in_a_trace


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    mask: Operand | None = None,
    causal: bool = False,
    scale: float | None = None,
    corner: Literal["top_left", "bottom_right"] = "top_left",
    window: int | None = None,
    query_lengths: Operand | None = None,
    key_lengths: Operand | None = None,
    query_starts: Operand | None = None,
    key_starts: Operand | None = None,
    pages: Operand | None = None,
) -> Array:
    """Computes softmax(scale q k^T + mask) v, of [batch, heads, tokens, features].

    A mask of bool hides a key where it is False. One of floats is added to the scores, and hides a
    key where it is -inf. A hidden key and its value have no effect, even if they hold a NaN. The
    heads of k and v may each serve several of q's. A query that sees no key gives zeros.

    With `causal` a query sees no key past its own position, and with a `window` only keys that are
    fewer positions away. The first query is at the first key or, from the "bottom_right" `corner`,
    the last query is at the last key. The tokens past a sequence's lengths are padding.

    Packed sequences lie one after another in [heads, tokens, features]. Their starts go from 0 to
    where the last one ends. In a paged cache k and v are [pages, heads, tokens of a page,
    features], and `pages` has a row for each sequence.

    A mask of integers is refused, and packed sequences take no mask. `pages` needs `key_lengths`,
    past which its entries may be anything. A query of the padding gives zeros. A length, a start or
    a page that is out of range fails the result with InvalidDataError. Outside a trace, a call with
    more than `mask`, `causal` and `scale` compiles a plan for its shapes.
    """
    if corner not in ("top_left", "bottom_right"):
        raise InvalidArgumentError(
            f'attention\'s corner is "top_left" or "bottom_right", not {corner!r}'
        )
    named = {
        "query_lengths": query_lengths, "key_lengths": key_lengths,
        "query_starts": query_starts, "key_starts": key_starts, "pages": pages,
    }  # fmt: skip
    places = {name: each for name, each in named.items() if each is not None}
    from_end = corner == "bottom_right"
    space = space_of(q, k, v, mask, *places.values())
    operands = _operands(space, q, k, v, mask, packed=query_starts is not None)
    if isinstance(space, Eager) and not places and not from_end and window is None:
        return _by_command(space, operands, causal, scale)

    def record(trace: Trace, given: dict[str, Array]) -> Array:
        values = {name: trace.value(trace.array(each)) for name, each in given.items()}
        result = values.pop("q").attention(
            causal=causal, from_end=from_end, scale=scale, window=window, **values
        )
        return trace.wrap(result)

    arrays = operands | {name: space.array(each) for name, each in places.items()}
    return record(space, arrays) if isinstance(space, Trace) else in_a_trace(record, arrays)


def _operands(
    space: Space, q: Operand, k: Operand, v: Operand, mask: Operand | None, packed: bool
) -> dict[str, Array]:
    """All in the dtype of q, but for a mask of bool."""
    own = space.array(q)
    if KIND[own.dtype] != "f":
        raise UnsupportedError(f"attention takes floats, not {own.dtype}; use astype")
    operands = {"q": own, "k": space.array(k, own.dtype), "v": space.array(v, own.dtype)}
    if not packed and any(each.ndim != 4 for each in operands.values()):
        shapes = "{}, {} and {}".format(*(each.shape for each in operands.values()))
        raise InvalidArgumentError(f"attention takes arrays with four axes, not {shapes}")
    if mask is None:
        return operands
    bias = space.array(mask)
    if KIND[bias.dtype] not in "bf":
        raise InvalidArgumentError(
            f"attention's mask is of {bias.dtype}, but must be of bool, where False hides a "
            "key, or of floats, which are added to the scores. For a tokenizer's ones and "
            "zeros of [batch, keys], pass mask[:, None, None, :] != 0"
        )
    return operands | {"mask": bias if KIND[bias.dtype] == "b" else space.array(bias, own.dtype)}


def _by_command(
    space: Eager, operands: dict[str, Array], causal: bool, scale: float | None
) -> Array:
    q, k, v, bias = operands["q"], operands["k"], operands["v"], operands.get("mask")
    if bias is not None:
        if KIND[bias.dtype] == "b":
            bias = elementwise.where(bias, q.dtype.type(0), -math.inf)
        bias = bias.reshape(*[1] * (4 - bias.ndim), *bias.shape)
    y = space.empty((*q.shape[:3], v.shape[3]), q.dtype)
    space.issue("dnn::Attention", q=q, k=k, v=v, y=y, bias=bias, scale=scale, causal=causal)
    return y
