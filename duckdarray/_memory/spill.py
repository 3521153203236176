"""Encoded bytes in temporary files.

A file is only ever appended to, has no name, and closes when the last handle to it goes. So it
cannot outlive the process, and a forked child can keep reading what it inherited.
"""

import os
import tempfile
import weakref

from zlib_ng.zlib_ng import crc32

from duckdarray._memory.lifetime import Descriptor
from duckdarray._memory.locks import after_fork, new_lock
from duckdarray.errors import CorruptDataError

_SEGMENT_BYTES = 256 << 20  # disk space comes back a segment at a time


class _Segment:
    def __init__(self, directory: str | None) -> None:
        with tempfile.TemporaryFile(prefix="duckdarray-", dir=directory, buffering=0) as file:
            self.descriptor = Descriptor(os.dup(file.fileno()))
        self.size = 0


class Spilled:
    """A handle to bytes on disk."""

    __slots__ = ("_checksum", "_offset", "_segment", "_size")

    def __init__(self, segment: _Segment, offset: int, payload: bytes) -> None:
        self._segment, self._offset = segment, offset
        self._size, self._checksum = len(payload), crc32(payload)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        payload = os.pread(self._segment.descriptor.number, self._size, self._offset)
        if crc32(payload) != self._checksum:
            raise CorruptDataError("a tile in a spill file fails its checksum")
        return payload


_open: "weakref.WeakValueDictionary[str | None, _Segment]" = weakref.WeakValueDictionary()
_lock = new_lock()
after_fork(_open.clear)


def spill(payload: bytes, directory: str | None = None) -> Spilled:
    """Write `payload` to a temporary file. A full disk raises OSError."""
    with _lock:
        segment = _open.get(directory)
        if segment is None or segment.size >= _SEGMENT_BYTES:
            segment = _open[directory] = _Segment(directory)
        offset = segment.size
        segment.size += len(payload)
    descriptor, written = segment.descriptor.number, 0
    while written < len(payload):
        written += os.pwrite(descriptor, memoryview(payload)[written:], offset + written)
    return Spilled(segment, offset, payload)
