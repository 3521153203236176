"""``packbits`` and ``unpackbits``."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, implements, wrap
from duckdarray._base import BYTE, Array, Box
from duckdarray._engine import Like, build, prepare
from duckdarray._functions.operands import raveled
from duckdarray._layout import Blocks, copy_order, inverse, replaced
from duckdarray._memory import Size
from duckdarray._storage import View


def _lanes(a: Any, axis: Any) -> tuple[View, int]:
    view = as_view(a)
    if axis is None or view.ndim == 0:
        view = raveled(view)
    return view, normalize_axis_index(axis or 0, view.ndim)


def _build(
    view: View, axis: int, length: int, like: Like, convert: Callable[[View, int, slice], Array]
) -> DuckArray:
    """Return bytes with `length` along `axis`. `convert` gets whole lanes, and the wanted range."""
    order = copy_order(view.layout, "A")
    view, axis = view.transpose(order), order.index(axis)
    (view,) = prepare([view]).views

    def compute(box: Box) -> Array:
        return convert(view[(*box[:axis], slice(None), *box[axis + 1 :])], axis, box[axis])

    shape, blocks = replaced(view.shape, axis, length), None
    if length < view.shape[axis]:  # a tile of the result would need many of the operand
        blocks = Blocks.flat(shape, max(1, Size.TILE.nbytes // (4 * view.dtype.itemsize)))
    return wrap(build(shape, BYTE, like, compute, blocks=blocks).transpose(inverse(order)))


def _read(view: View, axis: int, start: int, stop: int) -> Array:
    return view[(*[slice(None)] * axis, slice(start, stop))].read()


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> DuckArray:
    view, axis = _lanes(a, axis)
    np.packbits(np.empty(0, view.dtype), bitorder=bitorder)

    def convert(lanes: View, axis: int, part: slice) -> Array:
        return np.packbits(_read(lanes, axis, 8 * part.start, 8 * part.stop), axis, bitorder)

    return _build(view, axis, -(-view.shape[axis] // 8), as_view(a), convert)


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

    return _build(view, axis, length, as_view(a), convert)
