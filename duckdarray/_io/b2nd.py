"""Reading any ``.b2nd``: ours, under its checksums, or a plain one with any chunks and blocks."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray import _codecs
from duckdarray._buffers import Tile
from duckdarray._buffers.file import Contents, enclosing_box
from duckdarray._codecs import CONSTANT, Codec
from duckdarray._codecs.plain import BLOSC2, PADDED, RAW
from duckdarray._io import chunks, dtypes, frame, limits, seal
from duckdarray._io.cells import Cells
from duckdarray._io.chunks import HEADER_BYTES, BadChunk, Fetch, Header
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Blocks, Layout, box_shape, whole_box
from duckdarray._layout.blocks import meet, within
from duckdarray._layout.layout import BYTE
from duckdarray._memory import events, scratch
from duckdarray._memory.allocator import Allocator
from duckdarray._typing import Array, Box, DType, Shape
from duckdarray.errors import CorruptDataError

_FEW = 2048
_RECIPES = {
    "LazyArray": "a lazy expression",
    "b2o": "a lazy expression or a reference to another array",
    "proxy-source": "a proxy for another array",
}


def _decompress(chunk: bytes, out: Array, encoding: str = BLOSC2) -> None:
    try:
        events.timed("decode", out.size, _codecs.decode, encoding, chunk, out)
    except CorruptDataError as error:
        raise BadChunk("cannot be decoded") from error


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
        self._offsets = self._read_offsets(index, geometry.chunk_count)

    def _read_offsets(self, index: bytes, count: int) -> Array:
        if not count:
            return np.empty(0, "<u8")
        with self._naming("the index"):
            header = Header.of(index)
            header.check(8 * count)
            if header.is_copied and not header.kind and len(index) >= header.stored_bytes:
                return np.frombuffer(index, "<u8", count, HEADER_BYTES)
            offsets = np.empty(count, "<u8")
            _decompress(index[: header.stored_bytes], offsets.view(BYTE))
        return offsets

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
            raise self.file.corrupt(f"chunk {number} fails its checksum")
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
            _decompress(payload, out, encoding)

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


class Plain(B2nd):
    """A file that blosc2 wrote. A read decodes only the blocks that it touches."""

    def __init__(self, source: frame.Frame, index: bytes, directory: OpenFile | None) -> None:
        super().__init__(source, index, None)
        if source.is_directory != (directory is not None):
            raise self.file.corrupt("its header mistakes where its chunks are")
        with self._naming("the header"):
            codec = self.settings.codec
            chunks.check_built_in(codec if codec > 5 else 0, self.settings.filters)
        self._directory = directory
        shape = self.geometry.shape
        self.tiles = limits.flat_tiles(shape, self.dtype)
        self._whole = Layout.packed(shape, self.dtype)
        self._by_boxes = False
        if 0 not in shape:
            unit = tuple(map(min, self.geometry.block, self.geometry.chunk))
            self._cells = Cells(shape, self.dtype, unit, slack=2)
            self._by_boxes = self._cells.is_wasteful(self.tiles[0])

    def fill(self, tile: int, out: Array) -> None:
        box = self.tiles[tile]
        values = np.ndarray(box_shape(box), self.dtype, out)
        if self._cells.is_wasteful(box):
            values[...] = self._cells.read(self._read, box)
        else:
            self._read(box, values)

    def shortcut(self, layout: Layout) -> Array | None:
        if not self._by_boxes or layout.dtype != self.dtype or layout.offset % self.dtype.itemsize:
            return None
        box, place = enclosing_box(layout, self._whole) or (None, layout)
        if box is not None and math.prod(box_shape(box)) <= max(2 * layout.size, _FEW):
            values = place.over(self._cells.read(self._read, box))
            if not place.is_packed(place.order()):
                values.setflags(write=False)
            return values
        if not 1 < layout.size <= _FEW:
            return None
        # A few scattered elements, such as the corners that a repr shows.
        axis = next(axis for axis in layout.order() if layout.shape[axis] > 1)
        whole, length = whole_box(layout.shape), layout.shape[axis]
        out = np.empty(layout.shape, self.dtype)
        for half in slice(0, length // 2), slice(length // 2, length):
            part = (*whole[:axis], half, *whole[axis + 1 :])
            if (found := self.shortcut(layout.box(part))) is None:
                return None
            out[part] = found
        return out

    def constant(self, tile: int) -> Array | None:
        found = set()
        for number in self._grid.touching(self.tiles[tile]):
            found.add(element := self._unstored(number))
            if element is None or len(found) > 1:
                return None
        return np.ndarray((), self.dtype, element)

    def _read(self, box: Box, out: Array | None = None) -> Array:
        if out is None:
            out = scratch.empty(box_shape(box), self.dtype)
        for number in self._grid.touching(box):
            chunk_box = self._grid[number]
            part = meet(box, chunk_box)
            target = out[within(part, box)] if box else out
            with self._naming(f"chunk {number}"):
                self._read_chunk(number, within(part, chunk_box), target)
        return out

    def _open_chunk(self, number: int) -> tuple[Header, Fetch]:
        offset, what = int(self._offsets[number]), f"chunk {number}"
        if self._directory is None:
            file, start, room = self.file, self._start + offset, self._room - offset
        else:
            try:
                file = OpenFile(f"{offset:08X}.chunk", self._directory)
            except FileNotFoundError:
                raise BadChunk("is missing") from None
            self.file.check()
            start, room = 0, file.size
        header = Header.of(file.read(start, HEADER_BYTES, what))
        header.check(self._chunk_bytes)
        if header.stored_bytes > room:
            raise BadChunk(f"claims {header.stored_bytes:,} bytes, which the file does not have")
        return header, partial(_fetch, file, start, header.stored_bytes, what)

    def _read_chunk(self, number: int, part: Box, out: Array) -> None:
        """Fill `out` with a box of a chunk."""
        element = self._unstored(number)
        if element is None:
            header, fetch = self._open_chunk(number)
            if not header.kind:
                self._read_blocks(header, fetch, part, out)
                return
            stored = fetch(HEADER_BYTES, header.stored_bytes - HEADER_BYTES)
            element = chunks.run_value(header.kind, stored, self.dtype.itemsize)
        out[...] = np.ndarray((), self.dtype, element)

    def _read_blocks(self, header: Header, fetch: Fetch, part: Box, out: Array) -> None:
        block, ndim = self.geometry.block, len(part)
        ranges = [range(p.start // b, -(-p.stop // b)) for p, b in zip(part, block, strict=True)]
        counts = tuple(map(len, ranges))
        steps = Layout.packed(self.geometry.blocks_in_chunk, BYTE).strides
        places = [range(r.start * s, r.stop * s, s) for r, s in zip(ranges, steps, strict=True)]
        wanted = list(map(sum, itertools.product(*places)))
        region = tuple([slice(r.start * b, r.stop * b) for r, b in zip(ranges, block, strict=True)])
        # Each axis of the region is an axis of blocks, then an axis within a block.
        axes = [axis for pair in enumerate(range(ndim, 2 * ndim)) for axis in pair]
        layout = Layout.packed(counts + block, self.dtype).transpose(axes)
        if region == part and layout.is_packed() and out.flags.c_contiguous:
            self._decode_blocks(header, fetch, wanted, out.reshape(-1).view(BYTE))
            return
        memory = scratch.empty((layout.nbytes,), BYTE)
        self._decode_blocks(header, fetch, wanted, memory)
        out[...] = layout.over(memory).reshape(box_shape(region))[within(part, region)]

    def _decode_blocks(self, header: Header, fetch: Fetch, wanted: list[int], out: Array) -> None:
        size = self._block_bytes
        if header.is_copied:
            for row, number in zip(out.reshape(-1, size), wanted, strict=True):
                row[:] = np.frombuffer(fetch(HEADER_BYTES + number * size, size), BYTE)
        elif out.size == header.nbytes:
            self._decode(fetch(0, header.stored_bytes), out)
        elif header.block_bytes == size:
            chunk, lead = chunks.select_blocks(header, fetch, wanted)
            decoded = scratch.empty((lead + out.size,), BYTE) if lead else out
            self._decode(chunk, decoded)
            if lead:
                out[:] = decoded[lead:]
        else:
            decoded = np.empty(header.nbytes, BYTE)
            self._decode(fetch(0, header.stored_bytes), decoded)
            out[:] = decoded.reshape(-1, size)[wanted].reshape(-1)

    def _decode(self, chunk: bytes, out: Array) -> None:
        if not Header.of(chunk).needs_array:
            _decompress(chunk, out)
            return
        # An array of our own making, in which the blocks lie one after another.
        block = self.geometry.block or (1,)
        shape: Shape = (out.size // self._block_bytes * block[0], *block[1:])
        geometry = frame.Geometry(shape, shape, block, f"|V{self.dtype.itemsize}")
        try:
            array = _codecs.load_blosc2().ndarray_from_cframe(
                frame.around(chunk, geometry, self.dtype.itemsize)
            )
            array.schunk.decompress_chunk(0, out)
        except (RuntimeError, ValueError) as error:
            raise BadChunk("cannot be decoded") from error


def _fetch(file: OpenFile, start: int, length: int, what: str, offset: int, size: int) -> bytes:
    if offset + size > length:
        raise BadChunk("points past its own end")
    return file.read(start + offset, size, what)


def read(file: OpenFile, *, verify: bool = True) -> B2nd:
    """Open a frame, which may be a directory. Without `verify`, ours is read as a plain one."""
    directory = file if file.is_directory else None
    source = frame.Frame(OpenFile(frame.DIRECTORY_INDEX, directory) if directory else file)
    index = source.index()
    if verify and (record := seal.unpack(source, index)) is not None:
        return Sealed(source, index, record)
    for name in _RECIPES.keys() & (source.layers.keys() | source.values.keys()):
        raise ValueError(
            f"{file.name!r} holds {_RECIPES[name]} ({name}), and duckdarray reads only plain "
            "arrays: compute it with blosc2, if you trust it, and save the result"
        )
    return Plain(source, index, directory)
