"""Reused memory for blocks in flight.

Fresh pages cost more than most kernels, so each thread keeps a few arrays and hands one out again
as soon as nothing refers to it. Every view holds a reference to its base, which makes reuse safe
with no release call: keep a scratch array for as long as you like.
"""

import math
import sys
import threading

import numpy as np

from duckdarray._typing import Array, DType, Shape

_SMALLEST = 1 << 15  # malloc is quick below this
_LARGEST = 1 << 22
_KEPT = 12


class _Pool(threading.local):
    def __init__(self) -> None:
        self.arrays: list[Array] = []


_pool = _Pool()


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
        memory = np.empty(1 << (nbytes - 1).bit_length(), np.uint8)
        del arrays[: max(0, len(arrays) + 1 - _KEPT)]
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


def empty_like(values: Array, dtype: DType) -> Array:
    """Return an uninitialised array with the shape of `values` and its order of axes."""
    if values.flags.c_contiguous:
        return empty(values.shape, dtype)
    order = sorted(range(values.ndim), key=lambda axis: -abs(values.strides[axis]))
    return empty(values.transpose(order).shape, dtype).transpose(np.argsort(order))


def fitted(values: Array, shape: Shape, dtype: DType) -> Array:
    """Return `values` cast and broadcast, as an assignment would."""
    if values.dtype != dtype:
        values = contiguous(values, dtype)
    return values if values.shape == shape else np.broadcast_to(values, shape)
