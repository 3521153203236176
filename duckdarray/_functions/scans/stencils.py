"""``gradient``, ``convolve`` and ``correlate``: NumPy on each block with a margin round it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, implements, read_all, wrap
from duckdarray._array.direct import plain
from duckdarray._engine import output
from duckdarray._engine.grain import Grain
from duckdarray._engine.reduce import fold
from duckdarray._engine.relayout import write_blocks
from duckdarray._functions.shaping.parts import (
    cut,
    readable,
    replaced,
    with_ndim,
    with_range,
)
from duckdarray._layout import Blocks, copy_order, inverse
from duckdarray._options import get_options
from duckdarray._storage import Unstreamable, View, is_streamable
from duckdarray._typing import Array, Box, DType

#: A block is this many times as long as its margin, if it can be.
_MARGINS = 16


def _spacing(given: Any, length: int) -> Any:
    """Return one step if all are equal, and otherwise a View of the coordinates."""
    if np.ndim(given) == 0:
        return plain(given)
    view = as_view(given)
    if view.ndim != 1:
        raise ValueError("distances must be either scalars or 1d")
    if view.size != length:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    step = np.diff(_coordinates(view.read((slice(0, min(2, length)),))))[0]

    def even(later: Array, earlier: Array) -> bool:
        return bool((_coordinates(later) - _coordinates(earlier) == step).all())

    return step if fold([cut(view, 0, 1, length), cut(view, 0, 0, length - 1)], even, min) else view


def _coordinates(values: Array) -> Array:
    return values.astype(np.float64) if values.dtype.kind in "iu" else values


def _derivative(view: View, axis: int, spacing: Any, edge_order: int, grain: Grain) -> View:
    length, uneven = view.shape[axis], type(spacing) is View
    if length < edge_order + 1:
        raise ValueError(
            "Shape of array too small to calculate a numerical gradient, at least "
            "(edge_order + 1) elements are required."
        )
    margin = (1 if edge_order == 1 else 2) + uneven

    def steps(low: int, high: int) -> Any:
        if not uneven:
            return spacing
        places = _coordinates(spacing.read((slice(low, high),))).copy()
        # NumPy has another formula for even steps, so a margin that is thrown away is made uneven.
        if (low or high < length) and places.dtype.kind in "fcmM":
            places[0 if low else -1] = "NaT" if places.dtype.kind in "mM" else np.nan
        return places

    def compute(box: Box) -> Array:
        start, stop = box[axis].start, box[axis].stop
        low, high = max(0, start - margin), min(length, stop + margin)
        block = view.read(with_range(box, axis, low, high))
        values = np.gradient(block, steps(low, high), axis=axis, edge_order=edge_order)  # type: ignore[call-overload]
        return values[(slice(None),) * axis + (slice(start - low, stop - low),)]  # type: ignore[no-any-return]

    with np.errstate(all="ignore"):
        few = np.zeros(min(length, 3), view.dtype)
        dtype: DType = np.gradient(few, steps(0, few.size), edge_order=edge_order).dtype  # type: ignore[call-overload]
    result = output.empty(view.shape, dtype, grain)
    tiles = grain.tiles(view.shape, dtype)
    room = get_options().band_bytes // (4 * tiles.elements * dtype.itemsize)
    count = max(1, min(room, _MARGINS * margin // tiles.chunk[axis]))
    blocks = Blocks(view.shape, replaced(tiles.chunk, axis, count * tiles.chunk[axis]))
    write_blocks(result, blocks, compute)
    return result


@implements(np.gradient, dense="large")
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    view = as_view(f)
    axes = tuple(range(view.ndim)) if axis is None else normalize_axis_tuple(axis, view.ndim)
    if len(varargs) <= 1 and all(np.ndim(step) == 0 for step in varargs):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    spacings = [_spacing(x, view.shape[along]) for x, along in zip(varargs, axes, strict=True)]
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    order, grain = copy_order(view.layout), Grain.of(view)
    source = readable(view.transpose(order))
    results = [
        wrap(
            _derivative(source, order.index(along), x, edge_order, grain).transpose(inverse(order))
        )
        for along, x in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(axes) == 1 else tuple(results)


def _slide(function: Callable[..., Array], a: View, v: View, mode: Any) -> DuckArray:
    """Slide the shorter operand, which is read whole, along the longer."""
    few = [np.zeros((min(x.size, 2),) * x.ndim, x.dtype) for x in (a, v)]
    dtype = function(*few, mode).dtype
    if not is_streamable(dtype):
        raise Unstreamable
    swapped = v.size > a.size
    signal, kernel = (readable(v), read_all(a)) if swapped else (readable(a), read_all(v))
    n, m = signal.size, kernel.size
    # Each mode is a range of the full result, and its length on two pairs tells which.
    first, size = {1: (m - 1, n - m + 1), 2: ((m - 1) // 2, n), 3: (0, n + m - 1)}[
        function([0, 0], [0, 0], mode).size
    ]
    # A correlation runs backwards along a longer second operand.
    step = -1 if swapped and function is np.correlate else 1

    def compute(box: Box) -> Array:
        start, stop = box[0].start, box[0].stop
        if step < 0:
            start, stop = size - stop, size - start
        start, stop = start + first, stop + first
        low = max(0, min(start - m + 1, n - m - 1))
        high = min(n, max(stop, low + m + 1))  # longer than the kernel, so NumPy keeps their roles
        inside = m - 1 <= start and stop <= n
        operands = [signal.read((slice(low, high),)), kernel]
        values = function(*operands[:: -1 if swapped else 1], "valid" if inside else "full")[::step]
        base = low + (m - 1 if inside else 0)
        return values[start - base : stop - base][::step]

    return wrap(output.build((size,), dtype, Grain.of(a, v), compute))


@implements(np.convolve, dense="large")
def convolve(a: Any, v: Any, mode: Any = "full") -> DuckArray:
    return _slide(np.convolve, with_ndim(as_view(a), 1), with_ndim(as_view(v), 1), mode)


@implements(np.correlate, dense="large")
def correlate(a: Any, v: Any, mode: Any = "valid") -> DuckArray:
    return _slide(np.correlate, as_view(a), as_view(v), mode)
