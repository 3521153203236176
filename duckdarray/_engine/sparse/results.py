"""How a result that was computed as entries is stored."""

import numpy as np

from duckdarray._base import DType, get_options
from duckdarray._engine.copying import copy
from duckdarray._engine.results import adopt
from duckdarray._storage import View
from duckdarray._storage.sparse import INDEX, Entries, affordable, raw


def pays(count: int, size: int, dtype: DType) -> bool:
    """Tell whether `count` entries take no more room than `size` dense elements."""
    return count * (INDEX.itemsize + dtype.itemsize) <= size * dtype.itemsize


def may_grow(count: int, given: int, size: int, dtype: DType) -> bool:
    """Tell whether operands with `given` entries should make a result of `count` as entries."""
    return count <= given or (affordable(count) and (pays(count, size, dtype) or fits(size, dtype)))


def fits(size: int, dtype: DType) -> bool:
    """Tell whether so many dense elements fit in a tile."""
    return size * dtype.itemsize <= get_options().tile_bytes


def stored(result: Entries, given: int = 0) -> View:
    """Return a C-ordered result: compressed if it is no longer sparse, and sparse otherwise.

    It is still sparse if it has no more entries than the `given` of its fullest operand.
    """
    dtype, view = result.fill.dtype, result.view()
    if result.nnz <= given or pays(result.nnz, result.size, dtype) or fits(result.size, dtype):
        return view
    return copy(view, None, "compressed")


def summary(result: Entries) -> View:
    """Like `stored`, for a result such as a sum: dense if it fits in a tile. It prunes itself."""
    dtype = result.fill.dtype
    if result.size > 1 and not fits(result.size, dtype):
        return stored(result.pruned())
    words = np.full(result.size, raw(result.fill))
    words[result.indices] = raw(result.values)
    values = words.view(dtype).reshape(result.shape)
    return adopt(values, None)
