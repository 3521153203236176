"""What a result inherits from its operands: its storage, tile length and codec."""

from collections.abc import Callable
from typing import NamedTuple

from duckdarray._codecs import Codec, get_codec
from duckdarray._layout import Blocks, Layout
from duckdarray._layout.blocks import TILE_PARTS
from duckdarray._options import get_options
from duckdarray._storage import View
from duckdarray._typing import Axes, DType, Shape

#: Dense blocks need no decoding, so larger ones cost less in overhead than they lose in cache.
DENSE_TILES = 4
#: Each tile costs some time under the GIL. From this size on, that outweighs random access.
_LARGE_ARRAY = 64 << 20


class Grain(NamedTuple):
    #: Whether a result larger than a tile is compressed.
    compressed: bool
    #: The most elements in a tile.
    elements: int
    #: The elements in the operand's first tile, which whole rows may have cut short.
    actual: int
    #: The size that `elements` stood for.
    tile_bytes: int
    codec: Codec
    #: Refuses a result that would take unreasonably long to make, as an operand's buffer judges it.
    admit: Callable[[Layout], None] | None = None

    @staticmethod
    def fresh(
        dtype: DType, codec: Codec | None = None, *, compressed: bool = True, nbytes: int = 0
    ) -> "Grain":
        """Return the grain that the options give a new array, of `nbytes` if that is known."""
        options = get_options()
        tile_bytes = options.large_tile_bytes if nbytes >= _LARGE_ARRAY else options.tile_bytes
        elements = max(1, tile_bytes // dtype.itemsize)
        return Grain(compressed, elements, elements, tile_bytes, codec or get_codec())

    @staticmethod
    def of(*views: View) -> "Grain":
        """Return the grain of the largest operand that is not dense."""
        stored = [view for view in views if not view.is_dense]
        if not stored:
            widest = max((view.dtype for view in views), key=lambda dtype: dtype.itemsize)
            return Grain.fresh(widest, compressed=False)
        view = stored[0] if len(stored) == 1 else max(stored, key=lambda v: (v.size, v.nbytes))
        facts, tile_bytes, itemsize = view.facts, view.tile_bytes, view.dtype.itemsize
        elements = max(1, tile_bytes // itemsize)
        actual = facts.first_tile_bytes // itemsize or elements
        codec = facts.codec.exact if facts.codec else get_codec()
        admit = next((v.admit for v in stored if v.storage == "sparse"), None)
        return Grain(True, elements, actual, tile_bytes, codec, admit)

    def length(self, dtype: DType) -> int:
        """Return the most elements of `dtype` in a tile. Much wider types get fewer."""
        tile_bytes = max(self.tile_bytes, get_options().tile_bytes)
        if self.elements * dtype.itemsize <= 2 * tile_bytes:
            return self.elements
        return max(1, tile_bytes // dtype.itemsize)

    def tiles(
        self, shape: Shape, dtype: DType, order: Axes | None = None, whole: Axes = ()
    ) -> Blocks:
        """Return flat blocks of one tile each, lined up with the operand's where they can be."""
        length = self.length(dtype)
        if length // 2 < self.actual <= length:
            blocks = Blocks.flat(shape, self.actual, order, whole)
            if blocks.elements == self.actual:
                return blocks
        return Blocks.flat(shape, length, order, whole, parts=TILE_PARTS)

    def blocks(
        self, shape: Shape, dtype: DType, order: Axes | None = None, whole: Axes = ()
    ) -> Blocks:
        """Return the blocks to work in: tiles, or a few at once if every operand is dense."""
        if self.compressed:
            return self.tiles(shape, dtype, order, whole)
        return Blocks.flat(shape, DENSE_TILES * self.length(dtype), order, whole)


def bands(shape: Shape, dtype: DType, order: Axes | None = None, whole: Axes = ()) -> Blocks:
    """Return flat blocks of ``band_bytes``, for work against the grain."""
    return Blocks.flat(shape, max(1, get_options().band_bytes // dtype.itemsize), order, whole)


def fits_tile(view: View) -> bool:
    """Tell whether reading all of `view` at once takes no more memory than a tile."""
    return view.nbytes <= view.tile_bytes or view.size <= 1
