"""An open array that is stored in boxes of its own, and is read by them."""

import math
from abc import abstractmethod

import numpy as np

from duckdarray._base import Array, Box, Shape
from duckdarray._layout import Blocks, Layout, Slicing, box_shape, slicing
from duckdarray._storage.groups import ChunkGroups
from duckdarray._storage.source import OpenArray

#: So few elements are read one by one, if need be.
_FEW = 2048
#: Finding and fetching some blocks takes as long as decoding this many bytes.
_CALL_BYTES = 1 << 17


class Boxed(OpenArray):
    """A read decodes only the units that it touches."""

    def _plan(self, tiles: Blocks, unit: Shape) -> None:
        """Set up for flat `tiles`, where any part of a `unit` costs as much as all of it."""
        shape = tiles.shape
        self.tiles, self._unit, self._by_boxes = tiles, unit, False
        self._whole = Layout.packed(shape, self.dtype)
        if 0 not in shape:
            # Where a tile is thicker than a unit, it ends where one does.
            lengths = zip(tiles.chunk, unit, shape, strict=True)
            self.tiles = Blocks(
                shape, tuple([k - k % u if u < k < n else k for k, u, n in lengths])
            )
            self._groups = ChunkGroups(shape, self.dtype, unit)
            self._by_boxes = self._groups.is_wasteful(self.tiles[0])
            self.waste = self._groups.cost(self.tiles[0]) // self.tiles.elements

    @abstractmethod
    def _read(self, box: Box, out: Array | None = None) -> Array:
        """Return a box in `out`, or else in C order and as the caller's own."""

    def fill(self, tile: int, out: Array) -> None:
        box = self.tiles[tile]
        values = np.ndarray(box_shape(box), self.dtype, out)
        if self._groups.is_wasteful(box):
            values[...] = self._groups.read(self._read, box)
        else:
            self._read(box, values)

    def _gaps(self, found: Slicing) -> list[int]:
        """Return the layout's axes whose steps skip whole blocks."""
        moves = found.moves.items()
        return [axis for axis, (along, step) in moves if abs(step) >= 2 * self._unit[along]]

    def part_cost(self, layout: Layout) -> float:
        if (found := slicing(layout, self._whole)) is None:
            return math.inf
        box, reads = list(found.box), 1
        for axis in self._gaps(found):
            along = found.moves[axis][0]
            box[along] = slice(box[along].start, box[along].start + 1)
            reads *= layout.shape[axis]
        return reads * (self._groups.cost(tuple(box)) * self.dtype.itemsize + _CALL_BYTES)

    def avoids_tiles(self, layout: Layout) -> bool:
        if not self._by_boxes or layout.dtype != self.dtype or layout.offset % self.dtype.itemsize:
            return False
        if layout.size <= _FEW:  # such as the corners that a repr shows
            return not any(stride % self.dtype.itemsize for stride in layout.strides)
        found = slicing(layout, self._whole)
        return found is not None and math.prod(box_shape(found.box)) <= 2 * layout.size

    def read_close(self, layout: Layout) -> Array | int:
        if (found := slicing(layout, self._whole)) is not None:
            if gaps := self._gaps(found):
                return gaps[0]
            if math.prod(box_shape(found.box)) <= max(2 * layout.size, self.tiles.elements):
                return found.place.over(self._groups.read(self._read, found.box))
        return layout.slowest_axis()
