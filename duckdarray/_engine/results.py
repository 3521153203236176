"""New arrays: dense if small or if every operand is, and otherwise compressed."""

import math

import numpy as np

from duckdarray._base import Array, Axes, DType, Read, Shape
from duckdarray._engine.grain import Grain, Like, tiles_for
from duckdarray._engine.relayout import write_blocks
from duckdarray._layout import Blocks, Layout, inverse
from duckdarray._memory import allocator
from duckdarray._storage import Computed, DenseStorage, TileTable, View


def new_dense(
    shape: Shape, dtype: DType, order: Axes | None, *, dense_only: bool, derived: bool = False
) -> View | None:
    """Return an uninitialised dense array, unless the current allocator wants it compressed."""
    layout = Layout.packed(shape, dtype, order)
    memory = allocator.current().allocate(layout.nbytes, dense_only=dense_only)
    return None if memory is None else View(DenseStorage(memory, derived), layout)


def dense_result(shape: Shape, dtype: DType, grain: Grain, order: Axes | None) -> View | None:
    """Return an uninitialised dense result, or None if the result should be compressed."""
    size = math.prod(shape)
    if size <= 1:  # most are about to become scalars, which no limit counts
        return View.of(np.empty(shape, dtype))
    if grain.compressed and (
        size > grain.length(dtype) or size * dtype.itemsize > grain.tile_bytes
    ):
        return None
    return new_dense(shape, dtype, order, dense_only=False, derived=grain.derived)


def _grain(like: Like, shape: Shape, dtype: DType) -> Grain:
    return Grain.of(like, dtype, math.prod(shape) * dtype.itemsize)


def filled(shape: Shape, value: Array, grain: Grain, order: Axes | None = None) -> View:
    """Return a compressed array that repeats the 0-d `value`."""
    dtype = value.dtype
    bounds = tiles_for(shape, dtype, grain, order).bounds(dtype.itemsize)
    table = TileTable.filled(value, bounds, grain.codec, grain.length(dtype) * dtype.itemsize)
    return View(table, Layout.packed(shape, dtype, order))


def empty(shape: Shape, dtype: DType, like: Like, order: Axes | None = None) -> View:
    """Return a result to be written in any order. Its contents are unspecified until then."""
    grain = _grain(like, shape, dtype)
    dense = dense_result(shape, dtype, grain, order)
    return dense or filled(shape, np.zeros((), dtype), grain, order)


def encode(shape: Shape, dtype: DType, grain: Grain, read: Read, order: Axes | None = None) -> View:
    """Like `build`, but the result is compressed whatever its size."""
    blocks, tile_bytes = tiles_for(shape, dtype, grain, order), grain.length(dtype) * dtype.itemsize
    table = TileTable.encode(blocks, dtype, grain.codec, tile_bytes, read)
    return View(table, Layout.packed(shape, dtype, order))


def build(
    shape: Shape,
    dtype: DType,
    like: Like,
    compute: Read,
    order: Axes | None = None,
    *,
    blocks: Blocks | None = None,
) -> View:
    """Return a new array, calling `compute` on the pool for its flat blocks or else for `blocks`.

    The values are cast and broadcast to the box, so a 0-d array makes a constant tile.
    """
    grain = _grain(like, shape, dtype)
    result = dense_result(shape, dtype, grain, order)
    if result is None and blocks is None:
        return encode(shape, dtype, grain, compute, order)
    result = result or filled(shape, np.zeros((), dtype), grain, order)
    write_blocks(result, blocks or grain.blocks(shape, dtype, order), compute)
    return result


def computed(shape: Shape, dtype: DType, like: Like, compute: Read) -> View:
    """Return a read-only array that stores nothing, and calls the pure `compute` when read."""
    grain = _grain(like, shape, dtype)
    blocks = tiles_for(shape, dtype, grain)
    facts = Computed.facts_for(blocks, dtype, grain.length(dtype), grain.codec)
    storage = Computed(blocks, facts, compute)
    return View(storage, Layout.packed(shape, dtype))


def adopt(values: Array, like: Like) -> View:
    """Return `values`, which are the caller's own, stored as a result of their size should be."""
    grain = Grain.of(like, values.dtype)
    source = View.of(values, grain.derived)
    if allocator.on_heap() and (not grain.compressed or values.nbytes <= grain.tile_bytes):
        return source
    order = source.layout.order()
    ordered = source.transpose(order)
    return build(ordered.shape, values.dtype, grain, ordered.read).transpose(inverse(order))
