"""Distinct values: tallied block by block while they are few, and else read off a full sort."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import as_view, call_numpy, implements, wrap
from duckdarray._base import INTP, Array, Box, DType
from duckdarray._engine import Appender, adopt, build, copy, elementwise, prepare, reshape
from duckdarray._functions.ordering.counting import count_codes, counted_values, is_countable
from duckdarray._functions.ordering.merge import (
    Table,
    first_position,
    flattened,
    own,
    scattered,
    sort_in_place,
    sorted_bands,
)
from duckdarray._functions.ordering.wide_rows import equal_rows
from duckdarray._layout import Layout, box_shape
from duckdarray._memory import Size, allocator
from duckdarray._storage import View

#: A merge keeps some records in memory, and past this width they are too large a share.
_WIDE_BYTES = 1024


class _Wanted(NamedTuple):
    first: bool
    inverse: bool
    counts: bool
    equal_nan: bool


class _Tally(NamedTuple):
    """Values, and if wanted where each first occurs and how often."""

    values: Array
    first: Array | None
    counts: Array | None


class _TooMany(Exception):
    """The distinct values outgrow the budget."""


def _differs(one: Array, other: Array, equal_nan: bool) -> Array:
    """Compare sorted values with those that follow them."""
    differs: Array = one != other
    if equal_nan and one.dtype.kind in "fcmM" and one.size and np.isnan(one[-1]):
        differs &= ~np.isnan(one)
    return differs


def _heads(values: Array, equal_nan: bool) -> Array:
    """Return which of the sorted values differ from the one before."""
    return np.concatenate([[True], _differs(values[:-1], values[1:], equal_nan)])


def _distinct(values: Array, first: Array | None, counts: Array | None, wanted: _Wanted) -> _Tally:
    """Tally values that may be changed. Each counts once, unless there are `counts`."""
    if first is None and counts is None:
        values = sort_in_place(values)
    else:
        order = values.argsort(stable=True)
        values = values.take(order)
    (starts,) = _heads(values, wanted.equal_nan).nonzero()
    if counts is not None:
        counts = np.add.reduceat(counts.take(order), starts)
    elif wanted.counts:
        counts = np.diff(starts, append=values.size)
    return _Tally(values.take(starts), None if first is None else first[order[starts]], counts)


def _joined(tallies: list[_Tally], wanted: _Wanted) -> _Tally:
    values, first, counts = (
        None if parts[0] is None else np.concatenate(parts, dtype=parts[0].dtype)
        for parts in zip(*tallies, strict=True)
    )
    assert values is not None
    return _distinct(values, first, counts, wanted)


def _tally(view: View, wanted: _Wanted) -> _Tally:
    work = prepare([view if wanted.first else flattened(view)])
    (view,) = work.views
    width = view.dtype.itemsize + INTP.itemsize * (wanted.first + wanted.counts)
    limit, work.weight = max(1, Size.RUN.nbytes // 2 // width), work.blocks.elements * width
    tallies: list[_Tally] = []
    held = 0

    def task(box: Box) -> _Tally:
        start, size = first_position(box, view.shape), math.prod(box_shape(box))
        block = view.fetch(box, narrow=True)
        if block.ndim == 0 and block == block:
            first, counts = (np.array([x], INTP) for x in (start, size))
            return _Tally(
                block[None], first if wanted.first else None, counts if wanted.counts else None
            )
        block = block if block.ndim else np.full(size, block)
        if is_countable(block) and not wanted.first:
            values, counts = counted_values(count_codes(block), block.dtype.kind)
            tally = _Tally(values, None, counts if wanted.counts else None)
        else:
            places = np.arange(start, start + size) if wanted.first else None
            tally = _distinct(own(block).reshape(-1), places, None, wanted)
        return tally._replace(values=tally.values.astype(view.dtype, copy=False))

    def gather(tally: _Tally) -> None:
        nonlocal held
        tallies.append(tally)
        held += tally.values.size
        if held > 2 * limit or len(tallies) > 1024:
            tallies[:] = [_joined(tallies, wanted)]
            held = tallies[0].values.size
            if held > limit:
                raise _TooMany

    work.run(task, gather)
    return _joined(tallies, wanted)


def _from_tally(view: View, wanted: _Wanted) -> list[View | None]:
    values, first, counts = _tally(view, wanted)
    inverse = None
    if wanted.inverse:
        # Values that equal nothing cannot be looked up, unless they are the one NaN at the end.
        shared = wanted.equal_nan and values.dtype.kind in "fcmM"
        if not shared and np.any(values != values):
            raise _TooMany
        table = values[:-1].astype(values.dtype.newbyteorder("="))
        inverse = elementwise(table.searchsorted, [view], INTP, order="C")
    like = view
    stored = [None if x is None else adopt(x, like) for x in (values, first, counts)]
    return [*stored[:2], inverse, stored[2]]


class _Groups:
    """Takes the bands of a sort in order, and notes where each value's group starts."""

    def __init__(self, view: View, wanted: _Wanted) -> None:
        self._wanted, self._like, self._shape = wanted, view, view.shape
        self._values = Appender(view.dtype, self._like)
        self._first, self._counts = Appender(INTP, self._like), Appender(INTP, self._like)
        self._numbers, self._places = (
            Appender(INTP, self._like, temporary=True),
            Appender(INTP, self._like, temporary=True),
        )
        self._last: Array | None = None
        self._groups = self._open = 0

    def add(self, table: Table) -> None:
        values, wanted = table[0], self._wanted
        heads = _heads(values, wanted.equal_nan)
        if self._last is not None:
            heads[:1] = _differs(self._last, values[:1], wanted.equal_nan)
        self._last = values[-1:].copy()
        self._values.append(values[heads])
        if wanted.first:
            self._first.append(table[1][heads])
        if wanted.inverse:
            self._numbers.append(heads.cumsum() + (self._groups - 1))
            self._places.append(table[1])
        if wanted.counts:
            counts = np.diff(heads.nonzero()[0], prepend=-self._open, append=values.size)
            self._counts.append(counts[self._groups == 0 : -1])
            self._open = int(counts[-1])
        self._groups += int(np.count_nonzero(heads))

    def finish(self) -> list[View | None]:
        self._counts.append(np.array([self._open]))
        inverse = None
        if self._wanted.inverse:
            flat = scattered(self._numbers.finish(), self._places.finish(), self._like)
            inverse = reshape(flat, self._shape)
        return [self._values.finish(), self._first.finish(), inverse, self._counts.finish()]


def _unique(view: View, wanted: _Wanted) -> list[View]:
    try:
        parts = _from_tally(view, wanted)
    except _TooMany:
        parts = []
    if not parts:  # outside the handler, whose traceback holds the tallies
        groups, positions = _Groups(view, wanted), wanted.first or wanted.inverse
        source = view if positions else flattened(view)
        sorted_bands([source], lambda x: x, groups.add, positions=positions, stable=positions)
        parts = groups.finish()
    return [part for part, flag in zip(parts, (True, *wanted[:3]), strict=True) if part and flag]


def _unique_slices(view: View, axis: int, wanted: _Wanted) -> list[View]:
    """Each slice that is not wide becomes one record, with a field for each element."""
    moved = view.restrided(lambda p: np.moveaxis(p, axis, 0))
    count, *inner = moved.shape
    if moved.nbytes > count * _WIDE_BYTES:
        groups, like = equal_rows(moved), view
        slices = as_view(np.take(wrap(moved), groups.first, 0))
        rest = [adopt(x, like) for x, flag in zip(groups, wanted, strict=False) if flag]
        return [slices.restrided(lambda p: np.moveaxis(p, 0, axis)), *rest]
    record = np.dtype([(f"f{i}", view.dtype) for i in range(math.prod(inner))])
    if not moved.layout.is_packed():
        with allocator.intermediate():
            moved = copy(moved)
    layout = Layout.packed((count,), record)._replace(offset=moved.layout.offset)
    records, *rest = _unique(moved.with_layout(layout), wanted)
    slices = records.with_layout(Layout.packed((records.size, *inner), view.dtype))
    # Stored as records, the elements would be slow to read and would compress badly.
    slices = build(slices.shape, view.dtype, view, slices.read)
    return [slices.restrided(lambda p: np.moveaxis(p, 0, axis)), *rest]


@implements(np.unique, direct_if_small=True)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The values are always sorted, which is one of the orders that ``sorted=False`` allows."""
    view = as_view(ar)
    wanted = _Wanted(*map(bool, (return_index, return_inverse, return_counts, equal_nan)))
    if view.size == 0 or view.ndim == 0:
        return call_numpy(np.unique, "unique", (ar, *wanted[:3], axis), {"equal_nan": equal_nan})
    axis = None if axis is None else normalize_axis_index(axis, view.ndim)
    if axis is None or view.ndim == 1:
        if view.dtype.kind in "fcmM":
            wanted = wanted._replace(equal_nan=_merges_nans(view.dtype, axis, wanted))
        parts = _unique(view, wanted)
    else:
        parts = _unique_slices(view, axis, wanted)
    return tuple(map(wrap, parts)) if len(parts) > 1 else wrap(parts[0])


def _merges_nans(dtype: DType, axis: int | None, wanted: _Wanted) -> bool:
    """Ask NumPy, since in some releases the dtype and the other keywords override `equal_nan`."""
    nans = np.full(2, "NaT" if dtype.kind in "mM" else np.nan, dtype)
    flags: Any = wanted[:3]
    result = np.unique(nans, flags[0], flags[1], flags[2], axis, equal_nan=wanted.equal_nan)
    return len(result[0] if any(flags) else result) == 1


def _register_variant(function: Callable[..., Any], *flags: bool) -> None:
    @implements(function, direct_if_small=True)
    def variant(x: Any) -> Any:
        result = unique(x, flags[0], flags[1], flags[2], equal_nan=False)
        return function(np.empty(0))._make(result) if any(flags) else result


_register_variant(np.unique_values, False, False, False)
_register_variant(np.unique_counts, False, False, True)
_register_variant(np.unique_inverse, False, True, False)
_register_variant(np.unique_all, True, True, True)
