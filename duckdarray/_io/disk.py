"""Reading a file that must not change, and replacing one all at once."""

import errno
import os
import stat
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeAlias

from duckdarray._typing import Array
from duckdarray.errors import CorruptDataError

Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _os_error(code: int, name: str) -> OSError:
    return OSError(code, os.strerror(code), name)


class OpenFile:
    """A descriptor, which keeps the contents that were opened whatever happens to the path."""

    def __init__(self, path: Path, within: "OpenFile | None" = None) -> None:
        """Open a file or a directory. `within` is a directory that `path` may not lead out of."""
        name = os.fsdecode(path)
        self.name: str = os.path.join(within.name, name) if within else name
        flags = os.O_RDONLY | os.O_NONBLOCK  # opening a pipe would otherwise wait for a writer
        if within is None:
            self._descriptor: int = os.open(name, flags)
        else:
            self._descriptor = os.open(name, flags | os.O_NOFOLLOW, dir_fd=within._descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        self.is_directory = stat.S_ISDIR(status.st_mode)
        if not self.is_directory and not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{self.name!r} is a pipe or a device; arrays are read from files")
        self.size, self._modified = status.st_size, status.st_mtime_ns

    def corrupt(self, problem: str) -> CorruptDataError:
        """Return the error for damage, unless the cause is that the file has changed."""
        self.check()
        return CorruptDataError(f"{self.name!r} is damaged: {problem}")

    def check(self) -> None:
        status = os.fstat(self._descriptor)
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
        return os.pread(self._descriptor, size, offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        data = self.read_unchecked(offset, size)
        self.check()
        if len(data) != size:
            raise self.corrupt(f"{what} cannot be read in full")
        return data

    def read_into(self, offset: int, out: Array, what: str) -> None:
        count = os.preadv(self._descriptor, [out.data], offset)
        self.check()
        if count != out.nbytes:
            raise self.corrupt(f"{what} cannot be read in full")


class Writeback:
    """Has the disk start on a file while it is being written, so that the sync has little to do."""

    _STEP = 2 << 20

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start, self._waiting = file, file.tell(), 0

    def advance(self, nbytes: int) -> None:
        self._waiting += nbytes
        if self._waiting >= self._STEP and sys.platform == "linux":
            # Pages that are not on disk yet are sent there, and stay in the cache.
            os.posix_fadvise(
                self._file.fileno(), self._start, self._waiting, os.POSIX_FADV_DONTNEED
            )
            self._start, self._waiting = self._start + self._waiting, 0


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a new file that takes the place of `path`, synced, if the block succeeds.

    As with a plain write, a link is followed and an existing file keeps its permissions. A pipe or
    a device has nothing to lose, and is written directly.
    """
    name = os.fsdecode(path)
    if name.endswith(os.sep) or os.path.isdir(name):
        raise _os_error(errno.EISDIR, name)
    try:
        old = os.stat(name)
    except FileNotFoundError:
        if not name:
            raise
        old = None
    if old is not None and not stat.S_ISREG(old.st_mode):
        with open(name, "wb") as device:
            yield device
        return
    if old is not None and not os.access(name, os.W_OK):
        raise _os_error(errno.EACCES, name)
    target = os.path.realpath(name)
    directory, base = os.path.split(target)
    temporary = os.path.join(directory, f".{base[:40]}.{os.urandom(6).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda at, flags: os.open(at, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                with suppress(PermissionError):  # only root may give a file away
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                with suppress(PermissionError):  # some file systems have no permissions
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise _os_error(error.errno, name) from error
        raise
    _sync_directory(directory)


def _sync_directory(directory: str) -> None:
    with suppress(OSError):  # the file is in place, and some file systems cannot do this
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
