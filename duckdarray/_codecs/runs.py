"""Standard blosc2 chunks from the compiled core, which looks only for runs in each plane of bytes.

In the short blocks of a file, LZ4 seldom finds much else, and takes several times as long.
"""

from typing import Any

import numpy as np

from duckdarray import _native
from duckdarray._base import BYTE, Array
from duckdarray._codecs import plain
from duckdarray._codecs.chunk_header import EXTENDED, HEADER_BYTES, Header
from duckdarray._codecs.chunks import COMPRESSORS, FILTERS, compress_chunk
from duckdarray._memory import scratch

#: Runs may make a sample of this many blocks so many times larger than LZ4 does.
_SAMPLED, _MOST_LOSS = 16, 1.06
#: Multiples of the golden ratio lie all over a chunk, and fall in with no period.
_PLACES = np.arange(1, _SAMPLED + 1) * (5**0.5 - 1) / 2 % 1
#: A chunk that takes so many times what its sample promised has something that the sample missed.
_MOST_SURPRISE = 1.5
_LZ4 = COMPRESSORS["lz4"]


def pack(raw: Array, width: int, block: int) -> bytes | None:
    """Return a chunk of contiguous uint8, in whole blocks, unless that would save nothing."""
    filters = bytes([0, 0, 0, 0, *FILTERS["shuffle"]])
    fields = width, raw.size, block, 0, filters, _LZ4, 0, bytes(6), 0, 0
    room = scratch.empty((raw.size + _native.core.SLACK,), BYTE)
    room.data[:HEADER_BYTES] = Header(5, 1, EXTENDED | _LZ4 << 5, *fields).pack()
    return _native.core.pack_runs(raw, block, width, room)  # type: ignore[no-any-return]


def compress_quickly(raw: Array, parameters: dict[str, Any]) -> bytes | None:
    """Like `compress_chunk`, by runs alone if a sample shows that they lose little."""
    core, width, block = _native.core, parameters["typesize"], parameters["blocksize"]
    suits = core is not None and width in plain.UNSIGNED and block <= core.MOST_RUN_BLOCK
    if suits and raw.size >= 4 * _SAMPLED * block:
        blocks = raw.reshape(-1, block)
        few = blocks[(_PLACES * len(blocks)).astype(int)].reshape(-1)
        if not plain.is_constant(few.view(plain.UNSIGNED[width])):  # which would show nothing
            ours, theirs = pack(few, width, block), compress_chunk(few, parameters)
            if ours and theirs and len(ours) <= _MOST_LOSS * len(theirs):
                whole = pack(raw, width, block)
                if whole and len(whole) / raw.size <= _MOST_SURPRISE * len(ours) / few.size:
                    return whole
    return compress_chunk(raw, parameters)
