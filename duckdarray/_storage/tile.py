"""Immutable runs of encoded bytes."""

import itertools
import math
from time import perf_counter
from typing import Any

import numpy as np

from duckdarray import _codecs, _native
from duckdarray._codecs import CONSTANT, Codec, bitpacked
from duckdarray._codecs.bitpacked import BITPACKED
from duckdarray._codecs.plain import RAW
from duckdarray._memory import events, heap, scratch
from duckdarray._memory.allocator import Allocator, Payload
from duckdarray._memory.spill import Spilled
from duckdarray._typing import Array, DType

#: Names for decoded tiles in the cache. Unlike ``id``, one is never used twice.
new_key = itertools.count().__next__
#: The encodings that the compiled core reads at any offset.
_DIRECT = frozenset({BITPACKED, RAW, CONSTANT})


class Tile:
    """A handle to encoded bytes. Tables share tiles freely, since the bytes never change."""

    __slots__ = ("__weakref__", "checked", "encoding", "key", "nbytes", "payload", "wear")

    def __init__(self, encoding: str, payload: Payload, nbytes: int) -> None:
        self.encoding, self.payload, self.nbytes = encoding, payload, nbytes
        self.key = new_key()
        #: The core's handle, if it can read the payload where that lies.
        self.checked: Any = None
        #: Bytes of work since the codec last chose the encoding. At `nbytes`, it chooses again.
        self.wear: float = 0
        if _native.core is not None and encoding in _DIRECT and self.in_memory:
            self.checked = bitpacked.check(encoding, bytes(payload), nbytes)

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.payload, Spilled)

    @staticmethod
    def encode(values: Array, codec: Codec, home: Allocator, *, overdraw: bool = False) -> "Tile":
        """Encode `values` in C order."""
        if not any(values.strides) and not codec.lossy:
            return Tile(CONSTANT, values.flat[:1].tobytes(), values.nbytes)
        values = scratch.contiguous(values)
        if not codec.takes_shape:
            values = values.reshape(-1)
        encoding, payload = events.timed("encode", values.nbytes, codec.encode, values)
        tile = Tile.of(encoding, payload, values.nbytes, home, overdraw=overdraw)
        if encoding != BITPACKED:
            tile.wear = -math.inf  # it would choose the same
        if tile.in_memory:
            heap.grew(len(payload))
        return tile

    @staticmethod
    def of(
        encoding: str, payload: bytes, nbytes: int, home: Allocator, *, overdraw: bool = False
    ) -> "Tile":
        """Return a tile whose payload is kept where `home` says."""
        kept = payload if encoding == CONSTANT else home.keep(payload, overdraw=overdraw)
        tile = Tile(encoding, kept, nbytes)
        if tile.in_memory:
            events.held(tile, len(payload))
        return tile

    def decode(self, out: Array) -> None:
        """Fill `out`, which is `nbytes` of contiguous uint8."""
        if self.checked is not None:
            events.timed("decode", self.nbytes, self.checked.decode, out, 0)
        else:
            events.timed(
                "decode", self.nbytes, _codecs.decode, self.encoding, bytes(self.payload), out
            )

    def decode_blocks(self, start: int, stop: int) -> tuple[Array, int]:
        """Return the fewest blocks that hold a range of bytes, and the offset of the first."""
        payload = bytes(self.payload)
        size = _codecs.block_bytes(self.encoding, payload, self.nbytes)
        start, stop = start - start % size, min(self.nbytes, stop + -stop % size)
        out = scratch.empty((stop - start,), np.dtype(np.uint8))
        events.timed(
            "decode", out.size, _codecs.decode, self.encoding, payload, out, self.nbytes, start
        )
        return out, start

    def least_read(self) -> int:
        """Estimate the bytes that any read decodes or fetches."""
        if self.in_memory:
            return _codecs.block_bytes(self.encoding, bytes(self.payload), self.nbytes)
        return min(self.nbytes, max(len(self.payload), self.nbytes // 8))

    def narrow(self, dtype: DType) -> Array | None:
        """Return the values in the smaller dtype that the tile stores, if it has one."""
        count = self.nbytes // dtype.itemsize
        start = perf_counter() if events.listeners else None
        values = _codecs.decode_narrow(self.encoding, self.payload, dtype, count, self.checked)
        if start is not None and values is not None:
            events.count("decode", self.nbytes, perf_counter() - start)
        return values

    def constant(self, dtype: DType) -> Array | None:
        """Return the one element that this tile repeats, if it is that kind of tile."""
        if self.encoding != CONSTANT or len(self.payload) != dtype.itemsize:
            return None
        return np.ndarray((), dtype, bytes(self.payload))
