"""Exact sums and counts of tiles that decode to bytes, by the compiled core."""

import numpy as np

from duckdarray import _native
from duckdarray._base import Array


def can_tally(block: Array) -> bool:
    return _native.core is not None and block.dtype == np.uint8 and block.flags.c_contiguous


def total(block: Array, *, squared: bool = False) -> int:
    return int(_native.core.sum_bytes(block, squared))


def sum_over_rows(block: Array) -> Array:
    """Return the sum along the first axis, which is kept."""
    totals = np.zeros((1, *block.shape[1:]), np.int64)
    _native.core.sum_columns(block, totals)
    return totals


def count_values(block: Array) -> Array:
    counts = np.zeros(256, np.int64)
    _native.core.count_bytes(block, counts)
    return counts
