"""The one owner of ``memory_bytes`` and ``work_bytes``.

Every tile in RAM, and every sparse entry, counts against ``memory_bytes``. Past it, cold tiles go
to disk. ``work_bytes`` is shared by running tasks, decoded tiles, pending writes and intermediates.
When that is short, decoded tiles are dropped, intermediates spill, and fewer threads work. Nothing
here ever waits.
"""

import enum
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from duckdarray._base import after_fork, get_options, new_lock
from duckdarray._memory import heap
from duckdarray._memory.account import Account, Charge
from duckdarray._memory.cache import Cache


class Size(enum.Enum):
    """Sizes of blocks. They follow from the options alone, so no answer depends on free memory."""

    #: What a pass holds, for each operand.
    TILE = enum.auto()
    #: For work against the grain.
    BAND = enum.auto()
    #: A sorted run; also what the cache of decoded tiles is sure to hold.
    RUN = enum.auto()
    #: The most that a kernel may get whole.
    LANE = enum.auto()
    #: All intermediates together.
    SPARE = enum.auto()

    @property
    def nbytes(self) -> int:
        options = get_options()
        if self is Size.TILE:
            return options.tile_bytes
        if self is Size.BAND:
            return options.band_bytes
        if self is Size.LANE:
            return max(options.band_bytes, options.work_bytes // 4)
        return options.work_bytes // (8 if self is Size.RUN else 2)


class Resident(Protocol):
    """Bytes in RAM that can go to disk."""

    def was_used(self) -> bool:
        """Tell whether they have been read since the last call."""

    def evict(self) -> None: ...


class _Residents:
    """Objects and their sizes, oldest first. One that dies leaves, from any thread."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[weakref.ref[Resident], int] = OrderedDict()
        self._dead: deque[weakref.ref[Resident]] = deque()
        self._bury, self._nbytes = self._dead.append, 0

    @property
    def nbytes(self) -> int:
        if self._dead:
            with _lock:
                while self._dead:
                    self._nbytes -= self._sizes.pop(self._dead.popleft(), 0)
        return self._nbytes

    def add(self, resident: Resident, nbytes: int) -> None:
        with _lock:
            if (reference := weakref.ref(resident, self._bury)) not in self._sizes:
                self._sizes[reference] = nbytes
                self._nbytes += nbytes

    def shrink(self, limit: int) -> None:
        """Evict the oldest until `limit` holds. One that has been used gets a second chance."""
        chances = len(self._sizes)
        while self.nbytes > limit:
            with _lock:
                if not self._sizes:
                    return
                reference, nbytes = self._sizes.popitem(last=False)
                self._nbytes -= nbytes
            if (resident := reference()) is None:
                continue
            if (chances := chances - 1) >= 0 and resident.was_used():
                self.add(resident, nbytes)
                continue
            try:
                resident.evict()
            except BaseException:
                self.add(resident, nbytes)
                raise


_lock = new_lock()
_entries, _tasks, _small_results, _copies, _maps = (Account() for _ in range(5))
_tiles, _intermediates, hot = _Residents(), _Residents(), _Residents()
#: The bytes of the edits that lie over tiles, which only the storage layer can count.
_edit_bytes = 0


def _spare() -> int:
    """Return the part of the work budget that is free, which may be less than nothing."""
    writes = min(pending.nbytes, Size.RUN.nbytes)  # those of dead tables stay listed for a while
    used = _tasks.used + _intermediates.nbytes + decoded.nbytes + writes + hot.nbytes
    return get_options().work_bytes - used


def _cache_limit() -> int:
    least = Size.RUN.nbytes
    return min(2 * least, max(least, decoded.nbytes + _spare()))


#: Decoded tiles that were read in part, since the rest is likely to be wanted next.
decoded: Cache[Any] = Cache(_cache_limit)
#: Tiles whose edits are too large to count as stored. The oldest are merged to make room.
pending: Cache[Any] = Cache(lambda: Size.RUN.nbytes)


def stored_bytes(edit_bytes: int | None = None) -> int:
    """Return what counts against the ceiling. A caller that knows `edit_bytes` passes it on."""
    global _edit_bytes
    _edit_bytes = _edit_bytes if edit_bytes is None else edit_bytes
    return _tiles.nbytes + _intermediates.nbytes + _entries.used + _edit_bytes


def is_near_ceiling(nbytes: int) -> bool:
    """Tell whether so many more bytes would send tiles to disk."""
    return stored_bytes() + nbytes > get_options().memory_bytes


def edit_room() -> int:
    """Return the most bytes of small edits that may lie over tiles as if they were stored."""
    return min(get_options().memory_bytes // 8, Size.SPARE.nbytes)


def most_pieces() -> int:
    """Return how many pieces a pass should hold at once. Each has about 1 KiB that stays in RAM."""
    return max(Size.LANE.nbytes, get_options().memory_bytes // 8) >> 10


def make_room(edit_bytes: int | None = None) -> None:
    """Send tiles to disk until both limits hold. A full disk raises OSError, and loses nothing."""
    if held := _intermediates.nbytes:
        _intermediates.shrink(min(Size.SPARE.nbytes, held + _spare()))
    for residents in _tiles, _intermediates:
        if (excess := stored_bytes(edit_bytes) - get_options().memory_bytes) <= 0:
            break
        residents.shrink((before := residents.nbytes) - excess)
        heap.note("evicted", min(before, excess))


def house(tile: Resident, nbytes: int, *, temporary: bool) -> None:
    """Count a tile that has come into RAM. The caller goes on to `make_room`."""
    (_intermediates if temporary else _tiles).add(tile, nbytes)


def make_hot_room(nbytes: int) -> bool:
    """Cool other tables until so many more bytes may be hot, or tell that they may not."""
    limit = min(Size.SPARE.nbytes, hot.nbytes + decoded.nbytes + _spare()) - nbytes
    if limit >= 0:
        hot.shrink(limit)
    return limit >= 0


def charge_entries(nbytes: int) -> Charge | None:
    """Count sparse entries. They never leave RAM, so tiles make way for them."""
    charge = _entries.charge(nbytes)
    with suppress(OSError):
        make_room()
    return charge


def charge_small_result(nbytes: int) -> Charge | None:
    """Count a small dense result of compressed operands, if all such fit in ``work_bytes``."""
    return _small_results.charge(nbytes, get_options().work_bytes)


def charge_copy(nbytes: int) -> Charge | None:
    """Count a deferred result's dense copy of an operand, if all such fit their share."""
    return _copies.charge(nbytes, Size.LANE.nbytes)


def charge_map(nbytes: int) -> Charge | None:
    """Count a mapped file, whose pages the system can take back, if all such fit their share."""
    return _maps.charge(nbytes, get_options().memory_bytes // 4)


@contextmanager
def reserve(block_bytes: int, wanted: int) -> Iterator[int]:
    """Give the number of tasks, from 1 to `wanted`, that may each work on a block of that size."""
    each = max(block_bytes, Size.TILE.nbytes) * 7 // 2  # operands, temporaries and the result
    with _lock:
        room = get_options().work_bytes - Size.RUN.nbytes - _tasks.used
        granted = max(1, min(wanted, room // each))
        charge = _tasks.charge(granted * each)
    try:
        if (short := -_spare()) > 0:
            decoded.shrink(max(Size.RUN.nbytes, decoded.nbytes - short))
            hot.shrink(max(0, hot.nbytes + _spare()))
            with suppress(OSError):  # reading goes on when the disk is full
                make_room()
        yield granted
    finally:
        del charge


after_fork(_tasks.forget)
