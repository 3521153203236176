"""Text that shows an array's values, decoding only those that it prints."""

from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._base import Array
from duckdarray._engine import decode
from duckdarray._layout import Layout


def printed_part(array: Core, threshold: int | None = None, edge: int | None = None) -> Array:
    """Return an ndarray that prints as `array` does with ``threshold=0``, or all of `array`.

    It is all of `array` when that has at most `threshold` elements.
    """
    settings = np.get_printoptions()
    threshold = settings["threshold"] if threshold is None else threshold
    edge = settings["edgeitems"] if edge is None else edge
    if (values := array._ndarray()) is not None:
        return values
    view = array._view()
    if view.size <= threshold:
        return decode(view, action="printing every element")
    # Each long axis becomes two: which end, and the place within that end.
    kept = max(1, edge)
    shape: list[int] = []
    strides: list[int] = []
    picks = []
    for length, stride in zip(view.shape, view.layout.strides, strict=True):
        long = length > 2 * kept
        shape += [2, kept] if long else [length]
        strides += [(length - kept) * stride, stride] if long else [stride]
        picks.append([*range(kept), 0, *range(kept, 2 * kept)] if long else [*range(length)])
    ends = Layout(view.layout.offset, tuple(shape), tuple(strides), view.dtype)
    corners = view.with_layout(ends).read().reshape([max(pick) + 1 for pick in picks])
    return corners[np.ix_(*picks)] if picks else corners


def array2string(array: Core, **settings: Any) -> str:
    """``np.array2string``, with its keywords."""
    part = printed_part(array, settings.get("threshold"), settings.get("edgeitems"))
    if part.size != array.size or array.size > _threshold(settings):
        settings["threshold"] = 0
    return np.array2string(part, **settings)


def _threshold(settings: dict[str, Any]) -> float:
    given = settings.get("threshold")
    return float(np.get_printoptions()["threshold"] if given is None else given)


def array_repr(array: Core, max_line_width: int | None = None, **settings: Any) -> str:
    """``repr``. The keywords are those of ``np.array2string``."""
    prefix = "DuckArray("
    width = np.get_printoptions()["linewidth"] if max_line_width is None else max_line_width
    settings |= {"max_line_width": width, "separator": ", ", "prefix": prefix, "suffix": ","}
    text = prefix + array2string(array, **settings) + ","
    dtype = array.dtype
    plain = dtype.kind in "biufcO" and dtype.isnative
    facts = (
        f"dtype={dtype if plain or dtype.names else repr(str(dtype))}, storage={array.storage!r})"
    )
    if array.size > _threshold({}) or (array.size == 0 and array.ndim > 1):
        facts = f"shape={array.shape}, {facts}"
    last_line = len(text) - text.rfind("\n") - 1
    fits = last_line + 1 + len(facts) <= width
    return text + (" " if fits else "\n" + " " * len(prefix)) + facts
