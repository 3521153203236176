"""Sorting more than fits in memory, by merging compressed runs that spill.

A table is a list of columns, of which the first few are its keys, most significant first. A sorted
run is kept in short pieces, and the first keys of each piece stay in memory as its *fence*. Sorting
the fences of several runs cuts their union into bands of bounded size, whatever the ties, and each
band is then put together and sorted on its own thread.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckdarray._base import INTP, Array, Box, DType, Shape
from duckdarray._engine import Appender, Like, prepare
from duckdarray._layout import Blocks
from duckdarray._memory import Size
from duckdarray._pool import run
from duckdarray._storage import Piece, View

T = TypeVar("T")
Table = list[Array]

#: A band has about this many pieces. Each run in a merge adds one more to read, and to throw away.
_PIECES = 256
#: A piece of fewer rows would cost more in its fence and handle than it holds.
_FEWEST_ROWS = 4


def own(block: Array) -> Array:
    """Return a block that may be changed, in C order."""
    return block if block.flags.writeable and block.flags.c_contiguous else block.copy()


def sort_in_place(values: Array, stable: bool = False) -> Array:
    """Sort along the last axis. Short numbers take the stable kind.

    For integers that is a radix sort. For float16, NumPy's other kind can err on AVX-512.
    """
    values.sort(stable=stable or (values.dtype.kind in "biuf" and values.itemsize <= 2))
    return values


def first_position(box: Box, shape: Shape) -> int:
    """Return the flat index of a box's first element."""
    return int(np.ravel_multi_index([part.start for part in box], shape)) if shape else 0


def flattened(view: View) -> View:
    """Return the same elements in the order in which they are cheapest to read."""
    layout = view.layout.ascending()[0]
    return view.with_layout(layout.reshaped((view.size,)) or layout)


class _Run(NamedTuple):
    #: Each has a part of every column.
    pieces: list[list[Piece]]
    #: For each key, its first value in each piece.
    fences: Table


def _chained(runs: list[_Run]) -> _Run:
    keys = zip(*[each.fences for each in runs], strict=True)
    fences = [np.concatenate(parts, dtype=parts[0].dtype) for parts in keys]
    return _Run([piece for each in runs for piece in each.pieces], fences)


class _Sorter:
    def __init__(self, dtypes: list[DType], keys: int, stable: bool) -> None:
        self._dtypes, self._keys, self._stable = dtypes, keys, stable
        # A table of several columns is sorted through a permutation, into a copy.
        width = sum(dtype.itemsize for dtype in dtypes)
        width += INTP.itemsize if len(dtypes) > 1 else 0
        self.rows = max(4 * _FEWEST_ROWS, Size.RUN.nbytes // width)
        worth_encoding = min(Size.TILE.nbytes // 8 // width, self.rows // 4)
        self._piece_rows = max(_FEWEST_ROWS, worth_encoding, self.rows // _PIECES)
        self._band_pieces = self.rows // self._piece_rows
        self._weight = self.rows * width

    def sort(self, table: Table) -> Table:
        if len(table) == 1:
            return [sort_in_place(own(table[0]), self._stable)]
        if self._keys == 1:
            order = table[0].argsort(stable=self._stable)
        else:
            order = np.lexsort(table[: self._keys][::-1])
        return [column.take(order) for column in table]

    def store(self, table: Table) -> _Run:
        step = self._piece_rows
        pieces = [
            [Piece(column[start : start + step]) for column in table]
            for start in range(0, len(table[0]), step)
        ]
        return _Run(pieces, [key[::step].copy() for key in table[: self._keys]])

    def reduce(self, runs: list[_Run]) -> list[_Run]:
        """Merge neighbouring runs until few enough are left for one last merge."""
        fan_in = self._band_pieces // 2
        while len(runs) > fan_in:
            merged = []
            while runs:
                parts: list[_Run] = []
                self.merge(runs[:fan_in], self.store, parts.append)
                del runs[:fan_in]
                merged.append(_chained(parts))
            runs = merged
        return runs

    def merge(
        self, runs: list[_Run], task: Callable[[Table], T], consume: Callable[[T], object]
    ) -> None:
        whole = _chained(runs)
        sizes = [len(each.pieces) for each in runs]
        starts = np.cumsum([0, *sizes])
        if self._keys == 1:
            order = whole.fences[0].argsort(stable=True)
        else:
            order = np.lexsort(whole.fences[::-1])
        ranks = np.split(np.argsort(order), starts[1:-1])  # of each run's fences, among them all
        cuts = [*range(0, len(order), self._band_pieces), len(order)]

        def band(index: int) -> T:
            low, high = cuts[index : index + 2]
            spans = [
                range(start + max(0, rank.searchsorted(low, "right") - 1), start + stop)
                for start, rank in zip(starts, ranks, strict=False)
                if (stop := rank.searchsorted(high))
            ]
            last = None if high == len(order) else order[high]
            return task(self.sort(self._between(whole, spans, order[low], last)))

        run(band, len(cuts) - 1, consume, weight=self._weight)

    def _between(self, whole: _Run, spans: list[range], first: int, last: int | None) -> Table:
        """Return the rows of each span of pieces from one fence up to another, in run order."""
        room = sum(map(len, spans)) * self._piece_rows
        table = [np.empty(room, dtype) for dtype in self._dtypes]
        filled = 0
        for span in spans:
            for number in span:
                pairs, (count,) = (
                    zip(whole.pieces[number], table, strict=True),
                    whole.pieces[number][0].shape,
                )
                piece = [kept.read(column[filled : filled + count]) for kept, column in pairs]
                if number == span[-1] and last is not None:
                    count = _rows_before(piece, number, whole.fences, last)
                if number == span[0] and (skip := _rows_before(piece, number, whole.fences, first)):
                    count -= skip
                    for part in piece:
                        part[:count] = part[skip : skip + count]
                filled += count
        return [column[:filled] for column in table]


def _rows_before(piece: Table, number: int, fences: Table, fence: int) -> int:
    """Count a piece's rows that precede a fence. Of equal rows, the earlier piece's come first."""
    low, high = 0, len(piece[0])
    for column, values in zip(piece, fences, strict=False):
        tied, key = column[low:high], values[fence : fence + 1]
        low, high = low + tied.searchsorted(key)[0], low + tied.searchsorted(key, "right")[0]
    return high if number < fence else low


def sorted_bands(
    views: Sequence[View],
    task: Callable[[Table], T],
    consume: Callable[[T], object],
    *,
    keys: int = 1,
    positions: bool = False,
    stable: bool = False,
) -> None:
    """Sort a table whose columns are the elements of `views`, which have one shape, in C order.

    `task` gets each band of sorted rows on the pool, and `consume` gets its results in order.
    With `positions`, a last column tells where each row was.
    """
    shape = views[0].shape
    sorter = _Sorter([view.dtype for view in views] + [INTP] * positions, keys, stable)
    work = prepare(views, blocks=Blocks.flat(shape, sorter.rows))

    def ordered(box: Box, *parts: Array) -> Table:
        table = [part.reshape(-1) for part in parts]
        if positions:
            start = first_position(box, shape)
            table.append(np.arange(start, start + table[0].size))
        return sorter.sort(table)

    if len(work.blocks) <= 1:
        work.stream(lambda *block: task(ordered(*block)), consume)
    else:
        runs: list[_Run] = []
        work.stream(lambda *block: sorter.store(ordered(*block)), runs.append)
        sorter.merge(sorter.reduce(runs), task, consume)


def append_sorted(result: Appender, views: Sequence[View], **how: Any) -> None:
    """Sort a table as `sorted_bands` does, and add its last column to `result`."""
    sorted_bands(views, lambda table: result.prepare(table[-1]), result.add, **how)


def scattered(values: View, positions: View, like: Like) -> View:
    """Return the array that has `values` at `positions`, which are a permutation."""
    result = Appender(values.dtype, like)
    append_sorted(result, [positions, values])
    return result.finish()
