"""A workspace's allocator: an arena for dense arrays, a count of tiles, and what lies past both."""

import atexit
import gc
import math
import mmap
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from duckdarray._base import Array, new_lock
from duckdarray._memory import events
from duckdarray._memory.account import Account, Charge
from duckdarray._memory.allocator import HEAP, Allocator, Payload, Scope
from duckdarray._memory.arena import Arena, map_file, map_ram, map_temporary_file
from duckdarray._memory.ledger import Size
from duckdarray._memory.spilling import spill
from duckdarray._memory.workspace_settings import Settings
from duckdarray.errors import WorkspaceMemoryError

_LARGE = 16 << 20
_file_backed: "weakref.WeakSet[WorkspaceAllocator]" = weakref.WeakSet()


class _ArenaFile:
    """The name of an arena's file. Arrays need only the mapping, so the name can go at any time."""

    def __init__(self, path: str, descriptor: int) -> None:
        self._path, self._status = path, os.fstat(descriptor)
        self._owner: int | None = os.getpid()

    def remove(self) -> None:
        """Remove the file, unless it has been replaced or this is a forked child."""
        owner, self._owner = self._owner, None
        with suppress(FileNotFoundError):
            if owner == os.getpid() and os.path.samestat(os.stat(self._path), self._status):
                os.remove(self._path)

    __del__ = remove


class WorkspaceAllocator(Allocator):
    """Any thread may call it."""

    def __init__(self, name: str, settings: Settings, stamp: Callable[[], Scope]) -> None:
        self._name, self._settings, self._stamp = name, settings, stamp
        self._limit = math.inf if settings.limit is None else settings.limit
        self._path = settings.file if isinstance(settings.file, str) else None
        self._directory = settings.directory or (self._path and os.path.dirname(self._path))
        self._temporary = partial(map_temporary_file, directory=self._directory)
        self.arena = Arena(self._temporary if settings.file else map_ram)
        self._tiles = Account()
        self.postpones = settings.limit is None and not settings.file
        self.spills_tiles = settings.spill == "disk"
        self.lock = new_lock()
        self._file: _ArenaFile | None = None
        self._dense_peak = 0
        self.peak = self.allocations = self.reuses = self.spills = self.spilled_bytes = 0
        if settings.file:
            _file_backed.add(self)
        if self._path and settings.overwrite:
            with suppress(FileNotFoundError):
                os.remove(self._path)  # not truncated, so whoever has it open keeps their data
        if settings.size or self._path:
            self.arena.replace(self._map_main(settings.size or mmap.PAGESIZE))

    def _map_main(self, size: int) -> mmap.mmap:
        if self._path is None:
            return self._temporary(size) if self._settings.file else map_ram(size)
        self.remove_file()
        try:
            file = open(self._path, "x+b")  # noqa: SIM115
        except FileExistsError:
            raise FileExistsError(
                f"{self._path} exists; overwrite=True lets workspace {self._name!r} replace it"
            ) from None
        with file:
            self._file = _ArenaFile(self._path, file.fileno())
            try:
                return map_file(file, size)
            except OSError:
                self.remove_file()
                raise

    def remove_file(self) -> None:
        if self._file is not None:
            self._file.remove()

    @property
    def used(self) -> int:
        with self.lock:
            return self.arena.used + self._tiles.used

    def stamp(self) -> Scope:
        return self._stamp()

    def _make_room(self, nbytes: int) -> None:
        """Before refusing, free the arrays that only garbage holds, such as an old traceback."""
        if self.used + nbytes > self._limit:
            gc.collect()

    def _refusal(self, nbytes: int) -> WorkspaceMemoryError:
        return WorkspaceMemoryError(self._name, nbytes, self.used, int(self._limit))

    def _spilled(self, nbytes: int) -> None:
        with self.lock:
            self.spills += 1
            self.spilled_bytes += nbytes
        events.count("spill", nbytes)

    def _grew(self) -> None:
        used = self.used
        self.peak = max(self.peak, used)
        if self._settings.limit is not None and used + self.arena.idle > self._limit:
            self.arena.trim()

    def _dense_limit(self, nbytes: int, dense_only: bool) -> float:
        """Dense arrays leave room for tiles: large ones more, since they gain more from it."""
        if self._settings.spill != "compress" or dense_only:
            return self._limit
        return self._limit * (1 / 2 if nbytes > _LARGE else 7 / 8)

    def allocate(self, nbytes: int, *, dense_only: bool = False) -> Array | None:
        if nbytes == 0:
            return np.empty(0, np.uint8)
        mode = self._settings.spill
        strict = mode == "fail" or (mode == "compress" and dense_only)
        if strict:
            self._make_room(nbytes)
        with self.lock:
            if self.used + nbytes <= self._dense_limit(nbytes, dense_only):
                block, reused = self.arena.allocate(nbytes)
                self.allocations += 1
                self.reuses += reused
                self._dense_peak = max(self._dense_peak, self.arena.used)
                self._grew()
                if reused:
                    events.count("reuse", nbytes)
                return block
        if strict:
            raise self._refusal(nbytes)
        self._spilled(nbytes)
        if mode == "heap":
            return np.empty(nbytes, np.uint8)
        return np.frombuffer(self._temporary(nbytes), np.uint8) if dense_only else None

    def _charge(self, nbytes: int, overdraw: bool) -> Charge | None:
        """Count stored bytes, or refuse them. None means that they go past the limit."""
        strict = self._settings.spill in ("fail", "compress")
        if strict and not overdraw:
            self._make_room(nbytes)
        with self.lock:
            room = math.inf if overdraw and strict else self._limit - self.arena.used
            if (charge := self._tiles.charge(nbytes, room)) is not None:
                self._grew()
                return charge
        if strict:
            raise self._refusal(nbytes)
        self._spilled(nbytes)
        return None

    def keep(self, payload: bytes, *, overdraw: bool = False) -> tuple[Payload, Charge | None]:
        if (charge := self._charge(len(payload), overdraw)) or self._settings.spill == "heap":
            return payload, charge
        return spill(payload, self._directory), None

    def hold(self, values: Array, *, overdraw: bool = False) -> tuple[Array, Charge | None]:
        if (charge := self._charge(values.nbytes, overdraw)) or self._settings.spill == "heap":
            return values, charge
        mapped = np.frombuffer(self._temporary(values.nbytes), values.dtype)
        mapped[:] = values
        return mapped, None

    def admit(self, nbytes: int) -> None:
        if self._settings.spill in ("fail", "compress"):
            self._make_room(0)
            if self.used > self._limit:
                raise self._refusal(nbytes)

    def edit_room(self) -> int:
        """Edits escape the limit, but merging them into a tile on disk writes all of it again."""
        return min(HEAP.edit_room(), Size.RUN.nbytes) if self.spills_tiles else 0

    def end_cycle(self, number: int) -> None:
        """Size the arena for the next cycle."""
        with self.lock:
            arena = self.arena
            if not arena.overflowed:
                return
            # A block that found no hole, though the bytes were there, calls for more room too.
            needed = max(self._dense_peak, arena.size + arena.size // 8)
            size = int(min(needed * (1 + self._settings.overallocation), self._limit))
            if self._settings.learns_from(number) and size > arena.size:
                with suppress(OSError, MemoryError):  # the extra segments still serve
                    arena.replace(self._map_main(size + -size % 64))
            elif not self._settings.learns_from(number):
                arena.drop_extras()

    def release(self) -> None:
        with self.lock:
            self.arena.replace(None)
            self.remove_file()

    def forked(self, *, child: bool) -> None:
        """Both processes see a mapped file, so neither may reuse its blocks."""
        self.arena.replace(None)
        if child:
            self._path = None


@atexit.register
def _remove_files() -> None:
    for home in list(_file_backed):
        home.remove_file()


def _after_fork(*, child: bool) -> None:
    for home in list(_file_backed):
        with home.lock:
            home.forked(child=child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_parent=partial(_after_fork, child=False),
        after_in_child=partial(_after_fork, child=True),
    )
