"""Replacing a file all at once."""

import errno
import os
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from duckdarray._io.disk import Path, is_being_read

if sys.platform != "win32":  # now, since a process may give up the right to read its modules
    import fcntl

#: On Linux, the way to give a name to a file that has none.
_DESCRIPTORS = "/proc/self/fd"
#: How a folder refuses a new name, or a file its replacement, though the file may be written.
_FIXED = (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EROFS)
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def _os_error(code: int, name: str) -> OSError:
    return OSError(code, os.strerror(code), name)


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def lock(descriptor: int, name: str, *, shared: bool = False) -> None:
    """Keep other writers out, until `unlock` or until the descriptor closes."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        problem = "It is open for writing, in this process or another, and must be closed first"
        raise BlockingIOError(errno.EAGAIN, problem, name) from None
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.ENOLCK):
            raise


def unlock(descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)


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
        if sys.platform == "linux":
            # Pages that are not on disk yet are sent there, and stay in the cache.
            os.posix_fadvise(self._descriptor, self._start, self._waiting, os.POSIX_FADV_DONTNEED)
        self._start, self._waiting = self._start + self._waiting, 0
        if self._syncing is None or not self._syncing.is_alive():
            thread = threading.Thread(target=self._sync, name="duckdarray-sync")
            with suppress(RuntimeError):  # no thread can start while Python exits
                thread.start()
                self._syncing = thread

    def _sync(self) -> None:
        try:
            sync(self._descriptor)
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
    if sys.platform == "linux" and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):  # NFS, among others, has no such files
            return os.open(os.path.dirname(temporary), os.O_TMPFILE | os.O_WRONLY, mode), True
    return os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), False


def _inherit(descriptor: int, old: os.stat_result) -> None:
    """Only root may give a file away, and some systems have no owners or permissions."""
    with suppress(AttributeError, OSError):
        os.fchown(descriptor, old.st_uid, old.st_gid)
    with suppress(AttributeError, OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _check_not_read(name: str) -> None:
    if is_being_read(os.stat(name)):
        raise PermissionError(
            f"{name!r} cannot be replaced in its folder, and writing it in place would ruin an "
            "open array that reads it: save elsewhere, or copy that array and delete it first"
        )


def _copy_over(name: str, source: BinaryIO) -> None:
    """Write a file in place. It grows first, so that a full disk leaves the old contents."""
    size = os.path.getsize(name)
    try:
        with open(name, "ab") as file:
            source.seek(size)
            shutil.copyfileobj(source, file)
    except BaseException:
        os.truncate(name, size)
        raise
    with open(os.open(name, os.O_WRONLY), "wb") as file:
        source.seek(0)
        shutil.copyfileobj(source, file)
        file.truncate()
        sync(file.fileno())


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
            unlock(current.fileno())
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
                yield aside
                _copy_over(name, aside)
            return
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if old is not None:
                _inherit(descriptor, old)
            sync(descriptor)
            if nameless:
                # With a descriptor, which an absolute path ignores, Python follows the link.
                os.link(f"{_DESCRIPTORS}/{descriptor}", temporary, src_dir_fd=descriptor)
        _move(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno:
            if error.filename is None or temporary in (error.filename, error.filename2):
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
