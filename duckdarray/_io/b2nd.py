"""Reading a ``.b2nd``: what every one has, and ours, under its checksums."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray import _codecs
from duckdarray._buffers import Tile
from duckdarray._buffers.file import Contents
from duckdarray._codecs import CONSTANT, Codec
from duckdarray._codecs.plain import BLOSC2, PADDED, RAW
from duckdarray._io import chunks, dtypes, frame, limits, seal
from duckdarray._io.chunks import HEADER_BYTES, BadChunk, Header
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Blocks, Layout
from duckdarray._memory.allocator import Allocator
from duckdarray._typing import Array, DType


def _plugin_error(file: OpenFile, error: chunks.NeedsPlugin) -> ValueError:
    return ValueError(f"{file.name!r} needs {error}, a blosc2 plugin, and duckdarray loads none")


class B2nd(Contents):
    """What both kinds of file share: the grid of chunks, and their offsets."""

    def __init__(self, source: frame.Frame, index: bytes, dtype: DType | None) -> None:
        self.file = file = source.file
        self.geometry = geometry = source.geometry()
        self.settings = source.settings
        self.stored_nbytes = file.size + (source.chunk_bytes if source.is_directory else 0)
        try:
            self.dtype = dtypes.from_text(geometry.dtype) if dtype is None else dtype
        except dtypes.MALFORMED:
            raise file.corrupt(f"{geometry.dtype[:80]!r} is not a dtype") from None
        limits.check_array(file, geometry.shape, self.dtype)
        itemsize = self.dtype.itemsize
        if itemsize != source.typesize:
            raise file.corrupt(f"its dtype {self.dtype} does not have {source.typesize} bytes")
        self._block_bytes = math.prod(geometry.block) * itemsize
        self._chunk_bytes = geometry.padded_elements * itemsize
        limits.check_claim(file, "dimensions", len(geometry.shape), limits.MAX_DIMENSIONS)
        limits.check_claim(file, "chunks", geometry.chunk_count, limits.MAX_CHUNKS)
        limits.check_claim(file, "bytes in a chunk", self._chunk_bytes, limits.MAX_CHUNK_BYTES)
        limits.check_claim(file, "bytes in a block", self._block_bytes, limits.MAX_BLOCK_BYTES)
        self._grid = Blocks(geometry.shape, geometry.chunk)
        self._start, self._room = len(source.header), source.chunk_bytes
        with self._naming("the index"):
            self._offsets = chunks.read_index(index, geometry.chunk_count)

    @contextmanager
    def _naming(self, what: str) -> Iterator[None]:
        try:
            yield
        except BadChunk as error:
            raise self.file.corrupt(f"{what} {error}") from error
        except chunks.NeedsPlugin as error:
            raise _plugin_error(self.file, error) from None

    def _unstored(self, number: int) -> bytes | None:
        """Return the element that a chunk repeats, if the index alone says so."""
        offset = self._offsets.item(number)
        if offset < frame.NOT_STORED:
            return None
        with self._naming(f"chunk {number}"):
            return chunks.run_value(offset >> 56 & 7, b"", self.dtype.itemsize)

    def check(self) -> None:
        self.file.check()


class Sealed(B2nd):
    """A file that duckdarray wrote. Each chunk is one flat tile, of one block."""

    def __init__(self, source: frame.Frame, index: bytes, record: seal.Record) -> None:
        super().__init__(source, index, record.dtype)
        self.record, self.tiles = record, self._grid
        self.codec = _recorded_codec(record)
        places = self._offsets.view("<i8")  # negative where a chunk is not stored
        stored = places >= 0
        edges = np.concatenate((places[stored], (self._room,)))
        self._sizes = np.zeros(len(places), np.int64)
        self._sizes[stored] = edges[1:] - edges[:-1]
        shape, chunk, block, _ = self.geometry
        flat = 0 in shape or Layout.packed(shape, self.dtype)._replace(shape=chunk).is_packed()
        flat = flat and block == chunk and self._sizes.min(initial=0) >= 0
        if not flat or len(record.checksums) != len(self._offsets):
            raise self.file.corrupt("its record does not match its chunks")

    def _fetch(self, number: int, nbytes: int) -> tuple[str, bytes]:
        """Return a chunk that has passed its checksum, as a tile's encoding and payload."""
        size = self._sizes.item(number)
        if not size and (element := self._unstored(number)) is not None:
            return CONSTANT, element
        chunk = self.file.read_unchecked(self._start + self._offsets.item(number), size)
        if crc32(chunk) != self.record.checksums.item(number):
            raise self.file.corrupt(f"chunk {number} fails its checksum ({seal.ADVICE})")
        if nbytes == self._chunk_bytes and size > HEADER_BYTES + self.dtype.itemsize:
            return BLOSC2, chunk
        with self._naming(f"chunk {number}"):
            header = Header.of(chunk)
            header.check(self._chunk_bytes)
            if header.kind:
                stored = chunk[HEADER_BYTES:]
                return CONSTANT, chunks.run_value(header.kind, stored, self.dtype.itemsize)
        if header.is_copied:
            return RAW, chunk[HEADER_BYTES : HEADER_BYTES + nbytes]
        return BLOSC2 if nbytes == self._chunk_bytes else PADDED, chunk

    def fill(self, tile: int, out: Array) -> None:
        encoding, payload = self._fetch(tile, out.size)
        with self._naming(f"chunk {tile}"):
            chunks.decompress(payload, out, encoding)

    def constant(self, tile: int) -> Array | None:
        if self._sizes[tile] > HEADER_BYTES + self.dtype.itemsize:
            return None
        encoding, payload = self._fetch(tile, self.bounds[tile + 1] - self.bounds[tile])
        return np.ndarray((), self.dtype, payload) if encoding == CONSTANT else None

    def tile(self, number: int, home: Allocator) -> Tile:
        """Return a chunk as a tile, without decoding it."""
        nbytes = self.bounds[number + 1] - self.bounds[number]
        encoding, payload = self._fetch(number, nbytes)
        return Tile.of(encoding, payload, nbytes, home)


def _recorded_codec(record: seal.Record) -> Codec | None:
    """The chunks are standard, so a codec that this process lacks does not stop the read."""
    try:
        return _codecs.get_codec(record.descriptor["codec"], **record.descriptor["parameters"])
    except (ImportError, *dtypes.MALFORMED):
        return None
