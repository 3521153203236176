"""Results whose length is known only at the end."""

import numpy as np

from duckdarray._base import Array, DType
from duckdarray._codecs import get_codec
from duckdarray._engine.grain import Grain, Like
from duckdarray._engine.passes import prepare
from duckdarray._engine.results import adopt
from duckdarray._layout import Layout
from duckdarray._memory import allocator, scratch
from duckdarray._storage import Encoded, Tile, TileTable, View

#: Full tiles, already encoded, and the elements left over.
Chunk = tuple[list[Tile], Array]


class Appender:
    """A 1-D array that grows at its end, with at most a tile held decoded. One thread appends."""

    def __init__(self, dtype: DType, like: Like, *, temporary: bool = False) -> None:
        self._dtype, self._grain, self._home = dtype, Grain.of(like, dtype), allocator.current()
        if temporary:
            self._grain = self._grain._replace(compressed=True, codec=get_codec("fast"))
            self._home = allocator.INTERMEDIATES
        self._length = self._grain.length(dtype)
        self._tiles: list[Tile] = []
        self._pending: list[Array] = []
        self._count = 0

    def _encode(self, values: Array) -> Tile:
        return Tile.encode(values, self._grain.codec, self._home)

    def prepare(self, values: Array) -> Chunk:
        """Encode what is worth a tile of its own. Any thread may do this, ahead of `add`."""
        flat = scratch.fitted(values, values.shape, self._dtype).reshape(-1)
        if 2 * flat.size <= self._length or not self._grain.compressed:
            return [], flat.copy()
        count = -(-flat.size // self._length)
        return [self._encode(part) for part in np.array_split(flat, count)], flat[:0].copy()

    def add(self, chunk: Chunk) -> None:
        tiles, rest = chunk
        if tiles:
            self._flush()
            self._tiles += tiles
        if rest.size:
            if self._grain.compressed and self._count + rest.size > self._length:
                self._flush()
            self._pending.append(rest)
            self._count += rest.size

    def append(self, values: Array) -> None:
        """Add `values` in C order."""
        self.add(self.prepare(values))

    def extend(self, view: View) -> None:
        """Add an array's elements in C order, sharing its tiles where it covers them."""
        # Sharing many short tiles would make every later pass slow.
        suits = (
            self._grain.compressed and view.dtype == self._dtype and 2 * view.size > self._length
        )
        found = view.form(Encoded) if suits and view.layout.is_packed() else None
        if found is None or found.in_file:
            prepare([view]).stream(lambda _, block: self.prepare(block), self.add)
            return
        (start, stop), (low, high) = view.layout.span(), found.span
        self._extend_range(found.table, start, low)
        self.add((found.tiles(), np.empty(0, self._dtype)))
        self._extend_range(found.table, high, stop)

    def _extend_range(self, table: TileTable, start: int, stop: int) -> None:
        itemsize = self._dtype.itemsize
        layout = Layout(start, ((stop - start) // itemsize,), (itemsize,), self._dtype)
        self.append(View(table, layout).read())

    def _joined(self) -> Array:
        values = np.concatenate([np.empty(0, self._dtype), *self._pending], dtype=self._dtype)
        self._pending, self._count = [], 0
        return values

    def _flush(self) -> None:
        if self._count:
            self._tiles.append(self._encode(self._joined()))

    def finish(self) -> View:
        if not self._tiles:
            return adopt(self._joined(), self._grain)
        self._flush()
        itemsize = self._dtype.itemsize
        buffer = TileTable(self._tiles, self._dtype, self._grain.codec, self._length * itemsize)
        return View(buffer, Layout.packed((buffer.facts.nbytes // itemsize,), self._dtype))
