"""Making and reading the chunks of a file.

Everything here raises `BadChunk`, and the caller adds the names of the file and the chunk.
"""

import numpy as np

from duckdarray import _codecs
from duckdarray._base import Array
from duckdarray._codecs import (
    BLOSC2,
    COPIED,
    EXTENDED,
    HEADER_BYTES,
    NANS,
    REPEATED,
    UNSET,
    ZEROS,
    BadChunk,
    Header,
)
from duckdarray._memory import events
from duckdarray.errors import CorruptDataError


def _header(
    flags: int, typesize: int, nbytes: int, block: int, stored: int, kind: int = 0
) -> bytes:
    empty = bytes(6)
    size = typesize if typesize < 256 else 1
    fields = size, nbytes, max(block, 1), HEADER_BYTES + stored, empty, 0, 0, empty, 0, kind << 4
    return Header(5, 1, EXTENDED | flags, *fields).pack()


def copied(data: bytes, typesize: int = 1) -> bytes:
    """Return a chunk that holds `data` as it is."""
    return _header(COPIED, typesize, len(data), len(data), len(data)) + data


def repeated(element: bytes, nbytes: int, block_bytes: int) -> bytes:
    """Return a chunk that repeats an element of at most 255 bytes.

    blosc2 reads a part of it only if it states the file's size of block.
    """
    return _header(0, len(element), nbytes, block_bytes, len(element), REPEATED) + element


def run_value(kind: int, stored: bytes, itemsize: int) -> bytes:
    """Return the element that a chunk of `kind` repeats. `stored` is what follows its header."""
    if kind in (ZEROS, UNSET):
        return bytes(itemsize)
    if kind == NANS and itemsize in (4, 8):
        return np.array(np.nan, f"<f{itemsize}").tobytes()
    if kind == REPEATED and stored and itemsize % len(stored) == 0:
        return stored * (itemsize // len(stored))
    raise BadChunk("repeats a value that does not suit the dtype")


def decompress(chunk: bytes, out: Array, encoding: str = BLOSC2) -> None:
    try:
        events.timed("decode", out.size, _codecs.decode, encoding, chunk, out)
    except CorruptDataError as error:
        raise BadChunk("cannot be decoded") from error


def index_of(offsets: Array) -> bytes:
    """Return the chunk that lists the offsets of the others, as duckdarray writes it."""
    return copied(offsets.tobytes(), 8) if offsets.size else b""


def read_index(index: bytes, count: int) -> Array:
    """Return the `count` offsets in an index of any encoding, as little-endian uint64."""
    if not count:
        return np.empty(0, "<u8")
    header = Header.of(index)
    header.check(8 * count)
    if header.is_copied and not header.kind and len(index) >= header.stored_bytes:
        return np.frombuffer(index, "<u8", count, HEADER_BYTES)
    offsets = np.empty(count, "<u8")
    decompress(index[: header.stored_bytes], offsets.view(np.uint8))
    return offsets
