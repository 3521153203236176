"""``apply_along_axis`` and ``apply_over_axes``."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import (
    DuckArray,
    as_duck,
    as_view,
    implements,
    plain,
    stored_among,
    wrap,
    wrap_values,
    writing,
)
from duckdarray._base import Array
from duckdarray._engine import Appender, Like, prepare, reshape, tile_length
from duckdarray._memory import Size
from duckdarray._storage import is_streamable


def _lanes(rows: DuckArray) -> Iterator[Any]:
    """Yield the last axis as ndarrays, in C order, and store what the caller changes in them.

    Lanes too long for that come as views.
    """
    view, last = rows._view(), (rows.ndim - 1,)
    if view.size == 0 or view.lane_bytes(last) > Size.LANE.nbytes:
        yield from (rows[index] for index in np.ndindex(view.shape[:-1]))
        return
    work = prepare([view], whole=last)
    for box in work.blocks:
        block = work.read(box)[0].copy()
        before = block.tobytes()
        block.setflags(write=rows._is_writeable())
        yield from block.reshape(-1, view.shape[-1])
        if block.tobytes() != before:
            with writing(rows) as target:
                target.write(box, block)


def _collected(first: Any, others: Iterator[Any], count: int, like: Like) -> DuckArray:
    """Return the results along a new first axis, each cast and broadcast to the first."""
    if isinstance(first, DuckArray) and stored_among([first]):
        rest = [np.broadcast_to(as_duck(result), first.shape) for result in others]
        return np.stack([first, *rest], dtype=first.dtype, casting="unsafe")  # type: ignore[return-value]
    first = np.asarray(first)
    streamed = is_streamable(first.dtype)
    length = max(1, tile_length(first.dtype, like) // max(1, first.size)) if streamed else count
    appender = Appender(first.dtype, like) if streamed else None
    batch: Array = np.empty((min(count, length), *first.shape), first.dtype)
    batch[0, ...], filled = first, 1
    for result in others:
        if filled == length and appender is not None:
            appender.append(batch)
            filled = 0
        batch[filled, ...] = np.asarray(result)
        filled += 1
    if appender is None:
        return wrap_values(batch)
    appender.append(batch[:filled])
    return wrap(reshape(appender.finish(), (count, *first.shape)))


@implements(np.apply_along_axis)
def apply_along_axis(
    func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    view = as_view(arr)
    axis = normalize_axis_index(axis, view.ndim)
    rows = as_duck(arr).transpose([*range(axis), *range(axis + 1, view.ndim), axis])
    outer = rows.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = (func1d(lane, *args, **kwargs) for lane in _lanes(rows))
    result = _collected(next(results), results, math.prod(outer), view)
    inner = range(len(outer), len(outer) + result.ndim - 1)
    result = result.reshape(outer + result.shape[1:])
    return result.transpose([*range(axis), *inner, *range(axis, len(outer))])


@implements(np.apply_over_axes)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Any:
    value: Any = as_duck(a)
    ndim = value.ndim
    for axis in np.atleast_1d(plain(axes)).tolist():
        axis += ndim if axis < 0 else 0
        value = func(value, axis)
        if value.ndim != ndim:
            value = np.expand_dims(as_duck(value), axis)
        if value.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return value
