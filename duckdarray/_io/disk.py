"""Reading a file that must not change."""

import os
import stat
import weakref
from typing import TypeAlias

from duckdarray._base import Array, new_lock
from duckdarray._memory import Descriptor
from duckdarray.errors import CorruptDataError

Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class _Reading:
    """Shared by everything that has one file open."""


_readings: "weakref.WeakValueDictionary[tuple[int, int], _Reading]" = weakref.WeakValueDictionary()
_lock = new_lock()


def is_being_read(status: os.stat_result) -> bool:
    """Tell whether an array reads this file, under any of its names."""
    return (status.st_dev, status.st_ino) in _readings


class OpenFile:
    """A descriptor, which keeps the contents that were opened whatever happens to the path."""

    def __init__(self, path: Path, within: "OpenFile | None" = None) -> None:
        """Open a file or a directory. `within` is a directory that `path` may not lead out of."""
        name = os.fsdecode(path)
        self.name: str = os.path.join(within.name, name) if within else name
        flags = os.O_RDONLY | os.O_NONBLOCK  # opening a pipe would otherwise wait for a writer
        if within is None:
            number = os.open(name, flags)
        else:
            number = os.open(name, flags | os.O_NOFOLLOW, dir_fd=within._descriptor.number)
        self._descriptor: Descriptor = Descriptor(number)
        status = os.fstat(number)
        self.is_directory = stat.S_ISDIR(status.st_mode)
        if not self.is_directory and not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{self.name!r} is a pipe or a device; arrays are read from files")
        self.size, self._modified = status.st_size, status.st_mtime_ns
        with _lock:
            self._reading = _readings.setdefault((status.st_dev, status.st_ino), _Reading())

    def corrupt(self, problem: str) -> CorruptDataError:
        """Return the error for damage, unless the cause is that the file has changed."""
        self.check()
        return CorruptDataError(f"{self.name!r} is damaged: {problem}")

    def check(self) -> None:
        status = os.fstat(self._descriptor.number)
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise CorruptDataError(f"{self.name!r} was changed in place after it was opened")

    def require(self, offset: int, size: int, what: str) -> None:
        """Refuse a range that the file does not have."""
        if offset < 0 or size < 0:
            raise self.corrupt(f"{what} has a negative place or size")
        if offset + size > self.size:
            raise CorruptDataError(
                f"{self.name!r} is truncated or damaged: {what} needs {offset + size:,} bytes, "
                f"and the file has {self.size:,}"
            )

    def read_unchecked(self, offset: int, size: int) -> bytes:
        """For bytes that have a checksum of their own."""
        return os.pread(self._descriptor.number, size, offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        data = self.read_unchecked(offset, size)
        self.check()
        if len(data) != size:
            raise self.corrupt(f"{what} cannot be read in full")
        return data

    def read_into(self, offset: int, out: Array, what: str) -> None:
        count = os.preadv(self._descriptor.number, [out.data], offset)
        self.check()
        if count != out.nbytes:
            raise self.corrupt(f"{what} cannot be read in full")
