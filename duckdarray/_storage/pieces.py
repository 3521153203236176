"""Values that a pass sets aside. They are compressed, count as intermediates, and may spill."""

from duckdarray._base import BYTE, Array, Axes, Box, DType
from duckdarray._codecs import get_codec
from duckdarray._layout import Blocks, box_shape, meet, within
from duckdarray._memory import allocator, scratch
from duckdarray._storage.tile import Tile


class Piece:
    """A copy of an ndarray."""

    __slots__ = ("_tile", "dtype", "shape")

    def __init__(self, values: Array) -> None:
        self.shape, self.dtype = values.shape, values.dtype
        self._tile = Tile.encode(values, get_codec("fast"), allocator.INTERMEDIATES)

    def read(self, out: Array | None = None) -> Array:
        """Return the values, in `out` if that is given. It is contiguous."""
        out = scratch.empty(self.shape, self.dtype) if out is None else out
        self._tile.decode(out.reshape(-1).view(BYTE))
        return out


class Pieces:
    """An array that is written in any disjoint boxes and then read in the boxes of `blocks`.

    Each piece is kept with its axes in `order`.
    """

    def __init__(self, blocks: Blocks, dtype: DType, order: Axes) -> None:
        self._blocks, self._dtype, self._order = blocks, dtype, order
        self._pieces: dict[int, list[tuple[Box, Piece]]] = {}

    def put(self, box: Box, values: Array) -> None:
        values = scratch.fitted(values, box_shape(box), self._dtype)
        for index in self._blocks.touching(box):
            part = meet(box, self._blocks[index])
            piece = Piece(values[within(part, box)].transpose(self._order))
            self._pieces.setdefault(index, []).append((part, piece))

    def get(self, box: Box, *, last: bool = False) -> Array:
        """Return one of the boxes, laid out in the order of `blocks`. `last` frees its pieces."""
        (index,) = self._blocks.touching(box)
        out = scratch.ordered(box_shape(box), self._dtype, self._blocks.order)
        for part, piece in self._pieces.pop(index) if last else self._pieces[index]:
            out[within(part, box)].transpose(self._order)[...] = piece.read()
        return out

    def take(self, box: Box) -> Array:
        return self.get(box, last=True)
