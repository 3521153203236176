"""New arrays whose elements follow from their positions, with NumPy's rounding."""

import math
import operator
from typing import Any

import numpy as np

from duckdarray._array import CREATORS, DuckArray, call, implements, plain
from duckdarray._base import Array, Box, get_options
from duckdarray._functions.conversion import check_device, storage_like, store_own
from duckdarray._functions.creation import generate, zeros
from duckdarray._memory import allocator


def _made_whole(count: float, storage: str | None) -> bool:
    """Tell whether NumPy may make all `count` elements at once."""
    options = get_options()
    on_heap = (storage or options.storage) == "dense" and allocator.on_heap()
    return on_heap or not count > max(2, options.tile_bytes // 8)


def _positions(part: slice) -> Array:
    return np.arange(part.start, part.stop)


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return evenly spaced values within an interval. See :func:`numpy.arange`."""
    storage = storage_like(like, storage)
    check_device(device)
    start, stop, step = map(plain, (start, stop, step))
    if stop is None:
        if start is None:
            raise TypeError("arange() requires stop to be specified.")
        start, stop = None, start
    numbers = (0 if start is None else start), stop, (1 if step is None else step)
    real = all(np.asarray(x).dtype.kind in "iuf" and np.ndim(x) == 0 for x in numbers)
    if dtype is None and real:
        kind = np.result_type(np.intp, *[np.asarray(x).dtype for x in numbers])
    else:
        kind = np.dtype(dtype)
    count = (numbers[1] - numbers[0]) / numbers[2] if real and numbers[2] else 0
    if _made_whole(count, storage) or kind.kind not in "iuf" or not count < 2**62:
        whole: Any = np.arange
        bounds = [stop] if start is None else [start, stop]
        return store_own(whole(*bounds, step=step, dtype=dtype), storage)
    # NumPy stores two values, and steps on by their difference, in the result's dtype.
    first = np.empty(2, kind)
    first[0], first[1] = numbers[0], numbers[0] + numbers[2]
    work = first.astype(np.float32) if kind.itemsize == 2 and kind.kind == "f" else first
    delta = np.diff(work)

    def compute(box: Box) -> Array:
        values: Array = work[:1] + _positions(box[0]).astype(work.dtype) * delta
        head = first[box[0]]
        values[: head.size] = head
        return values

    return generate((math.ceil(count),), kind, compute, storage)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
    storage: str | None = None,
) -> Any:
    """Return `num` evenly spaced values over an interval. See :func:`numpy.linspace`."""
    check_device(device)
    start, stop, num = plain(start), plain(stop), operator.index(num)
    ends = np.linspace(start, stop, 2)
    if num < 3 or _made_whole(num * ends[0].size, storage):
        whole: Any = np.linspace
        values, step = whole(start, stop, num, endpoint, True, dtype, axis)
        return (store_own(values, storage), step) if retstep else store_own(values, storage)
    kind = np.dtype(ends.dtype if dtype is None else dtype)
    intervals = num - 1 if endpoint else num
    delta = np.asarray(np.subtract(stop, start, dtype=ends.dtype))
    step = delta / intervals
    first, last = (np.broadcast_to(np.asarray(x, ends.dtype), delta.shape) for x in (start, stop))

    def compute(box: Box) -> Array:
        rows, rest = box[0], box[1:]
        places = _positions(rows).astype(ends.dtype).reshape((-1,) + (1,) * delta.ndim)
        offsets = (
            places * np.asarray(step)[rest] if np.all(step) else places / intervals * delta[rest]
        )
        values: Array = offsets + first[rest]
        if endpoint and rows.stop == num:
            values[-1] = last[rest]
        return np.floor(values) if kind.kind in "iu" else values

    result = call(np.moveaxis, generate((num, *delta.shape), kind, compute, storage), 0, axis)
    return (result, step) if retstep else result


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return a matrix with ones on a diagonal. See :func:`numpy.eye`."""
    storage = storage_like(like, storage)
    result = zeros((N, N if M is None else M), dtype, order, device=device, storage=storage)
    k = operator.index(k)
    corner = result[:, k:] if k >= 0 else result[-k:]
    if (memory := corner._ndarray()) is not None:
        np.fill_diagonal(memory, 1)
    else:
        result._derive(np.diagonal(corner)._view().layout)[...] = 1  # type: ignore[attr-defined]
    return result


def identity(
    n: int, dtype: Any = None, *, like: Any = None, storage: str | None = None
) -> DuckArray:
    """Return the identity matrix. See :func:`numpy.identity`."""
    storage = storage_like(like, storage)
    return eye(n, dtype=dtype, storage=storage)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = float,
    *,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return a matrix with ones at and below a diagonal. See :func:`numpy.tri`."""
    storage = storage_like(like, storage)
    shape = max(0, operator.index(N)), max(0, operator.index(N if M is None else M))

    def compute(box: Box) -> Array:
        return _positions(box[0])[:, None] >= _positions(box[1]) - k

    return generate(shape, np.dtype(dtype), compute, storage)


implements(np.linspace)(linspace)
CREATORS.update({np.arange: arange, np.eye: eye, np.identity: identity, np.tri: tri})
