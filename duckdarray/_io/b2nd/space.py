"""The room in a ``.b2nd`` that is open for writing, and the switch from one flush to the next.

New bytes only ever go where nothing is in use. A flush syncs them, and then points the header at
them. A range is in use for as long as its `Extent` lives: the last flush holds its own, and so
does every snapshot.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray._io.b2nd.blocks import Place, block_checksums, lead_bytes
from duckdarray._io.b2nd.encoding import Outline
from duckdarray._io.writable import WritableFile
from duckdarray._memory import Allocator, Payload
from duckdarray.errors import CorruptDataError

_ENDLESS = 1 << 62


class Extent:
    """A chunk in the file with the checksums before it, or else the index and the trailer."""

    __slots__ = ("__weakref__", "checksum", "lead", "offset", "size", "space")

    def __init__(self, space: "Space", place: Place, lead: int) -> None:
        self.space, self.lead = space, lead
        self.offset, self.size, self.checksum = place
        space.file.readers.add(self)

    @property
    def place(self) -> Place:
        return self.offset, self.size, self.checksum

    @property
    def start(self) -> int:
        return self.offset - self.lead

    @property
    def stop(self) -> int:
        return self.offset + self.size

    def __len__(self) -> int:
        return self.size

    def __bytes__(self) -> bytes:
        file, offset = self.space.file, -1
        while offset != self.offset:  # closing may move it meanwhile
            if crc32(chunk := file.read(offset := self.offset, self.size)) == self.checksum:
                return chunk
        file.check()
        raise CorruptDataError(
            f"{file.name!r} is damaged, or another program has changed it: the chunk at byte "
            f"{offset:,} fails its checksum"
        )

    def __del__(self) -> None:
        self.space.freed += self.size


class Space(Allocator):
    """As an allocator, it keeps tiles in the file. They must be chunks like those of `outline`."""

    def __init__(self, file: WritableFile, start: int, outline: Outline) -> None:
        self.file, self.start, self.outline = file, start, outline
        #: Roughly the bytes that have come free since the gaps were listed.
        self.freed = 0
        #: No new chunk goes before this offset.
        self.floor = start

    def extent(self, place: Place) -> Extent:
        return Extent(self, place, lead_bytes(place[1], self.outline.geometry, self.outline.dtype))

    def survey(self) -> int:
        """List the gaps afresh, and return the end of all that is in use."""
        with self.file.lock:
            self.freed = 0
            used = np.array(
                sorted([(0, self.start), *[(x.start, x.stop) for x in self.file.readers]])
            )
            starts, stops = np.maximum.accumulate(used[:, 1]), np.append(used[1:, 0], _ENDLESS)
            self._starts, self._stops = starts[starts < stops], stops[starts < stops]
            return int(starts[-1])

    def claim(self, size: int, lead: int, checksum: int, floor: int) -> Extent:
        """Take the first range that is free and long enough."""
        with self.file.lock:
            starts = np.maximum(self._starts, floor)
            first = int((self._stops - starts >= lead + size).argmax())
            if first == len(starts) - 1 and self.freed > max(size, starts[first] // 16):
                self.survey()
                return self.claim(size, lead, checksum, floor)
            self._starts[first] = (offset := int(starts[first]) + lead) + size
            return Extent(self, (offset, size, checksum), lead)

    def store(self, chunk: bytes, floor: int = 0, ceiling: int = _ENDLESS) -> Extent:
        """Write a chunk, unless the place that it gets is past `ceiling`."""
        checksum = crc32(chunk)
        lead = block_checksums(chunk, checksum, self.outline.geometry, self.outline.dtype)
        extent = self.claim(len(chunk), len(lead), checksum, max(floor, self.floor))
        if extent.offset < ceiling:
            self.file.write(extent.start, lead + chunk)
        return extent

    def keep(self, payload: bytes, *, overdraw: bool = False) -> tuple[Payload, None]:
        if overdraw and not self.file.is_ours:
            return payload, None
        try:
            return self.store(payload), None
        except OSError:
            if overdraw:  # it waits in memory for the next flush
                return payload, None
            raise


def end_of(extents: Iterable[Extent | None], least: int) -> int:
    return max([extent.stop for extent in extents if extent is not None], default=least)


class Flushed:
    """What the header on disk leads to."""

    def __init__(
        self, space: Space, header: bytes, chunks: list[Extent | None], ending: Extent
    ) -> None:
        self.space, self.outline = space, space.outline
        self._header, self.chunks, self._ending = header, chunks, ending
        #: Ranges that the disk may still lead to, after a failure or a move.
        self._held: list[object] = []
        #: After a failed sync the system may have dropped the writes, and will not say so again.
        self._is_doubtful = False
        self.has_switched = False
        space.survey()

    def holds(self, outline: Outline, chunks: list[Extent | None]) -> bool:
        """Attrs are compared as text, in which NaN equals itself, and 1 differs from True."""
        old, new = ((x.geometry, repr(x.notes.attrs)) for x in (self.outline, outline))
        return chunks == self.chunks and old == new and not self._is_doubtful

    def switch(self, outline: Outline, chunks: list[Extent | None], floor: int = 0) -> None:
        """Make `chunks` the file's contents, all at once."""
        space, file = self.space, self.space.file
        if self._is_doubtful:
            for extent in set(chunks) - set(self.chunks):
                if extent is not None:
                    file.write(extent.start, file.read(extent.start, extent.lead) + bytes(extent))
        places = [(x.offset - space.start, *x.place[1:]) if x else (0, 0, 0) for x in chunks]
        size = len(outline.ending(places, 0))
        ending = space.claim(size, 0, 0, max(floor, end_of(chunks, space.start)))
        header = outline.header(ending.offset - space.start, size)
        file.write(ending.offset, outline.ending(places, ending.offset - space.start))
        self._is_doubtful = True
        file.sync()
        self._held.append((chunks, ending))
        try:
            file.write(0, header)
            file.sync()
        except BaseException:
            with suppress(OSError):
                file.write(0, self._header)
            raise
        self.outline, self._header, self.chunks, self._ending = outline, header, chunks, ending
        self._held, self._is_doubtful, self.has_switched = [], False, True

    def tidy(self) -> None:
        """Give back the room at the end. blosc2 wants an empty array's trailer at the start."""
        if not self.chunks:
            self._lower_ending()
        with self.space.file.lock:
            self.space.file.trim(self.space.survey())

    def _lower_ending(self) -> None:
        for _ in range(2):  # the first may only get it out of its own way
            if self._ending.offset > end_of(self.chunks, self.space.start):
                self.space.survey()
                self.switch(self.outline, self.chunks)

    def _move(self, extents: list[Extent], floor: int = 0) -> None:
        """Move chunks past `floor`; or else towards the start, until one finds no room there."""
        self.space.survey()
        for extent in extents:
            ceiling = _ENDLESS if floor else extent.offset
            twin = self.space.store(bytes(extent), floor, ceiling)
            if twin.offset >= ceiling:
                break
            self._held.append(twin)  # it stands for the old range from now on
            extent.offset, twin.offset = twin.offset, extent.offset
        twin = None  # type: ignore[assignment]
        if self._held:
            self.space.survey()
            self.switch(self.outline, self.chunks)

    def compact(self) -> None:
        """Close the gaps, if they are a fair share of the file. Each step is a flush."""
        start, chunks = self.space.start, [extent for extent in self.chunks if extent is not None]
        used = sum(extent.lead + extent.size for extent in chunks)

        def is_loose(share: int) -> bool:
            chunks.sort(key=lambda extent: extent.offset)
            return end_of(chunks, start) - start > used + used // share

        if is_loose(16):
            self._move(chunks[::-1])
        if is_loose(5):  # the gaps are too short for the chunks, which must first make way
            packed = np.cumsum([start] + [extent.lead + extent.size for extent in chunks])
            first = next(n for n, x in enumerate(chunks) if x.start > packed[n] + used // 32)
            self._move(chunks[first:], self.space.survey())
            self._move(chunks[first:])
        if self._ending.offset > end_of(chunks, start) + used // 32:
            self._lower_ending()
        self.tidy()
