"""The partial results, and how they merge, behind sums, extremes and moments."""

import math
from typing import Any, NamedTuple

import numpy as np

from duckdarray._engine.reduce import Reducer
from duckdarray._layout import box_shape
from duckdarray._memory import scratch
from duckdarray._typing import Array, Axes, Box, DType, Shape


def widened(dtype: DType) -> DType:
    """Return the dtype in which float partial sums are merged."""
    return np.promote_types(dtype, np.float64) if dtype.kind in "fc" else dtype.newbyteorder("=")


def working(dtype: DType) -> DType:
    """Return the dtype in which one block is summed. Half precision would lose too much."""
    return np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")


def loop_dtype(dtype: DType) -> Any:
    """Return `dtype` as a ufunc's ``dtype=`` takes it, which is without a unit or a length."""
    return type(dtype)


def count_of(box: Box, axes: Axes) -> int:
    return math.prod(box[axis].stop - box[axis].start for axis in axes)


def count_true(mask: Array, axes: Axes) -> Array:
    """Return how many elements are true along `axes`, which are kept."""
    if all(length == 1 for axis, length in enumerate(mask.shape) if axis not in axes):
        return np.full((1,) * mask.ndim, np.count_nonzero(mask), np.intp)
    counts: Array = np.add.reduce(mask, axes, np.int32, keepdims=True)
    return counts.astype(np.intp)


class UfuncReducer(Reducer[Array]):
    """A ufunc whose operands may be reordered. A second operand is the ``where=`` mask."""

    def __init__(self, ufunc: np.ufunc, axes: Axes, dtype: DType, initial: Array | None) -> None:
        self.ufunc, self.axes, self._dtype, self._initial = ufunc, axes, dtype, initial
        arithmetic = ufunc in (np.add, np.multiply)
        self._working = working(dtype) if arithmetic else dtype
        # A product keeps its dtype, so that it overflows where NumPy's does.
        self._merged = widened(dtype) if ufunc is np.add else self._working
        # Merging `initial` again changes nothing for the ufuncs that have no identity.
        self._start = {"initial": initial} if ufunc.identity is None and initial is not None else {}

    def partial(self, box: Box, *blocks: Array) -> Array:
        block, *mask = blocks
        if self.ufunc is np.add and not mask and block.dtype == bool and self._dtype.kind in "iu":
            return count_true(block, self.axes).astype(self._merged)
        if self._working != self._dtype != block.dtype:
            block = scratch.contiguous(block, self._dtype)  # the elements round first
        keywords: dict[str, Any] = {"where": mask[0], **self._start} if mask else self._start
        dtype = loop_dtype(self._working)
        state: Array = self.ufunc.reduce(block, self.axes, dtype, keepdims=True, **keywords)
        return np.asarray(state, self._merged)

    def merge(self, first: Array, second: Array) -> Array:
        return np.asarray(self.ufunc(first, second))

    def finish(self, state: Array) -> Array:
        return state if self._initial is None else self.merge(self._initial, state)


class OrderedReducer(Reducer[Array]):
    """A ufunc such as subtract, which must take the elements of one axis in order."""

    ordered = True

    def __init__(self, ufunc: np.ufunc, axes: Axes, dtype: DType, initial: Array | None) -> None:
        self._ufunc, self.axes, self._dtype, self._initial = ufunc, axes, dtype, initial

    def partial(self, box: Box, *blocks: Array) -> Array:
        if self._initial is None:
            return self._reduce(blocks[0], blocks[1:])
        shape = [1 if axis in self.axes else n for axis, n in enumerate(box_shape(box))]
        return self.accumulate(np.broadcast_to(self._initial, shape), box, *blocks)

    def _reduce(self, block: Array, mask: tuple[Array, ...]) -> Array:
        keywords: dict[str, Any] = {"where": mask[0]} if mask else {}
        dtype = loop_dtype(self._dtype)
        return np.asarray(self._ufunc.reduce(block, self.axes, dtype, keepdims=True, **keywords))

    def accumulate(self, state: Array, box: Box, *blocks: Array) -> Array:
        (axis,) = self.axes
        block = np.concatenate([state, blocks[0]], axis, dtype=self._dtype, casting="unsafe")
        if len(blocks) == 1:
            return self._reduce(block, ())
        state = state.copy()
        for index in range(blocks[0].shape[axis]):
            step, mask = block.take([index + 1], axis), blocks[1].take([index], axis)
            self._ufunc(state, step, out=state, where=mask)
        return state

    def merge(self, first: Array, second: Array) -> Array:
        raise TypeError(f"the partial results of {self._ufunc.__name__} cannot be merged")


class MeanReducer(Reducer[tuple[Array, Any]]):
    """A sum and a count. A second operand is the ``where=`` mask."""

    def __init__(self, axes: Axes, accumulator: DType) -> None:
        self.axes = axes
        self.sum = UfuncReducer(np.add, axes, accumulator, None)
        self.found_empty = False

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Any]:
        count = count_true(blocks[1], self.axes) if len(blocks) > 1 else count_of(box, self.axes)
        return self.sum.partial(box, *blocks), count

    def merge(self, first: tuple[Array, Any], second: tuple[Array, Any]) -> tuple[Array, Any]:
        return first[0] + second[0], first[1] + second[1]

    def finish(self, state: tuple[Array, Any]) -> Any:
        self.found_empty |= not np.all(state[1])
        return state[0] / state[1]


class Moments(NamedTuple):
    count: Any  # type: ignore[assignment]
    #: The mean is ``shift + offset``. Kept apart, they lose nothing when the spread is tiny.
    shift: Array
    offset: Array
    #: The sum of squared distances from the mean.
    squares: Array


def _norm(values: Array) -> Array:
    """Return the squared magnitude."""
    result: Array = values.real**2 + values.imag**2 if values.dtype.kind == "c" else values**2
    return result


def sum_of_squares(values: Array, axes: Axes) -> Array:
    """Return the summed squared magnitudes along `axes`. `values` is overwritten."""
    squares = _norm(values) if values.dtype.kind == "c" else np.square(values, out=values)
    return np.asarray(np.add.reduce(squares, axes, keepdims=True))


class VarianceReducer(Reducer[Moments]):
    """Variance in one decode: two passes over each block, then Chan's update between blocks.

    A second operand is the ``where=`` mask.
    """

    def __init__(self, axes: Axes, accumulator: DType, ddof: float, root: bool) -> None:
        self.axes, self._ddof, self._root = axes, ddof, root
        self._working, self._merged = working(accumulator), widened(accumulator)
        self.found_empty = False

    def partial(self, box: Box, *blocks: Array) -> Moments:
        block, *mask = blocks
        axes, merged = self.axes, self._merged
        count: Any = count_true(mask[0], axes) if mask else count_of(box, axes)
        divisor = np.maximum(count, 1) if mask else count
        keywords: dict[str, Any] = {"where": mask[0]} if mask else {}
        total = np.add.reduce(block, axes, self._working, keepdims=True, **keywords)
        shift = np.asarray(total / divisor, self._working)
        own = block.flags.writeable and block.dtype == self._working
        distances = block if own else scratch.empty_like(block, self._working)
        np.subtract(block, shift, out=distances, dtype=self._working, casting="unsafe", **keywords)
        if mask:
            np.copyto(distances, 0, where=~mask[0])
        offset = np.asarray(np.add.reduce(distances, axes, keepdims=True), merged) / divisor
        squares = sum_of_squares(distances, axes).astype(offset.real.dtype)
        return Moments(count, shift.astype(merged), offset, squares - count * _norm(offset))

    def merge(self, first: Moments, second: Moments) -> Moments:
        count = first.count + second.count
        shift = (
            first.shift if np.ndim(count) == 0 else np.where(first.count, first.shift, second.shift)
        )
        gap = (second.shift - shift) + (second.offset - first.offset)
        share = second.count / np.maximum(count, 1)
        squares = first.squares + second.squares + _norm(gap) * (first.count * share)
        return Moments(count, shift, first.offset + gap * share, squares)

    def finish(self, state: Moments) -> Any:
        freedom = np.maximum(state.count - self._ddof, 0)
        self.found_empty |= not np.all(freedom)
        variance = np.maximum(state.squares, 0) / freedom
        return np.sqrt(variance) if self._root else variance


class ArgReducer(Reducer[tuple[Array, Array]]):
    """The first extreme in C order, over one axis or all. A NaN or NaT beats everything."""

    positional = True

    def __init__(self, function: Any, shape: Shape, axes: Axes) -> None:
        self._function, self._shape, self.axes = function, shape, axes

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Array]:
        (block,) = blocks
        if len(self.axes) == 1:
            (axis,) = self.axes
            index = self._function(block, axis, keepdims=True)
            return np.take_along_axis(block, index, axis), index + box[axis].start
        place = np.unravel_index(self._function(block), block.shape)
        overall = [i + part.start for i, part in zip(place, box, strict=True)]
        value = block[tuple([slice(i, i + 1) for i in place])].copy()
        return value, np.full(value.shape, np.ravel_multi_index(overall, self._shape))

    def merge(self, first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        in_order = first[1] < second[1]
        early = [np.where(in_order, one, other) for one, other in zip(first, second, strict=True)]
        late = [np.where(in_order, other, one) for one, other in zip(first, second, strict=True)]
        if early[0].dtype.kind in "biuf":
            holds = np.greater_equal if self._function is np.argmax else np.less_equal
            keep = holds(early[0], late[0]) | (early[0] != early[0])
        else:
            keep = self._function(np.stack([early[0], late[0]], -1), -1) == 0
        return np.where(keep, early[0], late[0]), np.where(keep, early[1], late[1])

    def finish(self, state: tuple[Array, Array]) -> Array:
        return state[1]
