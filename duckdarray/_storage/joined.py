"""One lazy array of many open ones."""

import itertools
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

import numpy as np

from duckdarray._base import Array, Box, DType
from duckdarray._layout import box_shape, inverse, replaced, with_range
from duckdarray._memory import scratch
from duckdarray._pool import check_cancelled
from duckdarray._storage.sliced import Sliced, whole_view
from duckdarray._storage.view import View


def _fitted(views: Sequence[View], names: Sequence[str], axis: int | None) -> None:
    """Raise unless all have the first one's dtype, and its shape but for `axis`."""
    first = views[0]
    for view, name in zip(views, names, strict=True):
        shape = view.shape
        if axis is not None and view.ndim == first.ndim:
            shape = replaced(shape, axis, first.shape[axis])
        if shape != first.shape or not np.can_cast(view.dtype, first.dtype, "equiv"):
            raise ValueError(
                f"{name} does not fit: it has shape {view.shape} and dtype {view.dtype}, and "
                f"{names[0]} has {first.shape} and {first.dtype}"
            )


def read_joined(
    parts: Sequence[View], starts: list[int], axis: int, dtype: DType, box: Box
) -> Array:
    """Return a box of the array in which each part starts at its place along `axis`."""
    low, high = box[axis].start, box[axis].stop
    values = scratch.empty(box_shape(box), dtype)
    for index in range(bisect_right(starts, low) - 1, bisect_right(starts, high - 1)):
        check_cancelled()
        base = starts[index]
        start, stop = max(low, base), min(high, starts[index + 1])
        part = parts[index].read(with_range(box, axis, start - base, stop - base))
        values[(*[slice(None)] * axis, slice(start - low, stop - low))] = part
    return values


def joined_view(views: Sequence[View], names: Sequence[str], stack: bool, axis: int) -> View:
    """Stack or concatenate, in the order of memory in which each part is cheapest to read."""
    first = views[0]
    axis = np.lib.array_utils.normalize_axis_index(axis, first.ndim + stack)
    _fitted(views, names, None if stack else axis)
    fortran = first.layout.is_fortran() and not first.layout.is_packed()
    order = tuple(range(first.ndim))[:: -1 if fortran else 1]
    parts = [view.transpose(order) for view in views]
    unit = (1,) * first.ndim
    if first.facts.chunks is not None and first.facts.chunks.shape == parts[0].shape:
        unit = first.facts.chunks.chunk
    if stack:
        parts, unit = [part[None] for part in parts], (1, *unit)
        order = (axis, *[other + (other >= axis) for other in order])
    axis = order.index(axis)
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    if any(start % unit[axis] for start in starts[:-1]):
        unit = replaced(unit, axis, 1)
    read = partial(read_joined, parts, starts, axis, first.dtype)
    array = Sliced(
        replaced(parts[0].shape, axis, starts[-1]), first.dtype, unit, read, lambda: None
    )
    array.frozen = all(x.buffer.snapshot() is not None for x in views)
    array.measure = lambda: sum(x.buffer.stored_nbytes() for x in views)
    return whole_view(array).transpose(inverse(order))
