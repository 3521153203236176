"""A file that is changed in place, by one writer at a time."""

import atexit
import errno
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from duckdarray._base import Array, new_lock, scoped, system
from duckdarray._io import atomic
from duckdarray._io.disk import OpenFile
from duckdarray._memory import Descriptor
from duckdarray._storage import Durable
from duckdarray.errors import CorruptDataError


class _Shared:
    """What this process's writers of one file hand on to each other."""

    def __init__(self) -> None:
        #: Whatever still reads bytes that a writer might overwrite.
        self.readers: weakref.WeakSet[Any] = weakref.WeakSet()
        #: The file's size and time, as the last writer left them. None while one has it open.
        self.stamp: tuple[int, int] | None = None
        self.lock = new_lock()


_shared: "weakref.WeakValueDictionary[tuple[int, int], _Shared]" = weakref.WeakValueDictionary()
#: The attributes of each open file's `Owner`. Were they garbage along with it, the collector would
#: close the descriptor, and clear the weak references to ranges in use, before the last flush.
_states: dict["WritableFile", dict[str, Any]] = {}


class WritableFile:
    def __init__(self, name: str) -> None:
        self.name, self._process = name, os.getpid()
        self._descriptor = Descriptor(system.open_existing(name, os.O_RDWR))
        self.number = self._descriptor.number
        atomic.lock(self.number, name)
        #: For reading what the file holds at the start.
        self.opened = OpenFile(name)
        if not os.path.samestat(status := os.fstat(self.number), os.stat(name)):
            raise BlockingIOError(errno.EAGAIN, "It was replaced while it was being opened", name)
        shared = _shared.get(key := (status.st_dev, status.st_ino))
        if shared is None or shared.stamp != self._stamp():
            shared = _shared[key] = _Shared()
        self._shared, self.readers, self.lock = shared, shared.readers, shared.lock
        shared.stamp, self._is_open = None, True

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self.number)
        return status.st_size, status.st_mtime_ns

    @property
    def size(self) -> int:
        return self._stamp()[0]

    @property
    def is_ours(self) -> bool:
        """Whether it is open, and this is not a forked copy of the process that opened it."""
        return self._is_open and self._process == os.getpid()

    def check_ours(self) -> None:
        if not self.is_ours:
            whose = (
                "is closed" if not self._is_open else "was opened for writing by another process"
            )
            raise ValueError(f"{self.name!r} {whose}, so it cannot be written here")

    def check(self) -> None:
        """Raise if the file has changed since its last writer in this process closed it."""
        if (stamp := self._shared.stamp) is not None and stamp != self._stamp():
            raise CorruptDataError(f"{self.name!r} was changed in place after it was closed")

    def check_in_place(self) -> None:
        if not os.fstat(self.number).st_nlink:
            problem = "It was removed or replaced while it was open, so the changes have no file"
            raise FileNotFoundError(errno.ENOENT, problem, self.name)

    def read(self, offset: int, size: int) -> bytes:
        return system.read_at(self.number, size, offset)

    def write(self, offset: int, data: bytes | Array) -> None:
        self.check_ours()
        try:
            system.write_at(self.number, memoryview(data), offset)  # type: ignore[arg-type]
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None

    def sync(self) -> None:
        try:
            system.sync(self.number)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.name) from None

    def trim(self, size: int) -> None:
        """Drop what lies past `size`. That only saves room, so it never fails."""
        with suppress(OSError):
            if self.size > size:
                os.ftruncate(self.number, size)

    def close(self) -> None:
        """Let other writers in. The descriptor stays for as long as anything reads it."""
        if self.is_ours:
            self._shared.stamp = self._stamp()
            system.unlock(self.number)
        self._is_open = False
        _states.pop(self, None)


class Owner:
    """Mixed into a storage, so that the one that an array holds is closed when that is dropped."""

    file: WritableFile

    def take_over(self) -> None:
        """Become the one, of all the copies of this storage."""
        self.__dict__ = _states[self.file] = dict(vars(self))
        _owners.add(self)
        _flush_as_worker(os.getpid())

    def finish(self, action: str) -> None:
        if "file" in vars(self) and _states.get(self.file) is vars(self) and self.file.is_ours:
            assert isinstance(self, Durable)
            try:
                with scoped(threads=1, progress=False):
                    getattr(self, action)()
            except FileNotFoundError:  # nobody wants it
                pass
            except Exception as error:
                problem = f"{self.file.name!r} was left open, and could not be flushed: {error}"
                warnings.warn(problem, RuntimeWarning, stacklevel=1)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.finish("close")


_owners: "weakref.WeakSet[Owner]" = weakref.WeakSet()


def _finish_all(action: str) -> None:
    for owner in list(_owners):
        owner.finish(action)


@functools.cache
def _flush_as_worker(process: int) -> None:
    """A forked worker of multiprocessing runs its finalizers when it ends, and no exit handlers."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, _finish_all, ["flush"], exitpriority=-1000)


class _Exit:
    """Flushes as a handler. It closes when ``atexit`` lets go of it, after the last handler.

    Any later, and modules are gone and weak references are dead.
    """

    def __call__(self) -> None:
        _finish_all("flush")

    def __del__(self) -> None:
        _finish_all("close")


atexit.register(_Exit())
