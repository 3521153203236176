"""Small tools for working along one axis."""

from typing import Any

import numpy as np

from duckdarray._array import DuckArray
from duckdarray._array.core import from_ndarray
from duckdarray._engine import convert
from duckdarray._engine.map import prepared
from duckdarray._layout import Blocks, copy_order
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._storage import View
from duckdarray._typing import Axes, Box, Shape


def as_duck(value: Any) -> DuckArray:
    """Return any array-like as a DuckArray, sharing its memory."""
    return value if isinstance(value, DuckArray) else from_ndarray(np.asarray(value).view())


def replaced(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    """Return a shape or a box with another entry for `axis`."""
    return (*items[:axis], item, *items[axis + 1 :])


def cut(view: View, axis: int, start: int, stop: int) -> View:
    """Return a range of one axis. The bounds lie within it."""
    offset, shape, strides, _ = layout = view.layout
    offset += start * strides[axis] if stop > start else 0
    return view.with_layout(
        layout._replace(offset=offset, shape=replaced(shape, axis, stop - start))
    )


def with_range(box: Box, axis: int, start: int, stop: int) -> Box:
    return replaced(box, axis, slice(start, stop))


def with_axis(view: View, axis: int, length: int = 1) -> View:
    """Return the view with a new axis, along which it repeats."""
    _, shape, strides, _ = layout = view.layout
    shape, strides = (*shape[:axis], length, *shape[axis:]), (*strides[:axis], 0, *strides[axis:])
    return view.with_layout(layout._replace(shape=shape, strides=strides))


def with_ndim(view: View, ndim: int) -> View:
    """Return the view with enough leading axes of length 1 to have `ndim`."""
    return view.with_layout(view.layout.with_ndim(ndim)) if view.ndim < ndim else view


def reshaped(view: View, shape: Shape) -> View:
    """Return the elements in C order with a new shape. A copy, if one is needed, is temporary."""
    with allocator.intermediate():
        return convert.reshape(view, shape)


def raveled(view: View) -> View:
    return reshaped(view, (view.size,))


def c_or_f(view: View) -> Axes:
    """Return Fortran order if the view has it, and otherwise C order."""
    return copy_order(view.layout, "A")


def readable(view: View, order: Axes | None = None) -> View:
    """Return `view`, or else a temporary copy, that is cheap to read from end to end in `order`."""
    if view.is_dense or view.size == 0:
        return view
    tile_bytes = max(view.tile_bytes, get_options().tile_bytes)
    return prepared(view, Blocks.flat(view.shape, max(1, tile_bytes // view.dtype.itemsize), order))
