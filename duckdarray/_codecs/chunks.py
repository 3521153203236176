"""Bytes to and from standard blosc2 chunks."""

import functools
import math
import os
from typing import Any, TypeAlias

import numpy as np

from duckdarray._base import Array, Shape
from duckdarray._codecs.chunk_header import (
    HEADER_BYTES,
    UNSET,
    BadChunk,
    Header,
    NeedsPlugin,
    select_blocks,
)
from duckdarray._memory import lifetime, scratch
from duckdarray.errors import CorruptDataError

Bytes: TypeAlias = bytes | memoryview

#: blosc2's numbers, so that naming a codec does not import it.
COMPRESSORS = {"lz4": 1, "lz4hc": 2, "gzip": 4, "zstd": 5}
_SHUFFLE, _BITSHUFFLE, _BYTEDELTA = 1, 2, 35
FILTERS = {
    "none": (0, 0),
    "shuffle": (0, _SHUFFLE),
    "bitshuffle": (0, _BITSHUFFLE),
    "delta": (_SHUFFLE, _BYTEDELTA),
}

#: A block of this many elements is long enough for any compressor, however short they are.
_BLOCK_ELEMENTS = 1 << 15


@functools.cache
def load_blosc2() -> Any:
    """Import blosc2, which is slow, and have it release the GIL."""
    lifetime.import_thread_pools()
    import blosc2

    blosc2.set_releasegil(True)
    return blosc2


def _usable(filter: str, width: int) -> str:
    """blosc2 keeps the delta filter's width in a signed byte, so wider items are only shuffled."""
    return "shuffle" if filter == "delta" and width > 127 else filter


def standard_parameters(compressor: str, level: int, filter: str, itemsize: int) -> dict[str, Any]:
    """Return ``cparams`` for a file, whose blocks the writer chooses."""
    blosc2, filter = load_blosc2(), _usable(filter, itemsize)
    if not 1 < itemsize < 256 and filter != "bitshuffle":
        filter = "none"  # there are no byte planes to work on
    return {
        "codec": blosc2.Codec(COMPRESSORS[compressor]),
        "clevel": level,
        "typesize": itemsize,
        "nthreads": 1,
        "filters": [blosc2.Filter(number) for number in (0, 0, 0, 0, *FILTERS[filter])],
        "filters_meta": [0, 0, 0, 0, 0, itemsize if filter == "delta" else 0],
    }


@functools.lru_cache(256)
def _parameters(compressor: str, level: int, filter: str, width: int) -> dict[str, Any]:
    split, filter = load_blosc2().SplitMode, _usable(filter, width)
    filters, typesize = FILTERS[filter], width
    if width == 1 and filter == "delta":
        filters, typesize = (0, _BYTEDELTA), 2  # blosc2 drops this filter when typesize is 1
    planes = _SHUFFLE in filters or _BITSHUFFLE in filters
    return {
        "codec": COMPRESSORS[compressor],
        "codec_meta": 0,
        "clevel": level,
        "use_dict": False,
        "typesize": typesize,
        "nthreads": 1,
        "splitmode": split.ALWAYS_SPLIT if planes and width <= 16 else split.NEVER_SPLIT,
        "filters": [0, 0, 0, 0, *filters],
        "filters_meta": [0, 0, 0, 0, 0, width if filter == "delta" else 0],
    }


def block_length(compressor: str, itemsize: int) -> int:
    """Return the elements in a block, which is the least that a read decodes."""
    nbytes = 1 << 16 if compressor == "lz4" else 1 << 18  # Zstandard is slow on planes of 16 KiB
    return max(1, min(_BLOCK_ELEMENTS, nbytes // itemsize))


@functools.lru_cache(256)
def block_shape(shape: Shape, length: int) -> Shape | None:
    """Return a flat box of roughly `length` elements that divides `shape`, if there is one.

    A tile with such blocks can go into a file as it is.
    """
    inner = 1
    for axis in reversed(range(len(shape))):
        size, room = shape[axis], length / inner
        if size > 2 * room:
            near = range(math.ceil(room / 4), min(size, int(4 * room)) + 1)
            divisors = [count for count in near if size % count == 0]
            if not divisors:
                return None
            best = min(divisors, key=lambda count: abs(math.log(count / room)))
            return (*[1] * axis, best, *shape[axis + 1 :])
        inner *= size
        if inner >= length:
            return (*[1] * axis, *shape[axis:])
    return shape


def compress(
    raw: Array, width: int, compressor: str, level: int, filter: str, block: int
) -> bytes | None:
    """`compress_chunk` for elements of `width` bytes, which is under 256, and blocks of `block`."""
    return compress_chunk(raw, _parameters(compressor, level, filter, width) | {"blocksize": block})


def compress_chunk(raw: Array, parameters: dict[str, Any]) -> bytes | None:
    """Compress contiguous uint8, given ``cparams`` that include a block size and six filters.

    ``BLOSC_*`` environment variables override those. A chunk that they changed is decoded again,
    and the result is None if it does not give the same bytes.
    """
    try:
        chunk: bytes = load_blosc2().compress2(raw, **parameters)
    except RuntimeError as error:
        if names := sorted(name for name in os.environ if name.startswith("BLOSC_")):
            raise RuntimeError(
                f"blosc2 could not compress: check the environment variables {', '.join(names)}"
            ) from error
        raise
    header = Header.of(chunk)
    if (
        header.typesize == parameters["typesize"]
        and header.block_bytes >= min(parameters["blocksize"], raw.size - header.typesize + 1)
        and list(header.filters) == [getattr(item, "value", item) for item in parameters["filters"]]
    ):
        return chunk
    again = np.empty_like(raw)
    try:
        decompress(chunk, again)
    except CorruptDataError:
        return None
    return chunk if np.array_equal(again, raw) else None


def checked_header(chunk: Bytes, nbytes: int | None = None) -> Header:
    """Return the header of a chunk that is safe to decode, and holds `nbytes` if that is given."""
    if len(chunk) < HEADER_BYTES:
        raise CorruptDataError(f"a blosc2 chunk of {len(chunk)} bytes is shorter than its header")
    header = Header.of(chunk)
    nbytes = max(0, header.nbytes) if nbytes is None else nbytes
    if header.nbytes != nbytes or header.stored_bytes != len(chunk):
        raise CorruptDataError(
            f"a blosc2 chunk claims to hold {header.nbytes} bytes in {header.stored_bytes}, "
            f"where {nbytes} in {len(chunk)} were expected"
        )
    try:
        header.check(nbytes)
        is_known = header.kind != UNSET and (
            header.kind or not (header.needs_array or header.is_numbered)
        )
    except (BadChunk, NeedsPlugin):
        is_known = False
    if not is_known:
        raise CorruptDataError("a blosc2 chunk names an unknown codec, filter or kind")
    return header


def decompress(chunk: Bytes, out: Array) -> None:
    """Fill `out`, which is contiguous uint8."""
    checked_header(chunk, out.size)
    try:
        load_blosc2().decompress2(chunk, out, nthreads=1)
    except (RuntimeError, ValueError) as error:
        raise CorruptDataError(f"a blosc2 chunk is damaged: {error}") from error


def block_bytes(chunk: Bytes) -> int:
    header = checked_header(chunk)
    return max(1, header.nbytes) if header.kind else header.block_bytes


def decompress_part(chunk: Bytes, start: int, out: Array) -> None:
    """Fill `out` with the decoded bytes from `start` on. Only their blocks are decoded."""
    header, memory = checked_header(chunk), memoryview(chunk)
    size, stop = header.block_bytes, start + out.size
    if stop > header.nbytes:
        raise CorruptDataError(f"a blosc2 chunk holds {header.nbytes} bytes, and not {stop}")
    if header.is_copied and not header.kind:
        out[:] = np.frombuffer(chunk, np.uint8, out.size, HEADER_BYTES + start)
        return
    first, last = min(start // size, max(0, header.nbytes // size - 1)), -(-stop // size)
    if header.kind or (first == 0 and last * size >= header.nbytes):
        skipped = start
    else:
        try:
            chunk, lead = select_blocks(
                header, lambda at, count: memory[at : at + count], list(range(first, last))
            )
        except (BadChunk, ValueError, IndexError) as error:
            raise CorruptDataError(f"a blosc2 chunk is damaged: {error}") from error
        skipped = lead + start - first * size
    nbytes = Header.of(chunk).nbytes
    if nbytes == out.size:
        decompress(chunk, out)
    else:
        decompress(chunk, whole := scratch.empty((nbytes,), out.dtype))
        out[:] = whole[skipped : skipped + out.size]
