"""Reading any layout from a buffer that produces whole tiles."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable
from functools import partial
from itertools import islice
from types import SimpleNamespace

import numpy as np

from duckdarray._layout import Layout, inverse
from duckdarray._layout.layout import BYTE
from duckdarray._layout.split import footprint, split
from duckdarray._memory import scratch
from duckdarray._memory.cache import Cache
from duckdarray._options import get_options
from duckdarray._storage.base import Buffer
from duckdarray._storage.view import has_gaps
from duckdarray._typing import Array, DType

#: Decoded tiles that were read in part, since the rest is likely to be wanted next.
decoded: Cache[Array] = Cache(share=8)
Parts = list[tuple[Layout, Array]]
_BATCH = 256


def _in_turn(task: Callable[[int], object], count: int) -> None:
    for index in range(count):
        task(index)


#: ``runner.run(task, count)`` calls each task. The scheduler, a layer above, installs its pool.
runner = SimpleNamespace(run=_in_turn)


def _visit_one(
    visit: Callable[[int, Parts, bool], None], items: list[tuple[int, Parts]], index: int
) -> None:
    tile, parts = items[index]
    visit(tile, parts, True)


def each_tile(
    visit: Callable[[int, Parts, bool], None], layout: Layout, values: Array, bounds: list[int]
) -> None:
    """Call ``visit(tile, parts, many)`` with the parts of a layout, such as a column, in each tile.

    `many` tells whether the layout touches more tiles than the cache holds.
    """
    tile_bytes = bounds[1]
    touched = min(footprint(layout, tile_bytes), bounds[-1])
    many = touched > get_options().work_bytes // 8
    pieces = split(layout, values, bounds)
    while batch := list(islice(pieces, _BATCH)):
        groups: dict[int, Parts] = {}
        for tile, part, piece in batch:
            groups.setdefault(tile, []).append((part, piece))
        items = list(groups.items())
        if many and len(items) > 4:
            runner.run(partial(_visit_one, visit, items), len(items))
        else:
            for tile, parts in items:
                visit(tile, parts, False)


class TiledBuffer(Buffer):
    """Tile ``i`` holds whole elements of `dtype`, from byte ``bounds[i]`` to ``bounds[i + 1]``."""

    dtype: DType

    @property
    @abstractmethod
    def bounds(self) -> list[int]: ...

    @property
    def first_tile_bytes(self) -> int:
        return self.bounds[1] if self.nbytes else 0

    @abstractmethod
    def _key(self, tile: int) -> Hashable:
        """Return a cache key that changes whenever the tile does."""

    @abstractmethod
    def _produce(self, tile: int, out: Array | None) -> Array:
        """Return a tile as uint8: in `out`, or else in memory that the caller may keep."""

    def _pending(self, tile: int) -> Array | None:
        """Return the bytes of a tile that is being written."""
        return None

    def read(self, layout: Layout) -> Array:
        bounds = self.bounds
        start, stop = layout.span()
        tile = bisect_right(bounds, start) - 1
        if stop <= bounds[tile + 1]:
            size = bounds[tile + 1] - bounds[tile]
            if stop - start == size == layout.nbytes and layout.is_packed(layout.order()):
                return layout.over(self._whole(tile, None), start)
            return self._part(tile, layout)
        if stop - start <= 2 * layout.nbytes:
            return self._over_span(layout, start, stop)
        order = layout.order()
        out = scratch.empty(layout.transpose(order).shape, layout.dtype).transpose(inverse(order))
        each_tile(self._gather, layout, out, bounds)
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

    def read_into(self, layout: Layout, out: Array) -> None:
        if out.flags.c_contiguous and out.dtype == layout.dtype and layout.is_packed():
            if not has_gaps(layout.dtype):
                return self._fill(out.reshape(-1).view(BYTE), *layout.span())
        return super().read_into(layout, out)

    def _fill(self, memory: Array, start: int, stop: int) -> None:
        bounds = self.bounds
        for tile in self._tiles_between(start, stop):
            low, high = max(start, bounds[tile]), min(stop, bounds[tile + 1])
            target = memory[low - start : high - start]
            if high - low == bounds[tile + 1] - bounds[tile]:
                self._whole(tile, target)
            else:
                target[:] = self._part(tile, Layout.of_bytes(low, high))

    def _tiles_between(self, start: int, stop: int) -> range:
        return range(bisect_right(self.bounds, start) - 1, bisect_right(self.bounds, stop - 1))

    def _whole(self, tile: int, out: Array | None) -> Array:
        """Return all of a tile, leaving the cache as it is: a streaming pass would flush it."""
        ready = self._pending(tile)
        if ready is None:
            ready = decoded.get(self._key(tile))
            if ready is None:
                return self._produce(tile, out)
        if out is None:
            return ready.copy()
        out[:] = ready
        return out

    def _part(self, tile: int, layout: Layout) -> Array:
        if (pending := self._pending(tile)) is not None:
            return layout.over(pending, self.bounds[tile]).copy("K")
        key = self._key(tile)
        memory = decoded.get(key)
        if memory is None:
            memory = self._produce(tile, np.empty(self.bounds[tile + 1] - self.bounds[tile], BYTE))
            memory.setflags(write=False)
            if key == self._key(tile):  # otherwise a writer came between
                decoded.put(key, memory, memory.size)
        return layout.over(memory, self.bounds[tile])

    def _holds_elements(self, layout: Layout) -> bool:
        """Tell whether the layout's elements are this buffer's own, not parts of them."""
        size = self.dtype.itemsize
        return layout.dtype == self.dtype and not any(
            step % size for step in (layout.offset, *layout.strides)
        )

    def _tile_constant(self, tile: int) -> Array | None:
        return None

    def constant(self, layout: Layout) -> Array | None:
        first = self._tile_constant(bisect_right(self.bounds, layout.offset) - 1)
        if first is None or not self._holds_elements(layout):
            return None
        tiles = self._tiles_between(*layout.span())
        if len(tiles) > 1:
            if len(tiles) > layout.size:  # checking would cost more than reading
                return None
            for value in map(self._tile_constant, tiles):
                if value is None or value.tobytes() != first.tobytes():
                    return None
        return first

    def block_of(self, offsets: Array) -> Array:
        first, last = int(offsets.min()), int(offsets.max())
        tiles = self._tiles_between(first, last + 1)
        starts = np.array(self.bounds[tiles.start + 1 : tiles.stop], np.int64)
        return np.searchsorted(starts, offsets, "right") + tiles.start
