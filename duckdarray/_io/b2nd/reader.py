"""Reading a ``.b2nd``: what every one has, and ours, under its checksums."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, DType, Shape
from duckdarray._codecs import (
    BLOSC2,
    CONSTANT,
    HEADER_BYTES,
    PADDED,
    RAW,
    BadChunk,
    Codec,
    Header,
    NeedsPlugin,
)
from duckdarray._io import attributes, dtypes, limits
from duckdarray._io.b2nd import chunks, frame, seal
from duckdarray._io.b2nd.blocks import BlockReader, Place
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Blocks, Layout, footprint
from duckdarray._memory import HEAP, Allocator, scratch
from duckdarray._storage import OpenArray, Picks, Tile
from duckdarray.errors import CorruptDataError

#: Beyond its bytes, fetching a chunk takes as long as decoding this many bytes.
_CALL_BYTES = 1 << 17


def _plugin_error(file: OpenFile, error: NeedsPlugin) -> ValueError:
    return ValueError(f"{file.name!r} needs {error}, a blosc2 plugin, and duckdarray loads none")


class B2nd(OpenArray):
    """What both kinds of file share: the grid of chunks, and their offsets."""

    def __init__(self, source: frame.Frame, index: bytes, dtype: DType | None) -> None:
        self.file = file = source.file
        self.geometry = geometry = source.geometry()
        self.settings, self._values = source.settings, source.values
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
        except NeedsPlugin as error:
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
    """A file that duckdarray wrote. Each chunk is one flat tile, of whole flat blocks."""

    has_tiles = True

    def __init__(self, source: frame.Frame, index: bytes, record: seal.Record) -> None:
        super().__init__(source, index, record.dtype)
        self.record, self.tiles = record, self._grid
        self.codec = _recorded_codec(record)
        #: Only a chunk of at most this size can be one that repeats an element.
        self._short = HEADER_BYTES + self.dtype.itemsize
        places = self._offsets.view("<i8")  # negative where a chunk is not stored
        stored = places >= 0
        self._sizes = np.zeros(len(places), np.int64)
        if record.sizes is None:
            self._sizes[stored] = np.diff(places[stored], append=self._room)
        elif len(record.sizes) == len(places):
            self._sizes[:] = record.sizes
        shape, chunk, block, _ = self.geometry
        flat = 0 in shape or Layout.packed(shape, self.dtype)._replace(shape=chunk).is_packed()
        flat = flat and (block == chunk or _divides(block, chunk))
        inside = np.where(stored, (self._sizes > 0) & (self._sizes <= self._room - places), True)
        if not flat or not inside.all() or len(record.checksums) != len(self._offsets):
            raise self.file.corrupt("its record does not match its chunks")
        self._blocks = BlockReader(self.geometry, self.dtype, self.file.read_unchecked)

    @property
    def attrs(self) -> dict[str, Any]:
        return attributes.checked(self.record.attrs)

    def place(self, number: int) -> Place | bytes:
        """Return where a chunk is, or else the element that it repeats."""
        if self._sizes.item(number) <= self._short and (value := self.constant(number)) is not None:
            return value.tobytes()
        return self.stored_place(number)

    def stored_place(self, number: int) -> Place:
        size = self._sizes.item(number)
        return self._start + self._offsets.item(number), size, self.record.checksums.item(number)

    def read_runs(self, where: Picks, out: Array) -> bool:
        return self._blocks.read_runs(where, out, self.place)

    def _fetch(self, start: int, stop: int) -> Iterator[tuple[str, bytes, int]]:
        """Yield chunks that have passed their checksums, as tiles' encodings, payloads and sizes.

        Reading takes microseconds, so whatever else this loop does keeps other threads waiting.
        """
        tables = self._offsets, self._sizes, self.record.checksums
        rows = zip(*[table[start:stop].tolist() for table in tables], strict=True)
        bounds, read, short = self.bounds, self.file.read_unchecked, self._short
        for number, (offset, size, checksum) in enumerate(rows, start):
            nbytes = bounds[number + 1] - bounds[number]
            if not size and (element := self._unstored(number)) is not None:
                yield CONSTANT, element, nbytes
            elif crc32(chunk := read(self._start + offset, size)) != checksum:
                raise self.file.corrupt(f"chunk {number} fails its checksum ({seal.ADVICE})")
            elif nbytes == self._chunk_bytes and size > short:
                yield BLOSC2, chunk, nbytes
            else:
                with self._naming(f"chunk {number}"):
                    encoded = self._short_or_padded(chunk, nbytes)
                yield *encoded, nbytes

    def _short_or_padded(self, chunk: bytes, nbytes: int) -> tuple[str, bytes]:
        header = Header.of(chunk)
        header.check(self._chunk_bytes)
        if header.kind:
            return CONSTANT, chunks.run_value(
                header.kind, chunk[HEADER_BYTES:], self.dtype.itemsize
            )
        if header.is_copied:
            return RAW, chunk[HEADER_BYTES : HEADER_BYTES + nbytes]
        return BLOSC2 if nbytes == self._chunk_bytes else PADDED, chunk

    def fill(self, tile: int, out: Array) -> None:
        ((encoding, payload, _),) = self._fetch(tile, tile + 1)
        with self._naming(f"chunk {tile}"):
            chunks.decompress(payload, out, encoding)

    def constant(self, tile: int) -> Array | None:
        if self._sizes[tile] > self._short:
            return None
        ((encoding, payload, _),) = self._fetch(tile, tile + 1)
        return np.ndarray((), self.dtype, payload) if encoding == CONSTANT else None

    def part_cost(self, layout: Layout) -> float:
        # Without checksums for its blocks, a chunk is fetched and checked whole.
        each = _CALL_BYTES + (self.record.sizes is None) * self._room // len(self._sizes) // 2
        count = min(layout.size, footprint(layout, self._chunk_bytes) / self._chunk_bytes)
        return footprint(layout, self._block_bytes) + count * each

    def read_close(self, layout: Layout) -> Array | int:
        (start, stop), bounds = layout.span(), self.bounds
        first, last = bisect_right(bounds, start) - 1, bisect_left(bounds, stop)
        if last - first > 1 and stop - start > layout.nbytes:
            return layout.slowest_axis()
        if (memory := self._blocks.read_range(start, stop, self.place)) is not None:
            return layout.over(memory, start)
        memory = scratch.empty((stop - start,), BYTE)
        for number in range(first, last):
            low, high = max(start, bounds[number]), min(stop, bounds[number + 1])
            tile, skipped = self.encoded(number), low - bounds[number]
            try:
                blocks, offset = tile.decode_blocks(skipped, skipped + high - low)
            except CorruptDataError as error:
                raise self.file.corrupt(f"chunk {number} cannot be decoded") from error
            memory[low - start : high - start] = blocks[skipped - offset :][: high - low]
        return layout.over(memory, start)

    def encoded(self, tile: int) -> Tile:
        return self.as_tiles(tile, tile + 1, HEAP)[0]

    def as_tiles(self, start: int, stop: int, home: Allocator) -> list[Tile]:
        """Return a range of chunks as tiles, without decoding them."""
        fetched = self._fetch(start, stop)
        return [Tile.of(encoding, payload, nbytes, home) for encoding, payload, nbytes in fetched]


def _divides(block: Shape, chunk: Shape) -> bool:
    """Tell whether a chunk's blocks, one after another, hold its elements in C order."""
    flat = Layout.packed(chunk, BYTE)._replace(shape=block).is_packed()
    return flat and all(
        part and whole % part == 0 for part, whole in zip(block, chunk, strict=True)
    )


def _recorded_codec(record: seal.Record) -> Codec | None:
    """The chunks are standard, so a codec that this process lacks does not stop the read."""
    try:
        return _codecs.get_codec(record.descriptor["codec"], **record.descriptor["parameters"])
    except (ImportError, *dtypes.MALFORMED):
        return None
