"""Encoded bytes in temporary files.

A file is only ever appended to, has no name, and closes when the last handle to it goes, so it
cannot outlive the process. On Linux a handle that dies leaves a hole. A forked child may read what
was there at the fork, so the parent keeps those handles until it has ended, and it makes no holes.
"""

import atexit
import ctypes
import os
import tempfile
from array import array
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import accumulate, cycle
from types import MethodType
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from duckdarray._base import Living, new_lock, system
from duckdarray._memory.account import Account
from duckdarray._memory.lifetime import Descriptor
from duckdarray.errors import CorruptDataError

#: A file takes this much, or a sixteenth of all that is on disk, which keeps the files few.
_SEGMENT_BYTES = 64 << 20
#: One that can have holes takes far more, or else each lasting tile might hold a descriptor.
_HOLED_SEGMENT_BYTES = 1 << 40
_BLOCK = 4096
#: A read of a part checks whole pages of this size.
_PAGE = 8192

_on_disk = Account()
#: Only one thread at a time may write to a file, so payloads from this size on go to several.
_LONG, _turns = 1 << 18, cycle(range(4))


class _File(Descriptor):
    def __init__(self, directory: str | None) -> None:
        #: The descriptor in which holes are made, or -1. Every handle's finalizer shares it.
        self.holes = ctypes.c_int(-1)
        with tempfile.TemporaryFile(prefix="duckdarray-", dir=directory, buffering=0) as file:
            super().__init__(os.dup(file.fileno()))

    def __del__(self) -> None:  # type: ignore[override]
        self.holes.value = -1  # a collection may come to the handles later
        if hasattr(self, "number"):
            super().__del__()


class _Kind(NamedTuple):
    """Payloads of one kind share files."""

    directory: str | None
    group: Hashable
    #: For those that take whole blocks and leave holes, one of the files that fill in turn.
    turn: int | None


class _Segment:
    """It has no finalizer, during which another thread could still find it and write to it."""

    def __init__(self, kind: _Kind) -> None:
        self._file = _File(kind.directory)
        self.size, self.kind, self.is_open = 0, kind, True
        #: Frees a range, for as long as `has_holes`.
        self.make_hole = None if kind.turn is None else system.hole_maker(self._file.holes)
        if self.make_hole is not None:
            self._file.holes.value = self.number
            if self.make_hole(0, _BLOCK):
                self._file.holes.value = -1
        _segments.add(self)

    @property
    def number(self) -> int:
        return self._file.number

    @property
    def has_holes(self) -> bool:
        return self._file.holes.value >= 0

    @property
    def has_room(self) -> bool:
        plain = max(_SEGMENT_BYTES, _on_disk.used // 16)
        return self.is_open and self.size < (_HOLED_SEGMENT_BYTES if self.has_holes else plain)

    def retire(self) -> None:
        """Take no more, and make no more holes."""
        self._file.holes.value, self.is_open = -1, False


class Spilled:
    """A handle to bytes on disk. Like `Charge`, it has a finalizer that runs no Python."""

    __slots__ = (
        "__del__", "__weakref__", "_charge", "_checksum", "_offset", "_segment", "_size", "_sums",
    )  # fmt: skip

    def __init__(self, segment: _Segment, offset: int, payload: bytes) -> None:
        self._segment, self._offset, self._size = segment, offset, (size := len(payload))
        free = segment.make_hole
        self.__del__ = MethodType(MethodType(free, offset), size + -size % _BLOCK) if free else int
        self._checksum, self._charge = crc32(payload), _on_disk.charge(size)
        #: The checksum up to each page, once a part has been read.
        self._sums: Sequence[int] = ()
        system.write_at(segment.number, payload, offset)

    def __len__(self) -> int:
        return self._size

    def _checked(self, start: int, stop: int, before: int, after: int) -> bytes:
        data = system.read_at(self._segment.number, stop - start, self._offset + start)
        if crc32(data, before) != after:
            raise CorruptDataError("a tile in a spill file fails its checksum")
        return data

    def __bytes__(self) -> bytes:
        return self._checked(0, self._size, 0, self._checksum)

    def part(self, start: int, stop: int) -> bytes:
        """Return a range of the bytes. Only the first such call fetches them all."""
        size, first, last = self._size, start // _PAGE, -(-min(stop, self._size) // _PAGE)
        if not self._sums:
            whole = memoryview(bytes(self))
            pages = (whole[at : at + _PAGE] for at in range(0, size, _PAGE))
            self._sums = array("I", accumulate(pages, lambda x, page: crc32(page, x), initial=0))
        low, high = first * _PAGE, min(size, last * _PAGE)
        data = self._checked(low, high, self._sums[first], self._sums[last])
        return data[start - low : stop - low]


_segments, _handles = Living[_Segment](), Living[Spilled]()
#: For each child, a pipe that it holds open while it lives, and the handles that it may read.
_children: dict[int, list[Spilled]] = {}
_childs_end: list[int] = []
_lock = new_lock()


def _forget_ended_children() -> None:
    with _lock:
        for pipe in list(_children):
            with suppress(BlockingIOError):
                os.read(pipe, 1)
                del _children[pipe]
                os.close(pipe)


def _stop_holes() -> None:
    for segment in _segments:
        segment.retire()


def _before_fork() -> None:
    _lock.acquire()
    _forget_ended_children()
    if handles := list(_handles):
        try:
            ours, theirs = os.pipe()
        except OSError:
            _stop_holes()
        else:
            assert hasattr(os, "set_blocking")  # wherever there is fork
            os.set_blocking(ours, False)
            _children[ours] = handles
            _childs_end.append(theirs)


def _in_parent() -> None:
    while _childs_end:
        os.close(_childs_end.pop())
    _lock.release()


def _in_child() -> None:
    _stop_holes()
    _childs_end.clear()  # it stays open
    while _children:
        os.close(_children.popitem()[0])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
    atexit.register(_stop_holes)  # a child may outlive this process


def bytes_on_disk() -> int:
    _forget_ended_children()
    return _on_disk.used


def spill(payload: bytes, directory: str | None = None, group: Hashable = None) -> Spilled:
    """Write `payload` to a temporary file. A full disk raises OSError.

    Payloads of one `group` die together, so they share files, which is quicker than making holes.
    That is given up while many files are open.
    """
    if group is not None and len(list(_segments)) >= min(64, system.descriptor_limit() // 16):
        group = None
    size, in_blocks = len(payload), len(payload) >= _BLOCK and group is None
    turn = next(_turns) if size >= _LONG else 0
    kind = _Kind(directory, group, turn if in_blocks else None)
    _forget_ended_children()
    try:
        with _lock:
            usable = (x for x in _segments if x.kind == kind and x.has_room)
            segment = next(usable, None) or _Segment(kind)
            offset = segment.size
            segment.size += size + -size % (_BLOCK if in_blocks else 1)
        handle = Spilled(segment, offset, payload)
    except OSError as error:
        problem = f"{error.strerror}: tiles that do not fit in memory cannot go to disk"
        folder = directory or tempfile.gettempdir()
        raise OSError(error.errno, f"{problem} (TMPDIR chooses the folder)", folder) from None
    if segment.has_holes:
        with _lock:  # so that no fork comes between this and its first use
            _handles.add(handle)
    return handle
