"""Sums over one block, by quicker loops than ``np.add.reduce`` where they apply.

Results keep every axis. Floats come back in at least double precision.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from duckdarray._base import Array, Axes, DType

T = TypeVar("T")

#: So many numbers can be added one by one, in single and in double precision, with little loss.
_SINGLE_RUN, _DOUBLE_RUN = 32, 1024
#: Dot products of this length are accurate, and a tile has enough of them to release the GIL.
_STRIP = 128


def widened(dtype: DType) -> DType:
    """Return the dtype in which float partial sums are merged."""
    return np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype.newbyteorder("=")


def roomier(dtype: DType) -> DType:
    """Return a dtype that holds any sum of squares of floats of `dtype`, if the machine has one."""
    wide = widened(dtype)
    return np.promote_types(dtype, np.longdouble) if wide.itemsize == dtype.itemsize else wide


def without_overflow(attempt: Callable[[bool], T]) -> T:
    """Return ``attempt(False)`` or, if it overflows, ``attempt(True)``, which takes more room.

    Whether a partial sum overflows depends on the grouping, and two that do can merge to NaN.
    """
    try:
        with np.errstate(over="raise"):
            return attempt(False)
    except FloatingPointError:
        pass
    return attempt(True)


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


def _is_pairwise(block: Array, axis: int) -> bool:
    """Tell whether NumPy adds along `axis` in pairs. It does so along the fastest axis only."""
    step = abs(block.strides[axis])
    others = [i for i, length in enumerate(block.shape) if length > 1 and i != axis]
    return all(0 < step < abs(block.strides[i]) for i in others)


def _sums_of_runs(block: Array, axis: int, run: int) -> Array:
    """Shorten `axis` by adding up runs of it. Their elements lie apart, which makes long loops."""
    lanes = block.swapaxes(0, axis)
    count, rest = divmod(len(lanes), run)
    if count == 0 or _is_pairwise(block, axis):
        return np.asarray(np.add.reduce(block, axis, keepdims=True))
    sums = np.empty_like(lanes[: count + bool(rest)])
    np.add.reduce(lanes[rest:].reshape(run, count, *lanes.shape[1:]), 0, out=sums[:count])
    if rest:
        np.add.reduce(lanes[:rest], 0, out=sums[count:], keepdims=True)
    return sums.swapaxes(0, axis)


def float_sum(block: Array, axes: Axes, dtype: DType, where: Any = True) -> Array:
    """Return the sum, added up in `dtype` in short runs."""
    wide = widened(dtype)
    if block.dtype == dtype and where is True and axes:
        if dtype.char in "fd" and (flat := _flat(block, axes)) is not None:
            return np.array(_dot(flat, squared=False), ndmin=block.ndim)
        longest = max(axes, key=block.shape.__getitem__)
        block = _sums_of_runs(block, longest, _DOUBLE_RUN if dtype == wide else _SINGLE_RUN)
        if all(block.shape[axis] == 1 for axis in axes):
            return np.asarray(block, wide)
    return np.asarray(np.add.reduce(block, axes, wide, keepdims=True, where=where))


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


def count_true(mask: Array, axes: Axes) -> Array:
    """Return how many elements are true."""
    if is_total(mask, axes):
        return np.array(np.count_nonzero(mask), np.intp, ndmin=mask.ndim)
    counts: Array = np.add.reduce(mask, axes, np.int32, keepdims=True)
    return counts.astype(np.intp)
