"""Reading a ``.b2nd`` that blosc2 wrote, with any chunks and blocks."""

import itertools
import math
from functools import partial

import numpy as np

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, Box, Shape
from duckdarray._codecs import HEADER_BYTES, BadChunk, Fetch, Header, check_built_in, select_blocks
from duckdarray._io import limits
from duckdarray._io.b2nd import chunks, frame
from duckdarray._io.b2nd.reader import B2nd
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Blocks, Layout, Slicing, box_shape, meet, slicing, within
from duckdarray._memory import scratch
from duckdarray._storage import ChunkGroups

#: So few elements are read one by one, if need be.
_FEW = 2048
#: Finding and fetching some blocks takes as long as decoding this many bytes.
_CALL_BYTES = 1 << 17


class Plain(B2nd):
    """A file that blosc2 wrote. A read decodes only the blocks that it touches."""

    def __init__(self, source: frame.Frame, index: bytes, directory: OpenFile | None) -> None:
        super().__init__(source, index, None)
        if source.is_directory != (directory is not None):
            raise self.file.corrupt("its header mistakes where its chunks are")
        with self._naming("the header"):
            codec = self.settings.codec
            check_built_in(codec if codec > 5 else 0, self.settings.filters)
        self._directory = directory
        shape = self.geometry.shape
        self._unit = tuple(map(min, self.geometry.block, self.geometry.chunk))
        self.tiles = limits.flat_tiles(shape, self.dtype)
        self._whole = Layout.packed(shape, self.dtype)
        self._by_boxes = False
        if 0 not in shape:
            # Where a tile is thicker than a block, it ends where one does.
            lengths = zip(self.tiles.chunk, self._unit, shape, strict=True)
            self.tiles = Blocks(
                shape, tuple([k - k % u if u < k < n else k for k, u, n in lengths])
            )
            self._groups = ChunkGroups(shape, self.dtype, self._unit, slack=2)
            self._by_boxes = self._groups.is_wasteful(self.tiles[0])
            self.waste = self._groups.cost(self.tiles[0]) // self.tiles.elements

    def fill(self, tile: int, out: Array) -> None:
        box = self.tiles[tile]
        values = np.ndarray(box_shape(box), self.dtype, out)
        if self._groups.is_wasteful(box):
            values[...] = self._groups.read(self._read, box)
        else:
            self._read(box, values)

    def _gaps(self, found: Slicing) -> list[int]:
        """Return the layout's axes whose steps skip whole blocks."""
        moves = found.moves.items()
        return [axis for axis, (along, step) in moves if abs(step) >= 2 * self._unit[along]]

    def part_cost(self, layout: Layout) -> float:
        if (found := slicing(layout, self._whole)) is None:
            return math.inf
        box, reads = list(found.box), 1
        for axis in self._gaps(found):
            along = found.moves[axis][0]
            box[along] = slice(box[along].start, box[along].start + 1)
            reads *= layout.shape[axis]
        return reads * (self._groups.cost(tuple(box)) * self.dtype.itemsize + _CALL_BYTES)

    def avoids_tiles(self, layout: Layout) -> bool:
        if not self._by_boxes or layout.dtype != self.dtype or layout.offset % self.dtype.itemsize:
            return False
        if layout.size <= _FEW:  # such as the corners that a repr shows
            return not any(stride % self.dtype.itemsize for stride in layout.strides)
        found = slicing(layout, self._whole)
        return found is not None and math.prod(box_shape(found.box)) <= 2 * layout.size

    def read_close(self, layout: Layout) -> Array | int:
        if (found := slicing(layout, self._whole)) is not None:
            if gaps := self._gaps(found):
                return gaps[0]
            if math.prod(box_shape(found.box)) <= max(2 * layout.size, self.tiles.elements):
                return found.place.over(self._groups.read(self._read, found.box))
        return layout.slowest_axis()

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
            element = chunks.run_value(header.kind, bytes(stored), self.dtype.itemsize)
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
            self._decode(bytes(fetch(0, header.stored_bytes)), out)
        elif header.block_bytes == size:
            chunk, lead = select_blocks(header, fetch, wanted)
            decoded = scratch.empty((lead + out.size,), BYTE) if lead else out
            self._decode(chunk, decoded)
            if lead:
                out[:] = decoded[lead:]
        else:
            decoded = np.empty(header.nbytes, BYTE)
            self._decode(bytes(fetch(0, header.stored_bytes)), decoded)
            out[:] = decoded.reshape(-1, size)[wanted].reshape(-1)

    def _decode(self, chunk: bytes, out: Array) -> None:
        if not Header.of(chunk).needs_array:
            chunks.decompress(chunk, out)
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
