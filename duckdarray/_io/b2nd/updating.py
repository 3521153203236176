"""A ``.b2nd`` that is open for writing: a table whose tiles are chunks in that file."""

import copy
import functools
import math
from bisect import bisect_right
from contextlib import suppress
from typing import Any, Self

import numpy as np

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, DType, Shape, get_options
from duckdarray._codecs import BLOSC2, CONSTANT, PADDED, Codec
from duckdarray._io import attributes, dtypes, limits
from duckdarray._io.atomic import replacing
from duckdarray._io.b2nd import frame, seal
from duckdarray._io.b2nd.blocks import BlockReader, Place
from duckdarray._io.b2nd.encoding import SAMPLED_BYTES, Encoder, Outline, choose_block
from duckdarray._io.b2nd.reader import Sealed
from duckdarray._io.b2nd.space import Extent, Flushed, Space, end_of
from duckdarray._io.writable import Owner, WritableFile
from duckdarray._layout import Layout
from duckdarray._memory import allocator
from duckdarray._storage import (
    Apply,
    Durable,
    Growing,
    Picks,
    Tile,
    TileTable,
    View,
    growing_chunk,
    put,
    roomy_bounds,
)

#: A filter that a tile has chosen serves this many.
_TILES_PER_CHOICE = 32
_MOST_SLACK = 64 << 20


def _geometry(shape: Shape, dtype: DType, codec: Codec) -> frame.Geometry:
    options, nbytes = get_options(), math.prod(shape) * dtype.itemsize
    size = options.large_tile_bytes if nbytes >= limits.LARGE_ARRAY else options.tile_bytes
    size = max(min(size, limits.MAX_BLOCK_BYTES), 4 * nbytes // limits.MAX_CHUNKS)
    chunk = growing_chunk(shape, dtype, size)
    return frame.Geometry(shape, chunk, choose_block(chunk, dtype, codec), dtypes.to_text(dtype))


def create(name: str, shape: Shape, dtype: DType, codec: Codec, attrs: dict[str, Any]) -> None:
    """Replace a file with zeros, which take no chunks."""
    geometry = _geometry(shape, dtype, codec)
    settings = Encoder(geometry, dtype, codec).settings
    outline = Outline(geometry, dtype, codec, settings, frame.Notes({}, {}, attrs))
    ending = outline.ending([(0, 0, 0)] * geometry.chunk_count, 0)
    with replacing(name) as file:
        file.write(outline.header(0, len(ending)) + ending)


class _Chunker(Codec):
    """Encodes a tile as the file's chunk."""

    def __init__(self, outline: Outline) -> None:
        super().__init__("chunks")
        self.encoder = Encoder(outline.geometry, outline.dtype, outline.codec)
        self._elements, self._count = math.prod(outline.geometry.chunk), 0

    def encode(self, values: Array) -> tuple[str, bytes]:
        def sample() -> Array:  # the first bytes are the likeliest to have been written
            length = -(-SAMPLED_BYTES // values.itemsize)
            middle = max(length, values.size // 2)
            return np.concatenate([values[:length].view(BYTE), values[middle:][:length].view(BYTE)])

        self._count += 1
        if self._count % _TILES_PER_CHOICE == 0:
            self.encoder.choose_again()
        chunk, element = self.encoder.chunk(values, sample), values[:1].view(BYTE).tobytes()
        if chunk == self.encoder.constant(element):
            return CONSTANT, element
        return BLOSC2 if values.size == self._elements else PADDED, chunk


class FileTable(Owner, Growing, Durable):
    """A tile that is encoded goes to the file at once, and becomes part of it at the next flush."""

    _exact: _Chunker
    home: Space

    def __init__(self, file: WritableFile, codec: Codec | None) -> None:
        """A lossy `codec` rounds all that is written."""
        source = frame.Frame(file.opened)
        record = seal.unpack(source, index := source.index())
        if record is None or record.sparse is not None:
            what = "was written by blosc2, with no checksums" if record is None else "is sparse"
            array = "dk.open(path)" if record is None else "dk.compressed(dk.open(path))"
            raise ValueError(
                f"{file.name!r} {what}, and cannot be changed in place: first run "
                f"dk.save(path, {array}), or open it with mode='c'"
            )
        old, dtype = Sealed(source, index, record), record.dtype
        self.file, self.attrs = file, old.attrs
        self._rounding = codec if codec is not None and codec.lossy else None
        codec = codec or old.codec or _codecs.get_codec()
        codec.check(dtype)
        outline = Outline(old.geometry, dtype, codec, source.settings, seal.notes_of(source))
        if len(outline.header(0, 0)) != len(source.header):
            raise ValueError(
                f"another program has changed the header of {file.name!r}: save it again"
            )
        space = Space(file, len(source.header), outline)
        tiles, extents = [], list[Extent | None]()
        constant = functools.cache(functools.partial(Tile, CONSTANT))
        bounds = roomy_bounds(old.geometry.shape, old.geometry.chunk, dtype)
        for number in range(len(old.tiles)):
            place, size = old.stored_place(number), bounds[number + 1] - bounds[number]
            extents.append(space.extent(place) if place[1] else None)
            if isinstance(element := old.place(number), bytes):
                tiles.append(constant(element, size))
            else:
                is_full = size == math.prod(old.geometry.chunk) * dtype.itemsize
                tiles.append(Tile(BLOSC2 if is_full else PADDED, extents[-1] or b"", size))
        ending = Extent(space, (source.index_start, source.length - source.index_start, 0), 0)
        self._flushed = Flushed(space, source.header, extents, ending)
        self._lay_out(outline, tiles)
        #: The tile that each of the flushed chunks holds.
        self._saved: list[Tile] = tiles
        self.take_over()

    def _lay_out(self, outline: Outline, tiles: list[Tile]) -> None:
        (shape, self.chunk, *_), dtype, space = outline.geometry, outline.dtype, self._flushed.space
        with allocator.using(space):
            super().__init__(tiles, dtype, outline.codec, math.prod(self.chunk) * dtype.itemsize)
        self.facts = self.facts._replace(name="file", nbytes=math.prod(shape) * dtype.itemsize)
        space.outline, self.shape, self._exact = outline, shape, _Chunker(outline)
        self._reader = BlockReader(outline.geometry, dtype, self.file.read)
        self._add_room(shape)

    def _start(self, *args: Any) -> None:
        super()._start(*args)
        self.fast_path = None

    def view(self) -> View:
        return View(self, Layout.packed(self.shape, self.facts.dtype))

    def keeps(self, layout: Layout) -> int:
        return 0

    def stored_nbytes(self) -> int:
        self.settle()
        return self.file.size

    def _place(self, number: int) -> Place | bytes | None:
        tile, edits, _ = self._slots.get(number)
        if tile is None or edits is not None:
            return None
        if tile.encoding == CONSTANT:
            return bytes(tile.payload)
        return payload.place if isinstance(payload := tile.payload, Extent) else None

    def read(self, where: Layout | Picks, out: Array | None = None) -> Array:
        if isinstance(where, Picks):
            out = np.empty(where.shape, where.layout.dtype) if out is None else out
            if self._reader.read_runs(where, out, self._place):
                return out
        elif out is None and where.is_packed():
            if (memory := self._reader.read_range(*where.span(), self._place)) is not None:
                return where.over(memory, where.offset)
        return super().read(where, out)

    def _form(self, layout: Layout, kind: type) -> Any:
        return None if kind is TileTable else super()._form(layout, kind)

    def _take(self, layout: Layout, form: Any) -> bool:
        return False

    def write(self, where: Any, values: Any, apply: Apply = put) -> bool:
        self.file.check_ours()
        if self._rounding is not None and apply is put and isinstance(values, np.ndarray):
            if values.dtype == self.facts.dtype:
                once = values[(*[slice(None if step else 1) for step in values.strides], ...)]
                values = np.broadcast_to(_codecs.rounded(self._rounding, once), values.shape)
        return super().write(where, values, apply)

    def with_room(self, shape: Shape) -> Self:
        outline = self.home.outline
        limits.check_size(shape, outline.dtype)
        count = outline.geometry._replace(shape=self.shape).chunk_count
        if count <= 1 and 0 not in shape[1:]:
            geometry = _geometry(self.shape, outline.dtype, outline.codec)
            if math.prod(geometry.chunk) >= 2 * math.prod(self.chunk):
                return self._with_chunks(outline._replace(geometry=geometry)).with_room(shape)
        if (count := outline.geometry._replace(shape=shape).chunk_count) > limits.MAX_CHUNKS:
            raise ValueError(f"a .b2nd holds at most {limits.MAX_CHUNKS:,} chunks, not {count:,}")
        if (larger := super().with_room(shape)) is not self:
            larger.take_over()
        return larger

    def _with_chunks(self, outline: Outline) -> Self:
        """A small array was saved as one short chunk, which would not do for many more rows."""
        self.settle()
        values, larger = self.view().read(), copy.copy(self)
        larger._lay_out(outline, [])
        if values.size:
            flat = np.zeros(larger.bounds[1], BYTE)
            flat[: values.nbytes] = np.ascontiguousarray(values).reshape(-1).view(BYTE)
            larger._replace(0, larger._encode(flat))
        larger.take_over()
        return larger

    def _extent(self, number: int, tile: Tile) -> Extent | None:
        if number < len(self._saved) and self._saved[number] is tile:
            return self._flushed.chunks[number]
        if isinstance(payload := tile.payload, Extent):
            return payload
        chunk: bytes | None = bytes(payload)
        if tile.encoding == CONSTANT:
            if (chunk := self._exact.encoder.constant(bytes(payload))) is None:
                tile.decode(memory := np.empty(tile.nbytes, BYTE))
                _, chunk = self._exact.encode(memory.view(self.facts.dtype))
        return self.home.store(chunk) if chunk else None

    def _commit(self, attrs: dict[str, Any], *, is_last: bool) -> None:
        space, flushed = self.home, self._flushed
        geometry = space.outline.geometry._replace(shape=self.shape)
        count, whole = geometry.chunk_count, bisect_right(self.bounds, self.facts.nbytes) - 1
        tiles = self.tiles(0, whole)
        chunks = [self._extent(number, tile) for number, tile in enumerate(tiles)]
        if not is_last and self.shape != flushed.outline.geometry.shape:
            # What the next flush replaces goes well past the rest, so that new rows leave no gaps.
            end, before = (
                end_of(chunks, space.start),
                end_of(flushed.chunks[: len(self._saved) - 1], space.start),
            )
            slack = 2 * max(end - before, *[len(x) for x in chunks[-4:] if x], 0)
            space.floor = end + min(slack, end // 4, _MOST_SLACK)
        try:
            tiles += self.tiles(whole, count)
            chunks += [self._extent(number, tiles[number]) for number in range(whole, count)]
            outline = space.outline._replace(
                geometry=geometry, notes=space.outline.notes._replace(attrs=attrs)
            )
            if flushed.holds(outline, chunks):
                return
            self.file.check_in_place()
            flushed.switch(outline, chunks, space.floor)
        finally:
            space.floor = space.start
        self._saved[:] = tiles
        with suppress(OSError):  # all is safe by now
            flushed.tidy()
        self._exact.encoder.warn_if_hindered()

    def flush(self, *, is_last: bool = False) -> None:
        self.file.check_ours()
        try:
            attrs = attributes.checked(self.attrs)
        except (TypeError, ValueError):  # the elements are saved all the same
            self._commit(self._flushed.outline.notes.attrs or {}, is_last=is_last)
            raise
        self._commit(attrs, is_last=is_last)

    def close(self) -> None:
        try:
            if self.file.is_ours:
                self.flush(is_last=True)
                if self._flushed.has_switched:
                    with suppress(OSError):  # as above
                        self._flushed.compact()
        finally:
            self.facts = self.facts._replace(writeable=False)
            self.file.close()
