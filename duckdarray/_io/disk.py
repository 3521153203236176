"""Reading a file that must not change."""

import os
import stat
import sys
import weakref
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from duckdarray._base import Array, after_fork, new_lock, system
from duckdarray._memory import Descriptor
from duckdarray.errors import CorruptDataError

T = TypeVar("T")
Path: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes]"


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def absolute(name: str) -> str:
    """Unlike ``abspath``, this leaves ".." after a symbolic link with its meaning."""
    return name if os.path.isabs(name) else os.path.join(os.getcwd(), name)


class _Reading:
    """Shared by everything that has one file open."""


_readings: "weakref.WeakValueDictionary[tuple[int, int], _Reading]" = weakref.WeakValueDictionary()
_lock = new_lock()


def is_being_read(status: os.stat_result) -> bool:
    """Tell whether an array reads this file, under any of its names."""
    return (status.st_dev, status.st_ino) in _readings


class _Shelf:
    """The files that hold something scarce. Past a limit, the oldest let go of it."""

    def __init__(self, attribute: str, limit: Callable[[int], int]) -> None:
        """`limit` gets the number of descriptors that the process may have."""
        self._attribute, self._limit = attribute, limit
        self._files: weakref.WeakKeyDictionary[OpenFile, None] = weakref.WeakKeyDictionary()

    def add(self, file: "OpenFile") -> None:
        with _lock:
            self._files[file] = None
        self.shrink(self._limit(system.descriptor_limit()))

    def shrink(self, limit: int) -> None:
        with _lock:
            oldest = list(islice(self._files, max(0, len(self._files) - limit)))
            for file in oldest:
                del self._files[file]
        for file in oldest:  # whoever is reading has a reference, so nothing closes under them
            if file.is_at_path():
                setattr(file, self._attribute, None)


class _Descriptors(_Shelf):
    """A closed file is lost with its path, so all stay open until the process first runs short."""

    def __init__(self) -> None:
        super().__init__("_descriptor", lambda _: self._most)
        self._most = sys.maxsize

    def hold(self, file: "OpenFile", number: int) -> None:
        """A new descriptor gets the lowest free `number`, which so counts the process's others."""
        if number >= (allowed := system.descriptor_limit()) - max(16, allowed // 16):
            self._most = max(allowed // 8, len(self._files) // 2)
        self.add(file)


_descriptors = _Descriptors()
_handles = _Shelf("_handle", lambda allowed: min(32, allowed // 8))
after_fork(lambda: _handles.shrink(0))  # a library's descriptor has a position, which is shared


class OpenFile:
    """A descriptor, which keeps the contents that were opened whatever happens to the path.

    Where too many files are open it is closed, and then the path must lead to the same file.
    """

    _descriptor: Descriptor | None
    _handle: Any = None

    def __init__(self, path: Path, within: "OpenFile | None" = None) -> None:
        """Open a file or a directory. `within` is a directory that `path` may not lead out of."""
        name = os.fsdecode(path)
        self.name: str = os.path.join(within.name, name) if within else name
        self._by_path = within is None and system.is_known_by_path(name)
        if within is None:
            number = self._open(name)
        else:
            folder = within.descriptor()
            number = system.open_within(name, within.path, folder.number)
        self._descriptor = Descriptor(number)
        self.path: str = os.path.join(within.path, name) if within else absolute(name)
        self._status = status = self._stat(number)
        self.is_directory = stat.S_ISDIR(status.st_mode)
        if not self.is_directory and not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{self.name!r} is a pipe or a device; arrays are read from files")
        self.size, self._modified = status.st_size, status.st_mtime_ns
        with _lock:
            self._reading = _readings.setdefault((status.st_dev, status.st_ino), _Reading())
        _descriptors.hold(self, number)

    def _open(self, path: str) -> int:
        return system.open_existing(os.devnull if self._by_path else path)

    def _stat(self, number: int) -> os.stat_result:
        return os.stat(self.path) if self._by_path else os.fstat(number)

    def is_at_path(self) -> bool:
        """Tell whether the path still leads to this file."""
        held = self._descriptor
        try:
            return self._is_same(os.stat(self.path), held is not None)
        except OSError:
            return False

    def require_at_path(self) -> None:
        """Like `check`, for a library that finds the file by its path again and again."""
        self.check()
        if not self.is_at_path():
            raise CorruptDataError(f"{self.name!r} was replaced or removed after it was opened")

    def _is_same(self, status: os.stat_result, is_held: bool) -> bool:
        if not os.path.samestat(status, self._status):
            return False
        if is_held:
            self._status = status
        # Once a file is closed, a new one can get its number, and be given its size and date.
        return status.st_ctime_ns == self._status.st_ctime_ns

    def _lost(self) -> CorruptDataError:
        return CorruptDataError(
            f"{self.name!r} was changed, replaced or removed after it was opened, and too many "
            "files were open to hold on to it"
        )

    def descriptor(self) -> Descriptor:
        """Return the descriptor. Keep the object for as long as its number is in use."""
        if (held := self._descriptor) is None:
            try:
                held = Descriptor(self._open(self.path))
            except (FileNotFoundError, NotADirectoryError):
                raise self._lost() from None
            if not self._is_same(self._stat(held.number), False):
                raise self._lost()
            self._descriptor = held
            _descriptors.hold(self, held.number)
        return held

    def handle(self, opener: Callable[[str], T]) -> T:
        """Return what a library makes of the path. It must close when it is let go."""
        if (handle := self._handle) is None:
            handle = opener(self.path) if self.is_at_path() else None
            if handle is None or not self.is_at_path():
                raise self._lost()
            self._handle = handle
            _handles.add(self)
        return handle  # type: ignore[no-any-return]

    def corrupt(self, problem: str) -> CorruptDataError:
        """Return the error for damage, unless the cause is that the file has changed."""
        self.check()
        return CorruptDataError(f"{self.name!r} is damaged: {problem}")

    def check(self) -> None:
        held = self.descriptor()
        status = self._stat(held.number)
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
        held = self.descriptor()
        return system.read_at(held.number, size, offset)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self.require(offset, size, what)
        data = self.read_unchecked(offset, size)
        self.check()
        if len(data) != size:
            raise self.corrupt(f"{what} cannot be read in full")
        return data

    def read_into(self, offset: int, out: Array, what: str) -> None:
        held = self.descriptor()
        count = system.read_into(held.number, out.data, offset)
        self.check()
        if count != out.nbytes:
            raise self.corrupt(f"{what} cannot be read in full")
