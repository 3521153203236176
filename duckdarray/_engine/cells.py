"""Reading and changing scattered cells of a buffer, with one visit to each tile that has some.

The cells have one layout, and lie a whole number of steps apart along one of its axes: cell ``i``
is what the layout would hold at index ``steps[i]`` of that axis, in or out of bounds.
"""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duckdarray._engine.scheduler import run_each
from duckdarray._layout import Layout
from duckdarray._layout.split import footprint
from duckdarray._options import get_options
from duckdarray._storage import Buffer, View
from duckdarray._storage.tiled import TiledBuffer
from duckdarray._typing import Array

#: ``apply(array, index, values)`` changes an ndarray in place, as ``array[index] = values`` does.
Apply = Callable[[Array, Any, Array], object]

#: With a cell for every so many bytes, reading all the bytes is quicker than sorting the cells.
_CROWDED = 256


def put(array: Array, index: Any, values: Array) -> None:
    array[index] = values


class Cells(NamedTuple):
    """Some cells, and the values that they give or get."""

    #: Its `axis` is just long enough for the steps, which count from 0.
    layout: Layout
    axis: int
    steps: Array
    values: Array
    #: Where these cells are along that axis of `values`.
    places: Array | slice

    @staticmethod
    def of(
        layout: Layout, axis: int, steps: Array, values: Array, places: Array | slice = slice(None)
    ) -> "Cells":
        low, high = int(steps.min()), int(steps.max())
        layout = _along(layout, axis, low, high - low + 1)
        return Cells(layout, axis, steps - low if low else steps, values, places)

    def at(self, index: Array | slice) -> tuple[Any, ...]:
        return (*[slice(None)] * self.axis, index)

    def some(self, places: Array) -> "Cells":
        return Cells.of(self.layout, self.axis, self.steps[places], self.values, places)

    def part(self, axis: int, start: int, count: int) -> "Cells":
        """Return a range of every cell, along another axis."""
        values = self.values[(*[slice(None)] * axis, slice(start, start + count))]
        return self._replace(layout=_along(self.layout, axis, start, count), values=values)


def _along(layout: Layout, axis: int, start: int, count: int) -> Layout:
    offset, shape, strides, dtype = layout
    shape = (*shape[:axis], count, *shape[axis + 1 :])
    return Layout(offset + start * strides[axis], shape, strides, dtype)


def _tile_around(buffer: Buffer, offset: int) -> tuple[int, int]:
    if isinstance(buffer, TiledBuffer):
        tile = bisect_right(buffer.bounds, offset)
        return buffer.bounds[tile - 1], buffer.bounds[tile]
    start = offset - offset % buffer.tile_bytes
    return start, min(buffer.nbytes, start + buffer.tile_bytes)


def _tile_finder(buffer: Buffer, start: int, stop: int, count: int) -> Callable[[Array], Array]:
    """Return the quickest way to number the tiles of `count` offsets in a range."""
    if not isinstance(buffer, TiledBuffer):
        return lambda offsets: offsets // buffer.tile_bytes
    bounds = buffer.bounds
    first, last = bisect_right(bounds, start) - 1, bisect_right(bounds, stop - 1)
    if last - first > 8 * count:
        return lambda offsets: np.array([bisect_right(bounds, x) for x in offsets.tolist()])
    low, size = bounds[first], bounds[first + 1] - bounds[first]
    if bounds[first:last] == list(range(low, stop, size)[: last - first + 1]):
        return lambda offsets: (offsets - low) // size
    return buffer.block_of


def grouped(keys: Array) -> tuple[Array, list[int]]:
    """Return the stable order of integer `keys`, and the bounds of each run of equal ones in it."""
    low = keys.min()
    keys = (keys - low).astype(np.min_scalar_type(keys.max() - low))  # short keys sort by radix
    order = keys.argsort(kind="stable")
    keys = keys[order]
    return order, [0, *((keys[1:] != keys[:-1]).nonzero()[0] + 1).tolist(), keys.size]


def _groups(buffer: Buffer, cells: Cells) -> Iterator[Cells]:
    """Cut `cells` into disjoint groups. Each lies in one tile, or else repeats one cell."""
    layout, axis = cells.layout, cells.axis
    start, stop = layout.span()
    if stop <= _tile_around(buffer, start)[1]:
        yield cells
        return
    first, last = _along(layout, axis, 0, 1).span()
    outer = next((outer for outer in range(axis) if layout.shape[outer] > 1), None)
    if buffer.random_access and last - first > cells.steps.size * buffer.tile_bytes:
        keys = cells.steps
    elif outer is not None:
        yield from _slabs(buffer, cells, outer)
        return
    else:
        starts = cells.steps * layout.strides[axis] + first
        tiles_of = _tile_finder(buffer, start, stop, starts.size)
        keys = tiles_of(starts)
        starts += last - first - 1
        if (crossing := keys != tiles_of(starts)).any():
            keys = np.where(crossing, -1 - cells.steps, keys)
    order, bounds = grouped(keys)
    steps = cells.steps[order]
    lows = np.minimum.reduceat(steps, bounds[:-1]).tolist()
    highs = np.maximum.reduceat(steps, bounds[:-1]).tolist()
    for (begin, end), low, high in zip(itertools.pairwise(bounds), lows, highs, strict=True):
        own = _along(layout, axis, low, high - low + 1)
        yield Cells(own, axis, steps[begin:end] - low, cells.values, order[begin:end])


def _slabs(buffer: Buffer, cells: Cells, outer: int) -> Iterator[Cells]:
    """Cut along an axis that is slower than the steps, as the rows are in ``a[:, columns]``."""
    length, stride = cells.layout.shape[outer], cells.layout.strides[outer]
    first, last = _along(cells.layout, outer, 0, 1).span()
    index = 0
    while index < length:
        start, stop = first + index * stride, last + index * stride
        low, high = _tile_around(buffer, start)
        if stop > high:
            count = 1
            yield from _groups(buffer, cells.part(outer, index, 1))
        else:
            room = high - stop if stride > 0 else start - low
            count = min(length - index, room // abs(stride) + 1)
            yield cells.part(outer, index, count)
        index += count


def _pick(cells: Cells, window: Array) -> None:
    """Fill the values from `window`, an ndarray with the shape of the layout."""
    steps, axis, out = cells.steps, cells.axis, cells.values
    # take is the quicker, but begins with a contiguous copy of its operand.
    if not (_is_plain(window) or window.shape[axis] <= 4 * steps.size):
        out[cells.at(cells.places)] = window[cells.at(steps)]
    elif isinstance(cells.places, slice) and out.dtype == window.dtype:
        window.take(steps, axis, out, "wrap")  # "raise" would go through a buffer
    else:
        out[cells.at(cells.places)] = window.take(steps, axis)


def _is_plain(window: Array) -> bool:
    return window.flags.c_contiguous and window.flags.aligned


def _span(buffer: Buffer, layout: Layout) -> Array:
    start, stop = layout.span()
    memory = buffer.read(Layout.of_bytes(start, stop))
    return layout.over(np.ascontiguousarray(memory), start)


def _uncached(buffer: Buffer, layout: Layout) -> Array:
    """Read a layout within a tile by way of the whole tile, in its stored dtype if it has one."""
    start, stop = _tile_around(buffer, layout.span()[0])
    size = layout.dtype.itemsize
    if not any(step % size for step in (layout.offset - start, stop - start, *layout.strides)):
        narrow = buffer.narrow(Layout(start, ((stop - start) // size,), (size,), layout.dtype))
        if narrow is not None:
            offset = (layout.offset - start) // size * narrow.itemsize
            strides = [stride // size * narrow.itemsize for stride in layout.strides]
            return np.ndarray(layout.shape, narrow.dtype, narrow, offset, strides)
    return layout.over(buffer.read(Layout.of_bytes(start, stop)), start)


def _is_cheaper_singly(buffer: Buffer, cells: Cells) -> bool:
    cell, tile_bytes = _along(cells.layout, cells.axis, 0, 1), buffer.tile_bytes
    cost = 2 * buffer.part_cost(cell)
    if cost >= footprint(cell, tile_bytes):
        return False
    return cost * cells.steps.size < footprint(cells.layout, tile_bytes)


def _read_singly(buffer: Buffer, cells: Cells) -> None:
    """Read each cell by itself, in the order of the buffer."""
    order = cells.steps.argsort().tolist()
    places = np.arange(cells.values.shape[cells.axis])[cells.places]

    def task(index: int) -> None:
        number = order[index]
        cell = _along(cells.layout, cells.axis, int(cells.steps[number]), 1)
        cells.values[cells.at(slice(places[number], places[number] + 1))] = buffer.read(cell)

    run_each(task, len(order))


def read_cells(buffer: Buffer, cells: Cells) -> None:
    """Fill the values of `cells` from the buffer."""
    options = get_options()
    start, stop = cells.layout.span()
    crowded = stop - start <= min(2 * options.band_bytes, _CROWDED * cells.steps.size)
    if View(buffer, cells.layout).is_dense or (crowded and stop - start <= 8 * cells.values.nbytes):
        _pick(cells, _span(buffer, cells.layout))
        return
    if _is_cheaper_singly(buffer, cells):
        _read_singly(buffer, cells)
        return
    groups = list(_groups(buffer, cells))
    # So many tiles would only push each other out of the cache.
    many = isinstance(buffer, TiledBuffer) and len(groups) * buffer.tile_bytes > options.band_bytes

    def task(index: int) -> None:
        group = groups[index]
        layout = group.layout
        start, stop = layout.span()
        if (value := buffer.constant(layout)) is not None:
            group.values[group.at(group.places)] = value
        elif many and stop <= _tile_around(buffer, start)[1]:
            _pick(group, _uncached(buffer, layout))
        elif layout.shape[group.axis] == 1:
            group.values[group.at(group.places)] = buffer.read(layout)
        else:
            _pick(group, _span(buffer, layout))

    run_each(task, len(groups), weight=buffer.tile_bytes)


def change_cells(buffer: Buffer, cells: Cells, apply: Apply) -> None:
    """Apply the values of `cells` in their order, and touch no other byte."""
    dense = View(buffer, cells.layout).is_dense
    groups = [cells] if dense else list(_groups(buffer, cells))

    def task(index: int) -> None:
        group = groups[index]
        layout, where = group.layout, group.at(group.steps)
        values = group.values[group.at(group.places)]
        start, stop = layout.span()
        whole = not dense and layout.shape[group.axis] == 1
        if whole and apply is put:
            View(buffer, layout).write(None, values[group.at(slice(-1, None))])
        elif whole:
            cell = buffer.read(layout).copy()
            apply(cell, where, values)
            View(buffer, layout).write(None, cell)
        else:
            buffer.edit(start, stop, lambda raw: apply(layout.over(raw, start), where, values))

    run_each(task, len(groups), weight=buffer.tile_bytes)
