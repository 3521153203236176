"""What a result inherits from its operands: its storage, tile length and codec."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

from duckdarray._base import BYTE, Axes, DType, Shape, get_options
from duckdarray._codecs import Codec, get_codec
from duckdarray._layout import DENSE_TILES, TILE_PARTS, Blocks, Layout
from duckdarray._memory import Size
from duckdarray._storage import View

#: Each tile costs some time under the GIL. From this size on, that outweighs random access.
_LARGE_ARRAY = 64 << 20
#: More tiles than this would take gigabytes just to list.
MAX_TILES = 1 << 26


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
    #: Whether an operand is not dense, or is so only because it is a small result.
    derived: bool = False

    @staticmethod
    def of(like: "Like", dtype: DType = BYTE, nbytes: int = 0) -> "Grain":
        """Return the grain of the largest operand that is not dense.

        With no operands it is what the options give a new array of `dtype` and `nbytes`.
        """
        if type(like) is Grain:
            return like
        views = [like] if type(like) is View else cast("Sequence[View]", like or ())
        stored = [view for view in views if view.memory is None and not view.facts.derived]
        if not stored:
            options = get_options()
            size = options.large_tile_bytes if nbytes >= _LARGE_ARRAY else options.tile_bytes
            count = max(1, size // max([x.dtype.itemsize for x in views], default=dtype.itemsize))
            is_new, derived = like is not None and not views, any(x.facts.derived for x in views)
            return Grain(is_new, count, count, size, get_codec(), None, derived)
        view = stored[0] if len(stored) == 1 else max(stored, key=lambda v: (v.size, v.nbytes))
        facts, tile_bytes, itemsize = view.facts, view.tile_bytes, view.dtype.itemsize
        elements = max(1, tile_bytes // itemsize)
        actual = facts.first_tile_bytes // itemsize or elements
        codec = facts.codec.exact if facts.codec else get_codec()
        admit = next((v.admit for v in stored if v.facts.visit_limit < math.inf), None)
        return Grain(True, elements, actual, tile_bytes, codec, admit, True)

    @staticmethod
    def written(target: View, operands: Sequence[View]) -> "Grain":
        """Return the grain in which to write `target`: its own, if it has one."""
        return Grain.of([target] if target.facts.tile_bytes else [target, *operands])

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


#: The operands whose storage, tiles and codec a result takes on. It is dense if it is small or if
#: they all are. With an empty sequence it is compressed as the options say, and with None dense.
Like: TypeAlias = View | Sequence[View] | Grain | None


def bands(shape: Shape, dtype: DType, order: Axes | None = None, whole: Axes = ()) -> Blocks:
    """Return flat blocks of ``band_bytes``, for work against the grain."""
    return Blocks.flat(shape, max(1, Size.BAND.nbytes // dtype.itemsize), order, whole)


def tile_length(dtype: DType, like: Like) -> int:
    """Return the most elements in a result's tile."""
    return Grain.of(like, dtype).length(dtype)


def tiles_for(
    shape: Shape, dtype: DType, like: Like, order: Axes | None = None, whole: Axes = ()
) -> Blocks:
    """Return a result's tiles, or raise if it would be absurdly large."""
    grain = Grain.of(like, dtype, math.prod(shape) * dtype.itemsize)
    if grain.admit is not None:
        grain.admit(Layout.packed(shape, dtype))
    blocks = grain.tiles(shape, dtype, order, whole)
    if math.prod(blocks.counts) > MAX_TILES:
        raise MemoryError(
            f"an array of shape {shape} and dtype {dtype} needs more than {MAX_TILES:,} tiles"
        )
    return blocks
