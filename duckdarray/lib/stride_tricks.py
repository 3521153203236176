"""Views with overlapping elements, on any storage."""

import operator
from collections.abc import Sequence

import numpy as np

from duckdarray._api.entry import array_from, as_array, if_set
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Axis
from duckdarray._layout import Layout

__all__ = ["as_strided", "sliding_window_view"]


def sliding_window_view(
    x: ArrayLike,
    window_shape: int | Sequence[int],
    axis: Axis = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> DuckArray:
    """Return a view of every window. See :func:`numpy.lib.stride_tricks.sliding_window_view`."""
    keywords = if_set(subok=subok, writeable=writeable)
    return array_from(np.lib.stride_tricks.sliding_window_view, x, window_shape, axis, **keywords)


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> DuckArray:
    """Return a view with any shape and strides. One that leaves the storage raises ValueError.

    That of an ndarray is checked only with `check_bounds`, in the releases of NumPy that have it.
    """
    if isinstance(x, np.ndarray) or not isinstance(x := as_array(x), DuckArray):
        more = if_set(check_bounds=check_bounds)
        plain: DuckArray = as_array(
            np.lib.stride_tricks.as_strided(x, shape, strides, subok, writeable, **more)
        )
        return plain
    view = x._view()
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
    return x._derive(layout, writeable)
