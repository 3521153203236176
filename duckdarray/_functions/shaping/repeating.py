"""``tile``, ``repeat``, ``resize``, ``meshgrid`` and ``kron``."""

import itertools
import math
from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import (
    DuckArray,
    as_duck,
    as_view,
    implements,
    plain,
    read_all,
    stored_among,
    wrap,
)
from duckdarray._base import INTP, Array, Box, Shape
from duckdarray._engine import Like, build, copy, join, prepare, reshape, tile_length, tiles_for
from duckdarray._functions.operands import raveled, with_axis
from duckdarray._layout import Blocks, Layout, box_shape, copy_order, replaced, with_range
from duckdarray._memory import scratch
from duckdarray._storage import Unstreamable, View


def _spread(view: View, shape: Shape, like: Like) -> View:
    """Store a view that repeats along some axes, in C order and with a new shape."""
    view = view.transpose([axis for axis, length in enumerate(view.shape) if length != 1])
    own = prepare([view.unbroadcast()]).views[0].broadcast_to(view.shape)
    result = build(view.shape, view.dtype, like, own.fetch)
    return View(result.buffer, Layout.packed(shape, view.dtype))


def _tiled(view: View, counts: Shape) -> View:
    """Return `view` repeated along each axis. Repeats along the first share their tiles."""
    like = view
    shape = tuple([length * count for length, count in zip(view.shape, counts, strict=True)])
    tiles_for(shape, view.dtype, like)  # refuses an absurd size at once
    count = counts[0] if counts else 1
    if (
        count > 1
        and view.memory is None
        and math.prod(shape) // count > tile_length(view.dtype, like)
    ):
        one = _tiled(view, (1, *counts[1:]))
        return join([one] * count, 0, view.dtype, like, tuple(range(view.ndim)))
    if shape == view.shape:
        return copy(view)
    for axis in reversed(range(view.ndim)):
        view = with_axis(view, axis, counts[axis])
    return _spread(view, shape, like)


@implements(np.tile)
def tile(A: Any, reps: Any) -> DuckArray:
    counts = np.empty(tuple(np.atleast_1d(plain(reps)).tolist()), "V0").shape
    view = as_view(A).with_ndim(len(counts))
    if all(count == 1 for count in counts):  # which NumPy copies as it lies
        return wrap(copy(view, copy_order(view.layout)))
    return wrap(_tiled(view, (1,) * (view.ndim - len(counts)) + counts))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> DuckArray:
    shape = np.empty(plain(new_shape), "V0").shape
    flat, size = raveled(as_view(a)), math.prod(shape)
    like = flat
    if flat.size == 0 or size == 0:
        zero = np.zeros((), flat.dtype)
        return wrap(build(shape, flat.dtype, like, lambda box: zero))
    count, rest = divmod(size, flat.size)
    dtype = np.resize(np.zeros(1, flat.dtype), 1).dtype
    whole = flat if count == 1 else _tiled(flat, (count,))
    return wrap(reshape(join([whole, flat.cut(0, 0, rest)], 0, dtype, like, (0,)), shape))


def expanded(view: View, counts: View, axis: int, like: Like) -> View:
    """Return each slice along `axis` as many times as the 1-D `counts` says, in C order."""
    # A run of counts covers about a tile of the operand.
    inner = max(1, math.prod(view.shape[axis + 1 :]))
    length = max(1, min(tile_length(view.dtype, like) // inner, tile_length(INTP, like)))
    runs, sums = Blocks(counts.shape, (length,)), [0]

    def total(_: Box, run: Array) -> int:
        if run.min() < 0:
            raise ValueError("repeats may not contain negative values.")
        return int(run.sum())

    prepare([counts], blocks=runs).stream(total, sums.append)
    starts = list(itertools.accumulate(sums))
    source, before = prepare([view]).views[0], (slice(None),) * axis

    def pieces(box: Box, index: int) -> tuple[slice, Array]:
        low, high = max(box[axis].start, starts[index]), min(box[axis].stop, starts[index + 1])
        ends = np.cumsum(counts.read(runs[index]), dtype=np.intp) + starts[index]
        first, last = np.searchsorted(ends, [low, high - 1], "right").tolist()
        taken = np.diff(np.minimum(ends[first : last + 1], high), prepend=low)
        base = runs[index][0].start
        block = source.read(with_range(box, axis, base + first, base + last + 1))
        return slice(low - box[axis].start, high - box[axis].start), block.repeat(taken, axis)

    def compute(box: Box) -> Array:
        values = scratch.empty(box_shape(box), view.dtype)
        first = bisect_right(starts, box[axis].start) - 1
        for index in range(first, bisect_right(starts, box[axis].stop - 1)):
            if sums[index + 1]:
                place, part = pieces(box, index)
                values[(*before, place)] = part
        return values

    shape = replaced(view.shape, axis, starts[-1])
    # The result's tiles may hold many rows, so a shrinking one would read far more than a tile.
    if axis and 0 < 2 * starts[-1] < view.shape[axis] and view.size:
        share = tile_length(view.dtype, like) * starts[-1] // view.shape[axis]
        return build(shape, view.dtype, like, compute, blocks=Blocks.flat(shape, max(1, share)))
    return build(shape, view.dtype, like, compute)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> DuckArray:
    view, counts = as_view(a), as_view(repeats, np.intp)
    np.zeros((0,) * view.ndim).repeat(0, axis)
    if not np.can_cast(counts.dtype, np.intp) or counts.ndim > 1:
        np.empty(0).repeat(np.empty((0,) * counts.ndim if counts.ndim else 0, counts.dtype))
    if axis is None or view.ndim == 0:
        view, axis = raveled(view), 0
    axis = normalize_axis_index(axis, view.ndim)
    like = view if counts.fits_tile and view.memory is None else [view, counts]
    if counts.size == 1:
        count = int(read_all(counts).item())
        shape = np.empty(replaced(view.shape, axis, view.shape[axis] * count), "V0").shape
        if count == 1:
            return wrap(join([view], 0, view.dtype, like, tuple(range(view.ndim))))
        return wrap(_spread(with_axis(view, axis + 1, max(0, count)), shape, like))
    if counts.size != view.shape[axis]:
        raise ValueError(
            f"operands could not be broadcast together with shape ({view.shape[axis]},) "
            f"({counts.size},)"
        )
    return wrap(expanded(view, counts, axis, like))


@implements(np.meshgrid, dense="always")
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    sequence = type(np.meshgrid(0, copy=copy, sparse=sparse, indexing=indexing))  # type: ignore[call-overload]
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids: Any = [
        as_duck(x).reshape(replaced((1,) * len(xi), place, -1))
        for x, place in zip(xi, places, strict=True)
    ]
    if not sparse:
        grids = np.broadcast_arrays(*grids)
    if copy and stored_among(xi):
        like = [as_view(x) for x in xi]
        return tuple([wrap(_spread(as_view(grid), grid.shape, like)) for grid in grids])
    return sequence([grid.copy() if copy else grid for grid in grids])


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    one, other = as_view(a), as_view(b)
    ndim = max(one.ndim, other.ndim)
    if 2 * ndim > 64:
        raise Unstreamable
    if one.ndim == 0 or other.ndim == 0:
        return np.multiply(as_duck(a), as_duck(b))
    one, other = one.with_ndim(ndim), other.with_ndim(ndim)
    shape = tuple([m * n for m, n in zip(one.shape, other.shape, strict=True)])
    for axis in reversed(range(ndim)):
        one, other = with_axis(one, axis + 1), with_axis(other, axis)
    product = np.multiply(wrap(one), wrap(other), order="C")
    return wrap(reshape(as_view(product), shape))
