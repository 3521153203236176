"""Sorting from the greatest down, by way of an ascending sort."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, wrap
from duckdarray._base import Array
from duckdarray._engine import elementwise


def _opposite(block: Array) -> Array:
    """Return values that sort the other way round, apart from NaN and NaT. Twice is no change."""
    if block.dtype.kind in "mM":
        counts = block.astype(np.int64)
        return np.asarray(-counts).astype(block.dtype.newbyteorder("=")).astype(block.dtype)
    return np.asarray(-block if block.dtype.kind in "fc" else ~block, block.dtype)


def descend(function: Callable[..., Any], a: Any, axis: Any, **method: Any) -> Any:
    """Return ``np.sort`` or ``np.argsort`` from the greatest down, on any release of NumPy.

    NaN and NaT still come last, and a stable `method` keeps equal elements in their order.
    """
    if isinstance(a, DuckArray) and a.dtype.kind in "biufcmM":

        def opposite(array: DuckArray) -> DuckArray:
            return wrap(elementwise(_opposite, [as_view(array)], array.dtype))

        result = function(opposite(a), axis, **method)
        return opposite(result) if function is np.sort else result
    result = np.flip(function(np.flip(a, axis), axis, **method), axis)
    return copy.copy(result) if function is np.sort else result.shape[axis or 0] - 1 - result
