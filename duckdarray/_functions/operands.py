"""Other shapes for an operand."""

from duckdarray._base import Shape
from duckdarray._engine import reshape
from duckdarray._memory import allocator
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
