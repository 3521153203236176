"""Immutable runs of encoded bytes."""

import itertools
from time import perf_counter

import numpy as np

from duckdarray import _codecs
from duckdarray._codecs import CONSTANT, Codec
from duckdarray._memory import events, heap, scratch
from duckdarray._memory.allocator import Allocator, Payload
from duckdarray._memory.spill import Spilled
from duckdarray._typing import Array, DType

#: Names for decoded tiles in the cache. Unlike ``id``, one is never used twice.
new_key = itertools.count().__next__


class Tile:
    """A handle to encoded bytes. Buffers share tiles freely, since a tile never changes."""

    __slots__ = ("__weakref__", "encoding", "key", "nbytes", "payload")

    def __init__(self, encoding: str, payload: Payload, nbytes: int) -> None:
        self.encoding, self.payload, self.nbytes = encoding, payload, nbytes
        self.key = new_key()

    @staticmethod
    def encode(values: Array, codec: Codec, home: Allocator, *, overdraw: bool = False) -> "Tile":
        """Encode `values` in C order."""
        if not any(values.strides) and not codec.lossy:
            return Tile(CONSTANT, values.flat[:1].tobytes(), values.nbytes)
        flat = scratch.contiguous(values).reshape(-1)
        encoding, payload = events.timed("encode", flat.nbytes, codec.encode, flat)
        tile = Tile.of(encoding, payload, flat.nbytes, home, overdraw=overdraw)
        if not isinstance(tile.payload, Spilled):
            heap.grew(len(payload))
        return tile

    @staticmethod
    def of(
        encoding: str, payload: bytes, nbytes: int, home: Allocator, *, overdraw: bool = False
    ) -> "Tile":
        """Return a tile whose payload is kept where `home` says."""
        kept = payload if encoding == CONSTANT else home.keep(payload, overdraw=overdraw)
        tile = Tile(encoding, kept, nbytes)
        if not isinstance(kept, Spilled):
            events.held(tile, len(payload))
        return tile

    def decode(self, out: Array) -> None:
        """Fill `out`, which is `nbytes` of contiguous uint8."""
        events.timed("decode", self.nbytes, _codecs.decode, self.encoding, bytes(self.payload), out)

    def narrow(self, dtype: DType) -> Array | None:
        """Return the values in the smaller dtype that the tile stores, if it has one."""
        count = self.nbytes // dtype.itemsize
        start = perf_counter() if events.listeners else None
        values = _codecs.decode_narrow(self.encoding, bytes(self.payload), dtype, count)
        if start is not None and values is not None:
            events.count("decode", self.nbytes, perf_counter() - start)
        return values

    def constant(self, dtype: DType) -> Array | None:
        """Return the one element that this tile repeats, if it is that kind of tile."""
        if self.encoding != CONSTANT or len(self.payload) != dtype.itemsize:
            return None
        return np.ndarray((), dtype, bytes(self.payload))
