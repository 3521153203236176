"""Mapped memory that is handed out in blocks, and takes a block back when nothing refers to it.

Each block is an ndarray over a memoryview of its own. Every view and export of the block keeps
that memoryview alive, so its death is proof that the block is free.
"""

import bisect
import mmap
import tempfile
import weakref
from collections import deque
from collections.abc import Callable
from typing import IO

import numpy as np

from duckdarray._base import Array, system

_ALIGNMENT = 64
_SMALLEST_SEGMENT = 1 << 16


def map_ram(size: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"cannot map {size:,} bytes for a workspace: {error}") from None
    system.prefer_huge_pages(memory)
    return memory


def map_file(file: IO[bytes], size: int) -> mmap.mmap:
    """Map `size` bytes of an empty file. A full disk raises now, and not as a signal later."""
    system.reserve(file.fileno(), size)
    return mmap.mmap(file.fileno(), size)


def map_temporary_file(size: int, directory: str | None) -> mmap.mmap:
    with tempfile.TemporaryFile(prefix="duckdarray-", dir=directory) as file:
        return map_file(file, size)


class _Segment:
    def __init__(self, memory: mmap.mmap) -> None:
        self.memory = memory
        #: The free ranges, in order, with no two touching.
        self.holes = [(0, len(memory))]
        #: Bytes before this one have been handed out at some time.
        self.frontier = 0

    def take(self, size: int) -> int | None:
        for index, (start, stop) in enumerate(self.holes):
            if stop - start >= size:
                self.holes[index : index + 1] = (
                    [(start + size, stop)] if stop - start > size else []
                )
                return start
        return None

    def give_back(self, start: int, stop: int) -> None:
        first = last = bisect.bisect(self.holes, (start, stop))
        if first and self.holes[first - 1][1] == start:
            first -= 1
            start = self.holes[first][0]
        if last < len(self.holes) and self.holes[last][0] == stop:
            stop = self.holes[last][1]
            last += 1
        self.holes[first:last] = [(start, stop)]

    def trim(self) -> None:
        for start, stop in self.holes:
            start, stop = start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE
            if start < stop:
                system.drop_pages(self.memory, start, stop - start)


class Arena:
    """A main segment, and extra ones for what does not fit. The caller serialises its calls.

    A segment that the arena lets go of lives on for as long as one of its blocks does.
    """

    def __init__(self, map_extra: Callable[[int], mmap.mmap]) -> None:
        self._map_extra = map_extra
        self._main: _Segment | None = None
        self._extras: list[_Segment] = []
        self._retired: weakref.WeakSet[_Segment] = weakref.WeakSet()
        self._live: dict[int, tuple[object, tuple[_Segment, int, int, int]]] = {}
        self._dead: deque[object] = deque()
        self._used = 0
        self._freed = 0
        #: The bytes ever mapped.
        self.mapped = 0

    @property
    def used(self) -> int:
        """The bytes in live blocks."""
        self._collect()
        return self._used

    def _collect(self) -> None:
        """Take back the blocks that have died. Their finalizers can run anywhere, so only queue."""
        if not self._dead:
            return
        while self._dead:
            segment, start, stop, nbytes = self._live.pop(id(self._dead.popleft()))[1]
            segment.give_back(start, stop)
            self._used -= nbytes
            self._freed += stop - start

    def _segments(self) -> list[_Segment]:
        return [self._main, *self._extras] if self._main else self._extras

    @property
    def idle(self) -> int:
        """An upper bound on the bytes of free blocks that still occupy RAM."""
        span = sum(segment.frontier for segment in (*self._segments(), *self._retired))
        return min(self._freed, max(0, span - self._used))

    @property
    def size(self) -> int:
        """The bytes in the main segment."""
        return len(self._main.memory) if self._main else 0

    @property
    def capacity(self) -> int:
        return sum(len(segment.memory) for segment in self._segments())

    @property
    def overflowed(self) -> bool:
        return bool(self._extras)

    def allocate(self, nbytes: int) -> tuple[Array, bool]:
        """Return a block, and whether its memory has been used before."""
        size = nbytes + -nbytes % _ALIGNMENT
        self._collect()
        for segment in self._segments():
            if (start := segment.take(size)) is not None:
                break
        else:
            # Free segments have proved too small, and would pile up if shapes kept growing.
            self._extras = [x for x in self._extras if x.holes != [(0, len(x.memory))]]
            # Small blocks share a segment, since a process can have only so many mappings.
            shared = max(_SMALLEST_SEGMENT, self._used // 8) if size < 1 << 20 else 0
            segment, start = _Segment(self._map_extra(max(size, shared))), 0
            segment.take(size)
            self._extras.append(segment)
            self.mapped += len(segment.memory)
        block = np.frombuffer(memoryview(segment.memory)[start : start + nbytes], np.uint8)
        record = segment, start, start + size, nbytes
        watcher = weakref.ref(block.base, self._dead.append)
        self._live[id(watcher)] = watcher, record
        self._used += nbytes
        reused = start < segment.frontier
        segment.frontier = max(segment.frontier, start + size)
        return block, reused

    def drop_extras(self) -> None:
        self._retire(self._extras)
        self._extras = []

    def replace(self, memory: mmap.mmap | None) -> None:
        """Let go of every segment, and make `memory` the main one."""
        self.drop_extras()
        self._retire([self._main] if self._main else [])
        self._main = None if memory is None else _Segment(memory)
        self.mapped += self.size

    def _retire(self, segments: list[_Segment]) -> None:
        self._collect()
        for segment in segments:
            segment.trim()
            self._retired.add(segment)

    def trim(self) -> None:
        """Give the pages of free blocks back to the system."""
        self._collect()
        for segment in (*self._segments(), *self._retired):
            segment.trim()
        self._freed = 0
