"""``insert`` and ``delete``."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, implements, read_all, wrap
from duckdarray._base import BOOL, Array, Axes, Box, Shape
from duckdarray._engine import Like, build, computed, elementwise, join, prepare
from duckdarray._functions.operands import as_dtype, raveled
from duckdarray._functions.shaping.repeating import expanded
from duckdarray._layout import box_shape, copy_order, inverse, replaced, with_range
from duckdarray._memory import allocator, scratch
from duckdarray._storage import View

#: Up to this many gaps, what lies between them is joined, which shares its tiles.
_FEW_GAPS = 32


def _along(arr: Any, axis: Any) -> tuple[View, int, Axes]:
    """Return the operand, the axis and the order of the result."""
    view = as_view(arr)
    if axis is None:
        return raveled(view), 0, (0,)
    return view, normalize_axis_index(axis, view.ndim), copy_order(view.layout, "A")


def _positions(indices: Array, axis: int, length: int, limit: int) -> Array:
    """Return the indices counted from the start. They must lie below `limit`."""
    if indices.dtype.kind not in "iu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -length <= index < limit:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    indices = indices.astype(np.intp).reshape(-1)
    return np.where(indices < 0, indices + length, indices)


def _indices(obj: Any) -> View:
    indices = as_view(obj)
    is_array = isinstance(obj, (np.ndarray, DuckArray))
    return indices if indices.size or is_array else View.of(np.empty(indices.shape, np.intp))


def _kept(gone: Array | range, length: int, like: Like) -> View:
    """Return a mask that is False at the ascending positions in `gone`."""

    def compute(box: Box) -> Array:
        low, high = box[0].start, box[0].stop
        mask = np.ones(high - low, bool)
        if isinstance(gone, range):
            first = gone.start - low if gone.start >= low else (gone.start - low) % gone.step
            mask[first : max(0, gone.stop - low) : gone.step] = False
        else:
            mask[gone[slice(*np.searchsorted(gone, [low, high]))] - low] = False
        return mask

    return computed((length,), BOOL, like, compute)


def _gaps(gone: Array | range) -> list[tuple[int, int]] | None:
    """Return the runs among ascending positions, if they are few."""
    if isinstance(gone, range):
        if gone.step == 1:
            return [(gone.start, gone.stop)] if gone else []
        return [(index, index + 1) for index in gone] if len(gone) <= _FEW_GAPS else None
    starts = gone[np.diff(gone, prepend=-2) != 1]
    stops = gone[np.diff(gone, append=-2) != 1] + 1
    if starts.size > _FEW_GAPS:
        return None
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> DuckArray:
    view, axis, order = _along(arr, axis)
    length, like = view.shape[axis], view
    gone: Array | range | None = None
    if isinstance(obj, slice):
        gone = range(length)[obj]
        gone = gone if gone.step > 0 else gone[::-1]
    elif (indices := _indices(obj)).dtype != bool:
        gone = np.unique(_positions(read_all(indices), axis, length, length))
    elif indices.shape != (length,):
        raise ValueError(
            "boolean array argument obj to delete must be one dimensional and match the axis "
            f"length of {length}"
        )
    if not isinstance(obj, slice) and (gone is None or indices.size != 1):
        # NumPy indexes with a mask here, whose axis comes first in memory.
        order = (axis, *[other for other in view.layout.order() if other != axis])
    if gone is None:
        with allocator.intermediate():
            keep = elementwise(np.logical_not, [indices], indices.dtype)
    elif (gaps := _gaps(gone)) is None:
        keep = _kept(gone, length, like)
    else:
        bounds = zip(
            [0, *[gap[1] for gap in gaps]], [*[gap[0] for gap in gaps], length], strict=True
        )
        pieces = [view.cut(axis, start, stop) for start, stop in bounds]
        return wrap(join(pieces, axis, view.dtype, like, order))
    result = expanded(view.transpose(order), keep, order.index(axis), like)
    return wrap(result.transpose(inverse(order)))


def _assignable(values: View, shape: Shape) -> View:
    """Broadcast as an assignment does, which also drops leading axes of length 1."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.transpose(range(1, values.ndim))
    return values.broadcast_to(shape)


def _interleaved(view: View, values: View, places: Any, axis: int, like: Like) -> View:
    """Return `values` at the ascending `places` of the result, and `view` everywhere else."""
    (view,), (values,) = prepare([view]).views, prepare([values]).views

    def compute(box: Box) -> Array:
        low, high = box[axis].start, box[axis].stop
        first, last = bisect_left(places, low), bisect_left(places, high)
        old = view.read(with_range(box, axis, low - first, high - last))
        if first == last:
            return old
        is_new = np.zeros(high - low, bool)
        own = places[first:last]
        is_new[
            np.arange(own.start, own.stop, own.step) - low if type(own) is range else own - low
        ] = True
        block = scratch.empty(box_shape(box), view.dtype)
        new = values.read(with_range(box, axis, first, last))
        block.swapaxes(0, axis)[is_new] = new.swapaxes(0, axis)
        block.swapaxes(0, axis)[~is_new] = old.swapaxes(0, axis)
        return block

    shape = replaced(view.shape, axis, view.shape[axis] + len(places))
    return build(shape, view.dtype, like, compute)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> DuckArray:
    view, axis, order = _along(arr, axis)
    length, new = view.shape[axis], as_view(values, view.dtype)
    like = [view, new]
    if isinstance(obj, slice):
        steps = range(length)[obj]
        indices = np.array(steps[:2], np.intp)  # enough for the checks
    elif (given := _indices(obj)).ndim > 1 or (given.dtype == bool and given.ndim == 0):
        raise ValueError("the argument obj to insert must be one dimensional, or an integer")
    else:
        indices = read_all(_indices(np.flatnonzero(obj)) if given.dtype == bool else given)
    if indices.size == 1 and indices.dtype.kind not in "iu":
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    places = _positions(indices, axis, length, length + 1)
    new = as_dtype(new, view.dtype)
    if places.size == 1:
        new = new.with_ndim(view.ndim)
        if indices.ndim == 0:
            new = new.restrided(lambda phantom: np.moveaxis(phantom, 0, axis))
        new = _assignable(new, replaced(view.shape, axis, new.shape[axis]))
        place = int(places[0])
        pieces = [view.cut(axis, 0, place), new, view.cut(axis, place, length)]
        return wrap(join(pieces, axis, view.dtype, like, order))
    shape = replaced(view.shape, axis, len(steps) if isinstance(obj, slice) else places.size)
    new = _assignable(new, shape)
    final: Array | range = np.sort(places) + np.arange(places.size)
    if isinstance(obj, slice) and steps:
        if steps.step < 0:
            steps, new = steps[::-1], new.restrided(lambda phantom: np.flip(phantom, axis))
        final = range(steps.start, steps[-1] + len(steps), steps.step + 1)
    elif new.layout.strides[axis] and (places[1:] < places[:-1]).any():
        distinct = wrap(new.unbroadcast())
        with allocator.intermediate():
            new = as_view(distinct[(slice(None),) * axis + (np.argsort(places, stable=True),)])
        new = new.broadcast_to(shape)
    view, new = view.transpose(order), new.transpose(order)
    return wrap(_interleaved(view, new, final, order.index(axis), like).transpose(inverse(order)))
