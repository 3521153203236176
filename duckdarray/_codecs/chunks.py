"""Bytes to and from standard blosc2 chunks."""

import functools
import os
import struct
from typing import Any, TypeAlias

import numpy as np

from duckdarray._typing import Array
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

#: Flags, type size, decoded size, block size, stored size, filters, and more flags.
_HEADER = struct.Struct("<2xBBiii6s9xB")
HEADER_SIZE = _HEADER.size
# Any other codec or filter makes blosc2 look for a plugin, which starts a process.
_BUILT_IN_FORMATS = (0, 1, 3, 4)
_BUILT_IN_FILTERS = bytes([0, 1, 2, 3, 4, 34, 35, 36])
_EXTENDED, _LAZY, _UNINITIALISED = 0b101, 0b1000, 4
#: A tile up to this size is one block, so that it can go into a file as it is.
_BLOCK_BYTES = 1 << 22


@functools.cache
def load_blosc2() -> Any:
    """Import blosc2, which is slow, and have it release the GIL."""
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
        "blocksize": _BLOCK_BYTES // (8 * typesize) * (8 * typesize),
        "splitmode": split.ALWAYS_SPLIT if planes and width <= 16 else split.NEVER_SPLIT,
        "filters": [0, 0, 0, 0, *filters],
        "filters_meta": [0, 0, 0, 0, 0, width if filter == "delta" else 0],
    }


def compress(raw: Array, width: int, compressor: str, level: int, filter: str) -> bytes | None:
    """`compress_chunk` for elements of `width` bytes, which is under 256."""
    return compress_chunk(raw, _parameters(compressor, level, filter, width))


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
    _, typesize, _, block, _, filters, _ = _HEADER.unpack_from(chunk)
    if (
        typesize == parameters["typesize"]
        and block >= min(parameters["blocksize"], raw.size - typesize + 1)
        and list(filters) == [getattr(item, "value", item) for item in parameters["filters"]]
    ):
        return chunk
    again = np.empty_like(raw)
    try:
        decompress(chunk, again)
    except CorruptDataError:
        return None
    return chunk if np.array_equal(again, raw) else None


def decoded_size(chunk: Bytes) -> int:
    nbytes: int = _HEADER.unpack_from(chunk)[2]
    return nbytes


def decompress(chunk: Bytes, out: Array) -> None:
    """Fill `out`, which is contiguous uint8."""
    if len(chunk) < HEADER_SIZE:
        raise CorruptDataError(f"a blosc2 chunk of {len(chunk)} bytes is shorter than its header")
    flags, _, nbytes, _, stored, filters, more = _HEADER.unpack_from(chunk)
    if nbytes != out.size or stored != len(chunk):
        raise CorruptDataError(
            f"a blosc2 chunk claims to hold {nbytes} bytes in {stored}, "
            f"where {out.size} in {len(chunk)} were expected"
        )
    if (
        flags & _EXTENDED != _EXTENDED
        or flags >> 5 not in _BUILT_IN_FORMATS
        or filters.translate(None, _BUILT_IN_FILTERS)
        or more & _LAZY
        or more >> 4 & 7 >= _UNINITIALISED
    ):
        raise CorruptDataError("a blosc2 chunk names an unknown codec, filter or kind")
    try:
        load_blosc2().decompress2(chunk, out, nthreads=1)
    except (RuntimeError, ValueError) as error:
        raise CorruptDataError(f"a blosc2 chunk is damaged: {error}") from error
