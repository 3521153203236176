"""Each tile of a table, and the bytes that have been written over it.

The compiled core has the real thing. `PythonSlots` stands in where there is no core: it reads
nothing itself, and takes only whole pages that NumPy has already put together.
"""

from bisect import bisect_right
from typing import Any, Protocol

from duckdarray import _native
from duckdarray._base import Array, new_lock
from duckdarray._layout import Layout
from duckdarray._memory import Allocator
from duckdarray._storage.tile import Tile, new_key

#: Edits are indexed by pages of this many bytes, counted from the start of their tile.
PAGE = 4096


class Edits(Protocol):
    """A tile's edits at one moment."""

    @property
    def nbytes(self) -> int:
        """The memory that they take."""

    @property
    def reach(self) -> int:
        """The bytes of the pages that they touch."""

    def apply(self, out: Array, start: int, /) -> None:
        """Lay them over `out`, which holds the tile's bytes from `start` on."""


class Slots(Protocol):
    """A slot's *stamp* changes with it, so that a change can tell if another came first."""

    @property
    def version(self) -> int:
        """Changes with every write."""

    def copy(self, first: int, stop: int, /) -> "Slots":
        """Return slots that have only a range of the tiles."""

    def get(self, number: int, /) -> tuple[Tile | None, Edits | None, int]:
        """Return the tile, which is None while it is in a file, its edits and its stamp."""

    def put(self, number: int, tile: Tile, stamp: int | None, is_change: bool) -> bool:
        """Replace a tile and drop its edits, unless `stamp` is given and out of date."""

    def edited(self, only_pending: bool, /) -> list[int]:
        """List the tiles with edits, or only those whose edits are too large to count as stored."""

    def stored_nbytes(self) -> int: ...

    def read(self, layout: Layout, out: Array, axis: int = 0, steps: Array | None = None) -> bool:
        """Fill `out` from a layout or from picks. False means that a tile needs Python."""

    def write(
        self,
        layout: Layout,
        values: Array,
        axis: int = 0,
        steps: Array | None = None,
        stamp: int | None = None,
    ) -> tuple[bool, list[int]]:
        """Add edits, all or none. Return whether it did, and the tiles whose edits have grown."""


def new_slots(bounds: list[int], tiles: list[Tile], home: Allocator) -> Slots:
    """With no `tiles`, all are in a file."""
    if _native.core is None:
        return PythonSlots(bounds, tiles or [None] * (len(bounds) - 1))
    slots: Slots = _native.core.Slots(bounds, tiles, home.edit_room())
    return slots


class _Pages:
    def __init__(self, pages: dict[int, Array]) -> None:
        self.pages = pages
        self.nbytes = self.reach = PAGE * len(pages)

    def apply(self, out: Array, start: int, /) -> None:
        for first in range(start - start % PAGE, start + out.size, PAGE):
            if (page := self.pages.get(first)) is not None:
                low, high = max(first, start), min(first + page.size, start + out.size)
                out[low - start : high - start] = page[low - first : high - first]


def covers(edits: Edits, nbytes: int) -> bool:
    """Tell whether edits are sure to hide all of a tile. The core's may leave gaps in a page."""
    return isinstance(edits, _Pages) and edits.reach >= nbytes


class PythonSlots:
    _lock = new_lock()

    def __init__(self, bounds: list[int], tiles: list[Any]) -> None:
        self.version = 0
        self._bounds, self._tiles = bounds, tiles.copy()
        self._edits: dict[int, _Pages] = {}
        self._stamps: dict[int, int] = {}

    def copy(self, first: int, stop: int, /) -> "PythonSlots":
        with self._lock:
            twin = PythonSlots(self._bounds, [None] * len(self._tiles))
            twin._tiles[first:stop] = self._tiles[first:stop]
            twin._edits = {n: edits for n, edits in self._edits.items() if first <= n < stop}
        return twin

    def get(self, number: int, /) -> tuple[Tile | None, _Pages | None, int]:
        with self._lock:
            return self._tiles[number], self._edits.get(number), self._stamps.get(number, -1)

    def _claim(self, number: int, stamp: int | None, is_change: bool) -> bool:
        if stamp not in (None, self._stamps.get(number, -1)):
            return False
        self._stamps[number] = new_key()
        self.version += is_change
        return True

    def put(self, number: int, tile: Tile, stamp: int | None, is_change: bool) -> bool:
        with self._lock:
            if is_done := self._claim(number, stamp, is_change):
                self._tiles[number] = tile
                self._edits.pop(number, None)
        return is_done

    def edited(self, only_pending: bool, /) -> list[int]:
        return list(self._edits)

    def stored_nbytes(self) -> int:
        edits = sum(pages.nbytes for pages in list(self._edits.values()))
        return edits + sum(len(tile.payload) for tile in self._tiles if tile)

    def read(self, layout: Layout, out: Array, axis: int = 0, steps: Array | None = None) -> bool:
        return False

    def write(
        self,
        layout: Layout,
        values: Array,
        axis: int = 0,
        steps: Array | None = None,
        stamp: int | None = None,
    ) -> tuple[bool, list[int]]:
        number = bisect_right(self._bounds, layout.offset) - 1
        start = layout.offset - self._bounds[number]
        with self._lock:
            if stamp is None or not self._claim(number, stamp, True):
                return False, []
            pages = {
                start + at: values[at : at + PAGE].copy() for at in range(0, values.size, PAGE)
            }
            earlier = self._edits.get(number)
            self._edits[number] = _Pages(earlier.pages | pages if earlier else pages)
        return True, [number]
