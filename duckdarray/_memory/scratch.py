"""Reused memory for blocks in flight.

Fresh pages cost more than most kernels, so each thread keeps a few arrays and hands one out again
as soon as nothing refers to it. Every view holds a reference to its base, which makes reuse safe
with no release call: keep a scratch array for as long as you like.
"""

import math
import sys
import threading
import weakref

import numpy as np

from duckdarray._base import Array, Axes, DType, Shape
from duckdarray._layout import Layout, inverse
from duckdarray._memory.ledger import Size

_SMALLEST = 1 << 15  # malloc is quick below this
_LARGEST = 1 << 22
_KEPT = 13


class _Pool(threading.local):
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        _threads.add(threading.current_thread())


_threads: "weakref.WeakSet[threading.Thread]" = weakref.WeakSet()
_pool = _Pool()


def trim() -> None:
    """Let go of this thread's oldest arrays, past its share of the work budget."""
    arrays, share = _pool.arrays, max(Size.SPARE.nbytes // len(_threads), 2 * Size.TILE.nbytes)
    while arrays and (len(arrays) >= _KEPT or sum(array.size for array in arrays) > share):
        del arrays[0]


def _references(arrays: list[Array], index: int) -> int:
    return sys.getrefcount(arrays[index])


_UNUSED = _references([np.empty(0)], 0)


def empty(shape: Shape, dtype: DType) -> Array:
    """Return an uninitialised, C-contiguous array."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not _SMALLEST <= nbytes <= _LARGEST:
        return np.empty(shape, dtype)
    arrays = _pool.arrays
    # The newest come last, and are the likeliest to be in the processor's cache.
    for index in range(len(arrays) - 1, -1, -1):
        if nbytes <= arrays[index].size < 2 * nbytes and _references(arrays, index) == _UNUSED:
            memory = arrays.pop(index)
            break
    else:
        trim()
        memory = np.empty(1 << (nbytes - 1).bit_length(), np.uint8)
    arrays.append(memory)
    return np.ndarray(shape, dtype, memory)


def contiguous(values: Array, dtype: DType | None = None) -> Array:
    """Return `values` in C order and as `dtype`, copying into scratch only if needed."""
    if dtype is None:
        dtype = values.dtype
    if values.flags.c_contiguous and values.dtype == dtype:
        return values
    copy = empty(values.shape, dtype)
    copy[...] = values
    return copy


def ordered(shape: Shape, dtype: DType, order: Axes) -> Array:
    """Return an uninitialised array that is packed in `order`."""
    return empty(tuple([shape[axis] for axis in order]), dtype).transpose(inverse(order))


def empty_like(values: Array, dtype: DType) -> Array:
    """Return an uninitialised array with the shape of `values` and its order of axes."""
    if values.flags.c_contiguous:
        return empty(values.shape, dtype)
    return ordered(values.shape, dtype, Layout(0, values.shape, values.strides, dtype).order())


def as_dtype(values: Array, dtype: DType) -> Array:
    """Return `values` as `dtype`, with their order of axes."""
    if values.dtype == dtype:
        return values
    copy = empty_like(values, dtype)
    copy[...] = values
    return copy


def fitted(values: Array, shape: Shape, dtype: DType) -> Array:
    """Return `values` cast and broadcast, as an assignment would."""
    if values.dtype != dtype:
        values = contiguous(values, dtype)
    return values if values.shape == shape else np.broadcast_to(values, shape)
