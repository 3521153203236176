"""``a[index]`` and ``a[index] = value`` for masks and integer arrays."""

import math
import operator
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_view,
    implements,
    wrap,
    wrap_picked,
    wrap_values,
    writing,
)
from duckdarray._base import INTP, Array, DType, Shape
from duckdarray._engine import Mask, assign, copy, gather, scatter
from duckdarray._functions.operands import as_dtype
from duckdarray._functions.selection.resolve import as_basic, lone_mask, parse, resolve
from duckdarray._layout import Layout, copy_order, tight
from duckdarray._memory import Size, allocator
from duckdarray._storage import Picks, View, views_in
from duckdarray._storage.sparse import fill_of, nonzeros

_FEW = 16


def _few(view: View, index: Any) -> list[Layout] | None:
    """Return what a few integers for each leading axis pick, if all are in bounds.

    Visiting so few parts one by one is quicker than planning.
    """
    offset, shape, strides, dtype = view.layout
    items = index if type(index) is tuple else (index,)
    if not 0 < len(items) <= len(shape):
        return None
    offsets: list[int] = []
    for item, length, stride in zip(items, shape, strides, strict=False):
        if type(item) is np.ndarray and item.size <= _FEW:
            item = item.tolist() if item.dtype.kind in "iu" else None
        if type(item) is not list or not 0 < len(item) <= _FEW:
            return None
        offsets = offsets or [offset] * len(item)
        if len(item) != len(offsets):
            return None
        for number, place in enumerate(item):
            if type(place) is not int or not -length <= place < length:
                return None
            offsets[number] += place % length * stride
    part = Layout(0, shape[len(items) :], strides[len(items) :], dtype)
    if not (0 < len(offsets) * part.nbytes <= view.tile_bytes and part.is_packed()):
        return None
    return [Layout(start, *part[1:]) for start in offsets]


def _rows(view: View, index: Any) -> Array | None:
    """Return a batch of a file's rows, which takes less time to read than a gather does to plan."""
    if type(index) is list and len(index) > _FEW and type(index[0]) is int:
        index = np.array(index)
    if type(index) is not np.ndarray or index.ndim != 1 or index.dtype.kind not in "iu":
        return None
    layout = view.layout
    if not layout.shape or not (first := layout.along(0, 0, 1)).is_packed():
        return None
    if not 0 < index.size * first.nbytes <= view.tile_bytes:
        return None
    low, high = index.item(index.argmin()), index.item(index.argmax())
    if low < 0 or high >= layout.shape[0]:
        return None
    steps = index.astype(np.int64) - low
    values = np.empty((index.size, *layout.shape[1:]), layout.dtype)
    return view.buffer.read(Picks(layout.along(0, low, high - low + 1), 0, steps), values)


def _mesh(view: View, items: list[Any]) -> View | None:
    """Gather a large ``np.ix_`` index one axis at a time, which moves rows and not elements."""
    count = len(items)
    for axis, item in enumerate(items):
        if type(item) is not View or item.dtype.kind == "b" or item.ndim != count:
            return None
        if not item.size == item.shape[axis] > 0:
            return None
    lengths = [item.size for item in items]
    if count < 2 or view.facts.random_access or not view.layout.is_packed():
        return None
    # No temporary may be much larger than the result.
    if math.prod(map(max, lengths[1:], view.shape[1:count])) > 8 * math.prod(lengths[1:]):
        return None
    if math.prod(lengths) * INTP.itemsize <= Size.BAND.nbytes:
        return None
    like = view
    for axis, item in enumerate(items):
        selection = resolve(view, [*[slice(None)] * axis, item.transpose([axis])]).selection
        with allocator.intermediate(axis < count - 1):
            view = gather(selection, like)
    return view


@implements(operator.getitem)
def getitem(a: DuckArray, index: Any) -> Any:
    view = as_view(a)
    if view.reads_file and (rows := _rows(view, index)) is not None:
        return wrap_picked(rows)
    if fill_of(view) is None and (parts := _few(view, index)) is not None:
        values = np.empty((len(parts), *parts[0].shape), view.dtype)
        for number in sorted(range(len(parts)), key=lambda number: parts[number].offset):
            values[number] = view.buffer.read(parts[number])
        return wrap_picked(values)
    items = parse(index, view.ndim)
    if (basic := as_basic(items)) is not None:
        result = a[basic]
        if isinstance(result, DuckArray) and views_in(items):
            own = as_view(result)
            return wrap(copy(own, copy_order(own.layout)))
        return result
    if (mask := lone_mask(items, view.shape)) is not None:
        if view.fits_tile:
            return wrap_values(view.read()[mask.read()], view)
        return wrap(Mask(mask).select(view))
    if (meshed := _mesh(view, items)) is not None:
        return wrap(meshed)
    selection, order = resolve(view, items)
    return wrap(gather(selection, [view, *views_in(items)], order))


def converted(value: Any, dtype: DType) -> View:
    """Return `value` as `dtype`. Whatever can go wrong in the cast goes wrong now."""
    if not isinstance(value, (np.ndarray, DuckArray)) or value.dtype.hasobject:
        return View.of(np.asarray(value, dtype))
    return as_dtype(as_view(value), dtype)


def spread(values: View, shape: Shape) -> View:
    """Return the right side of an assignment, broadcast to the selection's `shape`."""
    own, extra = values, values.ndim - len(shape)
    if extra > 0 and (values.shape[:extra] == (1,) * extra or 0 in values.shape[extra:]):
        own = values.transpose(range(extra, values.ndim))
    try:
        return own.broadcast_to(shape)
    except ValueError:
        raise ValueError(
            f"shape mismatch: value array of shape {tight(values.shape)} could not be broadcast "
            f"to indexing result of shape {tight(shape)}"
        ) from None


def _set_masked(target: View, mask: View, values: View, *, strict: bool) -> None:
    if strict and values.ndim > 1:
        raise TypeError(
            "NumPy boolean array indexing assignment requires a 0 or 1-dimensional input, input "
            f"has {values.ndim} dimensions"
        )
    if values.size == 1 and nonzeros(mask) is None:
        assign(target, values.transpose(()), where=mask)
        return

    def values_for(count: int) -> View:
        if strict and values.size not in (1, count):
            raise ValueError(
                f"NumPy boolean array indexing assignment cannot assign {values.size} input values "
                f"to the {count} output values where the mask is true"
            )
        return spread(values.transpose(()) if values.size == 1 else values, (count,))

    Mask(mask).fill(target, values_for)


@implements(operator.setitem)
def setitem(a: DuckArray, index: Any, value: Any) -> None:
    with writing(a) as target:
        if type(value) in (int, float, bool) and (parts := _few(target, index)) is not None:
            element = np.asarray(value, target.dtype)
            with target.undoing():
                for part in parts:
                    target.with_layout(part).write(None, element)
            return
        items = parse(index, target.ndim)
        if (basic := as_basic(items)) is not None:
            a[basic] = value
        elif (mask := lone_mask(items, target.shape)) is not None:
            _set_masked(target, mask, converted(value, target.dtype), strict=len(items) == 1)
        else:
            values = converted(value, target.dtype)
            selection = resolve(target, items).selection
            scatter(selection, spread(values, selection.base.shape))
