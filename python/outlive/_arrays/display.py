"""Arrays as text and, for notebooks, as HTML. Only the corners of a large one are downloaded."""

from __future__ import annotations

import html as markup

import numpy as np

from .._base.dtypes import HostArray
from .._base.errors import Error
from .._device.array import Array
from .._device.job import refuse_in_block
from .._spaces.eager import Eager

_EDGE = 3
_LARGE = 1000


def _corners(x: Array) -> HostArray | Error:
    """Of each long axis, both ends and one element between, which is never shown."""
    try:
        x._usable()
        refuse_in_block(x.device, "reading an array")
        space = Eager(x.device)
        for axis, extent in enumerate(x.shape if x.size > _LARGE else ()):
            if extent > 2 * _EDGE + 1:
                ends = range(_EDGE + 1), range(extent - _EDGE, extent)
                x = space.concatenate([space.slice(x, axis, each) for each in ends], axis)
        return x.numpy()
    except Error as error:
        return error


def _facts(x: Array) -> str:
    return f"shape={x.shape}, dtype={x.dtype}, device={x.device.name}" + ", sealed" * x.sealed


def _elements(x: Array, shown: HostArray | Error, prefix: str = "") -> str:
    if isinstance(shown, Error):
        return f"<{type(shown).__name__}: {shown}>"
    threshold = 0 if x.size > _LARGE else _LARGE
    return np.array2string(
        shown, separator=", ", prefix=prefix, threshold=threshold, edgeitems=_EDGE
    )


def text(x: Array) -> str:
    return f"Array({_elements(x, _corners(x), 'Array(')}, {_facts(x)})"


def html(x: Array) -> str:
    shown = _corners(x)
    head = f"<b>Array</b> <code>{markup.escape(_facts(x))}</code>"
    if isinstance(shown, Error) or x.ndim not in (1, 2):
        return f"{head}<pre>{markup.escape(_elements(x, shown))}</pre>"
    extents = (1, *x.shape)[-2:]
    rows, columns = (
        [*range(_EDGE), None, *range(-_EDGE, 0)] if x.size > _LARGE and n > 2 * _EDGE else range(n)
        for n in extents
    )
    table = np.atleast_2d(shown)
    lines = [["", *("…" if j is None else j % extents[1] for j in columns)]]
    for i in rows:
        cells = ("…" if i is None or j is None else table[i, j] for j in columns)
        lines.append(["…" if i is None else i % extents[0], *cells])
    body = ""
    for i, line in enumerate(lines):
        tags = ("th" if i == 0 or j == 0 else "td" for j in range(len(line)))
        joined = (f"<{t}>{markup.escape(str(c))}</{t}>" for t, c in zip(tags, line, strict=True))
        body += f"<tr>{''.join(joined)}</tr>"
    return f"{head}<table>{body}</table>"
