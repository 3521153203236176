"""Exact order statistics of long lanes, from a few passes in storage order.

The first pass samples every lane. The sample gives two values that almost surely *bracket* the
wanted ranks. The next pass counts what lies below the bracket and keeps what lies strictly inside
it, which is little, and nothing at all where values tie. If that is still too much, it keeps a
sample instead and the bracket narrows again. The counts prove the answer, so chance can only cost
time: when a bracket misses, the caller sorts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from duckdarray._base import BOOL, Array, Axes, Box, DType
from duckdarray._engine import prepare
from duckdarray._functions.ordering.merge import sort_in_place
from duckdarray._layout import Blocks
from duckdarray._memory import Size, scratch
from duckdarray._pool import run
from duckdarray._storage import View

T = TypeVar("T")

#: A bracket spans this many standard deviations on each side, so about one in a million misses.
_DEVIATIONS = 5
#: A smaller sample would hardly narrow a bracket.
_FEWEST = 256
#: With fewer lanes than this side by side, NumPy's inner loops are too short to be quick.
_NARROW = 48
_BYTE_MAX = 255


class _Missed(Exception):
    """A sample misled."""


class _Lanes:
    """An array as a matrix with a row for each lane, visited in its stored blocks."""

    def __init__(self, view: View, axes: Axes) -> None:
        order = view.layout.order()
        view = view.transpose(order)
        self._along = [place for place, axis in enumerate(order) if axis in axes]
        self._across = [place for place, axis in enumerate(order) if axis not in axes]
        self.length = math.prod(view.shape[place] for place in self._along)
        self.count = view.size // self.length
        self.dtype = view.dtype.newbyteorder("=")
        self._view = view
        kept = sorted(self._across, key=order.__getitem__)
        numbers = np.arange(self.count).reshape([view.shape[place] for place in self._across])
        #: The row of each lane, in the C order of the caller's axes.
        self.rows = numbers.transpose([self._across.index(place) for place in kept]).reshape(-1)

    def _span(self, box: Box, places: list[int]) -> slice:
        """Return the run of flat indices that a flat block covers along some of its axes."""
        start, count = 0, 1
        for place in places:
            start = start * self._view.shape[place] + box[place].start
            count *= box[place].stop - box[place].start
        return slice(start, start + count)

    def each(
        self,
        task: Callable[[slice, slice, Array], T],
        consume: Callable[[T], object],
    ) -> None:
        """Call ``task(rows, columns, block)``. A constant block comes as a single column."""
        work = prepare([self._view])

        def one(box: Box) -> T:
            rows, columns = self._span(box, self._across), self._span(box, self._along)
            count = rows.stop - rows.start
            block = work.views[0].fetch(box, narrow=True)
            if block.ndim == 0:
                return task(rows, columns, np.full((count, 1), block))
            block = block.transpose(self._across + self._along).reshape(count, -1)
            if count < _NARROW or not block.flags.f_contiguous:
                block = scratch.contiguous(block)
            return task(rows, columns, block)

        work.run(one, consume)


def _mask_for(block: Array) -> Array:
    if block.flags.c_contiguous:
        return scratch.empty(block.shape, BOOL)
    return scratch.empty(block.shape[::-1], BOOL).T


def _count(mask: Array) -> Array:
    """Return how many are true in each row."""
    rows, columns = mask.shape
    if rows < _NARROW or (mask.flags.c_contiguous and columns > 4 * _BYTE_MAX):
        return np.array([np.count_nonzero(row) for row in mask])
    if columns > 16 * _BYTE_MAX:
        return np.asarray(np.add.reduce(mask, 1, np.int32))
    flags, total = mask.view(np.uint8), np.zeros(rows, np.intp)
    for start in range(0, columns, _BYTE_MAX):  # sums of bytes need no cast
        total += np.add.reduce(flags[:, start : start + _BYTE_MAX], 1, np.uint8)
    return total


def _by_row(block: Array, mask: Array) -> Array:
    """Return the elements that `mask` selects, row after row."""
    if block.flags.c_contiguous:
        return block.compress(mask.reshape(-1))
    places, rows = np.flatnonzero(mask.T), len(block)
    numbers = (places - places // rows * rows).astype(np.min_scalar_type(rows))
    return block.T.take(places).take(numbers.argsort(stable=True))


def _limits(dtype: DType) -> tuple[float, float]:
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _sorted_rows(matrix: Array) -> Array:
    """Return `matrix`, or a copy of it in C order, with each row sorted."""
    result = (
        matrix if matrix.strides[1] == matrix.itemsize else np.empty(matrix.shape, matrix.dtype)
    )
    rows = Blocks.flat(matrix.shape, Size.TILE.nbytes // matrix.itemsize, whole=(1,))

    def task(index: int) -> None:
        box = rows[index]
        result[box] = matrix[box]
        sort_in_place(result[box])

    run(task, len(rows))
    return result


class _AllNaN(Exception):
    """Every lane holds a NaN, which settles every answer."""


def _survey(lanes: _Lanes, size: int, skip_nan: bool) -> tuple[Array, Array]:
    """Return each lane's count of numbers, and a sorted sample: one from each of `size` strata."""
    bounds = np.linspace(0, lanes.length, size + 1).astype(np.intp)
    chosen = bounds[:-1] + (np.random.default_rng(0).random(size) * np.diff(bounds)).astype(np.intp)
    sample = np.empty((size, lanes.count), lanes.dtype).T
    counts = np.full(lanes.count, lanes.length)

    def task(rows: slice, columns: slice, block: Array) -> tuple[slice, Array] | None:
        first, last = chosen.searchsorted([columns.start, columns.stop])
        constant = block.shape[1] == 1
        sample[rows, first:last] = (
            block if constant else block[:, chosen[first:last] - columns.start]
        )
        if block.dtype.kind != "f" or not np.isnan(block.min()):
            return None
        return rows, _count(np.isnan(block)) * (columns.stop - columns.start if constant else 1)

    def note(found: tuple[slice, Array] | None) -> None:
        if found is not None:
            counts[found[0]] -= found[1]
            if not skip_nan and counts.max() < lanes.length:
                raise _AllNaN

    lanes.each(task, note)
    return counts, _sorted_rows(sample)


class _Part(NamedTuple):
    """What one block holds of one bracket."""

    #: For each lane, the counts below, up to the low end, strictly inside and up to the high end.
    counts: list[Array]
    inside: Array | None


class _Bracket:
    """For each lane, two values between which lie two neighbouring ranks."""

    def __init__(self, ranks: Array, live: Array, dtype: DType, capacity: int) -> None:
        self._ranks, self._capacity = ranks, capacity
        #: The lanes whose answer is still unknown.
        self.live = live.copy()
        self.values = np.full(ranks.shape, np.nan if dtype.kind == "f" else 0, dtype)
        self._ends = np.repeat(np.array(_limits(dtype), dtype)[:, None], live.size, 1)
        self._most = np.inf

    def narrow(self, sample: Array, sampled: Array, before: Array | int, total: Array) -> None:
        """Move the ends inwards, given a sorted sample of the `total` values past `before`."""
        share = np.clip((self._ranks - before) / np.maximum(total, 1), 0, 1)
        margin = _DEVIATIONS * (np.sqrt(sampled * share * (1 - share)) + 2)
        places = np.rint(share * sampled + margin * [[-1], [1]]).astype(np.intp)
        found = sample[np.arange(len(sample)), places.clip(0, sample.shape[1] - 1)]
        np.copyto(self._ends, found, where=(places >= 0) & (places < sampled))
        self._ends[:, ~self.live] = 0  # an empty bracket costs least
        within = places[1].clip(0, sampled) - places[0].clip(0, sampled)
        likely = (within + _DEVIATIONS * (np.sqrt(within) + 3)) / np.maximum(sampled, 1)
        inside = np.where(self._ends[0] == self._ends[1], 0, np.minimum(likely, 1) * total)
        most = int(inside.max()) + 1
        if most >= self._most > self._capacity:
            raise _Missed
        self._most = most

    def begin(self) -> None:
        self._step = -(-int(self._most) // self._capacity)
        width = -(-int(self._most) // self._step)
        if self._step > 1:
            self._jitter = np.random.default_rng(self._step).integers(self._step, size=width + 1)
        dtype = self._ends.dtype
        self._kept = np.full((self.live.size, width), _limits(dtype)[1], dtype)
        self._counts = np.zeros((4, self.live.size), np.intp)
        self._cast: dict[DType, Array] = {}
        self._shut = bool(np.all(self._ends[0] == self._ends[1]))

    def _ends_for(self, dtype: DType) -> Array:
        """Return the ends in a narrowed block's dtype if it holds them, so that nothing widens."""
        if dtype not in self._cast:
            with np.errstate(all="ignore"):
                ends = self._ends.astype(dtype)
            self._cast[dtype] = ends if np.array_equal(ends, self._ends) else self._ends
        return self._cast[dtype]

    def look(self, rows: slice, columns: slice, block: Array) -> _Part:
        low, high = self._ends_for(block.dtype)[:, rows, None]
        mask = _mask_for(block)
        below = _count(np.less(block, low, out=mask))
        to_low = _count(np.less_equal(block, low, out=mask))
        counts, values = [below, to_low, np.zeros_like(below), to_low], None
        if not self._shut:
            other = _mask_for(block)
            counts[3] = _count(np.less_equal(block, high, out=other))
            np.greater(np.less(block, high, out=other), mask, out=mask)
            if mask.any():
                counts[2], values = _count(mask), _by_row(block, mask)
        if (repeats := (columns.stop - columns.start) // block.shape[1]) > 1:
            counts = [count * repeats for count in counts]
            values = None if values is None else values.repeat(repeats)
        return _Part(counts, values)

    def add(self, rows: slice, part: _Part) -> None:
        seen = self._counts[2, rows].copy()
        self._counts[:, rows] += part.counts
        if (values := part.inside) is None:
            return
        new, width = part.counts[2], self._kept.shape[1]
        if (seen + new).max() > width * self._step:
            raise _Missed
        starts = np.arange(rows.start, rows.stop) * width
        seen -= new.cumsum() - new
        if self._step == 1:
            places = (starts + seen).repeat(new) + np.arange(values.size)
        else:
            stratum, place = np.divmod(seen.repeat(new) + np.arange(values.size), self._step)
            chosen = place == self._jitter[stratum]
            places, values = (starts.repeat(new) + stratum)[chosen], values[chosen]
        self._kept.reshape(-1)[places] = values

    def settle(self) -> None:
        """Take the answers that the pass proves, and narrow the bracket for the rest."""
        (below, to_low, inside, to_high), ranks = self._counts, self._ranks
        if np.any(self.live & ((ranks[0] < below) | (ranks[1] >= to_high))):
            raise _Missed
        kept = _sorted_rows(self._kept[:, : max(1, -(-inside.max() // self._step))])
        del self._kept
        places = ranks - to_low
        among = (places >= 0) & (places < inside)
        values = kept[np.arange(len(kept)), places.clip(0, kept.shape[1] - 1)]
        values = np.where(among, values, np.where(places < 0, *self._ends))
        done = self.live & ~among.any(0) if self._step > 1 else self.live
        np.copyto(self.values, values, where=done)
        self.live = self.live & ~done
        if self.live.any():
            strata, rest = np.divmod(inside, self._step)
            self.narrow(kept, strata + (self._jitter[strata] < rest), to_low, inside)


def _close_in(lanes: _Lanes, brackets: list[_Bracket]) -> None:
    def look(rows: slice, columns: slice, block: Array) -> tuple[slice, list[_Part]]:
        return rows, [bracket.look(rows, columns, block) for bracket in brackets]

    def add(found: tuple[slice, list[_Part]]) -> None:
        for bracket, part in zip(brackets, found[1], strict=True):
            bracket.add(found[0], part)

    while brackets := [bracket for bracket in brackets if bracket.live.any()]:
        for bracket in brackets:
            bracket.begin()
        lanes.each(look, add)
        for bracket in brackets:
            bracket.settle()


def select(
    view: View, axes: Axes, pairs: int, ranks_for: Callable[[Array], Array], skip_nan: bool
) -> tuple[Array, Array] | None:
    """Return each lane's count of numbers and its values at some ranks, or None to sort instead.

    ``ranks_for(counts)`` gives the ranks, in the shape (2, `pairs`, lanes): lower ones, then the
    same or the next. Unless `skip_nan`, a lane with a NaN has NaN for values, and a count that is
    merely less than its length.
    """
    length = math.prod(view.shape[axis] for axis in axes)
    room = 2 * Size.RUN.nbytes // (view.size // length * view.dtype.itemsize)
    if view.dtype.kind not in "iuf" or room // pairs < _FEWEST:
        return None
    lanes = _Lanes(view, axes)
    size = min(length, room // 2, max(_FEWEST, int(2 * length ** (2 / 3))))
    try:
        counts, sample = _survey(lanes, size, skip_nan)
    except _AllNaN:
        return np.zeros(lanes.count, np.intp), np.full((2, pairs, lanes.count), np.nan, lanes.dtype)
    live = counts > 0 if skip_nan else counts == length
    sampled = np.full(lanes.count, size)
    if counts.min() < length:
        sampled -= _count(np.isnan(sample))
    ranks = ranks_for(counts)
    brackets = [_Bracket(ranks[:, i], live, lanes.dtype, room // pairs) for i in range(pairs)]
    try:
        for bracket in brackets:
            bracket.narrow(sample, sampled, 0, counts)
        del sample
        _close_in(lanes, brackets)
    except _Missed:
        return None
    values = np.stack([bracket.values for bracket in brackets], 1)
    return counts[lanes.rows], values[..., lanes.rows]
