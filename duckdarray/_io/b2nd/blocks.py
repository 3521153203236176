"""Reading single blocks of our chunks, under the checksums that lie just before each chunk.

Those only spare fetching the whole chunk. If one is missing or wrong, the read is declined, and
the chunk's own checksum gives the verdict.
"""

import io
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray._base import BYTE, Array, DType
from duckdarray._codecs import HEADER_BYTES, BadChunk, Header
from duckdarray._io.b2nd import chunks, frame
from duckdarray._layout import Blocks
from duckdarray._memory import Size, ledger, scratch
from duckdarray._pool import run
from duckdarray._storage import Picks, new_key, runs_of

#: A chunk's offset, stored size and checksum.
Place: TypeAlias = tuple[int, int, int]
#: Gives a chunk's place in the file, or the element that it repeats, or None if it is elsewhere.
Locate: TypeAlias = Callable[[int], Place | bytes | None]


def lead_bytes(size: int, geometry: frame.Geometry, dtype: DType) -> int:
    """Return the length of the checksums before a chunk of `size` bytes."""
    count = math.prod(geometry.chunk) // math.prod(geometry.block)
    return 4 * count if count > 1 and size > HEADER_BYTES + dtype.itemsize else 0


def _edges(chunk: bytes, size: int, count: int) -> Array:
    """Return where each block starts, and the last ends. Only the chunk's head is needed."""
    header = Header.of(chunk)
    if header.is_copied:
        return HEADER_BYTES + np.arange(count + 1) * (header.nbytes // count)
    edges = np.full(count + 1, size)
    edges[:-1] = np.frombuffer(chunk, "<i4", count, HEADER_BYTES)
    return edges


def block_checksums(chunk: bytes, checksum: int, geometry: frame.Geometry, dtype: DType) -> bytes:
    """Return the bytes that go before a chunk whose checksum is given."""
    if not (count := lead_bytes(len(chunk), geometry, dtype) // 4):
        return b""
    edges = _edges(chunk, len(chunk), count)
    # Hundreds of small blocks hold the GIL meanwhile, so no step of Python is spent on each.
    stream = io.BytesIO(chunk)
    stream.seek(edges[0])
    found = np.fromiter(map(crc32, map(stream.read, np.diff(edges).tolist())), "<u4", count)
    # This ties them to the chunk's header and table, and those to the record.
    found ^= crc32(chunk[: HEADER_BYTES + 4 * count], checksum)
    return found.tobytes()


class _Head(NamedTuple):
    #: The chunk's header without its sizes. Blocks that share one are decoded together.
    kind: Header
    edges: memoryview
    checksums: memoryview


class BlockReader:
    def __init__(
        self, geometry: frame.Geometry, dtype: DType, read: Callable[[int, int], bytes]
    ) -> None:
        self._geometry, self._dtype, self._read, self._key = geometry, dtype, read, new_key()
        self._block_bytes = math.prod(geometry.block) * dtype.itemsize
        self._chunk_bytes = math.prod(geometry.chunk) * dtype.itemsize
        self._count = self._chunk_bytes // (self._block_bytes or 1)
        self._kinds: dict[Header, Header] = {}
        # Chunks that cut an inner axis are padded at each of its ends.
        shape = (2 * geometry.chunk[0], *geometry.shape[1:]) if geometry.shape else ()
        period = Blocks(shape, geometry.chunk).period() * dtype.itemsize or 1
        self._period, self._padding = period, -period % (self._chunk_bytes or 1)

    def _head(self, place: Place) -> _Head | None:
        offset, size, checksum = place
        lead = lead_bytes(size, self._geometry, self._dtype)
        if not 0 < lead <= offset or size < HEADER_BYTES + lead:
            return None
        data = self._read(offset - lead, 2 * lead + HEADER_BYTES)
        if len(head := data[lead:]) < HEADER_BYTES + lead:
            return None
        header, edges = Header.of(head), _edges(head, size, self._count)
        is_blocked = header.is_copied or header.block_bytes == self._block_bytes
        if header.kind or not is_blocked or edges[0] < 0 or edges[-1] != size:
            return None
        if (edges[1:] <= edges[:-1]).any():
            return None
        checksums = np.frombuffer(data, "<u4", self._count) ^ np.uint32(crc32(head, checksum))
        kind = header._replace(nbytes=0, stored_bytes=0)
        found = _Head(self._kinds.setdefault(kind, kind), (edges + offset).data, checksums.data)
        ledger.decoded.put((self._key, place), found, 3 * lead + 512)
        return found

    def _decoded(self, numbers: list[int], blocks: Iterable[int], locate: Locate) -> Array | None:
        """Return a row of bytes for each chunk's number and block."""
        heads: dict[int, Any] = {}
        key, known, read = self._key, ledger.decoded.peek, self._read
        for number in set(numbers):
            place = locate(number)
            head = known((key, place)) or self._head(place) if type(place) is tuple else place
            if head is None:
                return None
            heads[number] = head
        out = scratch.empty((len(numbers), self._block_bytes), BYTE)
        groups: dict[int, tuple[Header, list[int], list[bytes]]] = {}
        for row, (head, block) in enumerate(
            zip(map(heads.__getitem__, numbers), blocks, strict=True)
        ):
            if type(head) is bytes:
                out[row] = np.frombuffer(head * (self._block_bytes // len(head)), BYTE)
                continue
            kind, edges, checksums = head
            start = edges[block]
            if crc32(data := read(start, edges[block + 1] - start)) != checksums[block]:
                return None
            _, rows, stored = groups.get(id(kind)) or groups.setdefault(id(kind), (kind, [], []))
            rows.append(row)
            stored.append(data)
        for kind, rows, stored in groups.values():
            is_all = len(rows) == len(out)
            part = out if is_all else scratch.empty((len(rows), self._block_bytes), BYTE)
            try:
                _decode(kind, stored, part.reshape(-1))
            except BadChunk:
                return None
            if not is_all:
                out[rows] = part
        return out

    def read_range(self, start: int, stop: int, locate: Locate) -> Array | None:
        """Return a range of the array's bytes, if it is a small part of a chunk."""
        size, period, count = self._block_bytes, self._period, self._count
        if self._padding and start // period != (stop - 1) // period:
            return None
        first, skipped = divmod(start + start // period * self._padding, size)
        wanted = range(first, first - (-(skipped + stop - start) // size))
        if 4 * len(wanted) > count:
            return None
        found = self._decoded([n // count for n in wanted], [n % count for n in wanted], locate)
        return None if found is None else found.reshape(-1)[skipped : skipped + stop - start]

    def read_runs(self, where: Picks, out: Array, locate: Locate) -> bool:
        """Fill `out`, if the picks are runs that need few of the blocks among which they lie."""
        if self._count < 4 or (runs := runs_of(where, out)) is None:
            return False
        (offsets, size), (start, stop), block = runs, where.layout.span(), self._block_bytes
        if 2 * size > self._chunk_bytes or offsets.size * (size + block) > stop - start:
            return False
        if self._padding:
            periods = offsets // self._period
            if (periods != (offsets + (size - 1)) // self._period).any():
                return False
            offsets += periods * self._padding
        rows = out.reshape(-1).view(BYTE).reshape(-1, size)
        length, done = max(1, 4 * Size.TILE.nbytes // (size + block)), list[bool]()

        def task(index: int) -> bool:
            part = slice(index * length, index * length + length)
            return all(done) and self._fill(offsets[part], rows[part], locate)

        run(task, -(-offsets.size // length), done.append)
        return all(done)

    def _fill(self, offsets: Array, rows: Array, locate: Locate) -> bool:
        size, block = rows.shape[1], self._block_bytes
        first, skipped = np.divmod(offsets, block)
        counts = (skipped + (size + block - 1)) // block
        starts = counts.cumsum() - counts
        wanted = (first - starts).repeat(counts)
        numbers, blocks = np.divmod(wanted + np.arange(wanted.size), self._count)
        if (found := self._decoded(numbers.tolist(), blocks.tolist(), locate)) is None:
            return False
        places = starts * block + skipped
        if block % size == 0 and not (places % size).any():
            found.reshape(-1, size).take(places // size, 0, rows, "wrap")
        else:
            rows[...] = np.ndarray((found.size - size + 1, size), BYTE, found, 0, (1, 1))[places]
        return True


def _decode(kind: Header, blocks: list[bytes], out: Array) -> None:
    """Decode blocks from any chunks of one kind, as a chunk of their own."""
    if kind.is_copied:
        out[:] = np.frombuffer(b"".join(blocks), BYTE)
        return
    edges = np.cumsum([HEADER_BYTES + 4 * len(blocks), *map(len, blocks)])
    header = kind._replace(nbytes=out.size, stored_bytes=int(edges[-1])).pack()
    chunks.decompress(b"".join([header, edges[:-1].astype("<i4").tobytes(), *blocks]), out)
