"""New arrays whose elements follow from their positions, with NumPy's rounding."""

import math
import operator
from typing import Any, Literal, SupportsIndex, Unpack, overload

import numpy as np

from duckdarray._array import CREATORS, DuckArray, call, implements, plain
from duckdarray._base import INTP, Array, Box, DType, get_options
from duckdarray._base.hints import ArrayLike, CodecParameters, Device, DTypeLike, StorageChoice
from duckdarray._functions.conversion import check_device, store_own
from duckdarray._functions.creation import axes_in, checked, filled, generate
from duckdarray._functions.placing import Place, place_for
from duckdarray._memory import allocator


def _made_whole(count: float, dtype: DType, place: Place) -> bool:
    """Tell whether NumPy may make all `count` elements at once."""
    on_heap = place.settled(count, dtype).storage == "dense" and allocator.on_heap()
    return on_heap or not count > max(2, get_options().tile_bytes // 8)


def _positions(part: slice, dtype: DType = INTP) -> Array:
    """Return the numbers in a range, each cast to `dtype`."""
    is_exact = dtype in (INTP, np.float64) and part.stop < 2**53
    return np.arange(part.start, part.stop, dtype=dtype if is_exact else INTP).astype(
        dtype, copy=False
    )


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike = None,
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return evenly spaced values within an interval. See :func:`numpy.arange`."""
    place = place_for(storage, codec, parameters, like)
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
    if _made_whole(count, kind, place) or kind.kind not in "iuf" or not count < 2**62:
        whole: Any = np.arange
        bounds = [stop] if start is None else [start, stop]
        return store_own(whole(*bounds, step=step, dtype=dtype), place)
    # NumPy stores two values, and steps on by their difference, in the result's dtype.
    first = np.empty(2, kind)
    pair = numbers[0], numbers[0] + numbers[2]
    first[0], first[1] = [int(x) if isinstance(x, np.integer) else x for x in pair]  # so none wraps
    work = first.astype(np.float32) if kind.itemsize == 2 and kind.kind == "f" else first
    delta = np.diff(work)

    def compute(box: Box) -> Array:
        values = _positions(box[0], work.dtype)
        with np.errstate(all="ignore"):
            values *= delta
            values += work[:1]
            values = values.astype(kind, copy=False)
        head = first[box[0]]
        values[: head.size] = head
        return values

    return generate((math.ceil(count),), kind, compute, place)


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> tuple[DuckArray, Any]: ...
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> Any:
    """Return `num` evenly spaced values over an interval. See :func:`numpy.linspace`."""
    place = place_for(storage, codec, parameters)
    check_device(device)
    start, stop, num = plain(start), plain(stop), operator.index(num)
    ends = np.linspace(start, stop, 2)
    kind = np.dtype(ends.dtype if dtype is None else dtype)
    if num < 3 or _made_whole(num * ends[0].size, kind, place):
        whole: Any = np.linspace
        values, step = whole(start, stop, num, endpoint, True, dtype, axis)
        return (store_own(values, place), step) if retstep else store_own(values, place)
    intervals = num - 1 if endpoint else num
    delta = np.asarray(np.subtract(stop, start, dtype=ends.dtype))
    step = delta / intervals
    first, last = (np.broadcast_to(np.asarray(x, ends.dtype), delta.shape) for x in (start, stop))

    def compute(box: Box) -> Array:
        rows, rest = box[0], box[1:]
        places = _positions(rows, ends.dtype).reshape((-1,) + (1,) * delta.ndim)
        factor = np.asarray(step)[rest] if np.all(step) else delta[rest]
        values: Array = np.multiply(
            places if np.all(step) else places / intervals, factor, out=None if rest else places
        )
        values += first[rest]
        if endpoint and rows.stop == num:
            values[-1] = last[rest]
        return np.floor(values) if kind.kind in "ium" else values

    result = call(np.moveaxis, generate((num, *delta.shape), kind, compute, place), 0, axis)
    return (result, step) if retstep else result


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: Literal["C", "F"] = "C",
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return a matrix with ones on a diagonal. See :func:`numpy.eye`."""
    place = place_for(storage, codec, parameters, like)
    check_device(device)
    shape, dtype = checked((N, N if M is None else M), dtype)
    place = place.settled(math.prod(shape), dtype)
    result = filled(np.zeros, shape, dtype, axes_in(shape, order), place.exact())
    k = operator.index(k)
    corner = result[:, k:] if k >= 0 else result[-k:]
    if (memory := corner._ndarray()) is not None:
        np.fill_diagonal(memory, 1)
    else:
        result._derive(np.diagonal(corner)._view().layout)[...] = 1  # type: ignore[attr-defined]
    return place.rounded(result)


def identity(
    n: int,
    dtype: DTypeLike = None,
    *,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return the identity matrix. See :func:`numpy.identity`."""
    return eye(n, dtype=dtype, like=like, storage=storage, codec=codec, **parameters)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = float,
    *,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return a matrix with ones at and below a diagonal. See :func:`numpy.tri`."""
    place = place_for(storage, codec, parameters, like)
    shape = max(0, operator.index(N)), max(0, operator.index(N if M is None else M))

    def compute(box: Box) -> Array:
        return _positions(box[0])[:, None] >= _positions(box[1]) - k

    return generate(shape, np.dtype(dtype), compute, place)


implements(np.linspace)(linspace)
CREATORS.update({np.arange: arange, np.eye: eye, np.identity: identity, np.tri: tri})
