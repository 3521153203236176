"""Counting an array into bins, with exactly NumPy's answers.

The quick kernels never decide a doubtful case. They shrink a block to a few distinct values and
their counts, or count the values that lie well inside a bin, and leave the rest to NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import BOOL, Array, DType
from duckdarray._engine import fold
from duckdarray._functions.ordering.counting import (
    add_counts,
    count_codes,
    counted_values,
    is_countable,
)
from duckdarray._functions.ordering.merge import flattened
from duckdarray._memory import scratch
from duckdarray._storage import View

#: Counts for each bin (under None), and for each bit pattern of the short integer dtypes.
_Counts = dict[DType | None, Array]
#: Counts, and the values in doubt, which wait until they are worth a call to NumPy.
_State = tuple[_Counts, Array]

#: A smaller block is not worth the calls.
_SMALLEST = 1 << 10
#: How many values of a block are looked at to choose a kernel.
_PROBES = 64
#: Rounding moves an edge, or a value's place among the bins, by fewer units in the last place.
_ULPS = 8
#: Past this share of a bin in doubt, NumPy would be left too much.
_MOST_DOUBT = 1 / 32


class _EvenBins:
    """Finds each value's bin by arithmetic, twice: a little too low, and a little too high."""

    def __init__(self, edges: Array) -> None:
        self._bins, self._dtype = edges.size - 1, edges.dtype
        self._codes = np.min_scalar_type(self._bins + 1)  # 0 and the last are for outliers
        low, high, limits = float(edges[0]), float(edges[-1]), np.finfo(edges.dtype)
        width, reach = (high - low) / self._bins, max(abs(low), abs(high))
        self._scale = 1 / width
        self._doubt = _ULPS * float(limits.eps) * (reach / width + self._bins + 2)
        # Edges may have been computed in less precision than they are kept in.
        with np.errstate(all="ignore"):
            self._doubt += float(abs(edges - np.linspace(low, high, edges.size)).max()) / width
        self._origin = low - (1 - self._doubt) * width
        self.usable = (
            self._doubt < _MOST_DOUBT
            and self._codes.itemsize <= 2
            and float(limits.tiny) / float(limits.eps) < width
            and reach < float(limits.max) * float(limits.eps)
        )

    def count(self, block: Array) -> tuple[Array, Array | None]:
        """Return the counts of the values that are surely in a bin, and a mask of the others."""
        places = scratch.empty(block.shape, self._dtype)
        low, high = (scratch.empty(block.shape, self._codes) for _ in range(2))
        with np.errstate(all="ignore"):
            np.subtract(block, self._origin, out=places, dtype=self._dtype)
            places *= self._scale
            if not places.min() >= 0:  # NaNs go with the low outliers
                np.fmax(places, 0, out=places)
            if places.max() > self._bins + 1.5:
                np.minimum(places, self._bins + 1.5, out=places)
            np.copyto(low, places, "unsafe")
            places += 2 * self._doubt
            np.copyto(high, places, "unsafe")
        sure = np.equal(low, high, out=scratch.empty(block.shape, BOOL))
        doubtful = None
        if not sure.all():
            low *= sure.view(np.uint8)
            doubtful = np.logical_not(sure, out=sure)
        return count_codes(low, self._bins + 2)[1:-1], doubtful


def _probes(flat: Array) -> Array:
    return flat[:: flat.size // _PROBES | 1]


def _as_short_integers(flat: Array) -> Array:
    """Return a block in a countable dtype if that holds its values, and else as it is."""
    few = _probes(flat)
    with np.errstate(all="ignore"):
        for dtype in np.dtype(np.uint8), np.dtype(np.int16):
            if (few.astype(dtype) == few).all():
                codes = scratch.contiguous(flat, dtype)
                return codes if (codes == flat).all() else flat
    return flat


class Histogram:
    """`numpy` is ``np.histogram`` with the bins fixed, which gave `edges`."""

    def __init__(self, numpy: Callable[..., Any], edges: Array, even: bool, dtype: DType) -> None:
        self._numpy, self._dtype, self._bins = numpy, dtype, edges.size - 1
        self._even = None
        if even and dtype.kind in "iuf" and edges.dtype in (np.float32, np.float64):
            if (kernel := _EvenBins(edges)).usable:
                self._even = kernel

    def _of_tally(self, values: Array, counts: Array) -> Array:
        result: Array = self._numpy(values.astype(self._dtype), weights=counts)[0]
        return result

    def _settled(self, values: Array) -> Array:
        """Count values that lie on or beside edges, and so are mostly the same few."""
        return self._of_tally(*np.unique(values, return_counts=True))

    def _of_block(self, block: Array) -> _State:
        nothing = np.empty(0, self._dtype)
        if not any(block.strides):
            return {None: self._of_tally(block.flat[:1], np.array([block.size]))}, nothing
        flat = block.ravel("K")
        if flat.size >= _SMALLEST and flat.dtype.kind in "iuf" and not is_countable(flat):
            flat = _as_short_integers(flat)
        if is_countable(flat):
            return {flat.dtype: count_codes(flat)}, nothing
        if self._even is None or flat.size < _SMALLEST:
            return {None: self._numpy(flat.astype(self._dtype, copy=False))[0]}, nothing
        counts, doubtful = self._even.count(flat)
        if doubtful is None:
            return {None: counts}, nothing
        probes = np.sort(_probes(flat)[_probes(doubtful)])
        if 8 * probes.size > _PROBES:  # a background is quicker to count than to extract
            background = probes[probes.size // 2, None]
            same = flat == background
            counts += self._of_tally(background, np.array([np.count_nonzero(same)]))
            doubtful &= ~same
        return {None: counts}, flat[doubtful].astype(self._dtype)

    def _merged(self, first: _State, second: _State) -> _State:
        counts, doubtful = _added(first[0], second[0]), np.concatenate([first[1], second[1]])
        if doubtful.size > 8 * _SMALLEST:
            return _added(counts, {None: self._settled(doubtful)}), doubtful[:0].copy()
        return counts, doubtful

    def count(self, view: View) -> Array:
        tables, doubtful = fold([flattened(view)], self._of_block, self._merged, narrow=True)
        total = self._settled(doubtful)
        for dtype, table in tables.items():
            total += table if dtype is None else self._of_tally(*counted_values(table, dtype.kind))
        return total


def _added(first: _Counts, second: _Counts) -> _Counts:
    both = {key: add_counts(first[key], second[key]) for key in first.keys() & second.keys()}
    return first | second | both
