"""``insert`` and ``delete``."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, implements, read_all, wrap
from duckdarray._engine import output
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import cast, elementwise
from duckdarray._functions.shaping.mosaic import join
from duckdarray._functions.shaping.parts import (
    c_or_f,
    cut,
    raveled,
    readable,
    replaced,
    with_ndim,
    with_range,
)
from duckdarray._functions.shaping.repeating import expanded
from duckdarray._layout import box_shape, inverse
from duckdarray._memory import allocator, scratch
from duckdarray._storage import View
from duckdarray._typing import Array, Axes, Box, Shape

#: Up to this many gaps, what lies between them is joined, which shares its tiles.
_FEW_GAPS = 32


def _along(arr: Any, axis: Any) -> tuple[View, int, Axes]:
    """Return the operand, the axis and the order of the result."""
    view = as_view(arr)
    if axis is None:
        return raveled(view), 0, (0,)
    return view, normalize_axis_index(axis, view.ndim), c_or_f(view)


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


def _kept(gone: Array | range, length: int, grain: Grain) -> View:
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

    return output.computed((length,), np.dtype(bool), grain, compute)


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
    length, grain = view.shape[axis], Grain.of(view)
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
        keep = _kept(gone, length, grain)
    else:
        bounds = zip(
            [0, *[gap[1] for gap in gaps]], [*[gap[0] for gap in gaps], length], strict=True
        )
        pieces = [cut(view, axis, start, stop) for start, stop in bounds]
        return wrap(join(pieces, axis, view.dtype, grain, order))
    result = expanded(view.transpose(order), keep, order.index(axis), grain)
    return wrap(result.transpose(inverse(order)))


def _assignable(values: View, shape: Shape) -> View:
    """Broadcast as an assignment does, which also drops leading axes of length 1."""
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values.transpose(range(1, values.ndim))
    return values.broadcast_to(shape)


def _interleaved(view: View, values: View, places: Array, axis: int, grain: Grain) -> View:
    """Return `values` at the ascending `places` of the result, and `view` everywhere else."""
    view, values = readable(view), readable(values)

    def compute(box: Box) -> Array:
        low, high = box[axis].start, box[axis].stop
        first, last = np.searchsorted(places, [low, high]).tolist()
        old = view.read(with_range(box, axis, low - first, high - last))
        if first == last:
            return old
        is_new = np.zeros(high - low, bool)
        is_new[places[first:last] - low] = True
        block = scratch.empty(box_shape(box), view.dtype)
        new = values.read(with_range(box, axis, first, last))
        block.swapaxes(0, axis)[is_new] = new.swapaxes(0, axis)
        block.swapaxes(0, axis)[~is_new] = old.swapaxes(0, axis)
        return block

    shape = replaced(view.shape, axis, view.shape[axis] + places.size)
    return output.build(shape, view.dtype, grain, compute)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> DuckArray:
    view, axis, order = _along(arr, axis)
    length, new = view.shape[axis], as_view(values, view.dtype)
    grain = Grain.of(view, new)
    if isinstance(obj, slice):
        indices = np.arange(*obj.indices(length))
    elif (given := _indices(obj)).ndim > 1 or (given.dtype == bool and given.ndim == 0):
        raise ValueError("the argument obj to insert must be one dimensional, or an integer")
    else:
        indices = read_all(_indices(np.flatnonzero(obj)) if given.dtype == bool else given)
    if indices.size == 1 and indices.dtype.kind not in "iu":
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    places = _positions(indices, axis, length, length + 1)
    if new.dtype != view.dtype:
        np.empty(0, new.dtype).astype(view.dtype)  # NumPy's errors and warnings
        with allocator.intermediate():
            new = cast(new, view.dtype)
    if places.size == 1:
        new = with_ndim(new, view.ndim)
        if indices.ndim == 0:
            new = new.restrided(lambda phantom: np.moveaxis(phantom, 0, axis))
        new = _assignable(new, replaced(view.shape, axis, new.shape[axis]))
        place = int(places[0])
        pieces = [cut(view, axis, 0, place), new, cut(view, axis, place, length)]
        return wrap(join(pieces, axis, view.dtype, grain, order))
    shape = replaced(view.shape, axis, places.size)
    new = _assignable(new, shape)
    if new.layout.strides[axis] and (places[1:] < places[:-1]).any():
        distinct = wrap(new.with_layout(new.layout.unbroadcast()))
        with allocator.intermediate():
            new = as_view(distinct[(slice(None),) * axis + (np.argsort(places, stable=True),)])
        new = new.broadcast_to(shape)
    places = np.sort(places) + np.arange(places.size)
    view, new = view.transpose(order), new.transpose(order)
    return wrap(_interleaved(view, new, places, order.index(axis), grain).transpose(inverse(order)))
