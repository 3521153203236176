"""Reading any boxes, at linear cost, from an array that is compressed in boxes of its own.

A flat tile of an array that is chunked in cubes takes a thin slice from each of many chunks, and
the next tile needs the same chunks again. So the array is divided into cells of whole chunks. A
cell is read directly until that has wasted half of what reading all of it would cost; it is then
read once and kept. A pass therefore costs a small multiple of the array's size, and a small read
touches only its own chunks. Where a tile would take a sliver from each of very many cells, a whole
band of tiles is put together at once.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice

from duckdarray._codecs import get_codec
from duckdarray._layout import Blocks, Layout, box_shape
from duckdarray._layout.blocks import meet, within
from duckdarray._memory import allocator, scratch
from duckdarray._memory.cache import Cache
from duckdarray._memory.locks import new_lock
from duckdarray._options import get_options
from duckdarray._pool import check_cancelled
from duckdarray._storage import Tile, TileTable, View
from duckdarray._storage.tile import new_key
from duckdarray._typing import Array, Box, DType, Shape

#: Decoded cells and bands, of every array.
_decoded: Cache[View] = Cache(share=4)
_SMALLEST_PIECE = 1 << 14
_MANY_CELLS = 8

Read = Callable[[Box], Array]


def _grown(shape: Shape, unit: Shape, elements: int) -> Shape:
    """Return a box of whole units and about `elements`, long in the last axes."""
    cell = [min(u, n) for u, n in zip(unit, shape, strict=True)]
    for axis in reversed(range(len(shape))):
        cell[axis] = min(shape[axis], cell[axis] * max(1, elements // math.prod(cell)))
        if cell[axis] < shape[axis]:
            break
    return tuple(cell)


class Cells:
    """Serves the boxes of an array for which any part of a `unit` costs as much as all of it.

    A read that costs at most `slack` times its size is not counted as waste.
    """

    def __init__(self, shape: Shape, dtype: DType, unit: Shape, slack: int) -> None:
        options = get_options()
        self._dtype, self._unit, self._slack = dtype, unit, slack
        elements = max(1, options.band_bytes // 2 // dtype.itemsize)
        self._cells = Blocks(shape, _grown(shape, unit, elements))
        self._bands = Blocks.flat(shape, elements)
        # A pass in C order works on this many cells at once.
        thick = next((axis for axis, n in enumerate(self._cells.chunk) if n > 1), len(shape))
        live = math.prod(self._cells.counts[thick + 1 :])
        self._fits = live * self._cells.elements * dtype.itemsize <= options.work_bytes // 8
        self._room = live * (1 + options.threads)
        self._encoded: OrderedDict[int, View] = OrderedDict()
        self._waste: dict[int, int] = {}
        self._name, self._band_name = new_key(), new_key()
        self._locks = [new_lock() for _ in range(min(len(self._cells), 7))]
        self._band_locks = [new_lock() for _ in self._locks]  # taken before the others

    def cost(self, box: Box) -> int:
        """Return the elements in the units that `box` touches."""
        triples = zip(box, self._unit, self._cells.shape, strict=True)
        return math.prod([min(n, -(-p.stop // u) * u) - p.start // u * u for p, u, n in triples])

    def is_wasteful(self, box: Box) -> bool:
        return self.cost(box) > self._slack * math.prod(box_shape(box))

    def read(self, source: Read, box: Box) -> Array:
        """Return a box, in C order and as the caller's own. `source` must do the same."""
        if not self.is_wasteful(box):
            return source(box)
        bands = list(islice(self._bands.touching(box), 3))
        if len(bands) > 2 or not any(islice(self._cells.touching(box), _MANY_CELLS, None)):
            return self._from_cells(source, box)
        out = scratch.empty(box_shape(box), self._dtype)
        for index in bands:
            band = self._bands[index]
            with self._band_locks[index % len(self._band_locks)]:
                if (kept := _decoded.get((self._band_name, index))) is None:
                    kept = View.of(self._from_cells(source, band))
                    _decoded.put((self._band_name, index), kept, kept.nbytes)
            part = meet(box, band)
            out[within(part, box)] = kept.read(within(part, band))
        return out

    def _from_cells(self, source: Read, box: Box) -> Array:
        out = scratch.empty(box_shape(box), self._dtype)
        for index in self._cells.touching(box):
            check_cancelled()
            cell = self._cells[index]
            part = meet(box, cell)
            kept = self._kept(index) or self._keep_if_due(source, index, part)
            out[within(part, box)] = kept.read(within(part, cell)) if kept else source(part)
        return out

    def _kept(self, index: int) -> View | None:
        return _decoded.get((self._name, index)) if self._fits else self._encoded.get(index)

    def _keep_if_due(self, source: Read, index: int, part: Box) -> View | None:
        cell, wanted = self._cells[index], math.prod(box_shape(part))
        with self._locks[index % len(self._locks)]:
            if (kept := self._kept(index)) is not None:
                return kept
            waste = self._waste.pop(index, 0) + self.cost(part) - wanted
            if self._slack > 1 and 2 * waste < math.prod(box_shape(cell)):
                self._waste[index] = waste
                return None
            values = source(cell)
            if self._fits:
                kept = View.of(values)
                _decoded.put((self._name, index), kept, values.nbytes)
            else:
                kept = self._encoded[index] = self._encode(values, wanted)
                if len(self._encoded) > self._room:
                    self._encoded.popitem(last=False)
            return kept

    def _encode(self, values: Array, elements: int) -> View:
        """Compress a cell in pieces like the one that was asked for. They spill past the budget."""
        dtype, codec = self._dtype, get_codec("fast")
        tile_bytes = get_options().tile_bytes
        piece_bytes = min(tile_bytes, max(elements * dtype.itemsize, _SMALLEST_PIECE))
        pieces = Blocks.flat(values.shape, max(1, piece_bytes // dtype.itemsize))
        tiles = [Tile.encode(values[box], codec, allocator.INTERMEDIATES) for box in pieces]
        buffer = TileTable(tiles, dtype, codec, piece_bytes)
        return View(buffer, Layout.packed(values.shape, dtype))
