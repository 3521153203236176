"""Looking values up in a sorted array, where either may be larger than memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import as_view, deliver, dummy, implements, wrap
from duckdarray._base import BOOL, INTP, Array, DType
from duckdarray._engine import Appender, decode, elementwise, empty, reshape, tile_length
from duckdarray._functions.operands import as_dtype
from duckdarray._functions.ordering.merge import Table, scattered, sorted_bands
from duckdarray._memory import Size, allocator
from duckdarray._pool import check_cancelled
from duckdarray._storage import View, streamable

#: Gives the answers for some values, from a stretch of the sorted array and where that starts.
Finder = Callable[[Array, int, Array], Array]


def _descend(table: View, values: Array, find: Finder, right: bool, answers: Array) -> None:
    """Answer for sorted values by bisecting `table`, reading only the stretches where they fall."""
    leaf = max(2, tile_length(table.dtype, table))
    pending = [(0, table.size, 0, values.size)]
    while pending:
        check_cancelled()
        low, high, first, last = pending.pop()
        if first == last:
            continue
        if high - low <= leaf:
            stretch = table[low:high].read().astype(values.dtype, copy=False)
            answers[first:last] = find(stretch, low, values[first:last])
        else:
            middle = (low + high) // 2
            pivot = table[middle : middle + 1].read().astype(values.dtype)
            cut = first + int(
                values[first:last].searchsorted(pivot, "left" if right else "right")[0]
            )
            pending += (middle, high, cut, last), (low, middle, first, cut)


def _look_up(table: View, view: View, find: Finder, right: bool, dtype: DType) -> View:
    """Return the answer for each element of `view`. With `right`, a tie falls to the right."""
    common, like = streamable(np.promote_types(table.dtype, view.dtype)), [table, view]
    # Decoding all of a table would cost more than bisecting it for a few values.
    few = table.memory is None and view.size * Size.TILE.nbytes < table.nbytes
    if (table.fits_lane(table.size * common.itemsize) and not few) or table.size == 0:
        whole = np.ascontiguousarray(decode(table, share=True), common)
        # A result that waited would hold the table, which its owner may change.
        return elementwise(
            lambda block: find(whole, 0, block.astype(common, copy=False)),
            [view],
            dtype,
            order="C",
            eager=True,
        )
    if view.size == 0:
        return empty(view.shape, dtype, like)
    answers, places = Appender(dtype, like, temporary=True), Appender(INTP, like, temporary=True)

    def task(band: Table) -> Any:
        found = np.empty(band[0].size, dtype)
        _descend(table, band[0].astype(common, copy=False), find, right, found)
        return answers.prepare(found), places.prepare(band[1])

    def keep(chunks: Any) -> None:
        answers.add(chunks[0])
        places.add(chunks[1])

    if common.kind in "SU":
        with allocator.intermediate():  # numbers change their order when they become text
            view = as_view(wrap(view).astype(common, copy=False))
    sorted_bands([view], task, keep, positions=True)
    return reshape(scattered(answers.finish(), places.finish(), like), view.shape)


@implements(np.searchsorted, direct_if_small=True)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, view = as_view(a), as_view(v)
    np.searchsorted(np.zeros((0,) * table.ndim, table.dtype), dummy(view), side)
    if sorter is not None:
        order = as_view(sorter)
        np.searchsorted([], [], sorter=np.zeros((0,) * order.ndim, order.dtype))
        if order.size != table.size:
            raise ValueError("sorter.size must equal a.size")
        if order.size and not 0 <= np.min(wrap(order)) <= np.max(wrap(order)) < table.size:
            raise ValueError("Sorter index out of range.")
        with allocator.intermediate():
            table = as_view(wrap(table)[wrap(order)])

    def find(stretch: Array, start: int, values: Array) -> Array:
        return np.asarray(stretch.searchsorted(values, side) + start)

    return deliver(_look_up(table, view, find, side in ("right", b"right"), INTP))


def _comparable(values: Any, dtype: DType) -> Any:
    """Return the values that might equal one of `dtype`, so that promotion keeps them in order."""
    if {values.dtype.kind, dtype.kind} == {"i", "u"}:  # their common type may be a float
        limits = np.iinfo(dtype)
        values = np.ravel(values)
        return values[(values >= limits.min) & (values <= limits.max)].astype(dtype)
    return values


def _equals_any(values: Array, invert: bool, block: Array) -> Array:
    found = np.zeros(block.shape, bool)
    for value in values:
        found |= block == value
    return np.asarray(found != bool(invert))


@implements(np.isin, direct_if_small=True)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    """`assume_unique` and `kind` choose among NumPy's algorithms, and change no answer."""
    view, wanted, invert = as_view(element), as_view(test_elements), bool(invert)
    np.isin(np.zeros(1, view.dtype), np.zeros(min(1, wanted.size), wanted.dtype), kind=kind)
    boolean, kinds = BOOL, {view.dtype.kind, wanted.dtype.kind}
    if len(kinds) > 1 and not kinds <= set("biufc"):
        # NumPy compares a few values with ==, by which 1 is not "1", and promotes many.
        if wanted.size < 10 * view.size**0.145:
            each = decode(wanted).ravel()
            kernel = partial(_equals_any, each, invert)
            return wrap(elementwise(kernel, [view], boolean, order="C"))
        common = np.concatenate([dummy(view), dummy(wanted)]).dtype
        view, wanted = as_dtype(view, common), as_dtype(wanted, common)
    with allocator.intermediate():
        table = as_view(np.unique(_comparable(wrap(wanted), view.dtype)))
    if 16 * table.size <= max(tile_length(view.dtype, view), 256):
        few = decode(table)
        result = elementwise(
            lambda block: np.isin(block, few, invert=invert), [view], boolean, order="C"
        )
        return wrap(result)

    def find(stretch: Array, start: int, values: Array) -> Array:
        nearest = stretch[stretch[1:].searchsorted(values, "right")]
        return np.asarray(nearest != values if invert else nearest == values)

    return wrap(_look_up(table, view, find, True, boolean))
