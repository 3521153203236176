"""Storages that take more rows at their end, and those that write to a file."""

import copy
import itertools
import math
from abc import abstractmethod
from bisect import bisect_right
from typing import Any, Self

from duckdarray._base import DType, Shape
from duckdarray._codecs import CONSTANT
from duckdarray._layout import TILE_PARTS, Blocks, Layout
from duckdarray._memory import allocator
from duckdarray._storage.base import Storage
from duckdarray._storage.forms import Encoded
from duckdarray._storage.merging import merge_all
from duckdarray._storage.slots import new_slots
from duckdarray._storage.tile import Tile
from duckdarray._storage.tiles import TileTable

_SPARE_TILES = 8


def growing_chunk(shape: Shape, dtype: DType, tile_bytes: int) -> Shape:
    """Return the shape of a tile, for an array whose first axis may have any length."""
    endless = (1 << 62, *shape[1:])[: len(shape)]
    return Blocks.flat(endless, max(1, tile_bytes // dtype.itemsize), parts=TILE_PARTS).chunk


def roomy_bounds(shape: Shape, chunk: Shape, dtype: DType) -> list[int]:
    """Return the bounds of whole tiles that hold `shape`, and half as many rows again."""
    if shape:
        tiles = -(-shape[0] // chunk[0])
        shape = ((tiles + max(tiles // 2, _SPARE_TILES)) * chunk[0], *shape[1:])
    return Blocks(shape, chunk).bounds(dtype.itemsize)


class Extensible(Storage):
    """Holds a C-ordered array of `shape`, and has room for more rows past ``facts.nbytes``."""

    shape: Shape
    #: The shape of a tile.
    chunk: Shape

    @abstractmethod
    def with_room(self, shape: Shape) -> "Extensible":
        """Return the storage to use from now on, in which all of `shape` can be written."""

    def extend(self, shape: Shape) -> None:
        """Count the rows that have been written into that room."""
        self.shape = shape
        self.facts = self.facts._replace(nbytes=math.prod(shape) * self.facts.dtype.itemsize)


class Durable(Extensible):
    """Its writes go to a file. The array's lock is held for `flush` and `close`."""

    attrs: dict[str, Any]

    @abstractmethod
    def flush(self) -> None:
        """Make every write so far last."""

    @abstractmethod
    def close(self) -> None:
        """Flush, and become read-only even if that fails."""


class Growing(TileTable, Extensible):
    """A table with tiles of zeros to spare, so that appending is an ordinary write."""

    @staticmethod
    def of(table: TileTable, shape: Shape) -> "Growing":
        """Return a table with the same contents, which shares all but the last tile."""
        dtype, size, bounds = table.facts.dtype, table.facts.tile_bytes, table.bounds[:-1] or [0]
        with allocator.using(table.home):
            grown = Growing(table.tiles(0, len(bounds) - 1), dtype, table.codec, size, bounds)
        grown.facts, grown.shape = table.facts, shape
        grown.chunk = growing_chunk(shape, dtype, bounds[1] if len(bounds) > 2 else size)
        grown._add_room(shape)
        if (last := Layout.of_bytes(bounds[-1], table.facts.nbytes)).size:
            grown.write(last, table.read(last))
        return grown

    def _add_room(self, shape: Shape) -> None:
        tiles, dtype = self.tiles(), self.facts.dtype
        more = roomy_bounds(shape, self.chunk, dtype)
        self.bounds = bounds = self.bounds + more[bisect_right(more, self.bounds[-1]) :]
        sizes = [stop - start for start, stop in itertools.pairwise(bounds[len(tiles) :])]
        zeros = {size: Tile(CONSTANT, bytes(dtype.itemsize), size) for size in set(sizes)}
        tiles += map(zeros.__getitem__, sizes)
        self.facts = self.facts._replace(first_tile_bytes=bounds[1] if tiles else 0)
        self._start(new_slots(bounds, tiles, self.home))

    def with_room(self, shape: Shape) -> Self:
        if math.prod(shape) * self.facts.dtype.itemsize <= self.bounds[-1]:
            return self
        larger = copy.copy(self)  # another thread may be merging edits into the old slots
        larger.fast_path = larger._window = None
        larger._add_room(shape)
        return larger

    def extend(self, shape: Shape) -> None:
        first = bisect_right(self.bounds, self.facts.nbytes) - 1
        super().extend(shape)
        if (stop := bisect_right(self.bounds, self.facts.nbytes) - 1) > first:
            merge_all(self, [number for number in range(first, stop) if self._slots.get(number)[1]])

    def _trimmed(self) -> TileTable:
        """Return a plain table of today's contents, without the spare room."""
        dtype, nbytes = self.facts.dtype, self.facts.nbytes
        tiles = self.tiles(0, whole := bisect_right(self.bounds, nbytes) - 1)
        if (last := Layout.of_bytes(self.bounds[whole], nbytes)).size:
            values = self.read(last).view(dtype)
            tiles.append(Tile.encode(values, self.codec.exact, allocator.HEAP, overdraw=True))
        with allocator.using(self.home):
            table = TileTable(tiles, dtype, self.codec, self.facts.tile_bytes)
        table.facts = table.facts._replace(name=self.facts.name)
        return table

    def _form(self, layout: Layout, kind: type) -> Any:
        if kind is Encoded and layout.offset == 0 and layout.nbytes == self.facts.nbytes:
            # A snapshot of a part lacks tiles, but is never asked about the whole.
            return self._trimmed().form(layout, Encoded)
        return super()._form(layout, kind)


def extensible(buffer: Storage, shape: Shape) -> Extensible:
    """Return a storage with the same contents that takes more rows. `buffer` is one, or a table."""
    if isinstance(buffer, Extensible):
        return buffer
    assert isinstance(buffer, TileTable)
    return Growing.of(buffer, shape)
