"""Encoding a table's edits into its tiles: when they outgrow a tile or the budget, or on demand.

Any thread may merge, and takes no lock. If a write comes between, the merged tile is dropped.
"""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from duckdarray._codecs import bitpacked
from duckdarray._memory import Allocator, events, heap, ledger
from duckdarray._pool import run
from duckdarray._storage.slots import PAGE, Edits
from duckdarray._storage.tile import Tile, edit_bytes

if TYPE_CHECKING:
    from duckdarray._storage.tiles import TileTable


def count_edits(table: "TileTable", numbers: list[int]) -> None:
    """Count tiles' edits against the budget, and merge what no longer fits, in any table."""
    due: list[tuple[weakref.ref[TileTable], int]] = []
    for number in dict.fromkeys(numbers):
        if (edits := table._own_slots.get(number)[1]) is None:
            continue
        entry = weakref.ref(table), number
        if edits.nbytes > 2 * table._size_of(number) + PAGE:
            due.append(entry)
        else:  # they grow by half before they are reported again, and their memory doubles
            due += ledger.pending.put((table.key, number), entry, 2 * edits.nbytes)

    def task(index: int) -> None:
        reference, number = due[index]
        if (owner := reference()) is not None:
            merge(owner, number)

    _share_out(table, task, len(due))


def merge_all(table: "TileTable", numbers: list[int]) -> None:
    _share_out(table, lambda index: merge(table, numbers[index]), len(numbers))


def _share_out(table: "TileTable", task: Callable[[int], object], count: int) -> None:
    try:
        if count:
            run(task, count, weight=table._tile_bytes)
    except OSError:  # the edits stay as they are, and the next write tries again
        table.refuse_writes(True)


def merge(table: "TileTable", number: int, *, afresh: bool = False) -> Tile:
    """Return a tile with its edits, or raise if the disk is full.

    With `afresh`, the codec chooses the encoding again.
    """
    tile, edits, stamp = table._slots.get(number)
    if tile is not None and edits is None and not afresh:
        return tile
    merged = None if afresh else _with_new_blocks(tile, edits, table.home)
    merged = merged or table._encode(table._current(number, tile, edits, None))
    ledger.make_room(edit_bytes())  # or else merges on a full disk would bring all tiles into RAM
    if not table._replace(number, merged, stamp, is_change=False):
        count_edits(table, [number])
    return merged


def _with_new_blocks(tile: Tile | None, edits: Edits | None, home: Allocator) -> Tile | None:
    """Encode only the blocks that have edits, until that has been done to all of the tile."""
    if tile is None or edits is None or tile.encoding != bitpacked.BITPACKED:
        return None
    if (wear := tile.wear + edits.reach) >= tile.nbytes or (checked := tile.fetched()) is None:
        return None
    payload = events.timed("encode", edits.reach, bitpacked.merged, checked, edits, tile.nbytes)
    if payload is None:
        return None
    merged = Tile.of(tile.encoding, payload, tile.nbytes, home, overdraw=True)
    merged.wear = wear
    heap.note("encoded", len(payload))
    return merged
