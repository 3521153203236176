"""``packbits`` and ``unpackbits``."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, implements, wrap
from duckdarray._engine import output
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import prepared
from duckdarray._functions.selection.taking import reshaped
from duckdarray._layout import copy_order, inverse
from duckdarray._layout.layout import BYTE
from duckdarray._storage import View
from duckdarray._typing import Array, Box


def _lanes(a: Any, axis: Any) -> tuple[View, int]:
    view = as_view(a)
    if axis is None or view.ndim == 0:
        view = reshaped(view, (view.size,))
    return view, normalize_axis_index(axis or 0, view.ndim)


def _build(
    view: View, axis: int, length: int, grain: Grain, convert: Callable[[View, int, slice], Array]
) -> DuckArray:
    """Return bytes with `length` along `axis`. `convert` gets whole lanes, and the wanted range."""
    order = copy_order(view.layout, "A")
    view, axis = view.transpose(order), order.index(axis)
    if view.size:
        view = prepared(view, Grain.of(view).blocks(view.shape, view.dtype))

    def compute(box: Box) -> Array:
        return convert(view[(*box[:axis], slice(None), *box[axis + 1 :])], axis, box[axis])

    shape = (*view.shape[:axis], length, *view.shape[axis + 1 :])
    return wrap(output.build(shape, BYTE, grain, compute).transpose(inverse(order)))


def _read(view: View, axis: int, start: int, stop: int) -> Array:
    return view[(*[slice(None)] * axis, slice(start, stop))].read()


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> DuckArray:
    view, axis = _lanes(a, axis)
    np.packbits(np.empty(0, view.dtype), bitorder=bitorder)

    def convert(lanes: View, axis: int, part: slice) -> Array:
        return np.packbits(_read(lanes, axis, 8 * part.start, 8 * part.stop), axis, bitorder)

    return _build(view, axis, -(-view.shape[axis] // 8), Grain.of(as_view(a)), convert)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: Any = "big") -> DuckArray:
    view, axis = _lanes(a, axis)
    np.unpackbits(np.empty(0, view.dtype), bitorder=bitorder)
    length = 8 * view.shape[axis]
    if count is not None:
        count = operator.index(count)
        length = count if count >= 0 else length + count
    if length < 0:
        raise ValueError("-count larger than number of elements")

    def convert(lanes: View, axis: int, part: slice) -> Array:
        first, skipped = divmod(part.start, 8)
        block = _read(lanes, axis, first, -(-part.stop // 8))
        if not block.size:
            return np.zeros((), BYTE)
        bits = np.unpackbits(block, axis, part.stop - 8 * first, bitorder)
        return bits[(*[slice(None)] * axis, slice(skipped, None))]

    return _build(view, axis, length, Grain.of(as_view(a)), convert)
