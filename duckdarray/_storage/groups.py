"""Reading any boxes, at linear cost, from an array that is compressed in boxes of its own.

A flat tile of an array that is chunked in cubes takes a thin slice from each of many chunks, and
the next tile needs the same chunks again. So the array is divided into groups of whole chunks. A
group is read directly until that has wasted half of what reading all of it would cost; it is then
read once and kept. A pass therefore costs a small multiple of the array's size, and a small read
touches only its own chunks. Where a tile would take a sliver from each of very many groups, a whole
band of tiles is put together at once.
"""

import math
from collections import OrderedDict
from itertools import islice

from duckdarray._base import Array, Axes, Box, DType, Read, Shape, get_options, new_lock, scoped
from duckdarray._codecs import get_codec
from duckdarray._layout import Blocks, Layout, box_shape, inverse, meet, slicing, within
from duckdarray._memory import Size, allocator, ledger, scratch
from duckdarray._pool import check_cancelled
from duckdarray._storage.tile import new_key
from duckdarray._storage.tiles import TileTable
from duckdarray._storage.view import View

_SMALLEST_PIECE = 1 << 14
_MANY_GROUPS = 8


def _grown(shape: Shape, unit: Shape, elements: int) -> Shape:
    """Return a box of whole units and about `elements`, long in the last axes."""
    group = [min(u, n) for u, n in zip(unit, shape, strict=True)]
    for axis in reversed(range(len(shape))):
        group[axis] = min(shape[axis], group[axis] * max(1, elements // math.prod(group)))
        if group[axis] < shape[axis]:
            break
    return tuple(group)


def follows_chunks(layout: Layout, chunks: Blocks | None, dtype: DType) -> bool:
    """Tell whether a layout is a box of whole `chunks`, whose elements have `dtype`."""
    if chunks is None or (found := slicing(layout, Layout.packed(chunks.shape, dtype))) is None:
        return False
    edges = zip(found.box, chunks.chunk, chunks.shape, strict=True)
    is_aligned = all(p.start % u == 0 and (p.stop % u == 0 or p.stop == n) for p, u, n in edges)
    return is_aligned and math.prod(box_shape(found.box)) == layout.size


def layer_of(chunks: Blocks) -> Blocks:
    """Return the smallest flat boxes that hold whole chunks."""
    after = next((axis + 1 for axis, n in enumerate(chunks.chunk) if n > 1), len(chunks.shape))
    return Blocks(chunks.shape, chunks.chunk[:after] + chunks.shape[after:])


def cuts_chunks(view: View) -> bool:
    """Tell whether the tiles of a source take only parts of its chunks."""
    chunks, facts = view.facts.chunks, view.facts
    return bool(chunks and layer_of(chunks).elements * facts.dtype.itemsize > facts.tile_bytes)


def chunk_blocks(view: View, axes: Axes, order: Axes) -> Blocks | None:
    """Return boxes of a source's whole chunks in which to reduce `axes`, if it has large ones."""
    chunks, size = view.facts.chunks, view.dtype.itemsize
    if chunks is None or chunks.elements * size > Size.LANE.nbytes:
        return None
    found = slicing(view.layout, Layout.packed(chunks.shape, view.facts.dtype))
    if found is None or view.nbytes // view.lane_bytes(axes) * size > Size.RUN.nbytes:
        return None  # a large result is better written in its own tiles
    unit = [1] * view.ndim
    for axis, (along, step) in found.moves.items():
        unit[axis] = chunks.chunk[along]
        if step != 1 or found.box[along].start % unit[axis]:
            return None
    shape, unit = ([x[axis] for axis in order] for x in (view.shape, unit))
    box = _grown(tuple(shape), tuple(unit), Size.BAND.nbytes // size)
    return Blocks(view.shape, tuple([box[place] for place in inverse(order)]), order)


class ChunkGroups:
    """Serves the boxes of an array for which any part of a `unit` costs as much as all of it."""

    def __init__(self, shape: Shape, dtype: DType, unit: Shape) -> None:
        options = get_options()
        self._dtype, self._unit = dtype, unit
        elements = max(1, options.band_bytes // 2 // dtype.itemsize)
        self._groups = Blocks(shape, _grown(shape, unit, elements))
        self._bands = Blocks.flat(shape, elements)
        # A pass in C order works on this many groups at once.
        thick = next((axis for axis, n in enumerate(self._groups.chunk) if n > 1), len(shape))
        live = math.prod(self._groups.counts[thick + 1 :])
        self._fits = live * self._groups.elements * dtype.itemsize <= Size.RUN.nbytes
        self._room = live * (1 + options.threads)
        self._encoded: OrderedDict[int, View] = OrderedDict()
        self._waste: dict[int, int] = {}
        self._name, self._band_name = new_key(), new_key()
        self._locks = [new_lock() for _ in range(min(len(self._groups), 7))]
        self._band_locks = [new_lock() for _ in self._locks]  # taken before the others

    def cost(self, box: Box) -> int:
        """Return the elements in the units that `box` touches."""
        triples = zip(box, self._unit, self._groups.shape, strict=True)
        return math.prod([min(n, -(-p.stop // u) * u) - p.start // u * u for p, u, n in triples])

    def is_wasteful(self, box: Box) -> bool:
        return self.cost(box) > 2 * math.prod(box_shape(box))

    def read(self, source: Read, box: Box) -> Array:
        """Return a box, in C order and as the caller's own. `source` must do the same."""
        if not self.is_wasteful(box):
            return source(box)
        bands = list(islice(self._bands.touching(box), 3))
        if len(bands) > 2 or not any(islice(self._groups.touching(box), _MANY_GROUPS, None)):
            return self._from_groups(source, box)
        out = scratch.empty(box_shape(box), self._dtype)
        for index in bands:
            band = self._bands[index]
            with self._band_locks[index % len(self._band_locks)]:
                if (kept := ledger.decoded.get((self._band_name, index))) is None:
                    kept = View.of(self._from_groups(source, band))
                    ledger.decoded.put((self._band_name, index), kept, kept.nbytes)
            part = meet(box, band)
            out[within(part, box)] = kept.read(within(part, band))
        return out

    def _from_groups(self, source: Read, box: Box) -> Array:
        out = scratch.empty(box_shape(box), self._dtype)
        for index in self._groups.touching(box):
            check_cancelled()
            group = self._groups[index]
            part = meet(box, group)
            kept = self._kept(index) or self._keep_if_due(source, index, part)
            out[within(part, box)] = kept.read(within(part, group)) if kept else source(part)
        return out

    def _kept(self, index: int) -> View | None:
        return ledger.decoded.get((self._name, index)) if self._fits else self._encoded.get(index)

    def _keep_if_due(self, source: Read, index: int, part: Box) -> View | None:
        group, wanted = self._groups[index], math.prod(box_shape(part))
        with self._locks[index % len(self._locks)]:
            if (kept := self._kept(index)) is not None:
                return kept
            waste = self._waste.pop(index, 0) + self.cost(part) - wanted
            if 2 * waste < math.prod(box_shape(group)):
                self._waste[index] = waste
                return None
            values = source(group)
            if self._fits:
                kept = View.of(values)
                ledger.decoded.put((self._name, index), kept, values.nbytes)
            else:
                kept = self._encoded[index] = self._encode(values, wanted)
                if len(self._encoded) > self._room:
                    self._encoded.popitem(last=False)
            return kept

    def _encode(self, values: Array, elements: int) -> View:
        """Compress a group in pieces like the one asked for. They spill past the budget."""
        dtype, codec = self._dtype, get_codec("fast")
        tile_bytes = get_options().tile_bytes
        piece_bytes = min(tile_bytes, max(elements * dtype.itemsize, _SMALLEST_PIECE))
        pieces = Blocks.flat(values.shape, max(1, piece_bytes // dtype.itemsize))
        with allocator.intermediate(), scoped(threads=1):  # the caller holds a lock
            buffer = TileTable.encode(pieces, dtype, codec, piece_bytes, values.__getitem__)
        return View(buffer, Layout.packed(values.shape, dtype))
