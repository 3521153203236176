"""``gradient``, ``convolve`` and ``correlate``: NumPy on each block with a margin round it."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, implements, plain, read_all, wrap
from duckdarray._base import Array, Box, DType
from duckdarray._engine import Like, build, fold, prepare, tiles_for
from duckdarray._layout import Blocks, copy_order, inverse, replaced, with_range
from duckdarray._memory import Size
from duckdarray._pool import check_cancelled
from duckdarray._storage import View, streamable

#: A block is this many times as long as its margin, if it can be.
_MARGINS = 16
#: One call of NumPy makes about this many products, which bounds the wait after Ctrl-C.
_PRODUCTS = 1 << 28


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

    return step if fold([view.cut(0, 1, length), view.cut(0, 0, length - 1)], even, min) else view


def _coordinates(values: Array) -> Array:
    return values.astype(np.float64) if values.dtype.kind in "iu" else values


def _derivative(view: View, axis: int, spacing: Any, edge_order: int, like: Like) -> View:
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
    tiles = tiles_for(view.shape, dtype, like)
    room = Size.BAND.nbytes // (4 * tiles.elements * dtype.itemsize)
    count = max(1, min(room, _MARGINS * margin // tiles.chunk[axis]))
    blocks = Blocks(view.shape, replaced(tiles.chunk, axis, count * tiles.chunk[axis]))
    return build(view.shape, dtype, like, compute, blocks=blocks)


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
    order, like = copy_order(view.layout), view
    (source,) = prepare([view.transpose(order)]).views
    results = [
        wrap(_derivative(source, order.index(along), x, edge_order, like).transpose(inverse(order)))
        for along, x in zip(axes, spacings, strict=True)
    ]
    return results[0] if len(axes) == 1 else tuple(results)


def _slide(function: Callable[..., Array], a: View, v: View, mode: Any) -> DuckArray:
    """Slide the shorter operand, which is read whole, along the longer."""
    few = [np.zeros((min(x.size, 2),) * x.ndim, x.dtype) for x in (a, v)]
    dtype = streamable(function(*few, mode).dtype)
    swapped = v.size > a.size
    signal, kernel = prepare([v if swapped else a]).views[0], read_all(a if swapped else v)
    kernel = np.array(kernel)  # its strides decide whether NumPy uses BLAS, whose infinities differ
    n, m = signal.size, kernel.size
    # Each mode is a range of the full result, and its length on two pairs tells which.
    first, size = {1: (m - 1, n - m + 1), 2: ((m - 1) // 2, n), 3: (0, n + m - 1)}[
        function([0, 0], [0, 0], mode).size
    ]
    # A correlation runs backwards along a longer second operand.
    step = -1 if swapped and function is np.correlate else 1

    def part(start: int, stop: int) -> Array:
        """Return a range of the full result."""
        check_cancelled()
        low = max(0, min(start - m + 1, n - m - 1))
        high = min(n, max(stop, low + m + 1))  # longer than the kernel, so NumPy keeps their roles
        inside = m - 1 <= start and stop <= n
        operands = [signal.read((slice(low, high),)), kernel]
        if not inside and m * m > _PRODUCTS:
            return np.array([edge(operands[0], index - low) for index in range(start, stop)])
        values = function(*operands[:: -1 if swapped else 1], "valid" if inside else "full")[::step]
        base = low + (m - 1 if inside else 0)
        return values[start - base : stop - base]

    def edge(values: Array, index: int) -> Any:
        """Return one element where the kernel may overhang. "full" would compute all of them."""
        low, high = max(0, index - m + 1), min(len(values), index + 1)
        taps = slice(index - high + 1, index - low + 1)
        taps = taps if function is np.convolve else slice(m - taps.stop, m - taps.start)
        return function(*[values[low:high], kernel[taps]][:: -1 if swapped else 1], "valid")[0]

    def compute(box: Box) -> Array:
        start, stop = box[0].start, box[0].stop
        if step < 0:
            start, stop = size - stop, size - start
        cuts = [*range(start + first, stop + first, max(1, _PRODUCTS // m)), stop + first]
        parts = list(itertools.starmap(part, itertools.pairwise(cuts)))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[::step]

    return wrap(build((size,), dtype, [a, v], compute))


@implements(np.convolve, dense="large")
def convolve(a: Any, v: Any, mode: Any = "full") -> DuckArray:
    return _slide(np.convolve, as_view(a).with_ndim(1), as_view(v).with_ndim(1), mode)


@implements(np.correlate, dense="large")
def correlate(a: Any, v: Any, mode: Any = "valid") -> DuckArray:
    return _slide(np.correlate, as_view(a), as_view(v), mode)
