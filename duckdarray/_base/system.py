"""The calls that differ between Linux, macOS and Windows.

Each asks whether the call exists, and not which system this is, so that one system can test the
others' routes by taking calls away.
"""

import ctypes
import errno
import functools
import importlib
import mmap
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from duckdarray._base.locks import new_lock

#: On Linux, the way to give a name to a file that has none.
_DESCRIPTORS = "/proc/self/fd"
_UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.ENOTTY)
#: Windows bars others from a locked byte, so the lock is on one far past the end.
_LOCKED_BYTE = 1 << 43
_PUNCH_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
_NO_WAIT: int = getattr(os, "O_NONBLOCK", 0)
_seeking = new_lock()


def _module(name: str) -> Any:
    with suppress(ImportError):
        return sys.modules.get(name) or importlib.import_module(name)


_module("fcntl")  # now, since a process may later give up the right to read its modules


@functools.cache
def _libc(name: str, *arguments: Any) -> Callable[..., int] | None:
    call = getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None
    if call is not None:
        call.argtypes = arguments
    return call


# Opening files


def open_descriptor(path: str, flags: int, mode: int = 0o666) -> int:
    """Like ``os.open``, which on Windows would translate line ends."""
    return os.open(path, flags | getattr(os, "O_BINARY", 0), mode)


def open_existing(path: str, flags: int = os.O_RDONLY) -> int:
    """Open a file, and do not wait for the other end if it turns out to be a pipe."""
    return open_descriptor(path, flags | _NO_WAIT)


def is_known_by_path(path: str) -> bool:
    """Tell whether this is a folder on Windows, which cannot have a descriptor."""
    return not os.supports_dir_fd and os.path.isdir(path)


def open_within(name: str, folder: str, descriptor: int) -> int:
    """Open a file in a folder, to read. A link is refused, since it could lead out of there."""
    if os.supports_dir_fd and hasattr(os, "O_NOFOLLOW"):
        return os.open(name, os.O_RDONLY | _NO_WAIT | os.O_NOFOLLOW, dir_fd=descriptor)
    if os.path.islink(path := os.path.join(folder, name)):
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
    return open_existing(path)


def descriptor_limit() -> int:
    """Return how many descriptors this process may have."""
    if (resource := _module("resource")) is None:
        return 8192  # the table of Windows's C library
    allowed: int = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return allowed if allowed > 0 else sys.maxsize


def create_nameless(directory: str, mode: int) -> int | None:
    """Return a new file that a kill leaves no trace of until `give_name`, if there are such."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):  # NFS, among others, has none
            return os.open(directory, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def give_name(descriptor: int, path: str) -> None:
    # With a descriptor, which an absolute path ignores, Python follows the link.
    os.link(f"{_DESCRIPTORS}/{descriptor}", path, src_dir_fd=descriptor)


def inherit(descriptor: int, old: os.stat_result) -> None:
    """Give a file another's owner and permissions, as far as the system and our rights allow."""
    if hasattr(os, "fchown"):
        with suppress(OSError):
            os.fchown(descriptor, old.st_uid, old.st_gid)
    if hasattr(os, "fchmod"):
        with suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock a file until `unlock` or its closing, if its file system can. False: another has it."""
    try:
        with _unless_unsupported():
            if (fcntl := _module("fcntl")) is not None:
                fcntl.flock(
                    descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
                )
            elif (msvcrt := _module("msvcrt")) is not None:
                with _at(descriptor, _LOCKED_BYTE):
                    msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except (BlockingIOError, PermissionError):
        return False
    return True


def unlock(descriptor: int) -> None:
    with suppress(OSError):
        if (fcntl := _module("fcntl")) is not None:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        elif (msvcrt := _module("msvcrt")) is not None:
            with _at(descriptor, _LOCKED_BYTE):
                msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)


# Reading and writing at a position, from any thread


@contextmanager
def _at(descriptor: int, offset: int) -> Iterator[None]:
    with _seeking:
        before = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, offset, os.SEEK_SET)
        try:
            yield
        finally:
            os.lseek(descriptor, before, os.SEEK_SET)


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Return up to `size` bytes."""
    if hasattr(os, "pread"):
        data: bytes = os.pread(descriptor, size, offset)
        return data
    with _at(descriptor, offset):
        return os.read(descriptor, size)


def read_into(descriptor: int, out: memoryview, offset: int) -> int:
    """Fill as much of `out` as one read gives, and return that many bytes."""
    if hasattr(os, "preadv"):
        count: int = os.preadv(descriptor, [out], offset)
        return count
    with _at(descriptor, offset), open(descriptor, "rb", buffering=0, closefd=False) as file:
        return file.readinto(out)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """Write all of `data`, whose items are bytes."""
    left = memoryview(data)
    while left:
        if hasattr(os, "pwrite"):
            count = os.pwrite(descriptor, left, offset)
        else:
            with _at(descriptor, offset):
                count = os.write(descriptor, left)
        left, offset = left[count:], offset + count


# The disk


def sync(descriptor: int) -> None:
    """Wait until a file is on the disk, where its file system can tell."""
    if hasattr(
        fcntl := _module("fcntl"), "F_FULLFSYNC"
    ):  # macOS's fsync stops at the drive's cache
        with _unless_unsupported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    with _unless_unsupported():
        os.fsync(descriptor)


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_directory(directory: str) -> None:
    """Put a new name on the disk. Windows and some file systems cannot be asked to."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_writing_back(descriptor: int, offset: int, size: int) -> None:
    """Send pages that are not on disk yet on their way. They stay in the cache."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, size, vars(os)["POSIX_FADV_DONTNEED"])


def reserve(descriptor: int, size: int) -> None:
    """Grow an empty file. Where the system can, a full disk raises now and not at a later write."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    else:
        os.ftruncate(descriptor, size)


def hole_maker(descriptor: ctypes.c_int) -> Callable[[int, int], int] | None:
    """Return a call that frees (offset, size) on disk, with no Python. It gives 0 if it could."""
    call = _libc("fallocate", ctypes.c_int, ctypes.c_int, ctypes.c_long, ctypes.c_long)
    return call and functools.partial(call, descriptor, _PUNCH_HOLE)


# Memory


def drop_pages(memory: mmap.mmap, start: int, size: int) -> None:
    """Let the system take back whole pages of a map, where it can be asked to."""
    if hasattr(memory, "madvise") and hasattr(mmap, "MADV_DONTNEED"):
        memory.madvise(mmap.MADV_DONTNEED, start, size)


def prefer_huge_pages(memory: mmap.mmap) -> None:
    if hasattr(memory, "madvise") and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)


def trim_heap() -> None:
    """Give the gaps in glibc's heap back to the system."""
    if (trim := _libc("malloc_trim", ctypes.c_size_t)) is not None:
        trim(0)


def memory_limits() -> list[int]:
    """Return the RAM and the limit on the address space, as far as they are known."""
    sizes = []
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    elif hasattr(ctypes, "windll"):
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its size and the load, then the RAM
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        sizes.append(status[1])
    if (resource := _module("resource")) is not None:
        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return [size for size in sizes if size > 0]


def cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
