"""Counts of tiles that decode to bytes, by the compiled core."""

import numpy as np

from duckdarray import _native
from duckdarray._base import Array


def can_tally(block: Array) -> bool:
    return _native.core is not None and block.dtype == np.uint8 and block.flags.c_contiguous


def count_values(block: Array) -> Array:
    counts = np.zeros(256, np.int64)
    _native.core.count_bytes(block, counts)
    return counts
