"""Sorted flat indices, their values, and one fill value for every other element.

Writes never move the stored entries. Single ones wait in a dict, and larger ones are laid over the
entries as newer runs, which merge when their sizes are alike. So a write costs about its own size.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, DType, get_options, new_lock
from duckdarray._layout import Layout, inverse
from duckdarray._memory import allocator, scratch
from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.forms import Constant
from duckdarray._storage.records import has_gaps
from duckdarray._storage.sparse.grid import Grid, offsets, restride, steps
from duckdarray._storage.sparse.listing import Entries
from duckdarray._storage.sparse.runs import (
    INDEX,
    SMALL,
    Run,
    affordable,
    differs,
    overlay,
    raw,
    recut,
    search,
    sorting,
    stands_for,
)
from duckdarray._storage.view import check_visit

#: The most elements that one operation may visit, unless they would fit in ``max_dense_bytes``.
MAX_VISITED = 1 << 32
#: The most single writes that wait in the dict.
_MAX_RECENT = 1 << 16
#: A run merges into the one before it until that is this many times longer.
_GROWTH = 4


class Runs:
    """Runs of raw words, oldest first, and the fill. Nothing here changes but the cache."""

    __slots__ = ("cache", "fill", "runs")

    def __init__(self, runs: tuple[Run, ...], fill: Array) -> None:
        #: Only the later runs hold the fill value, where it removes an entry.
        self.runs = runs
        self.fill = fill
        #: Other forms of these contents, such as a CSR matrix.
        self.cache: dict[Any, Any] = {}


class SparseStorage(Storage):
    """The elements whose bits differ from those of a fill value."""

    def __init__(self, size: int, indices: Array, values: Array, fill: Array) -> None:
        """`indices` rise strictly, and no value is `fill`. The arrays are never changed again."""
        self.dtype: DType = fill.dtype
        tile_bytes = max(1, get_options().tile_bytes // fill.itemsize) * fill.itemsize
        self.facts = Facts(
            "sparse",
            size * fill.itemsize,
            fill.dtype,
            tile_bytes,
            visit_limit=MAX_VISITED,
            random_access=True,
        )
        self._itemsize = fill.itemsize
        self._word = raw(fill).dtype
        # The gaps in a record may belong to another view, so they count.
        self._compared = self.dtype if self.dtype.kind in "fc" else self._word
        self._home = allocator.current()
        self._contents = Runs((Run(indices, raw(values)).held(self._home),), raw(fill))
        self._recent: dict[int, bytes] = {}
        self._lock = new_lock()

    def _is_stored(self, words: Array, fill: Array) -> Array:
        return differs(words.view(self._compared), fill.view(self._compared))

    def _current(self) -> Runs:
        """Return the contents, with every single write in a run."""
        if self._recent:
            with self._lock:
                if recent := self._recent:
                    indices = np.fromiter(recent, INDEX, len(recent))
                    indices, order = sorting(indices, self.facts.nbytes // self._itemsize)
                    words = np.frombuffer(b"".join(recent.values()), self._word)
                    self._push(Run(indices, words[order]))
                    self._recent = {}  # last, since readers look here first
        return self._contents

    def _push(self, run: Run) -> None:
        """Lay `run` over the others. The caller holds the lock."""
        if not run:
            return
        runs, fill = list(self._contents.runs), self._contents.fill
        while runs and runs[-1].size <= _GROWTH * run.size:
            run = overlay(runs.pop(), run)
        if not runs:
            run = run.where(self._is_stored(run.values, fill))
        self._contents = Runs((*runs, run.held(self._home, overdraw=True)), fill)

    def _merged(self, runs: list[Run], fill: Array) -> Run:
        run = functools.reduce(lambda newer, older: overlay(older, newer), reversed(runs))
        return run.where(self._is_stored(run.values, fill))

    def settled(self) -> Runs:
        """Return the contents as one run."""
        contents = self._current()
        if len(contents.runs) > 1:
            with self._lock:
                contents = self._current()
                run = self._merged(list(contents.runs), contents.fill)
                contents = self._contents = Runs(
                    (run.held(self._home, overdraw=True),), contents.fill
                )
        return contents

    def settle(self) -> Storage:
        self.settled()
        return self

    def stored_nbytes(self) -> int:
        return self.settled().runs[0].size * (INDEX.itemsize + self._itemsize) + self._itemsize

    def snapshot(self, layout: Layout | None = None) -> "SparseStorage":
        contents = self._current()
        none = np.empty(0, INDEX), np.empty(0, self.dtype)
        twin = SparseStorage(
            self.facts.nbytes // self._itemsize, *none, contents.fill.view(self.dtype)
        )
        twin._contents, twin.facts = contents, self.facts
        return twin

    def is_aligned(self, layout: Layout) -> bool:
        """Tell whether each element is one of this buffer's, or the same part of one."""
        size = self._itemsize
        return layout.offset % size + layout.dtype.itemsize <= size and not any(
            stride % size for n, stride in zip(layout.shape, layout.strides, strict=True) if n > 1
        )

    def _grid(self, layout: Layout) -> Grid | None:
        """Return the grid whose keys count in C order, if the elements are aligned and distinct."""
        if not self.is_aligned(layout):
            return None
        return Grid.of(layout, self._itemsize, steps(layout.shape))

    def fill(self, layout: Layout) -> Array | None:
        """Return what the layout shows where nothing is stored, if that is one value."""
        fill = self._contents.fill
        if self.is_aligned(layout):
            return np.ndarray((), layout.dtype, fill.tobytes(), layout.offset % self._itemsize)
        cut = self._recut(Run(np.empty(0, INDEX), np.empty(0, self._word)), fill, layout)
        return None if cut is None else cut[1].view(layout.dtype)

    @staticmethod
    def _recut(run: Run, fill: Array, layout: Layout) -> tuple[Run, Array] | None:
        if any(step % layout.dtype.itemsize for step in (layout.offset, *layout.strides)):
            return None
        return recut(run, fill, layout.dtype)

    def _span(self, layout: Layout) -> tuple[int, int]:
        start, stop = layout.span()
        return start // self._itemsize, -(-stop // self._itemsize)

    def _form(self, layout: Layout, kind: type) -> Any:
        if kind is SparseStorage:
            return self
        if kind is Entries:
            selected = self.select(layout)
            return None if selected is None else Entries(layout.shape, *selected[0], selected[1])
        if kind is not Constant:
            return None
        span = self._span(layout)
        if any(run.between(*span) for run in self._current().runs):
            return None
        return None if (fill := self.fill(layout)) is None else Constant(fill)

    def _words(self, grid: Grid, size: int) -> Array:
        """Return a grid's elements, at their keys."""
        contents = self._current()
        words = scratch.empty((size,), self._word)
        words[...] = contents.fill
        for run in contents.runs:
            slots, keys = grid.locate(run.indices)
            words[keys] = run.values[slots]
        return words

    def lookup(self, indices: Array) -> Array:
        """Return the buffer's elements at `indices`, as raw words."""
        contents = self._current()
        words = np.full(indices.size, contents.fill)
        for run in contents.runs:
            slots, found = search(run.indices, indices)
            words[found] = run.values[slots[found]]
        return words

    def scatter(self, run: Run) -> None:
        """Store raw words at the buffer's own indices."""
        self._home.admit(run.values.nbytes)
        with self._lock:
            self._current()
            self._push(run)

    def _cover(self, layout: Layout) -> tuple[Array, Array, Array, Array]:
        """Serve any layout, however it cuts the buffer's elements.

        Return the indices that it touches, their words, an overlapping element at every byte of
        those words, and which of them are the layout's.
        """
        size, wanted = self._itemsize, layout.dtype.itemsize
        starts = offsets(layout.offset, layout.shape, layout.strides)
        first, last = starts // size, (starts + wanted - 1) // size
        touched = first[:, None] + np.arange(int((last - first).max()) + 1)
        indices = np.unique(np.minimum(touched, last[:, None]))
        words = self.lookup(indices)
        windows = np.ndarray((words.nbytes - wanted + 1,), f"V{wanted}", words, 0, (1,))
        return indices, words, windows, indices.searchsorted(first) * size + starts % size

    def _whole_span(self, start: int, stop: int) -> Layout:
        first, last = start // self._itemsize, -(-stop // self._itemsize)
        return Layout(first * self._itemsize, (last - first,), (self._itemsize,), self._word)

    def _read(self, layout: Layout) -> Array:
        if (
            not layout.shape
            and layout.offset % self._itemsize + layout.dtype.itemsize <= self._itemsize
        ):
            return self._read_one(layout)
        own = layout.unbroadcast()
        if own.shape != layout.shape:
            return np.broadcast_to(self.read(own), layout.shape)
        check_visit(layout, MAX_VISITED)
        order = layout.order()
        packed = Layout.packed(layout.shape, self._word, order)
        if (grid := self._grid(layout.transpose(order))) is not None:
            words = self._words(grid, layout.size)
            return packed.field(layout.dtype, layout.offset % self._itemsize).over(words)
        start, stop = layout.span()
        if stop - start <= 8 * layout.nbytes:
            span = self._whole_span(start, stop)
            values = layout.over(self.read(span), span.offset)
            values.setflags(write=False)  # elements may overlap, so nobody can own them
            return values
        _, _, windows, chosen = self._cover(layout.transpose(order))
        shape = layout.transpose(order).shape
        return windows[chosen].view(layout.dtype).reshape(shape).transpose(inverse(order))

    def _read_one(self, layout: Layout) -> Array:
        offset, _, _, dtype = layout
        index, within = divmod(offset, self._itemsize)
        word = self._recent.get(index)
        if word is None:
            contents = self._contents
            for indices, words in reversed(contents.runs):
                slot = int(indices.searchsorted(index))
                if slot < indices.size and indices[slot] == index:
                    word = words[slot : slot + 1].tobytes()
                    break
            else:
                word = contents.fill.tobytes()
        return np.ndarray((), dtype, word, within)

    def _rewrite(self, grid: Grid, new: Run) -> None:
        """Make `new` the only entries in the grid. The caller holds the lock."""
        contents = self._current()
        for run in contents.runs:
            old = run.indices[grid.locate(run.indices)[0]]
            new = overlay(Run(old, np.full(old.size, contents.fill)), new)
        self._push(new)

    def _write_words(self, layout: Layout, grid: Grid, words: Array) -> None:
        """Store whole elements in an ascending layout, given in C order."""
        keys = np.flatnonzero(self._is_stored(words, self._contents.fill))
        new = Run(self._indices(keys, layout), words[keys])
        with self._lock:
            self._rewrite(grid, new)

    def _indices(self, keys: Array, layout: Layout) -> Array:
        """Return the buffer's indices for C-order indices into an aligned layout."""
        strides = tuple([stride // self._itemsize for stride in layout.strides])
        indices, start = restride(keys, layout.shape, strides), layout.offset // self._itemsize
        return indices + start if start else indices

    def write_one(self, offset: int, element: Array) -> bool:
        """Store a 0-d array, if it is exactly one of the buffer's elements."""
        index, within = divmod(offset, self._itemsize)
        if within or element.itemsize != self._itemsize:
            return False
        self._home.admit(self._itemsize)
        with self._lock:
            self._recent[index] = element.tobytes()
            if len(self._recent) >= _MAX_RECENT:
                self._current()
        return True

    def _write(self, layout: Layout, values: Array) -> None:
        if not layout.shape and self.write_one(layout.offset, values):
            return
        self._home.admit(values.nbytes)
        rising, reorder = layout.ascending()
        grid = self._grid(rising)
        if grid is not None and layout.dtype.itemsize == self._itemsize:
            self._write_words(rising, grid, scratch.contiguous(reorder(raw(values))).reshape(-1))
            return
        with self._lock:
            if grid is not None:
                words = self._words(grid, layout.size)
                packed = Layout.packed(rising.shape, self._word)
                part = packed.field(raw(values).dtype, layout.offset % self._itemsize)
                part.over(words)[...] = reorder(raw(values))
                self._write_words(rising, grid, words)
            else:
                indices, words, windows, chosen = self._cover(layout)
                windows[chosen] = values.view(windows.dtype).reshape(-1)
                self.scatter(Run(indices, words))

    def _edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        span = self._whole_span(start, stop)
        with self._lock:
            words = self.read(span)
            change(words.view(BYTE)[start - span.offset : stop - span.offset])
            self.write(span, words)

    def _spanned(self, layout: Layout) -> tuple[Run, Array]:
        """Return the entries from the layout's first element to its last, and the fill."""
        contents, span = self._current(), self._span(layout)
        runs = [run.between(*span) for run in contents.runs]
        if len(runs) == 1:
            return runs[0], contents.fill
        if _GROWTH * sum(run.size for run in runs) < contents.runs[0].size:
            return self._merged(runs, contents.fill), contents.fill
        contents = self.settled()
        return contents.runs[0].between(*span), contents.fill

    def select(self, layout: Layout) -> tuple[Run, Array] | None:
        """Return a layout's entries by their C-order indices in it, and its fill value.

        Return None if it has no one fill value, overlaps itself, or repeats too many entries.
        """
        own, dtype, weights = layout.unbroadcast(), layout.dtype, steps(layout.shape)
        run, fill = self._spanned(own)
        whole = not has_gaps(dtype)  # whether an entry is sure to differ from the fill
        if not self.is_aligned(own):
            if (cut := self._recut(run, fill, own)) is None:
                return None
            (run, fill), whole = cut, False
        grid = Grid.of(own, fill.itemsize, weights)
        if grid is None:
            return None
        slots, keys = grid.locate(run.indices)
        words, within = np.ascontiguousarray(run.values[slots]), own.offset % fill.itemsize
        if dtype.itemsize != fill.itemsize:
            part = np.dtype(f"V{dtype.itemsize}")
            skipped = words.view(BYTE)[within:]
            words = np.ndarray(words.shape, part, skipped, 0, (fill.itemsize,)).copy()
            whole = False
        fill = np.ndarray((), dtype, fill.tobytes(), within)
        if not whole:
            keys, words = Run(keys, words).where(differs(words.view(dtype), fill))
        if own.shape != layout.shape:
            repeats = tuple([n // m for n, m in zip(layout.shape, own.shape, strict=True)])
            count = layout.size // own.size
            if not affordable(keys.size * count):
                return None
            if keys.size:
                keys = (keys[:, None] + offsets(0, repeats, weights)).reshape(-1)
                words = words.repeat(count)
        if own.shape != layout.shape or not layout.is_packed():
            keys, order = sorting(keys, layout.size)
            words = words[order]
        return Run(keys, words.view(dtype)), fill

    def replace(self, layout: Layout, run: Run, fill: Array, *, adopt: bool = True) -> bool:
        """Store what `select` would return, if that needs no visit to every element.

        With `adopt`, a layout that is the whole buffer may bring another fill value.
        """
        grid = self._grid(layout)
        if grid is None or layout.dtype.itemsize != self._itemsize or has_gaps(layout.dtype):
            return False
        mine = self._contents.fill.view(layout.dtype)
        whole = adopt and layout.nbytes == self.facts.nbytes
        if not (whole or stands_for(mine, fill, layout.size)):
            return False
        indices, order = sorting(
            self._indices(run.indices, layout), self.facts.nbytes // self._itemsize
        )
        new = Run(indices, raw(run.values)[order])
        with self._lock:
            if whole:
                self._contents = Runs((new.held(self._home),), raw(fill).copy())
                self._recent = {}
            else:
                self._rewrite(grid, new)
        return True

    def _take(self, layout: Layout, form: Any) -> bool:
        if type(form) is Constant:
            none = Run(np.empty(0, INDEX), np.empty(0, layout.dtype))
            return self.replace(layout, none, form.values, adopt=layout.size > SMALL)
        return type(form) is Entries and self.replace(layout, form.run, form.fill)
