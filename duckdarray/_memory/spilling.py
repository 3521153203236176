"""Encoded bytes in temporary files.

A file is only ever appended to, has no name, and closes when the last handle to it goes, so it
cannot outlive the process. On Linux a handle that dies leaves a hole, unless the process has forked
since the file was made: the other process may still be reading there.
"""

import os
import tempfile
import weakref

from zlib_ng.zlib_ng import crc32

from duckdarray._base import new_lock, system
from duckdarray._memory.account import Account
from duckdarray._memory.lifetime import Descriptor
from duckdarray.errors import CorruptDataError

#: A file takes this much, or a sixteenth of all that is on disk, which keeps the files few.
_SEGMENT_BYTES = 64 << 20
#: One that can have holes takes far more, or else each lasting tile might hold a descriptor.
_HOLED_SEGMENT_BYTES = 1 << 40
_BLOCK = 4096

on_disk = Account()


class _Segment:
    def __init__(self, directory: str | None, in_blocks: bool) -> None:
        with tempfile.TemporaryFile(prefix="duckdarray-", dir=directory, buffering=0) as file:
            self.descriptor = Descriptor(os.dup(file.fileno()))
        self.size, self.punch = 0, system.hole_puncher() if in_blocks else None
        if self.punch is not None and self.punch(self.descriptor.number, 0, _BLOCK):
            self.punch = None  # the file system has no holes
        _segments.add(self)

    @property
    def is_full(self) -> bool:
        most = _HOLED_SEGMENT_BYTES if self.punch else max(_SEGMENT_BYTES, on_disk.used // 16)
        return self.size >= most


class Spilled:
    """A handle to bytes on disk."""

    __slots__ = ("_charge", "_checksum", "_offset", "_segment", "_size")

    def __init__(self, segment: _Segment, offset: int, payload: bytes) -> None:
        self._segment, self._offset, self._size = segment, offset, len(payload)
        self._checksum, self._charge = crc32(payload), on_disk.charge(len(payload))
        system.write_at(segment.descriptor.number, payload, offset)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        payload = system.read_at(self._segment.descriptor.number, self._size, self._offset)
        if crc32(payload) != self._checksum:
            raise CorruptDataError("a tile in a spill file fails its checksum")
        return payload

    def __del__(self, block: int = _BLOCK) -> None:
        segment, size = self._segment, self._size
        if segment.punch is not None:
            segment.punch(segment.descriptor.number, self._offset, size + -size % block)


_segments: "weakref.WeakSet[_Segment]" = weakref.WeakSet()
_open: "weakref.WeakValueDictionary[object, _Segment]" = weakref.WeakValueDictionary()
_lock = new_lock()


def _share_all() -> None:
    with _lock:
        for segment in _segments:
            segment.punch = None
        _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all, after_in_child=_share_all)


def spill(payload: bytes, directory: str | None = None) -> Spilled:
    """Write `payload` to a temporary file. A full disk raises OSError."""
    size, unit = len(payload), _BLOCK if len(payload) >= _BLOCK else 1
    try:
        with _lock:
            segment = _open.get((directory, unit))
            if segment is None or segment.is_full:
                segment = _open[directory, unit] = _Segment(directory, in_blocks=unit > 1)
            offset = segment.size
            segment.size += size + -size % unit
        return Spilled(segment, offset, payload)
    except OSError as error:
        problem = f"{error.strerror}: tiles that do not fit in memory cannot go to disk"
        folder = directory or tempfile.gettempdir()
        raise OSError(error.errno, f"{problem} (TMPDIR chooses the folder)", folder) from None
