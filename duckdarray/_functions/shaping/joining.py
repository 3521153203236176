"""``concatenate``, the ``stack`` family, ``block``, ``append`` and ``roll``."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, deliver, implements, plain, wrap
from duckdarray._base import Axes, DType
from duckdarray._engine import copy, join, reshape
from duckdarray._functions.operands import raveled, with_axis
from duckdarray._layout import copy_order, replaced
from duckdarray._memory import allocator
from duckdarray._storage import View, streamable


def _joint_order(views: Sequence[View]) -> Axes:
    """Return the order of a concatenation: C, unless the pieces agree on another."""
    kinds = {
        tuple([abs(s) if n != 1 else None for n, s in zip(v.shape, v.layout.strides, strict=True)])
        for v in views
    }
    order: list[int] = []
    for axis in range(views[0].ndim):
        place = len(order)
        for position in reversed(range(place)):
            steps = [(kind[axis], kind[order[position]]) for kind in kinds]
            votes = [a > b for a, b in steps if a is not None and b is not None]
            if not all(votes):
                break
            if votes:
                place = position
        order.insert(place, axis)
    return tuple(order)


def _checked_axis(views: Sequence[View], axis: Any) -> int:
    """Return the axis to join along, or raise as NumPy does if the shapes do not fit."""
    shapes = {view.shape for view in views}
    if len({len(shape) for shape in shapes}) == 1 and views[0].ndim:
        np.concatenate([np.empty((0,) * views[0].ndim)], axis)
        axis = normalize_axis_index(axis, views[0].ndim)
        if len({replaced(shape, axis, 0) for shape in shapes}) == 1:
            return int(axis)
    np.concatenate([np.broadcast_to(False, view.shape) for view in views], axis)
    raise AssertionError("NumPy joined shapes that do not fit")


def _joint_dtype(views: Sequence[View], scalars: list[Any], **keywords: Any) -> DType:
    samples = [np.empty(0, dtype) for dtype in dict.fromkeys(view.dtype for view in views)]
    return streamable(np.concatenate([*samples, *samples[:1], *scalars], None, **keywords).dtype)


def concatenated(views: Sequence[View], axis: Any) -> View:
    """Return what ``np.concatenate`` gives with no keywords."""
    axis = _checked_axis(views, axis)
    return join(views, axis, _joint_dtype(views, []), views, _joint_order(views))


def _concatenate(
    pieces: Sequence[Any], axis: Any, out: Any = None, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """The pieces are Views, or else Python numbers, which are weakly typed."""
    if out is not None:
        if not isinstance(out, (np.ndarray, DuckArray)):
            raise TypeError("'out' must be an array")
        if dtype is not None:
            raise TypeError("concatenate() takes `out` or `dtype`, but both were provided.")
        dtype = out.dtype
    arrays = [piece for piece in pieces if type(piece) is View]
    scalars = [piece for piece in pieces if type(piece) is not View]
    axis = _checked_axis(arrays or [as_view(scalars)], axis)
    dtype = _joint_dtype(arrays, scalars, dtype=dtype, casting=casting)
    views = [x if type(x) is View else as_view(np.array([x]).astype(dtype)) for x in pieces]
    with allocator.intermediate(out is not None):
        result = join(views, axis, dtype, views, _joint_order(views))
    return deliver(result, out)


@implements(np.concatenate, dense="joined")
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    if axis is None:
        flat = [x if type(x) in (int, float, complex) else raveled(as_view(x)) for x in arrays]
        return _concatenate(flat, 0, out, dtype, casting)
    return _concatenate([as_view(x) for x in arrays], plain(axis), out, dtype, casting)


@implements(np.stack, dense="joined")
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    views = [as_view(x) for x in arrays]
    if not views:
        raise ValueError("need at least one array to stack")
    if len({view.shape for view in views}) > 1:
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, views[0].ndim + 1)
    return _concatenate([with_axis(view, axis) for view in views], axis, out, dtype, casting)


@implements(np.vstack, dense="joined")
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _concatenate([as_view(x).with_ndim(2) for x in tup], 0, None, dtype, casting)


@implements(np.hstack, dense="joined")
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    views = [as_view(x).with_ndim(1) for x in tup]
    return _concatenate(views, min(1, views[0].ndim - 1), None, dtype, casting)


@implements(np.dstack, dense="joined")
def dstack(tup: Any) -> Any:
    views = [as_view(x).with_ndim(2) for x in tup]
    return _concatenate([with_axis(view, 2) if view.ndim == 2 else view for view in views], 2)


@implements(np.column_stack, dense="joined")
def column_stack(tup: Any) -> Any:
    views = [as_view(x).with_ndim(1) for x in tup]
    return _concatenate([with_axis(view, 1) if view.ndim == 1 else view for view in views], 1)


def _map_nested(change: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, list):
        return [_map_nested(change, item) for item in nested]
    return change(nested)


def _leaves(nested: Any) -> Iterator[View]:
    if isinstance(nested, list):
        for item in nested:
            yield from _leaves(item)
    else:
        yield nested


@implements(np.block, dense="joined")
def block(arrays: Any) -> DuckArray:
    depth, first = 0, arrays
    while isinstance(first, list) and first:
        depth, first = depth + 1, first[0]
    # NumPy checks the nesting. Empty blocks fit together however many each list holds.
    np.block(_map_nested(lambda x: () if isinstance(x, tuple) else np.empty((0,) * depth), arrays))
    nested = _map_nested(as_view, arrays)
    views = list(_leaves(nested))
    if depth == 0:
        return wrap(copy(nested, copy_order(nested.layout)))
    ndim = max(depth, *[view.ndim for view in views])
    dtype, like = _joint_dtype(views, []), views
    order = _joint_order([view.with_ndim(ndim) for view in views])

    def assemble(items: Any, level: int) -> View:
        if level == depth:
            return View.with_ndim(items, ndim)
        with allocator.intermediate():
            parts = [assemble(item, level + 1) for item in items]
        axis = _checked_axis(parts, level - depth)
        if level and len(parts) == 1:
            return parts[0]
        return join(parts, axis, dtype, like, order, lazy=level > 0)

    return wrap(assemble(nested, 0))


@implements(np.append, dense="joined")
def append(arr: Any, values: Any, axis: Any = None) -> DuckArray:
    views = [as_view(arr), as_view(values)]
    if axis is None:
        views, axis = [raveled(view) for view in views], 0
    return wrap(concatenated(views, axis))


def _rolled(view: View, shift: Any, axis: Any) -> View:
    pairs = np.broadcast(shift, normalize_axis_tuple(axis, view.ndim, allow_duplicate=True))
    if pairs.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts = [0] * view.ndim
    for step, along in pairs:
        shifts[along] = (shifts[along] + int(step)) % (view.shape[along] or 1)
    like, order = view, copy_order(view.layout)
    moved = [along for along in order if shifts[along]] or order[:1]
    for along in moved:
        length = view.shape[along]
        split = length - shifts[along]
        halves = [view.cut(along, split, length), view.cut(along, 0, split)]
        view = join(halves, along, view.dtype, like, order, lazy=along != moved[-1])
    return view if moved else copy(view)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> DuckArray:
    view = as_view(a)
    if axis is None:
        return wrap(reshape(_rolled(raveled(view), plain(shift), 0), view.shape))
    return wrap(_rolled(view, plain(shift), plain(axis)))


def _register_shift(function: Callable[..., Any], sign: int) -> None:
    @implements(function)
    def shift(x: Any, axes: Any = None) -> DuckArray:
        shape = np.shape(x)
        axes = range(len(shape)) if axes is None else np.atleast_1d(plain(axes)).tolist()
        return roll(x, [sign * (shape[axis] // 2) for axis in axes], tuple(axes))


_register_shift(np.fft.fftshift, 1)
_register_shift(np.fft.ifftshift, -1)
