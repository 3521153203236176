"""``as_strided``, ours and NumPy's."""

import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from duckdarray._base import Array
from duckdarray._engine import decode
from duckdarray._layout import Layout
from duckdarray._storage import View

#: NumPy's does not dispatch. It lays the array's strides over what ``__array__`` gives, so in a
#: packed copy it would read the wrong elements, and past the end. Hence it is known by its frame.
NUMPYS_CODE = inspect.unwrap(np.lib.stride_tricks.as_strided).__code__


def strided(view: View, shape: Sequence[int] | None, strides: Sequence[int] | None) -> Layout:
    """Return the layout that ``as_strided`` means, or raise if that leaves the storage."""
    lengths = view.shape if shape is None else np.empty(tuple(shape), "V0").shape
    if strides is None:
        packed = Layout.packed(lengths, view.dtype)
        strides = packed.strides if view.layout.is_packed() else view.layout.strides
    if len(strides) != len(lengths):
        raise ValueError("mismatch in length of strides and shape")
    layout = Layout(view.layout.offset, lengths, tuple(map(operator.index, strides)), view.dtype)
    start, stop = layout.span()
    if layout.size and (start < 0 or stop > view.facts.nbytes):
        raise ValueError(
            f"the view reaches bytes {start:,} to {stop:,} of only {view.facts.nbytes:,}"
        )
    return layout


def with_surroundings(view: View, call: Mapping[str, Any]) -> Array:
    """Return a copy with the view's own strides, amid all that NumPy's `call` will reach."""
    own, wanted = view.layout, strided(view, call["shape"], call["strides"])
    starts, stops = zip(*[x.span() for x in (own, wanted) if x.size], strict=True)
    span = view.with_layout(Layout.of_bytes(min(starts), max(stops)))
    return own.over(decode(span, None, "numpy's as_strided"), min(starts))
