"""Least-recently-used tables with a bound on their bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from duckdarray._base import new_lock

T = TypeVar("T")
_ENTRY_BYTES = 512  # what Python spends on an entry, which matters when tiles are tiny


class Cache(Generic[T]):
    """Holds ``limit()`` bytes, and always the newest two entries."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self.nbytes = 0
        self._lock = new_lock()

    def get(self, key: Hashable) -> T | None:
        if key not in self._entries:
            return None
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def peek(self, key: Hashable) -> T | None:
        """Like `get`, but quicker, and the entry does not count as used."""
        entry = self._entries.get(key)
        return None if entry is None else entry[0]

    def put(self, key: Hashable, value: T, nbytes: int) -> list[T]:
        """Add an entry, and return those that made way for it."""
        with self._lock:
            self.discard(key)
            self._entries[key] = value, nbytes + _ENTRY_BYTES
            self.nbytes += nbytes + _ENTRY_BYTES
        return self.shrink(self._limit())

    def shrink(self, limit: int) -> list[T]:
        evicted = []
        with self._lock:
            while self.nbytes > limit and len(self._entries) > 2:
                oldest, size = self._entries.popitem(last=False)[1]
                self.nbytes -= size
                evicted.append(oldest)
        return evicted

    def discard(self, key: Hashable) -> None:
        with self._lock:
            if (entry := self._entries.pop(key, None)) is not None:
                self.nbytes -= entry[1]
