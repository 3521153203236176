"""``take`` and its relatives."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, deliver, implements, wrap
from duckdarray._base import INTP, Array, Shape
from duckdarray._engine import Like, Mask, Selection, Term, gather, lanes
from duckdarray._functions.operands import reshaped
from duckdarray._functions.selection.resolve import arrange, common_shape, true_places
from duckdarray._layout import Layout
from duckdarray._memory import Size, allocator
from duckdarray._storage import Unstreamable, View


def mode_of(mode: Any) -> str:
    """Return the name of `mode`, however NumPy lets it be spelled."""
    try:
        return "wrap" if np.arange(2).take(2, mode=mode) == 0 else "clip"
    except IndexError:
        return "raise"


def take_term(indices: View, view: View, axis: int | None, mode: str) -> Selection:
    """Return the selection of `indices` along an axis, or through the flattened array."""
    axes = range(view.ndim) if axis is None else [axis]
    rest = view.transpose([other for other in range(view.ndim) if other not in axes])
    term = Term.over(indices, view.layout.transpose(axes), axis or 0, mode)
    return arrange(rest, [term], axis or 0).selection


def _take(view: View, indices: View, axis: Any, out: Any, mode: str, like: Like) -> Any:
    if axis is not None:
        view = view if view.ndim else view[None]
        np.empty((0,) * view.ndim).take([], axis)
        axis = normalize_axis_index(axis, view.ndim)
    if isinstance(out, (np.ndarray, DuckArray)):
        np.empty(0, view.dtype).take([], out=np.empty(0, out.dtype))
    selection = take_term(indices, view, axis, mode)
    if view.size == 0 and selection.base.size:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    if 0 in view.shape[: axis or 0]:
        selection = selection._replace(terms=[])  # NumPy never gets as far as the indices
    with allocator.intermediate(out is not None):
        result = gather(selection, like)
    return deliver(result, out)


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    view, chosen = as_view(a), as_view(indices, INTP)
    if chosen.dtype != INTP:
        np.empty(0).take(np.empty(0, chosen.dtype))
    return _take(view, chosen, axis, out, mode_of(mode), [view, chosen])


def _compress(condition: View, view: View, axis: Any, out: Any) -> Any:
    flat = axis is None or (view.ndim == 1 and axis in (0, -1))
    if flat and out is None and condition.size == view.size:
        return wrap(Mask(reshaped(condition, view.shape)).select(view))
    return _take(view, true_places(condition), axis, out, "raise", [view, condition])


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    mask = as_view(condition)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return _compress(mask, as_view(a), axis, out)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return _compress(as_view(condition), as_view(arr), None, None)


def along_axis(view: View, indices: Any, axis: Any) -> Selection:
    """Return the selection that ``take_along_axis`` and ``put_along_axis`` mean."""
    if not isinstance(indices, (np.ndarray, DuckArray)):
        raise Unstreamable  # NumPy says what is wrong with them
    chosen = as_view(indices)
    if axis is None and chosen.ndim != 1:
        raise ValueError("when axis=None, `indices` must have a single dimension.")
    axis = None if axis is None else normalize_axis_index(axis, view.ndim)
    if chosen.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if axis is None:
        return take_term(chosen, view, None, "raise")
    if chosen.ndim != view.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    offset, lengths, strides, dtype = view.layout
    first = Layout(offset, (*lengths[:axis], 1, *lengths[axis + 1 :]), strides, dtype)
    shape = common_shape([first.shape, chosen.shape])
    terms = [] if 0 in shape else [Term.over(chosen, view.layout.transpose([axis]), axis)]
    return Selection(view.with_layout(first).broadcast_to(shape), terms)


def _suits_lanes(view: View, indices: View, shape: Shape, axis: int) -> bool:
    """Tell whether the indices are so many that it pays to read each lane whole."""
    length, count = view.shape[axis], shape[axis]
    lane_bytes = max(length * view.dtype.itemsize, count * INTP.itemsize)
    return (
        indices.shape == shape
        and math.prod(shape) * length == view.size * count > 0
        and length <= 4 * count
        and lane_bytes <= Size.BAND.nbytes
        and not view.fits_tile
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> DuckArray:
    view = as_view(arr)
    selection, chosen = along_axis(view, indices, axis), as_view(indices)
    shape = selection.base.shape
    if axis is not None and _suits_lanes(view, chosen, shape, axis := axis % view.ndim):

        def kernel(block: Array, places: Array) -> Array:
            return np.take_along_axis(block, places, axis)

        order = chosen.layout.order()
        return wrap(lanes(kernel, [view, chosen], (axis,), view.dtype, (shape[axis],), order=order))
    return wrap(gather(selection, [view, chosen], chosen.layout.order()))
