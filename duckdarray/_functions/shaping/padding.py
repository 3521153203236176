"""``pad``: one axis after another, with only the last step stored."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, implements, plain, probe, wrap
from duckdarray._base import Array, Axes, Box, scoped
from duckdarray._engine import Like, computed, copy, elementwise, fold, join, lanes
from duckdarray._layout import copy_order, replaced, with_range
from duckdarray._memory import Size, allocator
from duckdarray._storage import Unstreamable, View

Pair = tuple[Any, Any]

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
}


def _pairs(value: Any, ndim: int) -> list[Pair]:
    """Return (before, after) for each axis. Like NumPy's, a lone pair keeps NumPy's types."""
    values = np.asarray(value)
    if values.ndim < 3 and values.size in (1, 2) and values.shape != (2, 1):
        return [(values.flat[0], values.flat[-1])] * ndim
    return [tuple(pair) for pair in np.broadcast_to(values, (ndim, 2)).tolist()]


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        np.pad(np.empty((0,) * ndim), dict.fromkeys(pad_width, 0))
        given = {axis % ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.asarray(plain(pad_width))
    if widths.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if widths.min() < 0:
        raise ValueError("index can't contain negative values")
    return [(int(before), int(after)) for before, after in _pairs(widths, ndim)]


def _flipped(view: View, axis: int) -> View:
    return view.restrided(lambda phantom: np.flip(phantom, axis))


def _end(view: View, axis: int, side: int, count: int, skip: int = 0) -> View:
    """Return `count` slices from the start (side 0) or the end, after skipping some."""
    start = view.shape[axis] - skip - count if side else skip
    return view.cut(axis, start, start + count)


def _constant(view: View, value: Any) -> View:
    element = np.empty(1, view.dtype)
    element[:] = value
    return View.of(element.reshape(()))


def _statistic(view: View, axis: int, side: int, mode: str, count: Any) -> View:
    length = view.shape[axis]
    part = _end(view, axis, side, length if count is None else min(length, round(count)))
    value = _STATISTICS[mode](wrap(part), axis=axis, keepdims=True)
    return as_view(np.rint(value) if view.dtype.kind in "iu" and value.dtype.kind == "f" else value)


def _ramp(edge: View, axis: int, width: int, end: Any, like: Like) -> View:
    """Return ``linspace(end, edge, width, endpoint=False)``, rounded as NumPy rounds it."""
    working = np.linspace(end, np.zeros(1, edge.dtype), 1).dtype.newbyteorder("=")

    def rise(values: Array) -> Array:
        return np.subtract(values, end, dtype=working)  # type: ignore[no-any-return]

    # One flat lane changes the order of NumPy's operations for them all.
    flat = fold([edge], lambda values: bool((rise(values) / width == 0).any()), max)

    def compute(box: Box) -> Array:
        places = np.arange(box[axis].start, box[axis].stop).astype(working)
        places = places.reshape(replaced((1,) * edge.ndim, axis, -1))
        delta = rise(edge.read(with_range(box, axis, 0, 1)))
        values: Array = places / width * delta if flat else places * (delta / width)
        values += np.asarray(end, working)
        return np.floor(values) if edge.dtype.kind in "iu" else values

    return computed(replaced(edge.shape, axis, width), edge.dtype, like, compute)


def _odd(edge: Array, values: Array) -> Any:
    return 2 * edge - values


class _Padder:
    """Pads an array's axes in the order in which NumPy does, which decides the corners."""

    def __init__(self, view: View, mode: Any, settings: dict[str, Any]) -> None:
        self.mode, self.settings = mode, settings
        self.like, self.order = view, copy_order(view.layout, "A")
        self.empty = view.size == 0

    def joined(self, pieces: list[View], axis: int, *, lazy: bool = False) -> View:
        """Join the two sides and the array between them."""
        return join(pieces, axis, pieces[1].dtype, self.like, self.order, lazy=lazy)

    def pieces(self, view: View, axis: int, widths: tuple[int, int]) -> list[View]:
        """Return what lies before the array, the array or more, and what lies after."""
        if (
            self.mode in ("reflect", "symmetric", "wrap")
            and view.shape[axis] > 1
            and not self.empty
        ):
            return self._periodic(view, axis, widths)
        before, after = (
            self._side(view, axis, side, width).broadcast_to(replaced(view.shape, axis, width))
            if width
            else view.cut(axis, 0, 0)
            for side, width in enumerate(widths)
        )
        return [before, view, after]

    def _side(self, view: View, axis: int, side: int, width: int) -> View:
        def setting(name: str, default: Any) -> Any:
            return _pairs(self.settings.get(name, default), view.ndim)[axis][side]

        if self.mode == "constant":
            return _constant(view, setting("constant_values", 0))
        if self.mode == "empty" or self.empty:
            return View.of(np.zeros((), view.dtype))
        if self.mode in _STATISTICS:
            return _statistic(view, axis, side, self.mode, setting("stat_length", None))
        edge = _end(view, axis, side, 1)
        if self.mode != "linear_ramp":
            return edge
        ramp = _ramp(copy(edge), axis, width, setting("end_values", 0), self.like)
        return _flipped(ramp, axis) if side else ramp

    def _periodic(self, view: View, axis: int, widths: tuple[int, int]) -> list[View]:
        """Each round adds the whole periods that there are so far, so there are few rounds."""
        skip = int(self.mode == "reflect")
        period = view.shape[axis] - skip
        while True:
            reach = (view.shape[axis] - skip) // period * period
            counts = [min(reach, width) for width in widths]
            if self.mode == "wrap":
                before = _end(view, axis, 0, counts[0], reach - counts[0])
                after = _end(view, axis, 1, counts[1], reach - counts[1])
            else:
                before, after = (self._mirror(view, axis, s, counts[s], skip) for s in (0, 1))
            widths = widths[0] - counts[0], widths[1] - counts[1]
            if not any(widths):
                return [before, view, after]
            view = self.joined([before, view, after], axis)

    def _mirror(self, view: View, axis: int, side: int, count: int, skip: int) -> View:
        image = _flipped(_end(view, axis, side, count, skip), axis)
        if self.settings.get("reflect_type") != "odd":
            return image
        dtype = _odd(np.empty(0, view.dtype), np.empty(0, view.dtype)).dtype
        return elementwise(_odd, [_end(view, axis, side, 1), image], dtype)


def _pad_with(
    function: Callable[..., Any], view: View, widths: list[Any], settings: Any, order: Axes
) -> View:
    """Let the caller's function fill in each lane of an array that was padded with zeros."""

    def visit(axis: int, block: Array) -> Array:
        block = block.copy()
        rows = np.moveaxis(block, axis, -1)
        for index in itertools.product(*map(range, rows.shape[:-1])):
            function(rows[index], widths[axis], axis, settings)
        return block

    if any(view.lane_bytes([axis]) > Size.LANE.nbytes for axis in range(view.ndim)):
        raise Unstreamable
    for axis in range(view.ndim):
        with scoped(threads=1), allocator.intermediate(axis < view.ndim - 1):  # it may keep state
            view = lanes(partial(visit, axis), [view], (axis,), view.dtype, order=order)
    return view


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> DuckArray:
    view = as_view(array)
    widths = _widths(pad_width, view.ndim)
    if callable(mode):
        with allocator.intermediate(view.ndim > 0):
            padded = as_view(pad(array, pad_width))
        return wrap(_pad_with(mode, padded, widths, kwargs, copy_order(view.layout, "A")))
    settings = {name: plain(value) for name, value in kwargs.items()}
    np.pad(probe(view, [min(1, length) for length in view.shape]), 0, mode, **settings)
    padder = _Padder(view, mode, settings)
    axes = [axis for axis in range(view.ndim) if any(widths[axis])]
    for axis in axes:
        if view.shape[axis] == 0 and mode not in ("constant", "empty"):
            raise ValueError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
    for axis in axes:
        with allocator.intermediate():
            pieces = padder.pieces(view, axis, widths[axis])
        view = padder.joined(pieces, axis, lazy=axis != axes[-1])
    return wrap(view if axes else copy(view, padder.order))
