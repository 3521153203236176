"""The layout of a blosc2 chunk: a header of 32 bytes, the offset of each block, and the blocks."""

import functools
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from duckdarray._base import Array

HEADER_BYTES = 32
_HEADER = struct.Struct("<BBBBiii6sBB6sBB")
EXTENDED, COPIED = 0x05, 0x02  # in `flags`
_DICTIONARY, _KIND = 0x01, 0x70  # in `more_flags`
ZEROS, NANS, REPEATED, UNSET = 1, 2, 3, 4

_DELTA = 3
_BYTEDELTAS = (34, 35)
#: NDLZ and ZFP's three modes; NDCELL and NDMEAN. They work on shapes, so only inside an array.
_SHAPED_CODECS = frozenset({32, 33, 34, 35})
_SHAPED_FILTERS = frozenset({32, 33})
#: What is compiled into blosc2. For anything else it would look for a plugin.
_CODECS = frozenset({0, 1, 3, 4}) | _SHAPED_CODECS
_FILTERS = frozenset({0, 1, 2, _DELTA, 4, *_BYTEDELTAS, 36}) | _SHAPED_FILTERS
_PLUGINS = {36: "OPENHTJ2K", 37: "GROK", 38: "OPENZL", 39: "J2K", 40: "HTJ2K"}
_NUMBERED = 6  # a codec whose number is in a field of its own

#: Gives `size` bytes from an offset in a chunk.
Fetch = Callable[[int, int], bytes | memoryview]


class BadChunk(Exception):
    """A chunk is not what it should be."""


class NeedsPlugin(Exception):
    """A codec or a filter is not one of blosc2's own."""


class Header(NamedTuple):
    version: int
    codec_version: int
    flags: int
    typesize: int
    nbytes: int
    block_bytes: int
    stored_bytes: int
    filters: bytes
    codec_number: int
    codec_setting: int
    filter_settings: bytes
    block_flags: int
    more_flags: int

    @staticmethod
    def of(chunk: bytes | memoryview) -> "Header":
        if len(chunk) < HEADER_BYTES:
            raise BadChunk("is shorter than a header")
        return Header._make(_HEADER.unpack_from(chunk))

    def pack(self) -> bytes:
        return _HEADER.pack(*self)

    @property
    def kind(self) -> int:
        """0, or which kind of run of one value this is."""
        return (self.more_flags & _KIND) >> 4

    @property
    def is_copied(self) -> bool:
        return bool(self.flags & COPIED)

    @property
    def is_numbered(self) -> bool:
        return self.flags >> 5 == _NUMBERED

    @property
    def codec(self) -> int:
        return self.codec_number if self.is_numbered else self.flags >> 5

    @property
    def needs_array(self) -> bool:
        """Whether decoding needs to know the shape or dtype of the blocks."""
        return self.codec in _SHAPED_CODECS or _need_array(self.filters, self.filter_settings)

    def check(self, nbytes: int) -> None:
        """Refuse a chunk that is unsafe to decode, or that does not hold `nbytes`."""
        if self.flags & EXTENDED != EXTENDED or self.more_flags & ~(_DICTIONARY | _KIND):
            raise BadChunk("has flags that no array's chunk has")
        if self.nbytes != nbytes:
            raise BadChunk(f"claims {self.nbytes:,} bytes, where {nbytes:,} are expected")
        if self.block_flags or self.kind > UNSET or self.block_bytes <= 0:
            raise BadChunk("has an invalid header")
        if self.stored_bytes < HEADER_BYTES:
            raise BadChunk("is shorter than a header")
        if not self.kind:
            if self.is_copied and self.stored_bytes != HEADER_BYTES + nbytes:
                raise BadChunk("has the wrong length")
            check_built_in(self.codec, self.filters)


@functools.lru_cache(64)
def _need_array(filters: bytes, settings: bytes) -> bool:
    return any(
        number in _SHAPED_FILTERS or (number in _BYTEDELTAS and not setting)
        for number, setting in zip(filters, settings, strict=True)
    )


@functools.lru_cache(64)
def check_built_in(codec: int, filters: bytes) -> None:
    if codec not in _CODECS:
        raise NeedsPlugin(f"the codec {_PLUGINS.get(codec, codec)}")
    for number in set(filters) - _FILTERS:
        raise NeedsPlugin(f"the filter {number}")


def select_blocks(header: Header, fetch: Fetch, wanted: list[int]) -> tuple[bytes, int]:
    """Return a chunk of only the `wanted` blocks, in rising order, without decoding any.

    The second result is the number of bytes to drop from its start once it is decoded. A last
    block that is short must come with another, or blosc2 would take it for a whole one.
    """
    size = header.block_bytes
    count = -(-header.nbytes // size)
    starts = np.frombuffer(fetch(HEADER_BYTES, 4 * count), "<i4")
    # Threads write blocks in the order that they finish, so a block ends where any other starts.
    edges = np.append(np.sort(starts), header.stored_bytes)
    table_end = HEADER_BYTES + 4 * count
    if edges[0] < table_end or (np.diff(edges) <= 0).any():
        raise BadChunk("has an invalid table of blocks")
    lead = [0] if _DELTA in header.filters and wanted[0] else []  # deltas are from the first block
    chosen = starts[lead + wanted]
    sizes = edges[np.searchsorted(edges, chosen, "right")] - chosen
    dictionary = fetch(table_end, int(edges[0]) - table_end) if edges[0] > table_end else b""
    if (chosen[1:] == chosen[:-1] + sizes[:-1]).all():
        blocks = [fetch(int(chosen[0]), int(sizes.sum()))]
    else:
        blocks = list(map(fetch, chosen.tolist(), sizes.tolist()))
    first = HEADER_BYTES + 4 * len(chosen) + len(dictionary)
    table: Array = (first + np.cumsum(sizes) - sizes).astype("<i4")
    missing = -header.nbytes % size if wanted[-1] == count - 1 else 0
    nbytes = len(chosen) * size - missing
    shorter = header._replace(nbytes=nbytes, stored_bytes=first + int(sizes.sum()))
    return b"".join([shorter.pack(), table.tobytes(), dictionary, *blocks]), len(lead) * size
