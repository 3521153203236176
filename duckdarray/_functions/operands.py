"""Other shapes and dtypes for an operand."""

import numpy as np

from duckdarray._base import DType, Shape
from duckdarray._engine import cast, reshape
from duckdarray._memory import Size, allocator
from duckdarray._storage import View


def with_axis(view: View, axis: int, length: int = 1) -> View:
    """Return the view with a new axis, along which it repeats."""
    _, shape, strides, _ = layout = view.layout
    shape, strides = (*shape[:axis], length, *shape[axis:]), (*strides[:axis], 0, *strides[axis:])
    return view.with_layout(layout._replace(shape=shape, strides=strides))


def reshaped(view: View, shape: Shape) -> View:
    """Return the elements in C order with a new shape. A copy, if one is needed, is temporary."""
    with allocator.intermediate():
        return reshape(view, shape)


def raveled(view: View) -> View:
    return reshaped(view, (view.size,))


def as_dtype(view: View, dtype: DType) -> View:
    """Return the view itself, or a temporary cast of it."""
    if view.dtype == dtype:
        return view
    if view.nbytes <= Size.TILE.nbytes:
        return View.of(view.read().astype(dtype))
    np.empty(0, view.dtype).astype(dtype)  # NumPy's errors and warnings
    with allocator.intermediate():
        return cast(view, dtype)
