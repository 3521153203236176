"""Immutable runs of encoded bytes."""

import itertools
import math
from time import perf_counter
from typing import Any

import numpy as np

from duckdarray import _codecs, _native
from duckdarray._base import BYTE, Array, DType
from duckdarray._codecs import BITPACKED, CONSTANT, RAW, Codec, bitpacked
from duckdarray._memory import (
    Allocator,
    Charge,
    Payload,
    Spilled,
    allocator,
    events,
    heap,
    ledger,
    scratch,
    spill,
)

#: Names for decoded tiles in the cache. Unlike ``id``, one is never used twice.
new_key = itertools.count().__next__
#: The encodings that the compiled core reads at any offset.
_DIRECT = frozenset({BITPACKED, RAW, CONSTANT})
#: Finding a part of a tile on disk takes as long as fetching this many bytes.
PART_BYTES = 1 << 16


def edit_bytes() -> int:
    """Return the memory that the edits of all tables take. Without the core all are pending."""
    return int(_native.core.edit_bytes()) if _native.core else ledger.pending.nbytes


class Tile:
    """A handle to encoded bytes. Tables share tiles freely, since the bytes never change.

    Any thread may move them to disk or back, so read `payload` and `checked` once for each use.
    """

    #: Set by a read of a part through Python. The core's reads mark `place`.
    is_used = False
    #: What reads of parts have cost since it last went to disk, in bytes fetched.
    _fetched = 0

    def __init__(self, encoding: str, payload: Payload, nbytes: int) -> None:
        self.encoding, self.nbytes, self.key = encoding, nbytes, new_key()
        #: Bytes of work since the codec last chose the encoding. At `nbytes`, it chooses again.
        self.wear: float = 0
        #: Where the core's tables look for the bytes.
        self.place: Any = _native.core and _native.core.Place(len(payload), nbytes)
        self._copy: Spilled | None = None
        self._charge: Charge | None = None
        self._move(payload)

    def _move(self, payload: Payload) -> None:
        checked = None
        if self.place is not None and _native.core and self.encoding in _DIRECT:
            if isinstance(payload, bytes):
                checked = bitpacked.check(self.encoding, payload, self.nbytes)
            self.place.set(checked) if checked else self.place.clear()
        #: The core's handle, if it can read the payload where that lies.
        self.checked: Any = checked
        self.payload = payload

    @property
    def in_memory(self) -> bool:
        return isinstance(self.payload, bytes)

    def was_used(self) -> bool:
        used, self.is_used = self.is_used, False
        return (self.place is not None and bool(self.place.was_used())) or used

    def evict(self) -> None:
        if self._copy is None:
            self._copy = spill(bytes(self.payload))
            events.count("spill", len(self._copy))
        self._move(self._copy)
        self._fetched = 0

    def recall(self) -> None:
        """Bring back a tile that the ceiling sent to disk. Its copy there stays good."""
        if self.payload is self._copy:
            try:
                ledger.make_room()
            except OSError:
                return  # nothing can make way for it
            self._move(bytes(self.payload))
            self._house(temporary=False, overdraw=True)

    @property
    def has_parts_on_disk(self) -> bool:
        """Whether `fetch_part` can serve it."""
        suits = self.encoding in (BITPACKED, RAW) and _native.core is not None
        return suits and type(self.payload) is Spilled

    def fetched(self) -> Any:
        """Return `checked`, also for a tile that is on disk, and stays there."""
        checked, payload = self.checked, self.payload
        if checked is None and _native.core and type(payload) is Spilled:
            return bitpacked.check(self.encoding, bytes(payload), self.nbytes)
        return checked

    def fetch_part(self, start: int, stop: int) -> Array | None:
        """Return a range of the decoded bytes, if the tile is in a spill file and that pays."""
        payload, cost = self.payload, stop - start + PART_BYTES
        if not self.has_parts_on_disk or type(payload) is not Spilled:
            return None
        if max(2 * cost, self._fetched) > len(payload):  # parts have cost as much as all of it
            return None
        self._fetched += cost
        if self.encoding == RAW:
            return np.frombuffer(payload.part(start, stop), BYTE)
        short, held = bitpacked.part(payload.part, len(payload), self.nbytes, start, stop)
        out = scratch.empty((stop - start,), BYTE)
        checked = bitpacked.check(BITPACKED, short, len(held))
        events.timed("decode", out.size, checked.decode, out, start - held.start)
        return out

    def _house(self, *, temporary: bool, overdraw: bool) -> None:
        ledger.house(self, len(self.payload), temporary=temporary)
        try:
            ledger.make_room(edit_bytes())
        except OSError:
            if not overdraw:  # a read may need to merge edits, and must work on a full disk
                raise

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
        heap.note("encoded", len(payload) * tile.in_memory)
        if encoding != BITPACKED:
            tile.wear = -math.inf  # it would choose the same
        return tile

    @staticmethod
    def of(
        encoding: str, payload: bytes, nbytes: int, home: Allocator, *, overdraw: bool = False
    ) -> "Tile":
        """Return a tile whose payload is kept where `home` says."""
        if encoding == CONSTANT:
            return Tile(encoding, payload, nbytes)
        kept, charge = home.keep(payload, overdraw=overdraw)
        tile = Tile(encoding, kept, nbytes)
        tile._charge = charge
        if kept is payload:
            events.held(tile, len(payload))
            tile._house(temporary=home is allocator.INTERMEDIATES, overdraw=overdraw)
        return tile

    def decode(self, out: Array) -> None:
        """Fill `out`, which is `nbytes` of contiguous uint8."""
        if (checked := self.checked) is not None:
            events.timed("decode", self.nbytes, checked.decode, out, 0)
        else:
            payload = bytes(self.payload)
            events.timed("decode", self.nbytes, _codecs.decode, self.encoding, payload, out)

    def decode_blocks(self, start: int, stop: int) -> tuple[Array, int]:
        """Return the fewest blocks that hold a range of bytes, and the offset of the first."""
        payload = bytes(self.payload)
        size = _codecs.block_bytes(self.encoding, payload, self.nbytes)
        start, stop = start - start % size, min(self.nbytes, stop + -stop % size)
        out = scratch.empty((stop - start,), BYTE)
        events.timed(
            "decode", out.size, _codecs.decode, self.encoding, payload, out, self.nbytes, start
        )
        return out, start

    def least_read(self) -> int:
        """Estimate the bytes that any read decodes or fetches."""
        if self.in_memory:
            return _codecs.block_bytes(self.encoding, bytes(self.payload), self.nbytes)
        whole = min(self.nbytes, max(len(self.payload), self.nbytes // 8))
        return min(whole, PART_BYTES) if self.has_parts_on_disk else whole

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
