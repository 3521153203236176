"""The partial results, and how they merge, behind sums, extremes and moments."""

import functools
import math
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from duckdarray._codecs import tallies
from duckdarray._engine.reduce import Reducer
from duckdarray._functions.sums import (
    count_true,
    float_sum,
    is_total,
    roomier,
    small_integer_sum,
    squared_norm,
    sum_of_squares,
    widened,
)
from duckdarray._layout import box_shape, inverse
from duckdarray._memory import scratch
from duckdarray._typing import Array, Axes, Box, DType, Shape

S = TypeVar("S")


def working(dtype: DType) -> DType:
    """Return the dtype in which one block is summed. Half precision would lose too much."""
    return np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")


def loop_dtype(dtype: DType) -> Any:
    """Return `dtype` as a ufunc's ``dtype=`` takes it, which is without a unit or a length."""
    return type(dtype)


def count_of(box: Box, axes: Axes) -> int:
    return math.prod(box[axis].stop - box[axis].start for axis in axes)


def _is_small_integer(block: Array) -> bool:
    return block.dtype.kind in "iu" and block.itemsize <= 2


class Summing(Reducer[S]):
    """Sums each block in a working dtype, and merges the blocks in a wider one."""

    def _sum_in(self, dtype: DType) -> None:
        self._working, self._merged = working(dtype), widened(dtype)

    def can_overflow(self) -> bool:
        return self._working.kind in "fc"

    def make_room(self) -> None:
        """Work in a dtype of a greater range from now on."""
        self._sum_in(roomier(self._working))


class UfuncReducer(Summing[Array]):
    """A ufunc whose operands may be reordered. A second operand is the ``where=`` mask."""

    def __init__(self, ufunc: np.ufunc, axes: Axes, dtype: DType, initial: Array | None) -> None:
        self.ufunc, self.axes, self._dtype, self._initial = ufunc, axes, dtype, initial
        self._working = self._merged = dtype
        if ufunc is np.add:
            self._sum_in(dtype)
        # Merging `initial` again changes nothing for the ufuncs that have no identity.
        restarts = ufunc.identity is None and initial is not None
        self._start: dict[str, Any] = {"initial": initial} if restarts else {}

    def can_overflow(self) -> bool:
        return self.ufunc is np.add and super().can_overflow()

    def without_identity(self) -> None:
        """Start from the first element, as ``initial=None`` asks: ``gcd(0, -1)`` is not -1."""
        self._start = {"initial": None}

    def reading(self, source: DType) -> Self:
        """Take narrowed blocks, if elements of `source` lose nothing on the way to the result."""
        exact = (
            source.kind in "iuf" and self._dtype.kind in "iuf" and np.can_cast(source, self._dtype)
        )
        self.narrow = exact and self.ufunc in (np.add, np.maximum, np.minimum)
        return self

    def partial(self, box: Box, *blocks: Array) -> Array:
        block, *mask = blocks
        if self.ufunc is np.add and not mask and block.dtype == bool and self._dtype.kind in "iu":
            return count_true(block, self.axes).astype(self._merged)
        if self.narrow and not mask:
            if self.ufunc is not np.add:
                return np.asarray(self.ufunc.reduce(block, self.axes, keepdims=True), self._merged)
            if _is_small_integer(block):
                return small_integer_sum(block, self.axes).astype(self._merged)
            if self._working.kind == "f":
                return float_sum(block, self.axes, self._working)
        if self._working != self._dtype != block.dtype:
            block = scratch.contiguous(block, self._dtype)  # the elements round first
        if self.can_overflow():
            return float_sum(block, self.axes, self._working, *mask)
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


class ProductReducer(OrderedReducer):
    """A product of floats, taken in NumPy's order, which is that of memory.

    Regrouped, one part could overflow while another is zero. A second operand is the mask.
    """

    def __init__(self, axes: Axes, dtype: DType, initial: Array | None, order: Axes) -> None:
        super().__init__(np.multiply, axes, dtype, initial)
        self._order, self._working = order, working(dtype)

    def partial(self, box: Box, *blocks: Array) -> Array:
        start = np.array(1 if self._initial is None else self._initial, ndmin=len(box))
        return self.accumulate(start.astype(self._working), box, *blocks)

    def accumulate(self, state: Array, box: Box, *blocks: Array) -> Array:
        block, *mask = blocks
        factors = scratch.empty(block.transpose(self._order).shape, self._working)
        factors = factors.transpose(inverse(self._order))
        factors[...] = block.astype(self._dtype, copy=False)
        if mask:
            np.copyto(factors, 1, where=~mask[0])
        first = factors[tuple([slice(1 if i in self.axes else None) for i in range(block.ndim)])]
        np.multiply(state, first, out=first)
        product = np.multiply.reduce(factors, self.axes, keepdims=True, initial=None)
        return np.asarray(product)


class MeanReducer(Summing[tuple[Array, Any]]):
    """A sum and a count. A second operand is the ``where=`` mask."""

    def __init__(self, axes: Axes, accumulator: DType) -> None:
        self.axes = axes
        self.sum = UfuncReducer(np.add, axes, accumulator, None)
        self.found_empty = False

    def can_overflow(self) -> bool:
        return self.sum.can_overflow()

    def make_room(self) -> None:
        self.sum.make_room()

    def reading(self, source: DType) -> Self:
        self.narrow = self.sum.reading(source).narrow
        return self

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Any]:
        count = count_true(blocks[1], self.axes) if len(blocks) > 1 else count_of(box, self.axes)
        return self.sum.partial(box, *blocks), count

    def merge(self, first: tuple[Array, Any], second: tuple[Array, Any]) -> tuple[Array, Any]:
        return first[0] + second[0], first[1] + second[1]

    def finish(self, state: tuple[Array, Any]) -> Any:
        if not np.all(state[1]):
            self.found_empty = True
        return state[0] / state[1]


class Moments(NamedTuple):
    count: Any
    #: The mean is ``shift + offset``. Kept apart, they lose nothing when the spread is tiny.
    shift: Array
    offset: Array
    #: The sum of squared distances from the mean.
    squares: Array


class VarianceReducer(Summing[Moments]):
    """Variance in one decode: two passes over each block, then Chan's update between blocks.

    A second operand is the ``where=`` mask.
    """

    narrow = True

    def __init__(self, axes: Axes, accumulator: DType, ddof: float, root: bool) -> None:
        self.axes, self._ddof, self._root = axes, ddof, root
        self._sum_in(accumulator)
        self.found_empty = False

    def partial(self, box: Box, *blocks: Array) -> Moments:
        block, *mask = blocks
        axes, merged = self.axes, self._merged
        if not mask and self._working.char in "fd" and is_total(block, axes):
            if tallies.can_tally(block):
                return self._exactly(block)
            if (moments := self._about_guess(block)) is not None:
                return moments
        count: Any = count_true(mask[0], axes) if mask else count_of(box, axes)
        divisor = np.maximum(count, 1) if mask else count
        keywords: dict[str, Any] = {"where": mask[0]} if mask else {}
        shift = np.asarray(float_sum(block, axes, self._working, *mask) / divisor, self._working)
        own = block.flags.writeable and block.dtype == self._working
        distances = block if own else scratch.empty_like(block, self._working)
        np.subtract(block, shift, out=distances, dtype=self._working, casting="unsafe", **keywords)
        if mask:
            np.copyto(distances, 0, where=~mask[0])
        offset = float_sum(distances, axes, self._working) / divisor
        squares = sum_of_squares(distances, axes)
        return Moments(count, shift.astype(merged), offset, squares - count * squared_norm(offset))

    def _exactly(self, block: Array) -> Moments:
        count, total, squares = block.size, tallies.total(block), tallies.total(block, squared=True)
        figures = total // count, total % count / count, (squares * count - total * total) / count
        return Moments(count, *[np.array(x, self._merged, ndmin=block.ndim) for x in figures])

    def _about_guess(self, block: Array) -> Moments | None:
        """Save a pass by measuring from zero or from a sample's mean, if that loses few bits."""
        sample = block.flat[:: block.size // 13 | 1].tolist()
        guess = sum(sample) / len(sample)
        as_block = functools.partial(np.array, dtype=self._merged, ndmin=block.ndim)
        if not math.isfinite(guess):
            settled = any(map(math.isnan, sample))  # then so is the variance
            return Moments(block.size, *[as_block(math.nan)] * 3) if settled else None
        near_zero = 4 * guess * guess <= 3 * sum([x * x for x in sample]) / len(sample)
        shift = np.array(0 if near_zero else guess, self._working, ndmin=block.ndim)
        if near_zero:
            distances = (
                scratch.contiguous(block, self._working) if block.dtype != self._working else block
            )
        else:
            distances = scratch.empty_like(block, self._working)
            np.subtract(block, shift, out=distances, dtype=self._working, casting="unsafe")
        distances = distances.view()
        distances.setflags(write=False)  # the block is needed again if the guess was poor
        total = float_sum(distances, self.axes, self._working).item()
        squares = sum_of_squares(distances, self.axes).item()
        offset = total / block.size
        spread = squares - total * offset
        if squares == math.inf or 8 * spread < squares:
            return None
        return Moments(block.size, as_block(shift), as_block(offset), as_block(spread))

    def merge(self, first: Moments, second: Moments) -> Moments:
        count = first.count + second.count
        shift = (
            first.shift if np.ndim(count) == 0 else np.where(first.count, first.shift, second.shift)
        )
        gap = (second.shift - shift) + (second.offset - first.offset)
        share = second.count / np.maximum(count, 1)
        squares = first.squares + second.squares + squared_norm(gap) * (first.count * share)
        return Moments(count, shift, first.offset + gap * share, squares)

    def finish(self, state: Moments) -> Any:
        freedom = np.maximum(state.count - self._ddof, 0)
        if not np.all(freedom):
            self.found_empty = True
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
