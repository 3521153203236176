"""Reading and writing against the grain, in linear time and bounded memory.

Reading columns from tiles of rows would decode every tile for every block. Instead each band of
rows is cut once into compressed pieces, and each band of columns is put together from its pieces.
The pieces count against the work budget, and spill past it.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from duckdarray._base import Array, Box, DType, Read, get_options
from duckdarray._codecs import get_codec
from duckdarray._engine.grain import Grain, bands, tiles_for
from duckdarray._layout import Blocks, Layout, footprint, part_of
from duckdarray._memory import allocator, events
from duckdarray._pool import run, run_each
from duckdarray._storage import Deferred, Pieces, TileTable, View, follows_chunks, stage_count

#: Cutting into pieces costs about as much as decoding everything this many times.
_WORTHWHILE = 4


def begin_pass(view: View) -> None:
    """Announce that all of `view` is about to be read. Its storage may refuse."""
    view.admit()
    if view.nbytes >= view.facts.nbytes and (deferred := view.form(Deferred)) is not None:
        deferred.begin_pass()


def is_costly(view: View, blocks: Blocks) -> bool:
    """Tell whether visiting `view` in `blocks` would decode its tiles many times over."""
    if view.facts.random_access or len(blocks) <= _WORTHWHILE:
        return False
    if follows_chunks(view.layout.box(blocks[0]), view.facts.chunks, view.facts.dtype):
        return False
    tile_bytes, band_bytes = view.tile_bytes, get_options().band_bytes
    one = footprint(view.layout.box(blocks[0]), tile_bytes)
    if one <= max(band_bytes // 2, 2 * tile_bytes):  # the cache holds it for the next block
        return False
    everything = footprint(view.layout, tile_bytes)
    return everything > band_bytes and one * len(blocks) > _WORTHWHILE * max(
        everything, view.nbytes
    )


def _stages(source: Blocks, target: Blocks, dtype: DType) -> list[Blocks]:
    """Return grids that lead to `target`, each close enough in shape to the one before."""
    pairs = list(zip(source.chunk, target.chunk, strict=True))
    fan_out = math.prod(max(1.0, a / b) for a, b in pairs)
    fan_in = math.prod(max(1.0, b / a) for a, b in pairs)
    finer = max(source, target, key=len)
    count = stage_count(min(fan_out, fan_in), len(finer), finer.elements * dtype.itemsize)
    chunks = [
        tuple([max(1, round(a * (b / a) ** (stage / count))) for a, b in pairs])
        for stage in range(1, count)
    ]
    return [*(Blocks(source.shape, chunk, source.order) for chunk in chunks), target]


def regrid(read: Read, source: Blocks, target: Blocks, dtype: DType, weight: int = 0) -> Pieces:
    """Call `read` once for each box of `source`, and keep the values for the boxes of `target`."""
    for stage in _stages(source, target, dtype):
        pieces = Pieces(stage, dtype, source.order)
        _pour(read, source, pieces.put, max(weight, source.elements * dtype.itemsize))
        source, read = stage, pieces.take
    return pieces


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
    return pieces.take if once else pieces.get


def write_blocks(target: View, blocks: Blocks, compute: Read, *, weight: int = 0) -> None:
    """Store ``compute(box)`` for each of `blocks`, cast and broadcast, encoding tiles once.

    `weight` is the bytes that `compute` works on, if that is more than it returns.
    """
    if target.size == 0:
        return
    if is_costly(target, blocks):
        natural = bands(target.shape, target.dtype, target.layout.order())
        blocks, compute = natural, regrid(compute, blocks, natural, target.dtype, weight).take
    _pour(compute, blocks, target.write, max(weight, blocks.elements * target.dtype.itemsize))


@contextmanager
def block_writer(target: View, blocks: Blocks) -> Iterator[Callable[[Box, Array], object]]:
    """Give a function that stores each of `blocks`, from any thread, encoding tiles once."""
    if not is_costly(target, blocks):
        yield target.write
        return
    natural = bands(target.shape, target.dtype, target.layout.order())
    pieces = Pieces(natural, target.dtype, natural.order)
    yield pieces.put
    write_blocks(target, natural, pieces.take)


def copy_values(target: View, source: View) -> None:
    """Copy between arrays of one shape that do not overlap, whatever their orders."""
    events.timed("copy", target.nbytes, _copy_values, target, source)


def _copy_values(target: View, source: View) -> None:
    order = (source if target.facts.random_access else target).layout.order()
    blocks = Grain.of([target, source]).blocks(target.shape, target.dtype, order)
    if is_costly(source, blocks):
        widest = max(source.dtype, target.dtype, key=lambda dtype: dtype.itemsize)
        blocks = bands(target.shape, widest, order)
        write_blocks(target, blocks, reader(source, blocks, once=True))
    elif (memory := target.memory) is not None and source.dtype == target.dtype:
        begin_pass(source)
        memory, source = memory.transpose(order), source.transpose(order)
        blocks = Blocks(source.shape, tuple([blocks.chunk[axis] for axis in order]))

        def task(index: int) -> None:
            box = blocks[index]
            source.buffer.read(source.layout.box(box), part_of(memory, box))

        # In short runs, threads would fault on the same huge pages of fresh memory.
        length = len(blocks) // (4 * get_options().threads)
        run_each(task, len(blocks), weight=blocks.elements * source.dtype.itemsize, length=length)
    else:
        begin_pass(source)
        write_blocks(target, blocks, source.fetch)


def in_order(view: View, blocks: Blocks) -> View:
    """Return `view`, or else a temporary copy, ready for one full pass in the flat `blocks`."""
    if not view.size or not is_costly(view, blocks):
        begin_pass(view)
        return view
    own, grain = view.unbroadcast(), Grain.of(view)
    bounds = tiles_for(own.shape, own.dtype, grain, blocks.order).bounds(own.dtype.itemsize)
    with allocator.intermediate():
        table = TileTable.filled(
            np.zeros((), own.dtype), bounds, get_codec("fast"), grain.tile_bytes
        )
        copy_values(copy := View(table, Layout.packed(own.shape, own.dtype, blocks.order)), own)
    return copy.broadcast_to(view.shape)
