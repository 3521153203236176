"""Replacing a file all at once."""

import errno
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, BinaryIO, cast

from duckdarray._base import system
from duckdarray._io.disk import Path, is_being_read

#: How a folder refuses a new name, or a file its replacement, though the file may be written.
_FIXED = (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EROFS)


def _os_error(code: int, name: str) -> OSError:
    return OSError(code, os.strerror(code), name)


def lock(descriptor: int, name: str, *, shared: bool = False) -> None:
    """Keep other writers out, until ``system.unlock`` or until the descriptor closes."""
    if not system.try_lock(descriptor, shared=shared):
        problem = "It is open for writing, in this process or another, and must be closed first"
        raise BlockingIOError(errno.EAGAIN, problem, name)


class Writeback:
    """Has the disk work on a file while it is being written, so that little is left to sync."""

    STEP = 2 << 20

    def __init__(self, file: BinaryIO) -> None:
        self._descriptor, self._start, self._waiting = file.fileno(), file.tell(), 0
        self._syncing: threading.Thread | None = None
        self._error: OSError | None = None

    def advance(self, nbytes: int) -> None:
        self._waiting += nbytes
        if self._waiting < self.STEP:
            return
        system.start_writing_back(self._descriptor, self._start, self._waiting)
        self._start, self._waiting = self._start + self._waiting, 0
        if self._syncing is None or not self._syncing.is_alive():
            thread = threading.Thread(target=self._sync, name="duckdarray-sync")
            with suppress(RuntimeError):  # no thread can start while Python exits
                thread.start()
                self._syncing = thread

    def _sync(self) -> None:
        try:
            system.sync(self._descriptor)
        except OSError as error:  # the system reports a failed write only once
            self._error = error

    def __enter__(self) -> "Writeback":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._syncing is not None:
            self._syncing.join()
        if self._error is not None and kind is None:
            raise self._error


def _create(temporary: str, mode: int) -> tuple[int, bool]:
    """Return a new file, and whether it is still without a name, so that a kill leaves nothing."""
    if (descriptor := system.create_nameless(os.path.dirname(temporary), mode)) is not None:
        return descriptor, True
    return system.open_descriptor(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), False


def _check_not_read(name: str) -> None:
    if is_being_read(os.stat(name)):
        raise PermissionError(
            f"{name!r} cannot be replaced in its folder, and writing it in place would ruin an "
            "open array that reads it: save elsewhere, or copy that array and delete it first"
        )


def _copy_over(name: str, source: IO[bytes]) -> None:
    """Write a file in place. It grows first, so that a full disk leaves the old contents."""
    size = os.path.getsize(name)
    try:
        with open(name, "ab") as file:
            source.seek(size)
            shutil.copyfileobj(source, file)
    except BaseException:
        os.truncate(name, size)
        raise
    with open(system.open_descriptor(name, os.O_WRONLY), "wb") as file:
        source.seek(0)
        shutil.copyfileobj(source, file)
        file.truncate()
        system.sync(file.fileno())


def _move(temporary: str, target: str) -> None:
    try:
        os.replace(temporary, target)
    except OSError as error:  # such as another user's file in /tmp, or one that is mounted
        if error.errno not in _FIXED or not os.path.isfile(target):
            raise
        _check_not_read(target)
        with open(temporary, "rb") as source:
            _copy_over(target, source)
        os.unlink(temporary)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a new file that takes the place of `path`, synced, if the block succeeds.

    As with a plain write, a link is followed and an existing file keeps its permissions. A pipe or
    a device has nothing to lose, and is written directly. A file that can be written but not
    replaced is overwritten once the new contents are complete.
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
    if old is not None:  # an array that writes to the file would go on, and all that would be lost
        with suppress(FileNotFoundError, PermissionError), open(name, "rb") as current:
            lock(current.fileno(), name, shared=True)
            system.unlock(current.fileno())
    target = os.path.realpath(name)
    directory, base = os.path.split(target)
    temporary = os.path.join(directory, f".{base[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        try:
            descriptor, nameless = _create(temporary, 0o666 if old is None else old.st_mode & 0o777)
        except OSError as error:
            if old is None or error.errno not in _FIXED:
                raise
            descriptor = None
        if descriptor is None:
            _check_not_read(name)
            with tempfile.TemporaryFile(prefix="duckdarray-") as aside:
                yield cast("BinaryIO", aside)
                _copy_over(name, aside)
            return
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if old is not None:
                system.inherit(descriptor, old)
            system.sync(descriptor)
            if nameless:
                system.give_name(descriptor, temporary)
        _move(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno:
            if error.filename is None or temporary in (error.filename, error.filename2):
                raise _os_error(error.errno, name) from error
        raise
    system.sync_directory(directory)
