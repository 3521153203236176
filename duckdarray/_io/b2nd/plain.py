"""Reading a ``.b2nd`` that blosc2 wrote, with any chunks and blocks."""

import itertools
from functools import partial

import numpy as np

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, Box, Shape
from duckdarray._codecs import HEADER_BYTES, BadChunk, Fetch, Header, check_built_in, select_blocks
from duckdarray._io import limits
from duckdarray._io.b2nd import chunks, frame
from duckdarray._io.b2nd.reader import B2nd
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Layout, box_shape, meet, within
from duckdarray._memory import scratch
from duckdarray._storage import Boxed


class Plain(B2nd, Boxed):
    """A file that blosc2 wrote. A read decodes only the blocks that it touches."""

    def __init__(self, source: frame.Frame, index: bytes, directory: OpenFile | None) -> None:
        super().__init__(source, index, None)
        if source.is_directory != (directory is not None):
            raise self.file.corrupt("its header mistakes where its chunks are")
        with self._naming("the header"):
            codec = self.settings.codec
            check_built_in(codec if codec > 5 else 0, self.settings.filters)
        self._directory = directory
        shape, chunk, block, _ = self.geometry
        self._plan(limits.flat_tiles(shape, self.dtype), tuple(map(min, block, chunk)))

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
