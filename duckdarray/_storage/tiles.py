"""The table of immutable tiles, whether their bytes are in RAM, in a spill file or in a user's.

A write replaces the tiles that it covers. Any other is kept as edits beside its tile, and left to
`merging`. The compiled core reads and writes what it can, and the methods here are the route
through NumPy for the rest.
"""

import itertools
import math
import sys
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, Box, DType
from duckdarray._codecs import CONSTANT, Codec, bitpacked, get_codec
from duckdarray._layout import Blocks, Layout, box_shape, footprint
from duckdarray._memory import allocator, events, ledger, scratch
from duckdarray._pool import run_each
from duckdarray._storage import hot, picks
from duckdarray._storage.base import Facts
from duckdarray._storage.columns import Columns, is_column
from duckdarray._storage.forms import Encoded, Narrow
from duckdarray._storage.merging import count_edits, merge, merge_all
from duckdarray._storage.records import has_gaps
from duckdarray._storage.slots import PAGE, Edits, PythonSlots, Slots, covers, new_slots
from duckdarray._storage.source import OpenArray, Source
from duckdarray._storage.tile import PART_BYTES, Tile, edit_bytes, new_key
from duckdarray._storage.tiled import Parts, Tiled, cached, empty_like, span_of
from duckdarray._storage.where import Apply, Masked, Picks, put

#: A call through Python takes as long as decoding this many bytes.
_CALL_BYTES = 1 << 16
#: With an edit for every so many bytes, encoding the tile again is quicker than keeping them.
_CROWDED = 256
_FEW_EDITS = 1024
#: The compiled core takes as long to find a cell as to decode this many bytes.
_CELL_BYTES = 256


def _fills_rows(where: Picks) -> bool:
    """Tell whether so much of each row is picked that decoding the rows is quicker."""
    (start, stop), rows = where.layout.span(), math.prod(where.shape[: where.axis])
    return rows > 1 and _CELL_BYTES * rows * where.steps.size > stop - start + _CALL_BYTES


def _is_crowded(layout: Layout, cell: Layout, count: int) -> bool:
    """Tell whether `count` elements, in cells like `cell`, are too many edits for the layout."""
    if count <= _FEW_EDITS:
        return False
    together = 1
    for axis in reversed(cell.order()):
        if abs(cell.strides[axis]) == together * cell.dtype.itemsize:
            together *= cell.shape[axis]
    start, stop = layout.span()
    return count // together > max(_FEW_EDITS, (stop - start) // _CROWDED)


def _goes_on(older: int, last: int, end: int, length: int) -> bool:
    """Tell whether three reads, by where they end, go on in order or in short and equal steps."""
    is_near = min(abs(end - older), abs(end - last)) <= 3 * length + PAGE
    return is_near or (end - last == last - older and abs(end - last) <= PART_BYTES)


class TileTable(Tiled):
    #: Whether another array gave this one its tiles.
    is_copy = False
    #: Reads the tiles that are still in a file.
    _file: Source | None = None
    _is_snapshot = False
    _window: hot.Window | None = None
    #: Where the last two reads from disk ended.
    _fetched = -sys.maxsize, -sys.maxsize
    #: Whether a write has left tiles in RAM that a full disk would not take.
    _is_overdrawn = False

    def __init__(
        self,
        tiles: list[Tile],
        dtype: DType,
        codec: Codec,
        tile_bytes: int,
        bounds: list[int] | None = None,
    ) -> None:
        self.bounds = bounds = bounds or [0, *itertools.accumulate(tile.nbytes for tile in tiles)]
        first = bounds[1] if bounds[-1] else 0
        self.facts = Facts("compressed", bounds[-1], dtype, tile_bytes, first, codec)
        self.home = allocator.current()
        #: Encodes what is written.
        self._exact = codec.exact
        self._start(new_slots(bounds, tiles, self.home))

    def _start(self, slots: Slots) -> None:
        self._own_slots, self.key, self._columns = slots, new_key(), Columns()
        self._frozen: tuple[int, range, weakref.ref[TileTable]] | None = None
        #: What reads of parts have cost, for the last few tiles that only Python decodes.
        self._spent: dict[int, int] = {}
        if self.fast_path is not None:
            self.fast_path.slots = slots
        elif type(slots) is not PythonSlots and self._file is None:
            self.fast_path = hot.new_port(slots, self.facts.tile_bytes)

    @property
    def _slots(self) -> Slots:
        if self.fast_path is not None and self.fast_path.is_dirty:
            hot.cool(self)
        return self._own_slots

    def cool(self) -> None:
        if self.fast_path is not None and self.fast_path.memory is not None:
            hot.cool(self)

    def write(self, where: Layout | Picks | Masked, values: Any, apply: Apply = put) -> bool:
        self.cool()
        return super().write(where, values, apply)

    @classmethod
    def filled(cls, value: Array, bounds: list[int], codec: Codec, tile_bytes: int) -> "TileTable":
        """Return a table that repeats the 0-d `value`."""
        sizes = [stop - start for start, stop in itertools.pairwise(bounds)]
        kinds = {size: Tile(CONSTANT, value.tobytes(), size) for size in set(sizes)}
        return cls([kinds[size] for size in sizes], value.dtype, codec, tile_bytes, bounds)

    @classmethod
    def encode(
        cls,
        blocks: Blocks,
        dtype: DType,
        codec: Codec,
        tile_bytes: int,
        compute: Callable[[Box], Array],
    ) -> "TileTable":
        """Return a table with a tile for each of the flat `blocks`, computed on the pool."""
        home = allocator.current()
        tiles: dict[int, Tile] = {}

        def task(index: int) -> None:
            box = blocks[index]
            values = scratch.fitted(compute(box), box_shape(box), dtype)
            tiles[index] = Tile.encode(values.transpose(blocks.order), codec, home)

        run_each(task, len(blocks), weight=blocks.elements * dtype.itemsize)
        return cls([tiles[index] for index in range(len(blocks))], dtype, codec, tile_bytes)

    @classmethod
    def in_file(cls, array: OpenArray, *, writeable: bool) -> "TileTable":
        """Return a file's tiles. Written ones count against the work budget, and spill past it."""
        facts = array.facts(writeable=writeable)
        with allocator.intermediate():
            table = cls([], array.dtype, array.codec or get_codec(), facts.tile_bytes, array.bounds)
        table.facts, table._file, table.fast_path = facts, Source(array), None
        return table

    def copy(self) -> "TileTable":
        """Return a table that shares the tiles, and can be written on its own."""
        home = allocator.current()
        if home is not self.home and self._file is None:
            return self._with(self.tiles())
        return self._twin(range(len(self.bounds) - 1), is_snapshot=False)

    def _with(self, tiles: list[Tile]) -> "TileTable":
        return TileTable(tiles, self.facts.dtype, self.codec, self.facts.tile_bytes, self.bounds)

    def _twin(self, tiles: range, *, is_snapshot: bool) -> "TileTable":
        if edit_bytes():
            merge_all(self, [number for number in self._slots.edited(True) if number in tiles])
        return self._over(self._slots.copy(tiles.start, tiles.stop), is_snapshot=is_snapshot)

    def __copy__(self) -> Any:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def _over(self, slots: Slots, *, is_snapshot: bool) -> "TileTable":
        twin: TileTable = self.__copy__()
        twin.is_copy, twin._is_snapshot = False, is_snapshot
        twin.fast_path = twin._window = None
        twin._start(slots)
        return twin

    def rehoused(self) -> "TileTable":
        """Return a copy whose tiles all count against the current allocator. Nothing is decoded."""
        home = allocator.current()
        return self._with(
            [Tile.of(t.encoding, bytes(t.payload), t.nbytes, home) for t in self.tiles()]
        )

    def snapshot(self, layout: Layout | None = None) -> "TileTable":
        tiles = range(len(self.bounds) - 1)
        start, stop = (0, 0) if layout is None or self._file else layout.span()
        if 0 < 2 * (stop - start) <= self.facts.nbytes:
            tiles = self._tiles_between(start, stop)
        elif self._is_snapshot or not self.facts.writeable:
            return self
        # One snapshot serves until the next write, so that expressions see ``a`` and ``a`` as one.
        version, frozen = self.version, self._frozen
        if frozen is not None and frozen[:2] == (version, tiles) and (known := frozen[2]()):
            return known
        fresh = self._twin(tiles, is_snapshot=True)
        self._frozen = version, tiles, weakref.ref(fresh)
        return fresh

    def keeps(self, layout: Layout) -> int:
        start, stop = layout.span()
        return 0 if self._file else stop - start

    @contextmanager
    def undoing(self, layout: Layout, *, may_fail: bool = False) -> Iterator[None]:
        is_risky = self._is_overdrawn or self.home.spills_tiles or self.facts.name == "file"
        is_risky = is_risky or may_fail or ledger.is_near_ceiling(2 * self.facts.nbytes)
        if not is_risky or len(self._tiles_between(*layout.span())) < 2:
            yield
            return
        before = self._slots.copy(0, len(self.bounds) - 1)
        try:
            yield
        except Exception:
            self._start(before)
            count_edits(self, before.edited(True))
            raise

    def settle(self) -> "TileTable":
        self.cool()
        merge_all(self, self._slots.edited(True))
        return self

    def stored_nbytes(self) -> int:
        in_file = self._file.stored_nbytes() if self._file else 0
        return in_file + self.settle()._slots.stored_nbytes()

    @property
    def codec(self) -> Codec:
        return self.facts.codec or self._exact

    @property
    def version(self) -> int:
        return self._slots.version

    def tile(self, number: int) -> Tile:
        """Return a tile with every write encoded, fetching it if it is in a file."""
        tile, edits, _ = self._slots.get(number)
        if edits is not None:
            with suppress(OSError):
                return merge(self, number)
            # The disk is full, so this one lasts only as long as the caller needs it.
            values = self._whole(number, None).view(self.facts.dtype)
            return Tile.encode(values, self._exact, allocator.HEAP, overdraw=True)
        if tile is not None:
            return tile
        assert self._file is not None
        return self._file.array.encoded(number)

    def tiles(self, start: int = 0, stop: int | None = None) -> list[Tile]:
        numbers = range(len(self.bounds) - 1)[start:stop]
        if len(numbers) > 4:
            merge_all(self, [number for number in self._slots.edited(False) if number in numbers])
        return list(map(self.tile, numbers))

    # Forms

    def _form(self, layout: Layout, kind: type) -> Any:
        found: Any
        if kind is TileTable:
            return None if self._file else self
        if kind is Narrow:
            found = self._narrow(layout)
        else:
            found = self._encoded(layout) if kind is Encoded else super()._form(layout, kind)
        if found is not None and self._file is not None:
            self._file.array.check()
        return found

    def _tile_constant(self, tile: int) -> Array | None:
        stored, edits, _ = self._slots.get(tile)
        if edits is not None:
            return None
        if stored is not None:
            return stored.constant(self.facts.dtype)
        assert self._file is not None
        return self._file._tile_constant(tile)

    def _narrow(self, layout: Layout) -> Narrow | None:
        number = self._covered_tile(layout) if layout.dtype == self.facts.dtype else None
        if number is None:
            return None
        tile, edits, _ = self._slots.get(number)
        if tile is not None and edits is not None:
            tile = self.tile(number)
        if tile is None or (values := tile.narrow(layout.dtype)) is None:
            return None
        if layout.is_packed():
            return Narrow(values.reshape(layout.shape))
        return Narrow(Layout.packed(layout.shape, values.dtype, layout.order()).over(values))

    def _whole_tiles(self, layout: Layout) -> range:
        """Return the tiles within a packed run of this table's own elements."""
        if not (self._holds_elements(layout) and layout.is_packed(layout.order())):
            return range(0)
        start, stop = layout.span()
        return range(bisect_left(self.bounds, start), bisect_right(self.bounds, stop) - 1)

    def _encoded(self, layout: Layout) -> Encoded | None:
        numbers = self._whole_tiles(layout)
        if not numbers or (self._file is not None and not self._file.array.has_tiles):
            return None
        return Encoded(self.snapshot(), numbers)

    def _take(self, layout: Layout, form: Any) -> bool:
        numbers = self._whole_tiles(layout)
        if type(form) is not Encoded or form.in_file or self._file or has_gaps(layout.dtype):
            return False
        sizes = list(map(form.table._size_of, form.numbers))
        if sizes != list(map(self._size_of, numbers)) or sum(sizes) != layout.nbytes:
            return False
        for number, tile in zip(numbers, form.tiles(), strict=True):
            self._replace(number, tile)
        return True

    # Reading

    def cost(self, layout: Layout) -> float:
        tile = self._slots.get(bisect_right(self.bounds, layout.offset) - 1)[0]
        if tile is None:
            assert self._file is not None
            return self._file.cost(layout)
        if tile.checked is None:
            return super().cost(layout)
        return footprint(layout, min(self._tile_bytes, bitpacked.BLOCK * self.facts.dtype.itemsize))

    def read(self, where: Layout | Picks, out: Array | None = None) -> Array:
        if self._file is not None:
            tiles = self._tiles_between(
                *(where.layout if isinstance(where, Picks) else where).span()
            )
            if not self.facts.writeable or not any(any(self._slots.get(n)[:2]) for n in tiles):
                return self._file.read(where, out)
            self._file.array.check()
        elif type(where) is Layout and is_column(where) and not self._is_snapshot:
            # A snapshot may lack the tiles of the neighbours.
            contents, nbytes = (self.key, self.version), self.facts.nbytes
            first = self._slots.get(bisect_right(self.bounds, where.offset) - 1)[0]
            on_disk = first is not None and not first.in_memory
            found = self._columns.read(where, contents, nbytes, self._read_into, on_disk=on_disk)
            if found is not None:
                out = empty_like(where) if out is None else out
                out[...] = found
                return out
        return super().read(where, out)

    def _read_directly(self, layout: Layout, out: Array, *picked: Any) -> bool:
        """Have the compiled core fill `out`, if it can decode every tile."""
        if out.dtype != layout.dtype:
            return False
        start = perf_counter() if events.listeners else None
        is_done = self._slots.read(layout, out, *picked)
        if start is not None and is_done:
            events.count("decode", out.nbytes, perf_counter() - start)
        return is_done

    def _read(self, layout: Layout) -> Array:
        if (number := self._covered_tile(layout)) is not None:
            return layout.over(self._whole(number, None), layout.offset)
        if self.fast_path is not None:
            own = layout.unbroadcast() if 0 in layout.strides else layout
            if self._read_directly(own, out := empty_like(own)):
                return out if own.shape == layout.shape else np.broadcast_to(out, layout.shape)
        return super()._read(layout)

    def _read_into(self, layout: Layout, out: Array) -> None:
        if has_gaps(layout.dtype) or not self._read_directly(layout, out):
            super()._read_into(layout, out)

    def _read_picks(self, where: Picks, out: Array) -> None:
        # Threads share the slowest axis, so that each has tiles or cells of its own.
        layout, axis, steps = where
        cut = next((outer for outer in range(axis) if layout.shape[outer] > 1), axis)
        if self.fast_path is None or picks.is_crowded(where, out) or _fills_rows(where):
            return picks.read(self, where, out)
        work = out.nbytes + _CELL_BYTES * math.prod(out.shape[: axis + 1])
        count = max(1, min(out.shape[cut], work // self._tile_bytes))
        done = [False] * count

        def task(index: int) -> None:
            start, stop = (out.shape[cut] * edge // count for edge in (index, index + 1))
            part = out[(*[slice(None)] * cut, slice(start, stop))]
            if cut == axis:
                done[index] = self._read_directly(layout, part, axis, steps[start:stop])
            else:
                done[index] = self._read_directly(
                    layout.along(cut, start, stop - start), part, axis, steps
                )

        run_each(task, count)
        return None if all(done) else picks.read(self, where, out)

    def _read_few(self, where: Picks) -> Array | None:
        if _fills_rows(where):
            return None
        out = scratch.empty(where.shape, where.layout.dtype)
        if self._read_directly(where.layout, out, where.axis, where.steps):
            return out
        tile = self._slots.get(bisect_right(self.bounds, where.layout.offset) - 1)[0]
        if tile is None:
            return None
        cost = footprint(where.cell, tile.least_read()) + _CALL_BYTES
        if cost * where.steps.size > tile.nbytes:
            self._wear(tile, where.layout.offset, tile.nbytes)
            return None
        picks.read_singly(self, where, out)
        return out

    def _whole(self, tile: int, out: Array | None) -> Array:
        return self._current(tile, *self._slots.get(tile)[:2], out)

    def _current(
        self, number: int, tile: Tile | None, edits: Edits | None, out: Array | None
    ) -> Array:
        """Return all of a tile, with its edits."""
        out = scratch.empty((self._size_of(number),), BYTE) if out is None else out
        if edits is not None and covers(edits, out.size):
            pass
        elif tile is None:
            assert self._file is not None
            self._file._whole(number, out)
        elif tile.checked is None and (ready := ledger.decoded.get(tile.key)) is not None:
            out[:] = ready
        else:
            tile.decode(out)
        if edits is not None:
            edits.apply(out, 0)
        return out

    def _gather(self, tile: int, parts: Parts, many: bool) -> None:
        if all(self._read_directly(part, target) for part, target in parts):
            return
        start, stop = span_of(parts)
        stored = self._slots.get(tile)[0]
        if stored is not None and many:
            self._wear(stored, start, stop - start)
        super()._gather(tile, parts, many and 2 * (stop - start) > self._size_of(tile))

    def _part(self, tile: int, layout: Layout) -> Array:
        stored, edits, _ = self._slots.get(tile)
        if stored is not None and stored.checked is not None:
            if self._read_directly(layout, out := empty_like(layout)):
                return out
        start, stop = layout.span()
        values = layout.over(self._range(tile, stored, edits, start, stop), start)
        values.setflags(write=False)
        return values

    def _range(
        self, number: int, tile: Tile | None, edits: Edits | None, start: int, stop: int
    ) -> Array:
        """Return a range of bytes within a tile, with its edits. They may be the cache's."""
        first = self.bounds[number]
        if tile is None:
            assert self._file is not None
            memory = self._file.read(Layout.of_bytes(start, stop))
        else:
            blocks, offset = self._blocks(number, tile, start - first, stop - first)
            memory = blocks[start - first - offset : stop - first - offset]
        if edits is not None:
            edits.apply(memory := memory.copy(), start - first)
        return memory

    def _blocks(self, number: int, tile: Tile, start: int, stop: int) -> tuple[Array, int]:
        """Return decoded bytes that hold a range of a tile, and the offset of the first."""
        tile.is_used = True
        if not tile.in_memory:
            end, (older, last) = self.bounds[number] + stop, self._fetched
            self._fetched = last, end
            wants_all = _goes_on(older, last, end, stop - start)
            if not wants_all and (part := tile.fetch_part(start, stop)) is not None:
                return part, start
            if self.home is not allocator.INTERMEDIATES:
                tile.recall()
        if (checked := tile.checked) is not None:
            checked.decode(out := scratch.empty((stop - start,), BYTE), start)
            return out, start
        if (ready := ledger.decoded.get(tile.key)) is not None:
            self._wear(tile, self.bounds[number], _CALL_BYTES)
            return ready, 0
        least = tile.least_read() if tile.in_memory else max(len(tile.payload), tile.nbytes // 8)
        cost = max(stop - start, least) + _CALL_BYTES
        self._wear(tile, self.bounds[number], cost)
        # A loop that stays in a few tiles gets all of each, once its reads have cost as much.
        spent = self._spent = dict([*self._spent.items()][-4:])
        spent[number] = cost = cost + spent.pop(number, 0)
        if cost < tile.nbytes:
            return tile.decode_blocks(start, stop)
        return cached(tile.key, tile.nbytes, tile.decode), 0

    def _wear(self, tile: Tile, offset: int, nbytes: int) -> None:
        """Count a slow read of part of a tile. One that came from a file is in time bit-packed."""
        tile.wear += nbytes
        if tile.wear > 2 * max(tile.nbytes, _CALL_BYTES) and tile.in_memory:
            if self.home is allocator.HEAP and self._exact.packs(self.facts.dtype):
                with suppress(OSError):
                    merge(self, bisect_right(self.bounds, offset) - 1, afresh=True)

    # Writing

    def _write_directly(self, layout: Layout, values: Array, *rest: Any) -> bool:
        """Have the slots take `values` as edits, if they can."""
        self._admit(values.nbytes)
        is_done, grown = self._slots.write(layout, values, *rest)
        if grown:
            self.grew(grown)
        return is_done

    def _write(self, layout: Layout, values: Array) -> None:
        if layout.nbytes >= min(
            self.facts.first_tile_bytes // 2, self._size_of(len(self.bounds) - 2)
        ):
            ascending, reorder = layout.ascending()
            if ascending.is_packed():
                return self._write_run(ascending, reorder(values))
        return self._write_part(layout, values)

    def _write_part(self, layout: Layout, values: Array) -> None:
        if _is_crowded(layout, layout, values.size) or not self._write_directly(layout, values):
            self._scatter(layout, values)

    def _write_run(self, layout: Layout, values: Array) -> None:
        """Write a packed layout, replacing the tiles that it covers without decoding them."""
        bounds, dtype = self.bounds, self.facts.dtype
        start, stop = layout.span()
        if not any(values.strides) and self._holds_elements(layout):
            unit, flat = dtype.itemsize, values.reshape(-1)
        else:
            unit, flat = 1, scratch.contiguous(values).reshape(-1).view(BYTE)
        for number in self._tiles_between(start, stop):
            low, high = max(start, bounds[number]), min(stop, bounds[number + 1])
            source = flat[(low - start) // unit : (high - start) // unit]
            if high - low == self._size_of(number):
                shape = layout.shape if (low, high, layout.dtype) == (start, stop, dtype) else -1
                tile = Tile.encode(source.view(dtype).reshape(shape), self._exact, self.home)
                self._replace(number, tile)
            else:
                self._write_part(Layout(low, source.shape, (unit,), source.dtype), source)

    def _write_picks(self, where: Picks, values: Array, apply: Apply) -> None:
        layout = where.layout
        if apply is put and values.dtype == layout.dtype and not has_gaps(layout.dtype):
            if not _is_crowded(layout, where.cell, values.size):
                if self._write_directly(layout, values, where.axis, where.steps):
                    return
        picks.change(self, where, values, apply)

    def _edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        number = bisect_right(self.bounds, start) - 1
        first, last = self.bounds[number : number + 2]
        if stop > last:  # one element, of another type than the table's
            memory = self.read(span := Layout.of_bytes(start, stop)).copy()
            change(memory)
            return self._write(span, memory)
        low, high = start - (start - first) % PAGE, min(last, stop + (first - stop) % PAGE)
        is_most = 2 * (stop - start) > last - first
        while True:  # until no other thread's write comes between
            tile, edits, stamp = self._slots.get(number)
            if is_most:
                self._admit(last - first)
                memory = self._current(number, tile, edits, None)
                change(memory[start - first : stop - first])
                if self._replace(number, self._encode(memory), stamp):
                    return self.grew([])
            else:
                memory = self._range(number, tile, edits, low, high).copy()
                change(memory[start - low : stop - low])
                if self._write_directly(Layout.of_bytes(low, high), memory, 0, None, stamp):
                    return None

    def _encode(self, memory: Array) -> Tile:
        return Tile.encode(memory.view(self.facts.dtype), self._exact, self.home, overdraw=True)

    def _replace(
        self, number: int, tile: Tile, stamp: int | None = None, *, is_change: bool = True
    ) -> bool:
        ledger.pending.discard((self.key, number))  # first, since a later write may put it back
        return self._slots.put(number, tile, stamp, is_change)

    def grew(self, numbers: list[int]) -> None:
        """Make room after a write, which may be the fast path's, that has edited these tiles.

        That write is done, so it is the next one that a full disk refuses.
        """
        count_edits(self, numbers)
        try:
            ledger.make_room(edit_bytes())
        except OSError:
            self.refuse_writes(True)

    def _admit(self, nbytes: int) -> None:
        """Raise before a write that there is no room for."""
        self.home.admit(nbytes)
        if self._is_overdrawn:
            ledger.make_room(edit_bytes())
            for number in self._slots.edited(True):
                merge(self, number)
            self.refuse_writes(False)

    def refuse_writes(self, is_overdrawn: bool) -> None:
        self._is_overdrawn = is_overdrawn
        if self.fast_path is not None:
            self.fast_path.is_overdrawn = is_overdrawn
