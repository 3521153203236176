"""Sums over one block, by quicker loops than ``np.add.reduce`` where they apply.

Results keep every axis. Floats come back in at least double precision.
"""

import math

import numpy as np

from duckdarray._typing import Array, Axes, DType

#: Dot products of this length are accurate, and a tile has enough of them to release the GIL.
_STRIP = 128
#: This many bytes can be added in 16 bits.
_BYTES_PER_WORD = 256


def widened(dtype: DType) -> DType:
    """Return the dtype in which float partial sums are merged."""
    return np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype.newbyteorder("=")


def is_total(block: Array, axes: Axes) -> bool:
    """Tell whether reducing `axes` leaves one value."""
    return len(axes) == block.ndim or math.prod([block.shape[i] for i in axes]) == block.size


def _flat(block: Array, axes: Axes) -> Array | None:
    """Return a long, packed block in one dimension, if all of it is being reduced."""
    if block.size < 8 * _STRIP or not is_total(block, axes):
        return None
    return block.ravel("K") if block.flags.c_contiguous or block.flags.f_contiguous else None


def _dot(flat: Array, *, squared: bool) -> np.float64:
    whole = flat.size - flat.size % _STRIP
    strips, rest = flat[:whole].reshape(-1, _STRIP), flat[whole:]
    partials = np.vecdot(strips, strips if squared else np.ones(_STRIP, flat.dtype))
    ends = np.add.reduce(rest * rest if squared else rest, dtype=np.float64)
    return np.add.reduce(partials, dtype=np.float64) + ends  # type: ignore[no-any-return]


def float_sum(block: Array, axes: Axes, dtype: DType) -> Array:
    """Return the sum, added up in `dtype` in short runs."""
    if block.dtype == dtype and dtype.char in "fd" and (flat := _flat(block, axes)) is not None:
        return np.array(_dot(flat, squared=False), ndmin=block.ndim)
    return np.asarray(np.add.reduce(block, axes, dtype, keepdims=True), widened(dtype))


def squared_norm(values: Array) -> Array:
    result: Array = values.real**2 + values.imag**2 if values.dtype.kind == "c" else values**2
    return result


def sum_of_squares(block: Array, axes: Axes) -> Array:
    """Return the summed squared magnitudes. A writeable block may be overwritten."""
    if block.dtype.char in "fd" and (flat := _flat(block, axes)) is not None:
        return np.array(_dot(flat, squared=True), ndmin=block.ndim)
    in_place = block.dtype.kind == "f" and block.flags.writeable
    squares = np.square(block, out=block) if in_place else np.asarray(squared_norm(block))
    return float_sum(squares, axes, squares.dtype)


def small_integer_sum(block: Array, axes: Axes) -> Array:
    """Return the exact sum of 8-bit or 16-bit integers, in the narrowest lanes that hold it."""
    kept = tuple([1 if axis in axes else n for axis, n in enumerate(block.shape)])
    if block.dtype == np.uint8 and block.flags.c_contiguous and block.size >= 8 * _STRIP:
        if is_total(block, axes):
            flat = block.reshape(-1)
            whole = flat.size - flat.size % _BYTES_PER_WORD
            words = np.add.reduce(flat[:whole].reshape(_BYTES_PER_WORD, -1), 0, np.uint16)
            return np.array(int(words.sum()) + int(flat[whole:].sum()), ndmin=block.ndim)
        if axes == (0,) and len(block) <= 4 * _BYTES_PER_WORD:
            total = np.zeros(kept, np.int32)
            for start in range(0, len(block), _BYTES_PER_WORD):
                total += np.add.reduce(block[start : start + _BYTES_PER_WORD], 0, np.uint16)
            return total
    count = block.size // math.prod(kept)
    if count >= 1 << 15 and block.flags.c_contiguous and is_total(block, axes):
        flat = block.reshape(-1)
        whole = flat.size >> 15 << 15
        runs = np.add.reduce(flat[:whole].reshape(-1, 1 << 15), 1, np.int32)
        return np.array(int(runs.sum()) + int(flat[whole:].sum()), ndmin=block.ndim)
    return np.asarray(
        np.add.reduce(block, axes, np.int32 if count <= 1 << 15 else np.int64, keepdims=True)
    )


def count_true(mask: Array, axes: Axes) -> Array:
    """Return how many elements are true."""
    if is_total(mask, axes):
        return np.array(np.count_nonzero(mask), np.intp, ndmin=mask.ndim)
    counts: Array = np.add.reduce(mask, axes, np.int32, keepdims=True)
    return counts.astype(np.intp)
