"""Choosing each element among arrays, functions or the segments of a curve."""

from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_operand,
    as_view,
    call,
    deliver,
    dummy,
    implements,
    read_all,
    wrap,
)
from duckdarray._base import BOOL, Array
from duckdarray._engine import build, elementwise
from duckdarray._functions.operands import as_dtype
from duckdarray._functions.selection.indexing import converted, getitem, setitem
from duckdarray._functions.selection.taking import mode_of
from duckdarray._memory import Size, allocator
from duckdarray._storage import View, streamable

_FLOAT = np.dtype(np.float64)


@implements(np.select, dense="large")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> DuckArray:
    count = len(condlist)

    def kernel(*blocks: Any) -> Any:
        return np.select(blocks[:count], blocks[count:-1], blocks[-1])

    operands = [*map(as_view, condlist), *map(as_operand, [*choicelist, default])]
    dtype = streamable(kernel(*map(dummy, operands)).dtype)
    return wrap(elementwise(kernel, operands, dtype, order="C"))


@implements(np.choose, dense="large")
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    def kernel(which: Array, *blocks: Any) -> Any:
        return np.choose(which, blocks, mode=mode)

    operands = [as_view(a), *map(as_operand, choices)]
    dtype = streamable(kernel(*map(dummy, operands)).dtype)
    with allocator.intermediate(out is not None):
        result = elementwise(kernel, operands, dtype, order="C", eager=mode_of(mode) == "raise")
    if isinstance(out, (np.ndarray, DuckArray)) and out.shape != result.shape:
        raise TypeError("choose: invalid shape for output array.")
    return deliver(result, out)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> DuckArray:
    view = as_view(x)
    if np.isscalar(condlist) or (
        view.ndim and not isinstance(condlist[0], (list, np.ndarray, DuckArray))
    ):
        condlist = [condlist]
    conditions = [converted(condition, BOOL) for condition in condlist]
    count = len(conditions)
    if len(funclist) not in (count, count + 1):
        raise ValueError(
            f"with {count} condition(s), either {count} or {count + 1} functions are expected"
        )
    if len({condition.shape for condition in conditions}) > 1:
        raise ValueError("the conditions must all have the same shape")
    if len(funclist) > count > 0:
        with allocator.intermediate():
            conditions.append(elementwise(_none_of, conditions, BOOL))
    zero, like = np.zeros((), view.dtype), [view, *conditions]
    source = wrap(view)
    result = wrap(build(view.shape, view.dtype, like, lambda _: zero, view.layout.order()))
    # A function gets all of its elements at once, since it need not treat them one by one.
    for condition, function in zip(map(wrap, conditions), funclist, strict=False):
        if not callable(function):
            setitem(result, condition, function)
        elif (chosen := getitem(source, condition)).size:
            setitem(result, condition, function(chosen, *args, **kw))
    return result


def _none_of(*blocks: Array) -> Any:
    return ~np.any(np.broadcast_arrays(*blocks), axis=0)


def _between(left: Any, right: Any, x: Array, segment: Array, *ends: Array) -> Any:
    """Interpolate on a short curve made of the segments that this block falls in."""
    _, chosen = np.unique(np.concatenate([segment, segment + 1], None), return_index=True)
    xp, fp = (np.concatenate(pair, None)[chosen] for pair in (ends[:2], ends[2:]))
    return np.interp(x, xp, fp, left, right)


def _segments(x: View, xp: View, fp: View) -> list[View]:
    """Return the segment of a long curve that each `x` falls in, and the points at its ends."""
    with allocator.intermediate():
        knots, heights = wrap(as_dtype(xp, _FLOAT)), wrap(fp)
        after = call(np.searchsorted, knots, wrap(as_dtype(x[None], _FLOAT)), "right")
        segment = np.clip(after, 1, xp.size - 1) - 1
        ends = [getitem(curve[k:], segment) for curve in (knots, heights) for k in (0, 1)]
        return [as_view(part)[0] for part in (segment, *ends)]


@implements(np.interp, dense="large")
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    points, knots, heights = as_view(x, _FLOAT), as_view(xp, _FLOAT), as_view(fp)
    left, right, period = (
        read_all(as_view(value)).copy() if isinstance(value, (np.ndarray, DuckArray)) else value
        for value in (left, right, period)
    )
    if knots.size != heights.size or not knots.ndim == heights.ndim == 1:
        raise ValueError("xp and fp must be 1-D sequences of the same length")
    if not knots.size:
        np.interp(np.zeros(min(points.size, 1)), [], [])
    knot, height = np.zeros(1, knots.dtype), np.zeros(1, heights.dtype)
    dtype = np.interp(dummy(points), knot, height, left, right, period).dtype
    short = knots.size * dtype.itemsize <= Size.LANE.nbytes or knots.size == 1
    if short or period is not None or all(view.memory is not None for view in (knots, heights)):
        # Deferred work needs its own copy of the curve, which a long one is not worth.
        own = knots.fits_tile
        curve = [
            read_all(x).astype(t, "C", copy=own) for x, t in ((knots, _FLOAT), (heights, dtype))
        ]
        kernel = partial(np.interp, xp=curve[0], fp=curve[1], left=left, right=right, period=period)
        return deliver(elementwise(kernel, [points], dtype, order="C", eager=not own))
    operands = [points, *_segments(points, knots, heights)]
    return deliver(elementwise(partial(_between, left, right), operands, dtype, order="C"))
