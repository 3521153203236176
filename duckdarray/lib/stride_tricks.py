"""Views with overlapping elements, on any storage."""

from collections.abc import Sequence

import numpy as np

from duckdarray._api.entry import array_from, as_array, if_set
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Axis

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
    return x._derive(x._view().strided(shape, strides), writeable)
