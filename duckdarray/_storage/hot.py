"""The part of a table that a loop keeps touching, which stays decoded.

A table's *port* is the compiled fast path's way in. It counts what small reads and writes cost,
and once they have paid for it, the tiles that they touch are decoded into the port's memory, where
NumPy runs straight on them. Nothing else ever sees that memory. Any other write, and any other read
that follows a write there, first cools the table: the tiles that changed are encoded again.
"""

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray import _native
from duckdarray._base import BYTE, Array, new_lock
from duckdarray._memory import allocator, ledger

if TYPE_CHECKING:
    from duckdarray._storage.tiles import TileTable

#: One for all tables, since cooling one may make room for another. Its holder waits for nobody.
_lock = new_lock()


class Window:
    """Stands for a table's hot memory in the ledger, for as long as the table holds it."""

    def __init__(self, table: "TileTable") -> None:
        self._table, self._port = weakref.ref(table), table.fast_path

    def was_used(self) -> bool:
        used, self._port.is_used = self._port.is_used, False
        return bool(used)

    def evict(self) -> None:
        if (table := self._table()) is not None:
            cool(table)


def new_port(slots: Any, limit: int) -> Any:
    port = _native.built.Port()
    port.slots, port.limit = slots, limit
    return port


def warm(table: "TileTable", start: int, stop: int, holder: Any) -> None:
    """Decode the tiles that meet a range, unless somebody writes through `holder` meanwhile."""
    tiles = table._tiles_between(max(0, start), min(stop, table.facts.nbytes))
    start, stop = table.bounds[tiles.start], table.bounds[tiles.stop]
    table.settle()
    if holder.busy or not ledger.make_hot_room(stop - start):
        return
    version, memory = table.version, np.empty(stop - start, BYTE)
    table._fill(memory, start, stop)
    _open(table, memory, start, version, holder)


def _open(table: "TileTable", memory: Array, start: int, version: int, holder: Any) -> None:
    with _lock:
        if _native.built.open_port(holder, table.fast_path, memory, start, version):
            table._window = Window(table)
            ledger.hot.add(table._window, memory.size)


def copied(table: "TileTable") -> "TileTable | None":
    """Return a hot copy of a table that is all hot, which would otherwise have to cool."""
    port, nbytes = table.fast_path, table.facts.nbytes
    if port is None or not port.is_dirty or not allocator.on_heap() or port.slots.edited(True):
        return None
    if table.bounds[-1] != nbytes:  # it has room for more rows, which a copy must not have
        return None
    with _lock:
        if not ledger.make_hot_room(nbytes) or not port.is_open or port.memory.size < nbytes:
            return None
        twin = table._over(port.slots.copy(0, len(table.bounds) - 1), is_snapshot=False)
        _open(twin, port.memory.copy(), 0, 0, None)
        twin.fast_path.is_dirty = True
    return twin


def cool(table: "TileTable") -> None:
    """Let go of a table's hot memory. After an error it is kept, and this can be tried again."""
    port = table.fast_path
    with _lock:
        if (memory := port.memory) is None:
            return
        _native.built.close_port(port, False)
        if port.is_dirty:
            for number in table._tiles_between(port.start, port.start + memory.size):
                start, stop = (edge - port.start for edge in table.bounds[number : number + 2])
                tile, edits, _ = port.slots.get(number)
                old = table._current(number, tile, edits, None)
                if not same_bytes(old, memory[start:stop]):
                    old[:] = memory[start:stop]  # a write that began earlier may still be going on
                    ledger.pending.discard((table.key, number))
                    port.slots.put(number, table._encode(old), None, True)
        _native.built.close_port(port, True)
        table._window = None


def same_bytes(one: Array, other: Array) -> bool:
    word = np.uint64 if one.size % 8 == 0 else np.uint8
    return bool((one.view(word) == other.view(word)).all())
