"""The partial results, and how they merge, behind sums, extremes and moments."""

import functools
import math
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np

from duckdarray._base import Array, Axes, Box, DType, Shape, lazy, working
from duckdarray._engine import Reducer
from duckdarray._functions.entry_sums import (
    lane_extremes,
    lane_moments,
    lane_products,
    lane_sums,
    lane_totals,
)
from duckdarray._functions.sums import (
    count_true,
    float_sum,
    is_total,
    roomier,
    squared_norm,
    sum_of_squares,
    widened,
)
from duckdarray._layout import box_shape
from duckdarray._memory import scratch
from duckdarray._storage.sparse import Lanes, SortedLanes

S = TypeVar("S")


def count_of(box: Box, axes: Axes) -> int:
    return math.prod(box[axis].stop - box[axis].start for axis in axes)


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
        self.entries = "summed" if ufunc is np.add else "sorted"
        # Merging `initial` again changes nothing for the ufuncs that have no identity.
        restarts = ufunc.identity is None and initial is not None
        self._start: dict[str, Any] = {"initial": initial} if restarts else {}

    def can_overflow(self) -> bool:
        return self.ufunc is np.add and super().can_overflow()

    def without_identity(self) -> None:
        """Start from the first element, as ``initial=None`` asks: ``gcd(0, -1)`` is not -1."""
        self._start = {"initial": None}

    def of_totals(self, totals: Any) -> Array | None:
        if self.ufunc is not np.add:
            return totals.extreme(self.ufunc) if totals.dtype == self._dtype else None
        # Elements that round on the way to the result's dtype must do so first.
        is_kept = (
            self._dtype.kind in "iu"
            or self._dtype.char == "d"
            or np.can_cast(totals.dtype, self._dtype)
        )
        return totals.sum(self._merged) if is_kept else None

    def partial(self, box: Box, *blocks: Array) -> Array:
        block, *mask = blocks
        if self.ufunc is np.add and not mask and block.dtype == bool and self._dtype.kind in "iu":
            return count_true(block, self.axes).astype(self._merged)
        if self._working != self._dtype != block.dtype:
            block = scratch.contiguous(block, self._dtype)  # the elements round first
        if self.can_overflow():
            return float_sum(block, self.axes, self._working, *mask)
        keywords: dict[str, Any] = {"where": mask[0], **self._start} if mask else self._start
        dtype = type(self._working)
        state: Array = self.ufunc.reduce(block, self.axes, dtype, keepdims=True, **keywords)
        return np.asarray(state, self._merged)

    def of_entries(self, lanes: Any) -> Array:
        ufunc, (values, fill) = self.ufunc, lanes.converted(self._dtype, self._merged)
        if ufunc is np.add:
            totals = lane_sums(lanes, values, fill, lanes.missing)
        else:
            totals = lane_totals(lanes, ufunc, values, fill)
        if ufunc.identity is None or self._start:
            return totals
        return self.merge(ufunc.reduce(totals[:0], 0, type(totals.dtype), keepdims=True), totals)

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
        dtype = type(self._dtype)
        return np.asarray(self._ufunc.reduce(block, self.axes, dtype, keepdims=True, **keywords))

    def accumulate(self, state: Array, box: Box, *blocks: Array) -> Array:
        (axis,) = self.axes
        block = np.concatenate([state, blocks[0]], axis, dtype=self._dtype, casting="unsafe")
        if len(blocks) == 1:
            return self._reduce(block, ())
        state = state.copy()
        if state.size < blocks[0].shape[axis]:  # the loop is over the lanes or along them
            results, values, chosen = (np.moveaxis(x, axis, -1) for x in (state, *blocks))
            for lane in np.ndindex(results.shape[:-1]):
                parts = [results[lane], values[lane][chosen[lane]]]
                steps = np.concatenate(parts, dtype=self._dtype, casting="unsafe")
                results[lane] = self._ufunc.reduce(steps, 0, type(self._dtype))
            return state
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
        self.itemsize, self.entries = self._working.itemsize, "sorted"

    def of_entries(self, lanes: Any) -> Array:
        values, fill = lanes.converted(self._dtype, self._working)
        return lane_products(lanes, values, fill, self._initial)

    def partial(self, box: Box, *blocks: Array) -> Array:
        start = np.array(1 if self._initial is None else self._initial, ndmin=len(box))
        return self.accumulate(start.astype(self._working), box, *blocks)

    def accumulate(self, state: Array, box: Box, *blocks: Array) -> Array:
        block, *mask = blocks
        factors = scratch.ordered(block.shape, self._working, self._order)
        factors[...] = block.astype(self._dtype, copy=False)
        if mask:
            np.copyto(factors, 1, where=~mask[0])
        first = factors[tuple([slice(1 if i in self.axes else None) for i in range(block.ndim)])]
        np.multiply(state, first, out=first)
        product = np.multiply.reduce(factors, self.axes, keepdims=True, initial=None)
        return np.asarray(product)


def without_nans(block: Array) -> Array:
    """Return a copy with zeros for NaNs. Unlike ``np.where``, this has no branch to mispredict."""
    if block.dtype.kind == "c":
        return np.where(np.isnan(block), 0, block)
    result: Array = np.fmax(block, 0, out=scratch.empty_like(block, block.dtype))
    result += np.fmin(block, 0, out=scratch.empty_like(block, block.dtype))
    return result


class Averaging(Summing[S]):
    """Divides by a count less `ddof`, and may take the `root`. A second operand is the mask."""

    entries = "summed"
    found_empty = False

    def __init__(
        self, axes: Axes, dtype: DType, skip_nan: bool, ddof: float = 0, root: bool = False
    ) -> None:
        self.axes, self._dtype = axes, dtype
        self._skip_nan, self._ddof, self._root = skip_nan, ddof, root
        self._sum_in(dtype)

    def _counted(self, box: Box, block: Array, *mask: Array) -> tuple[Array, Array | None, Any]:
        """Return the block with zeros for any NaNs to skip, which elements count, and how many."""
        chosen = mask[0] if mask else None
        if self._skip_nan and (missing := np.isnan(block)).any():
            block, chosen = without_nans(block), ~missing & mask[0] if mask else ~missing
        count = count_of(box, self.axes) if chosen is None else count_true(chosen, self.axes)
        return block, chosen, count

    def _of_lanes(self, lanes: Lanes, spread: bool) -> tuple[Array, Array] | None:
        if lanes.fill.dtype.kind == "c" != self._dtype.kind or self._dtype.kind not in "fc":
            return None
        return lane_moments(
            lanes, self._dtype, self._merged, skip_nan=self._skip_nan, spread=spread
        )

    def _per_freedom(self, total: Array, count: Any) -> Any:
        ddof = np.asarray(self._ddof)
        freedom = count - (ddof if ddof.ndim else ddof.item())
        if np.any(freedom <= 0):
            self.found_empty = True
            freedom = np.where(freedom > 0, freedom, np.nan if self._skip_nan else 0)
        with np.errstate(invalid="ignore") if self._skip_nan else nullcontext():
            return np.sqrt(total / freedom) if self._root else total / freedom


class MeanReducer(Averaging[tuple[Array, Any]]):
    """A sum and a count."""

    @lazy
    def _sum(self) -> UfuncReducer:
        return UfuncReducer(np.add, self.axes, self._dtype, None)

    def of_totals(self, totals: Any) -> tuple[Array, Any] | None:
        total = None if self._skip_nan else self._sum.of_totals(totals)
        return None if total is None else (total, totals.count)

    def make_room(self) -> None:
        super().make_room()
        self._sum.make_room()

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Any]:
        block, _, count = self._counted(box, *blocks)
        return self._sum.partial(box, block, *blocks[1:]), count

    def of_entries(self, lanes: Lanes) -> tuple[Array, Any] | None:
        return self._of_lanes(lanes, spread=False)

    def merge(self, first: tuple[Array, Any], second: tuple[Array, Any]) -> tuple[Array, Any]:
        return first[0] + second[0], first[1] + second[1]

    def finish(self, state: tuple[Array, Any]) -> Any:
        return self._per_freedom(*state)


class Moments(NamedTuple):
    count: Any
    #: The mean is ``shift + offset``. Kept apart, they lose nothing when the spread is tiny.
    shift: Array
    offset: Array
    #: The sum of squared distances from the mean.
    squares: Array


class VarianceReducer(Averaging[Moments]):
    """Variance in one decode: two passes over each block, then Chan's update between blocks."""

    @property
    def itemsize(self) -> int:  # type: ignore[override]
        return self._working.itemsize

    def partial(self, box: Box, *blocks: Array) -> Moments:
        (block, chosen, count), mask = self._counted(box, *blocks), blocks[1:]
        axes, dtype = self.axes, self._working
        if chosen is None and dtype.char in "fd" and is_total(block, axes):
            if (moments := self._about_guess(block)) is not None:
                return moments
        divisor = count if chosen is None else np.maximum(count, 1)
        keywords: dict[str, Any] = {"where": mask[0]} if mask else {}
        shift = np.asarray(float_sum(block, axes, dtype, *mask) / divisor, dtype)
        own = block.flags.writeable and block.dtype == dtype
        distances = block if own else scratch.empty_like(block, dtype)
        np.subtract(block, shift, out=distances, dtype=dtype, casting="unsafe", **keywords)
        if chosen is not None and mask:
            np.copyto(distances, 0, where=~chosen)
        elif chosen is not None:  # the NaNs are zeros now, which spares the slow masked loop
            distances *= chosen
        offset = float_sum(distances, axes, dtype) / divisor
        squares = sum_of_squares(distances, axes) - count * squared_norm(offset)
        return Moments(count, shift.astype(self._merged), offset, squares)

    def of_totals(self, totals: Any) -> Moments | None:
        found: list[Moments] = []

        def consume(*figures: Any) -> None:
            found.append(self.merge(found.pop(), Moments(*figures)) if found else Moments(*figures))

        suits = (
            self._merged.char == "d"
            and np.can_cast(totals.dtype, self._working)
            and not self._skip_nan
        )
        return found[0] if suits and totals.moments(consume) else None

    def of_entries(self, lanes: Lanes) -> Moments | None:
        found = self._of_lanes(lanes, spread=True)
        return found and Moments(found[1], lanes.fill, lanes.fill, found[0])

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
        return self._per_freedom(np.maximum(state.squares, 0), state.count)


class ArgReducer(Reducer[tuple[Array, Array]]):
    """The first extreme in C order, over one axis or all. A NaN or NaT beats everything."""

    positional = True
    entries: Any = "sorted"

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

    def of_entries(self, lanes: SortedLanes) -> tuple[Array, Array] | None:
        ufunc = np.maximum if self._function is np.argmax else np.minimum
        return None if lanes.fill.dtype.kind == "c" else lane_extremes(lanes, ufunc)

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
