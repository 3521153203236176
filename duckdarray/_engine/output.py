"""New arrays: dense if small or if every operand is, and otherwise compressed."""

import math
from collections.abc import Callable

import numpy as np

from duckdarray._engine.grain import Grain
from duckdarray._layout import Blocks, Layout, inverse
from duckdarray._memory import allocator
from duckdarray._pool import run_each
from duckdarray._storage import Computed, DenseStorage, TileTable, View
from duckdarray._typing import Array, Axes, Box, DType, Shape

#: More tiles than this would take gigabytes just to list.
MAX_TILES = 1 << 26


def new_dense(shape: Shape, dtype: DType, order: Axes | None = None) -> View:
    """Return an uninitialised dense array from the current allocator."""
    view = _dense(shape, dtype, order, dense_only=True)
    assert view is not None
    return view


def _dense(shape: Shape, dtype: DType, order: Axes | None, *, dense_only: bool) -> View | None:
    layout = Layout.packed(shape, dtype, order)
    memory = allocator.current.get().allocate(layout.nbytes, dense_only=dense_only)
    return None if memory is None else View(DenseStorage(memory), layout)


def dense_result(shape: Shape, dtype: DType, grain: Grain, order: Axes | None) -> View | None:
    """Return an uninitialised dense result, or None if the result should be compressed."""
    size = math.prod(shape)
    if grain.compressed and size > 1:
        if size > grain.length(dtype) or size * dtype.itemsize > grain.tile_bytes:
            return None
    if size <= 1:  # most are about to become scalars, which no limit counts
        return View.of(np.empty(shape, dtype))
    return _dense(shape, dtype, order, dense_only=False)


def result_tiles(shape: Shape, dtype: DType, grain: Grain, order: Axes | None = None) -> Blocks:
    if grain.admit is not None:
        grain.admit(Layout.packed(shape, dtype))
    blocks = grain.tiles(shape, dtype, order)
    if math.prod(blocks.counts) > MAX_TILES:
        raise MemoryError(
            f"an array of shape {shape} and dtype {dtype} needs more than {MAX_TILES:,} tiles"
        )
    return blocks


def filled(shape: Shape, value: Array, grain: Grain, order: Axes | None = None) -> View:
    """Return a compressed array that repeats the 0-d `value`."""
    dtype = value.dtype
    bounds = result_tiles(shape, dtype, grain, order).bounds(dtype.itemsize)
    tile_bytes = grain.length(dtype) * dtype.itemsize
    buffer = TileTable.filled(value, bounds, grain.codec, tile_bytes)
    return View(buffer, Layout.packed(shape, dtype, order))


def empty(shape: Shape, dtype: DType, grain: Grain, order: Axes | None = None) -> View:
    """Return a result to be written in any order. Its contents are unspecified until then."""
    dense = dense_result(shape, dtype, grain, order)
    return dense or filled(shape, np.zeros((), dtype), grain, order)


def encode(
    shape: Shape,
    dtype: DType,
    grain: Grain,
    compute: Callable[[Box], Array],
    order: Axes | None = None,
) -> View:
    """Like `build`, but the result is compressed whatever its size."""
    blocks = result_tiles(shape, dtype, grain, order)
    tile_bytes = grain.length(dtype) * dtype.itemsize
    table = TileTable.encode(blocks, dtype, grain.codec, tile_bytes, compute)
    return View(table, Layout.packed(shape, dtype, order))


def build(
    shape: Shape,
    dtype: DType,
    grain: Grain,
    compute: Callable[[Box], Array],
    order: Axes | None = None,
) -> View:
    """Return a new array, calling `compute` on the pool for each of its flat blocks.

    The values are cast and broadcast to the box, so a 0-d array makes a constant tile.
    """
    dense = dense_result(shape, dtype, grain, order)
    if dense is None:
        return encode(shape, dtype, grain, compute, order)
    blocks = grain.blocks(shape, dtype, order)

    def task(index: int) -> None:
        box = blocks[index]
        dense.write(box, compute(box))

    run_each(task, len(blocks), weight=blocks.elements * dtype.itemsize)
    return dense


def computed(shape: Shape, dtype: DType, grain: Grain, compute: Callable[[Box], Array]) -> View:
    """Return a read-only array that stores nothing, and calls the pure `compute` when read."""
    blocks = result_tiles(shape, dtype, grain)
    buffer = Computed(blocks, dtype, compute, grain.length(dtype), grain.codec)
    return View(buffer, Layout.packed(shape, dtype))


def from_values(values: Array, grain: Grain) -> View:
    """Return `values`, which are the caller's own, stored as a result of their size should be."""
    source = View.of(values)
    if allocator.current.get() is allocator.HEAP:
        if not grain.compressed or values.nbytes <= grain.tile_bytes:
            return source
    order = source.layout.order()
    ordered = source.transpose(order)
    return build(ordered.shape, values.dtype, grain, ordered.read).transpose(inverse(order))
