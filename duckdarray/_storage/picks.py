"""Reading and changing picks through NumPy, with one visit to each tile that has some."""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from duckdarray._base import Array, get_options
from duckdarray._layout import Layout
from duckdarray._pool import run_each
from duckdarray._storage.forms import Constant, Narrow
from duckdarray._storage.records import write_fields
from duckdarray._storage.where import Apply, Picks, put

if TYPE_CHECKING:
    from duckdarray._storage.base import Storage

#: With a cell for every so many bytes, reading all the bytes is quicker than sorting the cells.
_CROWDED = 256


class _Group(NamedTuple):
    """Some picks, and the values that they give or get."""

    picks: Picks
    values: Array
    #: Where they are along their axis of `values`.
    places: Array | slice = slice(None)

    @property
    def where(self) -> tuple[Any, ...]:
        return self.picks.at(self.places)

    def part(self, axis: int, start: int, count: int) -> "_Group":
        """Return a range of every cell, along another axis."""
        values = self.values[(*[slice(None)] * axis, slice(start, start + count))]
        layout = self.picks.layout.along(axis, start, count)
        return _Group(self.picks._replace(layout=layout), values, self.places)


def tile_around(storage: "Storage", offset: int) -> tuple[int, int]:
    bounds = storage._bounds()
    tile = bisect_right(bounds, offset)
    return bounds[tile - 1], min(bounds[tile], storage.facts.nbytes)


def _tile_finder(storage: "Storage", start: int, stop: int, count: int) -> Callable[[Array], Array]:
    """Return the quickest way to number the tiles of `count` offsets in a range."""
    bounds = storage._bounds()
    if isinstance(bounds, range):
        return lambda offsets: offsets // bounds.step
    first, last = bisect_right(bounds, start) - 1, bisect_right(bounds, stop - 1)
    if last - first > 8 * count:
        return lambda offsets: np.array([bisect_right(bounds, x) for x in offsets.tolist()])
    low, size = bounds[first], bounds[first + 1] - bounds[first]
    if bounds[first:last] == list(range(low, stop, size)[: last - first + 1]):
        return lambda offsets: (offsets - low) // size
    starts = np.array(bounds[first + 1 : last], np.int64)
    return lambda offsets: np.searchsorted(starts, offsets, "right")


def grouped(keys: Array) -> tuple[Array, list[int]]:
    """Return the stable order of integer `keys`, and the bounds of each run of equal ones in it."""
    low = keys.min()
    keys = (keys - low).astype(np.min_scalar_type(keys.max() - low))  # short keys sort by radix
    order = keys.argsort(kind="stable")
    keys = keys[order]
    return order, [0, *((keys[1:] != keys[:-1]).nonzero()[0] + 1).tolist(), keys.size]


def _groups(storage: "Storage", group: _Group) -> Iterator[_Group]:
    """Cut picks into disjoint groups. Each lies in one tile, or else repeats one cell."""
    layout, axis, steps = group.picks
    start, stop = layout.span()
    if stop <= tile_around(storage, start)[1]:
        yield group
        return
    first, last = group.picks.cell.span()
    outer = next((outer for outer in range(axis) if layout.shape[outer] > 1), None)
    if storage.facts.random_access and last - first > steps.size * storage._tile_bytes:
        keys = steps
    elif outer is not None:
        yield from _slabs(storage, group, outer)
        return
    else:
        starts = steps * layout.strides[axis] + first
        tiles_of = _tile_finder(storage, start, stop, starts.size)
        keys = tiles_of(starts)
        starts += last - first - 1
        if (crossing := keys != tiles_of(starts)).any():
            keys = np.where(crossing, -1 - steps, keys)
    order, bounds = grouped(keys)
    steps = steps[order]
    lows = np.minimum.reduceat(steps, bounds[:-1]).tolist()
    highs = np.maximum.reduceat(steps, bounds[:-1]).tolist()
    for (begin, end), low, high in zip(itertools.pairwise(bounds), lows, highs, strict=True):
        own = Picks(layout.along(axis, low, high - low + 1), axis, steps[begin:end] - low)
        yield _Group(own, group.values, order[begin:end])


def _slabs(storage: "Storage", group: _Group, outer: int) -> Iterator[_Group]:
    """Cut along an axis that is slower than the steps, as the rows are in ``a[:, columns]``."""
    layout = group.picks.layout
    length, stride = layout.shape[outer], layout.strides[outer]
    first, last = layout.along(outer, 0, 1).span()
    index = 0
    while index < length:
        start, stop = first + index * stride, last + index * stride
        low, high = tile_around(storage, start)
        if stop > high:
            count = 1
            yield from _groups(storage, group.part(outer, index, 1))
        else:
            room = high - stop if stride > 0 else start - low
            count = min(length - index, room // abs(stride) + 1)
            yield group.part(outer, index, count)
        index += count


def _pick(group: _Group, window: Array) -> None:
    """Fill the values from `window`, an ndarray with the shape of the layout."""
    (_, axis, steps), out = group.picks, group.values
    is_plain = window.flags.c_contiguous and window.flags.aligned
    # take is the quicker, but begins with a contiguous copy of its operand.
    if not (is_plain or window.shape[axis] <= 4 * steps.size):
        out[group.where] = window[group.picks.at(steps)]
    elif isinstance(group.places, slice) and out.dtype == window.dtype:
        window.take(steps, axis, out, "wrap")  # "raise" would go through a buffer
    else:
        out[group.where] = window.take(steps, axis)


def _span(storage: "Storage", layout: Layout) -> Array:
    start, stop = layout.span()
    memory = storage.read(Layout.of_bytes(start, stop))
    return layout.over(np.ascontiguousarray(memory), start)


def _uncached(storage: "Storage", layout: Layout) -> Array:
    """Read a layout within a tile by way of the whole tile, in its stored dtype if it has one."""
    start, stop = tile_around(storage, layout.span()[0])
    size = layout.dtype.itemsize
    if not any(step % size for step in (layout.offset - start, stop - start, *layout.strides)):
        tile = Layout(start, ((stop - start) // size,), (size,), layout.dtype)
        if (found := storage.form(tile, Narrow)) is not None:
            narrow = found.values
            offset = (layout.offset - start) // size * narrow.itemsize
            strides = [stride // size * narrow.itemsize for stride in layout.strides]
            return np.ndarray(layout.shape, narrow.dtype, narrow, offset, strides)
    return layout.over(storage.read(Layout.of_bytes(start, stop)), start)


def read_span(storage: "Storage", picks: Picks, out: Array) -> None:
    """Fill `out` by reading every byte from the first cell to the last."""
    _pick(_Group(picks, out), _span(storage, picks.layout))


def is_crowded(picks: Picks, out: Array) -> bool:
    """Tell whether `read_span` is the quickest way."""
    start, stop = picks.layout.span()
    most = min(2 * get_options().band_bytes, _CROWDED * picks.steps.size, 8 * out.nbytes)
    return stop - start <= most


def read_singly(storage: "Storage", picks: Picks, out: Array) -> None:
    """Read each cell by itself, in the order of the storage."""
    layout, axis, steps = picks
    order = steps.argsort().tolist()

    def task(index: int) -> None:
        number = order[index]
        cell = layout.along(axis, int(steps[number]), 1)
        out[picks.at(slice(number, number + 1))] = storage.read(cell)

    run_each(task, len(order))


def read(storage: "Storage", picks: Picks, out: Array) -> None:
    if is_crowded(picks, out):
        read_span(storage, picks, out)
        return
    groups, tile_bytes = list(_groups(storage, _Group(picks, out))), storage._tile_bytes
    # So many tiles would only push each other out of the cache.
    many = not storage.facts.random_access and len(groups) * tile_bytes > get_options().band_bytes

    def task(index: int) -> None:
        group = groups[index]
        layout = group.picks.layout
        start, stop = layout.span()
        if (constant := storage.form(layout, Constant)) is not None:
            group.values[group.where] = constant.values
        elif (few := storage._read_few(group.picks)) is not None:
            group.values[group.where] = few
        elif many and stop <= tile_around(storage, start)[1]:
            _pick(group, _uncached(storage, layout))
        elif layout.shape[picks.axis] == 1:
            group.values[group.where] = storage.read(layout)
        else:
            _pick(group, _span(storage, layout))

    run_each(task, len(groups), weight=tile_bytes)


def change(storage: "Storage", picks: Picks, values: Array, apply: Apply) -> None:
    groups = list(_groups(storage, _Group(picks, values)))

    def task(index: int) -> None:
        group = groups[index]
        layout, axis, steps = group.picks
        own, where = group.values[group.where], picks.at(steps)
        start, stop = layout.span()
        if layout.shape[axis] > 1:
            storage._edit(start, stop, lambda raw: apply(layout.over(raw, start), where, own))
        elif apply is put:
            last = own[picks.at(slice(-1, None))].astype(layout.dtype, copy=False)
            write_fields(storage, layout, last)
        else:
            cell = storage.read(layout).copy()
            apply(cell, where, own)
            write_fields(storage, layout, cell)

    run_each(task, len(groups), weight=storage._tile_bytes)
