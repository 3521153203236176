"""The gather and scatter primitives on entries: integer arrays as indices."""

import math
from typing import NamedTuple

import numpy as np

from duckdarray._base import Array, Axes, Shape, get_options
from duckdarray._engine.copying import decode
from duckdarray._engine.selection import Selection, Term
from duckdarray._engine.sparse.results import stored, summary
from duckdarray._layout import Layout, inverse
from duckdarray._storage import Apply, View, has_gaps, put
from duckdarray._storage.sparse import (
    INDEX,
    Entries,
    Run,
    SparseStorage,
    affordable,
    entries,
    fill_of,
    firsts,
    may_list,
    offsets,
    overlay,
    ranges,
    raw,
    restride,
    sorting,
    source_keys,
    stands_for,
)


class _Group(NamedTuple):
    """Index arrays that vary together, along some axes of the selection."""

    axes: Axes
    terms: list[tuple[Term, Array]]

    @property
    def indexed(self) -> Shape:
        return tuple([length for term, _ in self.terms for length in term.shape])

    def keys(self) -> Array:
        """Return the C-order index into `indexed` of each place along `axes`."""
        total = self.terms[0][1]
        for term, positions in self.terms[1:]:
            total = total * math.prod(term.shape) + positions
        return total.reshape(-1)


class _Plan:
    """A selection with its indices read, as groups that pick from the axes of `source`."""

    def __init__(self, selection: Selection) -> None:
        self.base = base = selection.base
        groups: list[_Group] = []
        for term in selection.terms:
            own = term.indices.unbroadcast()
            positions = term.positions(decode(own, share=True))
            group = _Group(
                tuple([i for i, n in enumerate(own.shape) if n > 1]), [(term, positions)]
            )
            for other in [x for x in groups if set(x.axes) & set(group.axes)]:
                groups = [x for x in groups if x is not other]
                axes = tuple(sorted({*other.axes, *group.axes}))
                group = _Group(axes, sorted(other.terms + group.terms, key=_slowest_first))
            groups.append(group)
        self.groups = groups
        varying = {axis for group in groups for axis in group.axes}
        #: The axes along which no index varies.
        self.cell = [axis for axis in base.layout.order() if axis not in varying]
        self.terms = [pair for group in groups for pair in group.terms]
        self.listed = sum(positions.size for _, positions in self.terms)
        #: Whether the base steps along an axis on which the indices vary, as in take_along_axis.
        self.sheared = any(base.layout.strides[axis] for axis in varying)
        offset, shape, strides, dtype = base.layout.transpose(self.cell)
        for term, _ in reversed(self.terms):
            shape, strides = term.shape + shape, term.strides + strides
        self.source = base.with_layout(Layout(offset, shape, strides, dtype))

    def is_aligned(self, buffer: SparseStorage) -> bool:
        return buffer.is_aligned(self.source.layout) and buffer.is_aligned(self.base.layout)

    def byte_offsets(self, indices: Array | None = None) -> Array:
        """Return where the selection's elements are: all in C order, or those at `indices`."""
        offset, shape, strides, _ = self.base.layout
        if indices is None:
            total = offsets(offset, shape, strides).reshape(shape)
        else:
            total = restride(indices, shape, strides) + offset
        for term, positions in self.terms:
            own = restride(positions, term.shape, term.strides)
            if indices is not None:
                own = own.reshape(-1)[source_keys(indices, shape, positions.shape)]
            total += own
        return total.reshape(-1)

    def taken(self, listed: Entries) -> View | None:
        """Return the selection from the entries of `source`, or from others in their places."""
        shape = self.base.shape
        labels = list(self.cell)
        view = listed.view()
        for group in self.groups:
            current, lead = entries(view), tuple([shape[axis] for axis in group.axes])
            assert current is not None
            rows = _rows(current, len(group.indexed), group.keys(), lead)
            if rows is None:
                return None
            # The new axes go last, which brings those of the next group to the front.
            view = rows.view().transpose([*range(len(lead), len(rows.shape)), *range(len(lead))])
            labels += group.axes
        return view.transpose([labels.index(axis) for axis in range(len(shape))])


def _slowest_first(pair: tuple[Term, Array]) -> int:
    return -max(map(abs, pair[0].strides), default=0)


def _rows(listed: Entries, depth: int, keys: Array, lead: Shape) -> Entries | None:
    """Return the cells at `keys` into the first `depth` axes, as an array that begins `lead`."""
    rest = listed.shape[depth:]
    cell = math.prod(rest)
    rising, order = sorting(keys, listed.size // cell)  # searches in order stay in the cache
    lows, counts = np.empty(keys.size, INDEX), np.empty(keys.size, INDEX)
    lows[order] = low = listed.indices.searchsorted(rising * cell)
    counts[order] = listed.indices.searchsorted(rising * cell + cell) - low
    if (count := int(counts.sum())) > listed.nnz and not affordable(count):
        return None
    slots = ranges(lows, counts)
    indices = listed.indices[slots] + np.repeat((np.arange(keys.size) - keys) * cell, counts)
    values = raw(listed.values)[slots].view(listed.fill.dtype)
    return Entries(lead + rest, indices, values, listed.fill)


def _planned(selection: Selection) -> _Plan | None:
    indices = [term.indices.unbroadcast() for term in selection.terms]
    size = max(selection.base.size, selection.base.facts.nbytes // selection.base.dtype.itemsize)
    # The general route skips the tiles that no index touches, so it is seldom a whole pass.
    if not may_list(sum(x.size for x in indices if x.memory is None), size // 8):
        return None
    return _Plan(selection) if indices and affordable(sum(x.size for x in indices)) else None


def _elements(buffer: SparseStorage, plan: _Plan) -> tuple[Run, Array, Array]:
    """Return the buffer's elements under a selection, its part of each, and which is where."""
    size = buffer.dtype.itemsize
    indices, order = sorting(plan.byte_offsets() // size, buffer.facts.nbytes // size)
    starts = firsts(indices)
    slots = np.empty(indices.size, np.intp)
    slots[order] = np.repeat(np.arange(starts.size), np.diff(starts, append=indices.size))
    run = Run(indices[starts], buffer.lookup(indices[starts]))
    within = plan.base.layout.offset % size
    return run, np.ndarray(run.size, plan.base.dtype, run.values, within, (size,)), slots


def gather_entries(selection: Selection, order: Axes | None) -> View | None:
    base = selection.base
    buffer, fill = base.form(SparseStorage), fill_of(base)
    if buffer is None or fill is None or (plan := _planned(selection)) is None:
        return None
    order = order or tuple(range(base.ndim))
    points = base.size <= plan.listed and math.prod(base.shape[i] for i in plan.cell) == 1
    if plan.is_aligned(buffer) and (points or plan.sheared) and affordable(base.size):
        _, parts, slots = _elements(buffer, plan)
        values = raw(parts)[slots].view(base.dtype).reshape(base.shape).transpose(order)
        every = Entries(values.shape, np.arange(values.size), values.reshape(-1), fill)
        return summary(every).transpose(inverse(order))
    listed = None if plan.sheared else entries(plan.source)
    view = None if listed is None else plan.taken(listed)
    if listed is None or view is None:
        return None
    result = entries(view.transpose(order))
    assert result is not None
    return stored(result, listed.nnz).transpose(inverse(order))


def _replace_cells(buffer: SparseStorage, plan: _Plan, values: View) -> bool:
    """Assign values that are mostly the fill value, at the cost of the entries on both sides."""
    base, size = plan.base, buffer.dtype.itemsize
    if plan.sheared or base.dtype.itemsize != size or has_gaps(base.dtype):
        return False
    value, fill = values.constant(), fill_of(base)
    new = entries(values) if value is None else Entries.none(values.shape, value)
    if new is None or fill is None or not stands_for(fill, new.fill, base.size):
        return False
    if new.nnz and (
        base.layout.unbroadcast().transpose(plan.cell).size != base.layout.transpose(plan.cell).size
        or any(np.unique(keys := group.keys()).size < keys.size for group in plan.groups)
    ):
        return False  # the last write to an element wins, also if it writes the fill value
    source = plan.source.layout
    old = entries(plan.source)
    if old is None:
        return False
    places = (restride(old.indices, source.shape, source.strides) + source.offset) // size
    chosen = plan.taken(Entries(old.shape, old.indices, places, np.array(-1, INDEX)))
    if chosen is None or not (found := entries(chosen.transpose(chosen.layout.order()))):
        return False
    gone = np.unique(found.values)
    indices, order = sorting(plan.byte_offsets(new.indices) // size, buffer.facts.nbytes // size)
    removed = Run(gone, np.full(gone.size, raw(fill)))
    buffer.scatter(overlay(removed, Run(indices, raw(new.values)[order])))
    return True


def scatter_entries(selection: Selection, values: View, apply: Apply) -> bool:
    base, buffer = selection.base, selection.base.form(SparseStorage)
    if buffer is None or (plan := _planned(selection)) is None or not plan.is_aligned(buffer):
        return False
    if base.size > plan.listed and apply is put and _replace_cells(buffer, plan, values):
        return True
    if base.size > plan.listed and base.size * INDEX.itemsize > get_options().band_bytes:
        base.admit()
        return False
    run, parts, slots = _elements(buffer, plan)
    apply(parts, slots, decode(values, share=True).reshape(-1))
    buffer.scatter(run)
    return True
