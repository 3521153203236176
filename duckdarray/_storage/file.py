"""An array that stays in its file, and is read on demand."""

import itertools
import math
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from duckdarray._codecs import Codec, get_codec
from duckdarray._layout import Blocks, Layout
from duckdarray._layout.blocks import halves
from duckdarray._layout.layout import BYTE
from duckdarray._layout.split import footprint
from duckdarray._lazy import lazy
from duckdarray._memory import allocator, scratch
from duckdarray._options import get_options
from duckdarray._storage.compressed import CompressedBuffer
from duckdarray._storage.tile import Tile, new_key
from duckdarray._storage.tiled import TiledBuffer, decoded
from duckdarray._typing import Array, DType


class Contents(ABC):
    """A C-ordered array in a file of some format. It never changes: reads raise if it has."""

    dtype: DType
    #: The array's shape, cut into flat tiles.
    tiles: Blocks
    stored_nbytes: int
    codec: Codec | None = None
    #: How many tiles' worth must be decoded to get one, unless its neighbours come next.
    waste = 1

    @lazy
    def bounds(self) -> list[int]:
        return self.tiles.bounds(self.dtype.itemsize)

    @abstractmethod
    def check(self) -> None:
        """Raise if the file has changed since it was opened."""

    @abstractmethod
    def fill(self, tile: int, out: Array) -> None:
        """Put a tile into `out`, which is contiguous uint8."""

    def constant(self, tile: int) -> Array | None:
        """Return a 0-d array if the tile is known, cheaply, to repeat one element."""
        return None

    def part_cost(self, layout: Layout) -> float:
        """Estimate `read_part`, in bytes decoded. It is infinite where that cannot be used."""
        return math.inf

    def avoids_tiles(self, layout: Layout) -> bool:
        """Tell whether flat tiles suit the file so badly that `read_part` is always better."""
        return False

    def read_close(self, layout: Layout) -> Array | int:
        """Return elements that lie close together, or else the axis that has the gaps."""
        raise NotImplementedError

    def read_part(self, layout: Layout) -> Array:
        """Return the elements without going through flat tiles."""
        found = self.read_close(layout)
        if not isinstance(found, int):
            if not found.flags.forc:  # they may overlap, so nobody can own them
                found.setflags(write=False)
            return found
        out = np.empty(layout.shape, layout.dtype)
        for part in halves(layout.shape, found):
            out[part] = self.read_part(layout.box(part))
        return out


class _Unread(Tile):
    """A tile that nobody has written, so that it is still in the file."""

    __slots__ = ("_contents", "_number")

    def __init__(self, contents: Contents, number: int, nbytes: int) -> None:
        super().__init__("file", b"", nbytes)
        self._contents, self._number = contents, number

    def decode(self, out: Array) -> None:
        self._contents.fill(self._number, out)


class FileBuffer(TiledBuffer):
    """A file's contents, under any tiles that have been written. The file is never written."""

    storage = "file"

    def __init__(self, contents: Contents, edits: CompressedBuffer | None = None) -> None:
        self.contents, self._edits = contents, edits
        self.dtype, self.codec = contents.dtype, contents.codec
        self.nbytes = math.prod(contents.tiles.shape) * self.dtype.itemsize
        self.tile_bytes = contents.tiles.elements * self.dtype.itemsize
        self.writeable = edits is not None
        self._name = new_key()
        self._recent = -1, 0.0
        self._frozen: Callable[[], FileBuffer | None] = lambda: None

    @classmethod
    def copy_on_write(cls, contents: Contents) -> "FileBuffer":
        """Return a buffer whose written tiles count against the work budget, and spill past it."""
        pairs = enumerate(itertools.pairwise(contents.bounds))
        tiles: list[Tile] = [_Unread(contents, n, stop - start) for n, (start, stop) in pairs]
        dtype, codec = contents.dtype, (contents.codec or get_codec()).exact
        tile_bytes = contents.tiles.elements * dtype.itemsize
        with allocator.intermediate():
            return cls(contents, CompressedBuffer(tiles, dtype, codec, tile_bytes, contents.bounds))

    @property
    def bounds(self) -> list[int]:
        return self.contents.bounds

    @property
    def first_tile_bytes(self) -> int:
        return min(self.tile_bytes, self.nbytes)

    @property
    def stored_nbytes(self) -> int:
        return self.contents.stored_nbytes + (self._edits.stored_nbytes if self._edits else 0)

    @property
    def locality_bytes(self) -> int:
        return self.tile_bytes * self.contents.waste

    def read(self, layout: Layout) -> Array:
        self.contents.check()  # or the cache would hide a change from some reads and not others
        return (
            self.contents.read_part(layout) if self._goes_around(layout) else super().read(layout)
        )

    def read_into(self, layout: Layout, out: Array) -> None:
        self.contents.check()
        super().read_into(layout, out)

    def part_cost(self, layout: Layout) -> float:
        if self.nbytes <= get_options().work_bytes // 8:  # the cache holds every tile
            return math.inf
        return self.contents.part_cost(layout) if self._untouched(layout) else math.inf

    def _goes_around(self, layout: Layout) -> bool:
        """Tell whether reading just the elements is cheaper than reading their tiles."""
        if self.contents.avoids_tiles(layout):
            return self._untouched(layout)
        tiles = self._tiles_between(*layout.span())
        if len(tiles) > 2:
            return 2 * self.part_cost(layout) < footprint(layout, self.tile_bytes)
        if decoded.peek(self._key(tiles[0])) is not None:
            return False
        # A loop that stays in one tile gets all of it, once its reads have cost half as much.
        last, spent = self._recent
        cost = self.part_cost(layout) + (spent if last == tiles[0] else 0)
        self._recent = tiles[0], cost
        return 2 * cost < self.tile_bytes

    def constant(self, layout: Layout) -> Array | None:
        value = super().constant(layout)
        if value is not None:
            self.contents.check()
        return value

    def write(self, layout: Layout, values: Array) -> None:
        self._writable().write(layout, values)

    def edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        self._writable().edit(start, stop, change)

    def flush(self) -> None:
        if self._edits is not None:
            self._edits.flush()

    def _writable(self) -> CompressedBuffer:
        if self._edits is None:
            raise ValueError("the array is read-only; open its file with mode='c' to write to it")
        return self._edits

    def snapshot(self) -> "FileBuffer":
        if self._edits is None:
            return self
        edits, frozen = self._edits.snapshot(), self._frozen()
        if frozen is None or frozen._edits is not edits:
            frozen = self if edits is self._edits else FileBuffer(self.contents, edits)
            self._frozen = weakref.ref(frozen)
        return frozen

    def in_file(self, tile: int) -> bool:
        """Tell whether a tile is still as the file has it."""
        edits = self._edits
        return edits is None or (
            edits._pending(tile) is None and type(edits._tiles[tile]) is _Unread
        )

    def _untouched(self, layout: Layout) -> bool:
        return self._edits is None or all(map(self.in_file, self._tiles_between(*layout.span())))

    def _key(self, tile: int) -> Hashable:
        return self._edits._key(tile) if self._edits else (self._name, tile)

    def _pending(self, tile: int) -> Array | None:
        return self._edits._pending(tile) if self._edits else None

    def _produce(self, tile: int, out: Array | None) -> Array:
        if self._edits is not None:
            return self._edits._produce(tile, out)
        if out is None:
            out = scratch.empty((self.bounds[tile + 1] - self.bounds[tile],), BYTE)
        self.contents.fill(tile, out)
        return out

    def _tile_constant(self, tile: int) -> Array | None:
        if self._edits is None or self.in_file(tile):
            return self.contents.constant(tile)
        return self._edits._tile_constant(tile)
