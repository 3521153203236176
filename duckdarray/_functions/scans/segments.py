"""``ufunc.reduceat`` and ``ufunc.outer``."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import as_duck, as_view, deliver, implements, read_all, wrap
from duckdarray._base import Array, DType
from duckdarray._engine import empty, join, lanes
from duckdarray._functions.scans.cumulative import axis_and_dtype
from duckdarray._layout import iteration_order, replaced
from duckdarray._memory import Size, allocator
from duckdarray._pool import run
from duckdarray._storage import View


def _reduceat(ufunc: np.ufunc, view: View, starts: Array, axis: int, dtype: DType) -> View:
    """Reduce the segments of lanes that fit in memory."""

    def kernel(block: Array) -> Array:
        out = np.empty(replaced(block.shape, axis, starts.size), dtype)
        return ufunc.reduceat(block.astype(dtype, copy=False), starts, axis, out=out)

    return lanes(kernel, [view], (axis,), dtype, (starts.size,))


def _in_batches(ufunc: np.ufunc, view: View, starts: Array, axis: int, dtype: DType) -> View:
    """Reduce short segments in batches of neighbours, and each long one as an array."""
    reach = max(1, Size.BAND.nbytes // (4 * view.dtype.itemsize))
    stops = np.maximum(np.append(starts[1:], view.shape[axis]), starts + 1)
    long = stops - starts > reach
    breaks = np.flatnonzero((np.diff(starts // reach) != 0) | long[1:] | long[:-1]) + 1
    batches = list(itertools.pairwise([0, *breaks.tolist(), starts.size]))

    def task(index: int) -> View:
        first, last = batches[index]
        low, high = int(starts[first:last].min()), int(stops[first:last].max())
        part = view.cut(axis, low, high)
        if long[first]:
            total: Any = wrap(empty(replaced(part.shape, axis, 1), dtype, view))
            return as_view(ufunc.reduce(wrap(part), axis, out=total, keepdims=True))
        own = starts[first:last] - low
        if stops[last - 1] < high:  # one more start ends the last segment
            own = np.append(own, stops[last - 1] - low)
        return _reduceat(ufunc, part, own, axis, dtype).cut(axis, 0, last - first)

    pieces: list[View] = []
    with allocator.intermediate():
        run(task, len(batches), pieces.append, weight=Size.BAND.nbytes)
    return join(pieces, axis, dtype, view, iteration_order([view.layout]))


@implements(np.ufunc.reduceat)
def reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    view, starts = as_view(array), read_all(as_view(indices, np.intp))
    if starts.ndim != 1:
        raise ValueError(f"the indices of reduceat must have one dimension, not {starts.ndim}")
    starts = starts.astype(np.intp, casting="safe", copy=False)
    axis, dtype = axis_and_dtype(
        ufunc, partial(ufunc.reduceat, indices=[0]), view, axis, dtype, out
    )
    length = view.shape[axis]
    for index in starts[(starts < 0) | (starts >= length)][:1]:
        raise IndexError(f"index {index} out-of-bounds in {ufunc.__name__}.reduceat [0, {length})")
    shape = replaced(view.shape, axis, starts.size)
    whole = view.fits_lane(view.lane_bytes([axis]))
    with allocator.intermediate(out is not None):
        if math.prod(shape) == 0:
            result = empty(shape, dtype, view)
        else:
            result = (_reduceat if whole else _in_batches)(ufunc, view, starts, axis, dtype)
    return deliver(result, out)


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    first, second = as_duck(a), as_duck(b)
    return ufunc(first[(..., *[None] * second.ndim)], second, **keywords)
