"""Reading and writing against the grain, in linear time and bounded memory.

Reading columns from tiles of rows would decode every tile for every block. Instead each band of
rows is cut once into compressed pieces, and each band of columns is put together from its pieces.
The pieces count against the work budget, and spill past it.
"""

import math
from collections.abc import Callable

from duckdarray._codecs import get_codec
from duckdarray._engine import output
from duckdarray._engine.evaluate import begin_pass
from duckdarray._engine.grain import Grain, bands
from duckdarray._layout import Blocks, box_shape, inverse
from duckdarray._layout.blocks import meet, part_of, within
from duckdarray._layout.layout import BYTE
from duckdarray._layout.split import footprint
from duckdarray._memory import allocator, events, scratch
from duckdarray._options import get_options
from duckdarray._pool import check_cancelled, run, run_each
from duckdarray._storage import Tile, View
from duckdarray._typing import Array, Axes, Box, DType

Read = Callable[[Box], Array]

#: Cutting into pieces costs about as much as decoding everything this many times.
_WORTHWHILE = 4
#: A band is cut into at most this many pieces. Beyond it, there are more stages.
_FAN_OUT = 256


def is_costly(view: View, blocks: Blocks) -> bool:
    """Tell whether visiting `view` in `blocks` would decode its tiles many times over."""
    if view.facts.random_access or len(blocks) <= _WORTHWHILE:
        return False
    tile_bytes, band_bytes = view.tile_bytes, get_options().band_bytes
    one = footprint(view.layout.box(blocks[0]), tile_bytes)
    if one <= max(band_bytes // 2, 2 * tile_bytes):  # the cache holds it for the next block
        return False
    everything = footprint(view.layout, tile_bytes)
    return everything > band_bytes and one * len(blocks) > _WORTHWHILE * max(
        everything, view.nbytes
    )


class Pieces:
    """An array that is written in any disjoint boxes and then read in the boxes of `blocks`."""

    def __init__(self, blocks: Blocks, dtype: DType, order: Axes) -> None:
        self._blocks, self._dtype, self._order = blocks, dtype, order
        self._pieces: dict[int, list[tuple[Box, Tile]]] = {}
        self._codec = get_codec("fast")

    def put(self, box: Box, values: Array) -> None:
        values = scratch.fitted(values, box_shape(box), self._dtype)
        for index in self._blocks.touching(box):
            part = meet(box, self._blocks[index])
            piece = values[within(part, box)].transpose(self._order)
            tile = Tile.encode(piece, self._codec, allocator.INTERMEDIATES)
            self._pieces.setdefault(index, []).append((part, tile))

    def get(self, box: Box, *, last: bool = False) -> Array:
        """Return one of the boxes, laid out in the order of `blocks`. `last` frees its pieces."""
        (index,) = self._blocks.touching(box)
        out = _scratch(box, self._dtype, self._blocks.order)
        for part, tile in self._pieces.pop(index) if last else self._pieces[index]:
            piece = _scratch(part, self._dtype, self._order)
            tile.decode(piece.transpose(self._order).reshape(-1).view(BYTE))
            out[within(part, box)] = piece
        return out


def _scratch(box: Box, dtype: DType, order: Axes) -> Array:
    shape = box_shape(box)
    return scratch.empty(tuple([shape[axis] for axis in order]), dtype).transpose(inverse(order))


def _stages(source: Blocks, target: Blocks) -> list[Blocks]:
    """Return grids that lead to `target`, each close enough in shape to the one before."""
    pairs = list(zip(source.chunk, target.chunk, strict=True))
    fan_out = math.prod(max(1.0, a / b) for a, b in pairs)
    fan_in = math.prod(max(1.0, b / a) for a, b in pairs)
    count = max(1, math.ceil(math.log(min(fan_out, fan_in), _FAN_OUT)))
    chunks = [
        tuple([max(1, round(a * (b / a) ** (stage / count))) for a, b in pairs])
        for stage in range(1, count)
    ]
    return [*(Blocks(source.shape, chunk, source.order) for chunk in chunks), target]


def regrid(read: Read, source: Blocks, target: Blocks, dtype: DType, weight: int = 0) -> Pieces:
    """Call `read` once for each box of `source`, and keep the values for the boxes of `target`."""
    for stage in _stages(source, target):
        pieces = Pieces(stage, dtype, source.order)
        _pour(read, source, pieces.put, max(weight, source.elements * dtype.itemsize))
        source, read = stage, _draining(pieces)
    return pieces


def _draining(pieces: Pieces) -> Read:
    return lambda box: pieces.get(box, last=True)


def _pour(read: Read, blocks: Blocks, put: Callable[[Box, Array], None], weight: int) -> None:
    def task(index: int) -> None:
        box = blocks[index]
        put(box, read(box))

    (run if weight > 4 * get_options().tile_bytes else run_each)(task, len(blocks), weight=weight)


def reader(view: View, blocks: Blocks, *, once: bool = False) -> Read:
    """Return a function that reads any one of `blocks` at about the cost of its own size.

    Against the grain, give it `bands`. With `once`, each box may be read only once, which frees
    the pieces as it goes.
    """
    begin_pass(view)
    if not is_costly(view, blocks):
        return view.read
    natural = bands(view.shape, view.dtype, view.layout.order())
    pieces = regrid(view.read, natural, blocks, view.dtype)
    return _draining(pieces) if once else pieces.get


def write_blocks(target: View, blocks: Blocks, compute: Read, *, weight: int = 0) -> None:
    """Store ``compute(box)`` for each of `blocks`, cast and broadcast, encoding tiles once.

    `weight` is the bytes that `compute` works on, if that is more than it returns.
    """
    if target.size == 0:
        return
    if is_costly(target, blocks):
        natural = bands(target.shape, target.dtype, target.layout.order())
        blocks, compute = natural, _draining(regrid(compute, blocks, natural, target.dtype, weight))
    _pour(compute, blocks, target.write, max(weight, blocks.elements * target.dtype.itemsize))


def copy_values(target: View, source: View) -> None:
    """Copy between arrays of one shape that do not overlap, whatever their orders."""
    events.timed("copy", target.nbytes, _copy_values, target, source)


def _copy_values(target: View, source: View) -> None:
    order = (source if target.facts.random_access else target).layout.order()
    blocks = Grain.of(target, source).blocks(target.shape, target.dtype, order)
    if is_costly(source, blocks):
        widest = max(source.dtype, target.dtype, key=lambda dtype: dtype.itemsize)
        blocks = bands(target.shape, widest, order)
        write_blocks(target, blocks, reader(source, blocks, once=True))
    elif target.is_dense and not source.is_dense and source.dtype == target.dtype:
        begin_pass(source)
        memory, source = target.memory().transpose(order), source.transpose(order)
        blocks = Blocks(source.shape, tuple([blocks.chunk[axis] for axis in order]))

        def task(index: int) -> None:
            box = blocks[index]
            source.buffer.read(source.layout.box(box), part_of(memory, box))

        # In short runs, threads would fault on the same huge pages of fresh memory.
        length = len(blocks) // (4 * get_options().threads)
        run_each(task, len(blocks), weight=blocks.elements * source.dtype.itemsize, length=length)
    else:
        begin_pass(source)
        write_blocks(target, blocks, lambda box: read_or_constant(source, box))


def read_or_constant(view: View, box: Box) -> Array:
    """Return a box, or its one value as a 0-d array where that is known."""
    check_cancelled()
    return view.fetch(box)


def in_order(view: View, blocks: Blocks) -> View:
    """Return `view`, or else a temporary copy, that is cheap to read in the flat `blocks`."""
    if not is_costly(view, blocks):
        return view
    own = view.with_layout(view.layout.unbroadcast())
    grain = Grain.of(view)._replace(codec=get_codec("fast"))
    with allocator.intermediate():
        copy = output.empty(own.shape, own.dtype, grain, blocks.order)
        copy_values(copy, own)
    return copy.broadcast_to(view.shape)
