"""An array that stays in a file, or with another library, and is read on demand."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, DType, lazy
from duckdarray._codecs import Codec
from duckdarray._layout import Blocks, Layout, footprint, halves
from duckdarray._memory import Size, ledger, scratch
from duckdarray._storage import picks
from duckdarray._storage.base import Facts
from duckdarray._storage.tile import Tile, new_key
from duckdarray._storage.tiled import Produced
from duckdarray._storage.where import Picks


class OpenArray(ABC):
    """A C-ordered array in a file of some format. It never changes: reads raise if it has."""

    dtype: DType
    #: The array's shape, cut into flat tiles.
    tiles: Blocks
    stored_nbytes = 0
    #: Stands in for `stored_nbytes` where finding that takes work.
    measure: Callable[[], int] | None = None
    codec: Codec | None = None
    #: How many tiles' worth must be decoded to get one, unless its neighbours come next.
    waste = 1
    #: Whether the file's chunks are those tiles, so that `encoded` gives them.
    has_tiles = False
    #: False for another library's array that its owner may write or close.
    frozen = True
    #: The user's ndarray, if it reads one.
    memory: Array | None = None
    #: See `Facts`.
    one_thread = False
    chunks: Blocks | None = None

    @lazy
    def bounds(self) -> list[int]:
        return self.tiles.bounds(self.dtype.itemsize)

    def facts(self, *, writeable: bool) -> Facts:
        nbytes = math.prod(self.tiles.shape) * self.dtype.itemsize
        size = self.tiles.elements * self.dtype.itemsize
        facts = Facts("file", nbytes, self.dtype, size, min(size, nbytes), self.codec, writeable)
        return facts._replace(one_thread=self.one_thread, chunks=self.chunks)

    @abstractmethod
    def check(self) -> None:
        """Raise if the file has changed since it was opened."""

    @abstractmethod
    def fill(self, tile: int, out: Array) -> None:
        """Put a tile into `out`, which is contiguous uint8."""

    def encoded(self, tile: int) -> Tile:
        """Return a tile without decoding it."""
        raise NotImplementedError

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

    def read_runs(self, where: Picks, out: Array) -> bool:
        """Fill `out` with a batch, such as of rows, if the format has a quick way."""
        return False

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


class Source(Produced):
    """An open array's elements, read by tiles or by the file's own boxes, whichever costs less."""

    def __init__(self, array: OpenArray) -> None:
        self.array, self.facts, self.key = array, array.facts(writeable=False), new_key()
        self._recent = -1, 0.0

    @property
    def bounds(self) -> list[int]:  # type: ignore[override]
        return self.array.bounds

    def stored_nbytes(self) -> int:
        return self.array.measure() if self.array.measure else self.array.stored_nbytes

    def snapshot(self, layout: Layout | None = None) -> "Source | None":  # type: ignore[override]
        return self if self.array.frozen else None

    def keeps(self, layout: Layout) -> int:
        return 0 if self.array.frozen else sys.maxsize  # so that no work waits on it

    def borrowed(self, layout: Layout, *, exact: bool) -> Array | None:
        memory = self.array.memory
        if memory is not None and memory.dtype == self.array.dtype:
            if memory.flags.c_contiguous:
                return layout.over(memory.reshape(-1).view(BYTE))
            if layout == Layout.packed(memory.shape, memory.dtype):
                return memory
        return None if exact else memory

    def cost(self, layout: Layout) -> float:
        return footprint(layout, self._tile_bytes * self.array.waste)

    def read(self, where: Layout | Picks, out: Array | None = None) -> Array:
        self.array.check()  # or the cache would hide a change from some reads and not others
        return super().read(where, out)

    def _read(self, layout: Layout) -> Array:
        return self.array.read_part(layout) if self._goes_around(layout) else super()._read(layout)

    def _read_picks(self, where: Picks, out: Array) -> None:
        if self.array.read_runs(where, out):
            return
        cost, size = 2 * self._part_cost(where.cell), self._tile_bytes
        few = cost < footprint(where.cell, size) and cost * where.steps.size < footprint(
            where.layout, size
        )
        (picks.read_singly if few and not picks.is_crowded(where, out) else picks.read)(
            self, where, out
        )

    def _part_cost(self, layout: Layout) -> float:
        if self.facts.nbytes <= Size.RUN.nbytes:  # the cache holds every tile
            return math.inf
        return self.array.part_cost(layout)

    def _goes_around(self, layout: Layout) -> bool:
        """Tell whether reading just the elements is cheaper than reading their tiles."""
        if self.array.avoids_tiles(layout):
            return True
        tiles = self._tiles_between(*layout.span())
        if len(tiles) > 2:
            return 2 * self._part_cost(layout) < footprint(layout, self._tile_bytes)
        if ledger.decoded.peek((self.key, tiles[0])) is not None:
            return False
        # A loop that stays in one tile gets all of it, once its reads have cost half as much.
        last, spent = self._recent
        cost = self._part_cost(layout) + (spent if last == tiles[0] else 0)
        self._recent = tiles[0], cost
        return 2 * cost < self._tile_bytes

    def _form(self, layout: Layout, kind: type) -> Any:
        if (found := super()._form(layout, kind)) is not None:
            self.array.check()
        return found

    def _produce(self, tile: int, out: Array | None) -> Array:
        out = scratch.empty((self._size_of(tile),), BYTE) if out is None else out
        self.array.fill(tile, out)
        return out

    def _tile_constant(self, tile: int) -> Array | None:
        return self.array.constant(tile)
