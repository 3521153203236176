"""``diff``, ``ediff1d``, ``trapezoid`` and ``unwrap``: elementwise work on shifted views."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_duck, as_view, implements, plain, wrap
from duckdarray._base import NO_VALUE, Array
from duckdarray._engine import elementwise, join, scan
from duckdarray._functions.operands import raveled
from duckdarray._functions.shaping.joining import concatenated
from duckdarray._layout import copy_order, replaced
from duckdarray._memory import allocator
from duckdarray._storage import Unstreamable, View


def _neighbours(view: View, axis: int) -> tuple[View, View]:
    """Return all but the first slice, and all but the last."""
    length = view.shape[axis]
    return view.cut(axis, min(1, length), length), view.cut(axis, 0, max(0, length - 1))


def _between(ufunc: np.ufunc, view: View, axis: int) -> View:
    later, earlier = _neighbours(view, axis)
    return as_view(ufunc(wrap(later), wrap(earlier)))


@implements(np.diff, dense="large")
def diff(
    a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NO_VALUE, append: Any = NO_VALUE
) -> Any:
    if n == 0:
        return a
    view = as_view(a)
    np.diff(np.empty((0,) * view.ndim), min(n, 1), axis)
    axis = normalize_axis_index(axis, view.ndim)
    pieces = [as_view(x) for x in (prepend, a, append) if x is not NO_VALUE]
    edge = replaced(view.shape, axis, 1)
    with allocator.intermediate():
        if len(pieces) > 1:
            view = concatenated([x if x.ndim else x.broadcast_to(edge) for x in pieces], axis)
        ufunc = np.not_equal if view.dtype == bool else np.subtract
        for _ in range(n - 1):
            view = _between(ufunc, view, axis)
    return wrap(_between(ufunc, view, axis))


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> DuckArray:
    view = raveled(as_view(ary))
    if to_end is None and to_begin is None:
        return wrap(_between(np.subtract, view, 0))
    before, after = (
        view.cut(0, 0, 0) if x is None else raveled(as_view(x)) for x in (to_begin, to_end)
    )
    nothing = [np.empty(0, x.dtype) for x in (view, after, before)]
    dtype = np.ediff1d(*nothing).dtype
    with allocator.intermediate():
        pieces = [before, _between(np.subtract, view, 0), after]
    return wrap(join(pieces, 0, dtype, [view, before, after], (0,)))


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    view = as_view(y)
    along = range(view.ndim)[axis]
    with allocator.intermediate():
        if x is not None and np.ndim(x) == 1:
            dx = np.diff(as_duck(x)).reshape(replaced((1,) * view.ndim, along, -1))
        elif x is not None:
            dx = np.diff(as_duck(x), axis=axis)
        areas = np.multiply(dx, wrap(_between(np.add, view, along))) / 2.0
    return areas.sum(axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> DuckArray:
    view, discont, period = as_view(p), plain(discont), plain(period)
    if np.ndim(discont) or np.ndim(period):
        raise Unstreamable
    dtype = np.unwrap(np.zeros((1,) * view.ndim, view.dtype), discont, axis, period=period).dtype
    axis = normalize_axis_index(axis, view.ndim)
    half = period // 2 if dtype.kind in "iu" else period / 2
    has_tie = dtype.kind not in "iu" or period % 2 == 0
    least = period / 2 if discont is None else discont

    def correction(later: Array, earlier: Array) -> Array:
        """Return what brings each jump into half a period either way, keeping its sign in a tie."""
        jump = later != earlier if view.dtype == bool else later - earlier
        wrapped = (jump + half) % period - half
        if has_tie:
            wrapped = np.where((wrapped == -half) & (jump > 0), half, wrapped)
        return np.where(abs(jump) < least, 0, wrapped - jump)

    later, earlier = _neighbours(view, axis)
    nothing = np.empty(0, view.dtype)
    step = correction(nothing, nothing)
    with allocator.intermediate():
        steps = elementwise(correction, [later, earlier], step.dtype)
        totals = scan(np.add, steps, axis, step.cumsum().dtype)
        rest = as_view(np.add(wrap(later), wrap(totals)))
    first = view.cut(axis, 0, min(1, view.shape[axis]))
    return wrap(join([first, rest], axis, dtype, view, copy_order(view.layout)))
