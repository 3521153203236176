"""Reading any layout, through NumPy, from a storage that is made of tiles."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array
from duckdarray._layout import Layout, footprint, split
from duckdarray._memory import Size, ledger, scratch
from duckdarray._pool import run
from duckdarray._storage.base import Storage
from duckdarray._storage.forms import Constant
from duckdarray._storage.records import has_gaps

Parts = list[tuple[Layout, Array]]
_BATCH = 256


def each_tile(
    visit: Callable[[int, Parts, bool], None], layout: Layout, values: Array, bounds: list[int]
) -> None:
    """Call ``visit(tile, parts, many)`` with the parts of a layout, such as a column, in each tile.

    `many` tells whether the layout touches more tiles than the cache holds.
    """
    tile_bytes = bounds[1]
    touched = min(footprint(layout, tile_bytes), bounds[-1])
    many = touched > Size.RUN.nbytes
    pieces = split(layout, values, bounds)
    while batch := list(islice(pieces, _BATCH)):
        groups: dict[int, Parts] = {}
        for tile, part, piece in batch:
            groups.setdefault(tile, []).append((part, piece))
        items = list(groups.items())
        if many and len(items) > 4:
            run(lambda index: visit(*items[index], True), len(items))  # noqa: B023
        else:
            for tile, parts in items:
                visit(tile, parts, False)


def span_of(parts: Parts) -> tuple[int, int]:
    starts, stops = zip(*[part.span() for part, _ in parts], strict=True)
    return min(starts), max(stops)


def empty_like(layout: Layout) -> Array:
    return scratch.ordered(layout.shape, layout.dtype, layout.order())


def cached(key: Hashable, nbytes: int, fill: Callable[[Array], object]) -> Array:
    """Return a tile that never changes, read-only, from the cache or else by way of it."""
    memory: Array | None = ledger.decoded.get(key)
    if memory is None:
        fill(memory := np.empty(nbytes, BYTE))
        memory.setflags(write=False)
        ledger.decoded.put(key, memory, nbytes)
    return memory


class Tiled(Storage):
    """Tile ``i`` holds whole elements, from byte ``bounds[i]`` to ``bounds[i + 1]``."""

    bounds: list[int]
    #: Names the storage in caches. Unlike ``id``, one is never used twice.
    key: int

    @abstractmethod
    def _whole(self, tile: int, out: Array | None) -> Array:
        """Return a tile as uint8: in `out`, or else in memory that the caller may keep.

        The cache stays as it is, since a streaming pass would flush it.
        """

    @abstractmethod
    def _part(self, tile: int, layout: Layout) -> Array:
        """Read a layout that lies within a tile."""

    def _tile_constant(self, tile: int) -> Array | None:
        return None

    def _bounds(self) -> list[int]:
        return self.bounds

    def _size_of(self, tile: int) -> int:
        return self.bounds[tile + 1] - self.bounds[tile]

    def _tiles_between(self, start: int, stop: int) -> range:
        return range(bisect_right(self.bounds, start) - 1, bisect_right(self.bounds, stop - 1))

    def _covered_tile(self, layout: Layout) -> int | None:
        """Return the tile whose bytes are exactly those of the layout, if there is one."""
        bounds = self.bounds
        tile = bisect_right(bounds, layout.offset) - 1
        if layout.offset != bounds[tile] or layout.nbytes != bounds[tile + 1] - bounds[tile]:
            return None
        return tile if layout.is_packed() or layout.is_packed(layout.order()) else None

    def cost(self, layout: Layout) -> float:
        return footprint(layout, self._tile_bytes)

    def _read(self, layout: Layout) -> Array:
        if (tile := self._covered_tile(layout)) is not None:
            return layout.over(self._whole(tile, None), layout.offset)
        start, stop = layout.span()
        tile = bisect_right(self.bounds, start) - 1
        if stop <= self.bounds[tile + 1]:
            return self._part(tile, layout)
        if stop - start <= 2 * layout.nbytes:
            return self._over_span(layout, start, stop)
        each_tile(self._gather, layout, out := empty_like(layout), self.bounds)
        return out

    def _gather(self, tile: int, parts: Parts, many: bool) -> None:
        if many:  # they would only push each other out of the cache
            memory = self._whole(tile, None)
            for part, target in parts:
                target[...] = part.over(memory, self.bounds[tile])
        else:
            for part, target in parts:
                target[...] = self._part(tile, part)

    def _over_span(self, layout: Layout, start: int, stop: int) -> Array:
        """Read every byte between the first element and the last."""
        memory = scratch.empty((stop - start,), BYTE)
        self._fill(memory, start, stop)
        values = layout.over(memory, start)
        if not layout.is_packed(layout.order()):  # elements may overlap, so nobody can own them
            values.setflags(write=False)
        return values

    def _read_into(self, layout: Layout, out: Array) -> None:
        if out.flags.c_contiguous and out.dtype == layout.dtype and layout.is_packed():
            if not has_gaps(layout.dtype):
                return self._fill(out.reshape(-1).view(BYTE), *layout.span())
        return super()._read_into(layout, out)

    def _fill(self, memory: Array, start: int, stop: int) -> None:
        bounds = self.bounds
        for tile in self._tiles_between(start, stop):
            low, high = max(start, bounds[tile]), min(stop, bounds[tile + 1])
            target = memory[low - start : high - start]
            if high - low == bounds[tile + 1] - bounds[tile]:
                self._whole(tile, target)
            else:
                target[:] = self._part(tile, Layout.of_bytes(low, high))

    def _scatter(self, layout: Layout, values: Array) -> None:
        """Write a layout by one `_edit` of each tile that it touches."""

        def visit(tile: int, parts: Parts, many: bool) -> None:
            start, stop = span_of(parts)

            def change(memory: Array) -> None:
                for part, own in parts:
                    part.over(memory, start)[...] = own

            self._edit(start, stop, change)

        each_tile(visit, layout, values, self.bounds)

    def _holds_elements(self, layout: Layout) -> bool:
        """Tell whether the layout's elements are this storage's own, not parts of them."""
        dtype = self.facts.dtype
        return layout.dtype == dtype and not any(
            step % dtype.itemsize for step in (layout.offset, *layout.strides)
        )

    def _form(self, layout: Layout, kind: type) -> Any:
        if kind is not Constant:
            return None
        own = bisect_right(self.bounds, layout.offset) - 1
        first = self._tile_constant(own)
        if first is None or not self._holds_elements(layout):
            return None
        tiles = self._tiles_between(*layout.span())
        if len(tiles) > layout.size:  # checking would cost more than reading
            return None
        for tile in tiles:
            value = first if tile == own else self._tile_constant(tile)
            if value is None or value.tobytes() != first.tobytes():
                return None
        return Constant(first)


class Produced(Tiled):
    """Tiles that never change, and that come whole."""

    @abstractmethod
    def _produce(self, tile: int, out: Array | None) -> Array:
        """Like `_whole`, with no look at the cache."""

    def _whole(self, tile: int, out: Array | None) -> Array:
        ready: Array | None = ledger.decoded.get((self.key, tile))
        if ready is None:
            return self._produce(tile, out)
        if out is None:
            return ready.copy()
        out[:] = ready
        return out

    def _part(self, tile: int, layout: Layout) -> Array:
        memory = cached((self.key, tile), self._size_of(tile), partial(self._produce, tile))
        return layout.over(memory, self.bounds[tile])

    def _fill(self, memory: Array, start: int, stop: int) -> None:
        super()._fill(memory, start, stop)
        first = bisect_right(self.bounds, start) - 1
        if stop >= self.bounds[first + 1] and 2 * (stop - start) >= self._size_of(first):
            ledger.decoded.discard((self.key, first))  # a pass in other blocks is done with it

    def snapshot(self, layout: Layout | None = None) -> Storage:
        return self

    def keeps(self, layout: Layout) -> int:
        return 0

    def _write(self, layout: Layout, values: Array) -> None:
        raise ValueError("this storage is read-only")
