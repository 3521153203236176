"""A list of immutable tiles, with a few decoded ones that are being written."""

import itertools
import math
import weakref
from bisect import bisect_right
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._codecs import CONSTANT, Codec
from duckdarray._layout import Layout
from duckdarray._layout.layout import BYTE
from duckdarray._memory import allocator, scratch
from duckdarray._memory.cache import Cache
from duckdarray._memory.locks import new_lock
from duckdarray._storage.base import Buffer
from duckdarray._storage.tile import Tile, new_key
from duckdarray._storage.tiled import Parts, TiledBuffer, decoded, each_tile
from duckdarray._storage.view import has_gaps
from duckdarray._typing import Array, DType, Shape

#: Every buffer's dirty tiles, oldest first. The oldest are encoded to make room.
_dirty: Cache[tuple["weakref.ref[CompressedBuffer]", int]] = Cache(share=8)
#: Tiles share these locks. No thread holds two.
_LOCKS = [new_lock() for _ in range(61)]


def _assign(layout: Layout, values: Array, start: int, memory: Array) -> None:
    layout.over(memory, start)[...] = values


class CompressedBuffer(TiledBuffer):
    """Encoded tiles in RAM, or wherever their payloads are."""

    storage = "compressed"
    codec: Codec
    #: Whether another array gave this one its tiles.
    is_copy = False

    def __init__(
        self,
        tiles: list[Tile],
        dtype: DType,
        codec: Codec,
        tile_bytes: int,
        bounds: list[int] | None = None,
    ) -> None:
        self._tiles = tiles
        self._bounds = bounds or [0, *itertools.accumulate(tile.nbytes for tile in tiles)]
        self.dtype, self.codec, self.tile_bytes = dtype, codec, tile_bytes
        self.nbytes = self._bounds[-1]
        self.home = allocator.current.get()
        self._dirty: dict[int, Array] = {}
        self._name = new_key()
        self._version = 0  # any write changes it
        self._frozen: tuple[int, weakref.ref[CompressedBuffer]] | None = None

    @classmethod
    def filled(
        cls, value: Array, bounds: list[int], codec: Codec, tile_bytes: int
    ) -> "CompressedBuffer":
        """Return a buffer that repeats the 0-d `value`."""
        sizes = [stop - start for start, stop in itertools.pairwise(bounds)]
        kinds = {size: Tile(CONSTANT, value.tobytes(), size) for size in set(sizes)}
        return cls([kinds[size] for size in sizes], value.dtype, codec, tile_bytes, bounds)

    @property
    def bounds(self) -> list[int]:
        return self._bounds

    @property
    def is_untouched_copy(self) -> bool:
        return self.is_copy and self._version == 0

    def tiles(self, start: int = 0, stop: int | None = None) -> list[Tile]:
        """Return today's tiles, or a range of them, with every write encoded."""
        self.flush()
        return self._tiles[start:stop]

    def flush(self) -> None:
        for tile in list(self._dirty):
            self._flush(tile)

    @property
    def stored_nbytes(self) -> int:
        return sum(len(tile.payload) for tile in self.tiles())

    def copy(self) -> "CompressedBuffer":
        """Return a buffer that shares the tiles, and can be written on its own."""
        return CompressedBuffer(self.tiles(), self.dtype, self.codec, self.tile_bytes, self._bounds)

    def rehoused(self) -> "CompressedBuffer":
        """Return a copy whose tiles all count against the current allocator. Nothing is decoded."""
        home = allocator.current.get()
        tiles = [Tile.of(t.encoding, bytes(t.payload), t.nbytes, home) for t in self.tiles()]
        return CompressedBuffer(tiles, self.dtype, self.codec, self.tile_bytes, self._bounds)

    def snapshot(self) -> "CompressedBuffer":
        # One snapshot serves until the next write, so that expressions see ``a`` and ``a`` as one.
        version, frozen = self._version, self._frozen
        if frozen is not None and frozen[0] == version and (known := frozen[1]()) is not None:
            return known
        fresh = self.copy()
        self._frozen = version, weakref.ref(fresh)
        fresh._frozen = 0, weakref.ref(fresh)
        return fresh

    def _key(self, tile: int) -> Hashable:
        return self._tiles[tile].key

    def _pending(self, tile: int) -> Array | None:
        return self._dirty.get(tile)

    def _produce(self, tile: int, out: Array | None) -> Array:
        handle = self._tiles[tile]
        if out is None:
            out = scratch.empty((handle.nbytes,), BYTE)
        handle.decode(out)
        return out

    def _tile_constant(self, tile: int) -> Array | None:
        return None if tile in self._dirty else self._tiles[tile].constant(self.dtype)

    def fetch_tile(self, start: int, shape: Shape, dtype: DType, narrow: bool) -> Array | None:
        tile = bisect_right(self._bounds, start) - 1
        if start != self._bounds[tile] or tile in self._dirty or dtype != self.dtype:
            return None
        handle = self._tiles[tile]
        if (
            handle.nbytes != math.prod(shape) * dtype.itemsize
            or decoded.peek(handle.key) is not None
        ):
            return None
        if handle.encoding == CONSTANT and (value := handle.constant(dtype)) is not None:
            return value
        if narrow and (values := handle.narrow(dtype)) is not None:
            return values.reshape(shape)
        memory = scratch.empty((handle.nbytes,), BYTE)
        handle.decode(memory)
        return np.ndarray(shape, dtype, memory)

    def narrow(self, layout: Layout) -> Array | None:
        tile = bisect_right(self._bounds, layout.offset) - 1
        if tile in self._dirty or layout.dtype != self.dtype or layout.offset != self._bounds[tile]:
            return None
        handle = self._tiles[tile]
        if layout.nbytes != handle.nbytes or not layout.is_packed(layout.order()):
            return None
        values = handle.narrow(self.dtype)
        if values is None:
            return None
        return Layout.packed(layout.shape, values.dtype, layout.order()).over(values)

    def write(self, layout: Layout, values: Array) -> None:
        bounds = self._bounds
        start, stop = layout.span()
        tile = bisect_right(bounds, start) - 1
        if stop <= bounds[tile + 1] and stop - start < bounds[tile + 1] - bounds[tile]:
            self._change(tile, partial(_assign, layout, values, bounds[tile]))
            return
        ascending, reorder = layout.ascending()
        if ascending.is_packed():
            self._write_run(ascending, reorder(values))
        else:
            each_tile(self._scatter, layout, values, bounds)

    def _scatter(self, tile: int, parts: Parts, many: bool) -> None:
        for part, source in parts:
            self._change(tile, partial(_assign, part, source, self._bounds[tile]))

    def item(self, layout: Layout) -> Any:
        offset, _, _, dtype = layout
        tile = bisect_right(self._bounds, offset) - 1
        memory = self._dirty.get(tile)
        if memory is None:
            memory = decoded.peek(self._tiles[tile].key)
        offset -= self._bounds[tile]
        if memory is None or dtype.kind == "V" or offset + dtype.itemsize > memory.size:
            return super().item(layout)
        return np.ndarray((), dtype, memory, offset)[()]

    def write_item(self, layout: Layout, value: Any) -> None:
        offset, _, _, dtype = layout
        tile = bisect_right(self._bounds, offset) - 1
        with _LOCKS[(self._name + tile) % len(_LOCKS)]:
            memory = self._dirty.get(tile)
            offset -= self._bounds[tile]
            if memory is not None and offset + dtype.itemsize <= memory.size:
                np.ndarray((), dtype, memory, offset)[()] = value
                self._version = new_key()
                return
        super().write_item(layout, value)

    def _write_run(self, layout: Layout, values: Array) -> None:
        """Write a packed layout, replacing the tiles that it covers without decoding them."""
        bounds = self._bounds
        start, stop = layout.span()
        if not any(values.strides) and self._holds_elements(layout):
            unit, flat = self.dtype.itemsize, values.reshape(-1)
        else:
            unit, flat = 1, scratch.contiguous(values).reshape(-1).view(BYTE)
        for tile in self._tiles_between(start, stop):
            low, high = max(start, bounds[tile]), min(stop, bounds[tile + 1])
            source = flat[(low - start) // unit : (high - start) // unit]
            if high - low == bounds[tile + 1] - bounds[tile]:
                self._replace(
                    tile, Tile.encode(source.view(self.dtype), self.codec.exact, self.home)
                )
            else:
                part = Layout(low, source.shape, (unit,), source.dtype)
                self._change(tile, partial(_assign, part, source, bounds[tile]))

    def take_over(self, layout: Layout, source: Buffer, source_layout: Layout) -> bool:
        if type(source) is not CompressedBuffer or not source.dtype == self.dtype == layout.dtype:
            return False
        if layout.strides != source_layout.strides or not layout.is_packed(layout.order()):
            return False
        mine, theirs = self._covered(layout), source._covered(source_layout)
        if mine is None or theirs is None or has_gaps(self.dtype):
            return False
        tiles = source.tiles(theirs.start, theirs.stop)
        if [tile.nbytes for tile in tiles] != [self._tiles[tile].nbytes for tile in mine]:
            return False
        for tile, handle in zip(mine, tiles, strict=True):
            self._replace(tile, handle)
        return True

    def _covered(self, layout: Layout) -> range | None:
        """Return the tiles under a packed layout, if it starts and ends at their bounds."""
        span = layout.span()
        tiles = self._tiles_between(*span)
        return tiles if span == (self._bounds[tiles.start], self._bounds[tiles.stop]) else None

    def edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        tile = bisect_right(self._bounds, start) - 1
        if stop > self._bounds[tile + 1]:
            super().edit(start, stop, change)
        else:
            base = self._bounds[tile]
            self._change(tile, lambda memory: change(memory[start - base : stop - base]))

    def _replace(self, tile: int, handle: Tile) -> None:
        with _LOCKS[(self._name + tile) % len(_LOCKS)]:
            self._tiles[tile] = handle  # first, since readers look at the dirty copy before this
            was_dirty = self._dirty.pop(tile, None) is not None
            self._version = new_key()
            if was_dirty:
                _dirty.discard((self._name, tile))

    def _change(self, tile: int, change: Callable[[Array], object]) -> None:
        """Apply `change` to the tile's dirty copy, making one if needed."""
        evicted = []
        with _LOCKS[(self._name + tile) % len(_LOCKS)]:
            memory = self._dirty.get(tile)
            if memory is None:
                self.home.admit(self._tiles[tile].nbytes)
                memory = self._whole(tile, np.empty(self._tiles[tile].nbytes, BYTE))
                evicted = _dirty.put((self._name, tile), (weakref.ref(self), tile), memory.size)
                self._dirty[tile] = memory
            try:
                change(memory)
            finally:
                self._version = new_key()
        for reference, number in evicted:
            if (buffer := reference()) is not None:
                buffer._flush(number)

    def _flush(self, tile: int) -> None:
        with _LOCKS[(self._name + tile) % len(_LOCKS)]:
            memory = self._dirty.get(tile)
            if memory is not None:
                decoded.discard(self._key(tile))
                values = memory.view(self.dtype)
                self._tiles[tile] = Tile.encode(values, self.codec.exact, self.home, overdraw=True)
                del self._dirty[tile]
                _dirty.discard((self._name, tile))
