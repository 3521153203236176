"""The reduce primitive: a partial result for each block, merged in a fixed order.

The order depends on the shape and the tiles alone, so the answer never depends on the threads.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from duckdarray._base import Array, Axes, Box, DType
from duckdarray._engine.passes import merge_in_order, prepare
from duckdarray._engine.results import adopt, empty
from duckdarray._engine.sparse.reducing import reduce_entries
from duckdarray._engine.totals import Totals
from duckdarray._layout import Blocks, box_shape, iteration_order
from duckdarray._pool import check_cancelled, run, run_length
from duckdarray._storage import View, broadcast_shape, chunk_blocks, cuts_chunks

S = TypeVar("S")


class Reducer(ABC, Generic[S]):
    """How to reduce `axes`. States keep those axes, with length 1, and are never changed."""

    axes: Axes
    #: Whether the first block may come in a smaller dtype that holds the same values.
    narrow = False
    #: Whether `partial` looks at where its box is. If not, constant blocks are done once.
    positional = False
    #: Whether blocks must pass through `accumulate` one after another, with no merging.
    ordered = False
    #: The bytes that `partial` holds for each element, if it widens them.
    itemsize = 0
    #: What `of_entries` takes, if anything: any lanes, which can only be summed, or sorted ones.
    entries: Literal["summed", "sorted"] | None = None

    @abstractmethod
    def partial(self, box: Box, *blocks: Array) -> S:
        """Return the state of one block of each operand. The blocks may have any strides."""

    @abstractmethod
    def merge(self, first: S, second: S) -> S: ...

    def accumulate(self, state: S, box: Box, *blocks: Array) -> S:
        return self.merge(state, self.partial(box, *blocks))

    def of_entries(self, lanes: Any) -> S | None:
        """Return the flat state of every lane of a sparse operand at once; or decline."""
        return None

    def of_totals(self, totals: Totals) -> S | None:
        """Return the state of a lone operand, all at once, by the compiled core; or decline."""
        return None

    def finish(self, state: S) -> Any:
        """Return the values, which are then cast to the result's dtype."""
        return state


class _Reduction(Generic[S]):
    """The blocks of the operands, grouped by the block of the result that they go into."""

    def __init__(self, views: Sequence[View], reducer: Reducer[S]) -> None:
        self.reducer = reducer
        shape, axes = broadcast_shape(views), reducer.axes
        lead = max(views, key=lambda view: view.facts.tile_bytes > 0).broadcast_to(shape)
        order = iteration_order([lead.layout])
        any_order = len(axes) == 1 or not (reducer.positional or reducer.ordered)
        boxes = chunk_blocks(lead, axes, order) if any_order and len(views) == 1 else None
        work = prepare(views, order=order, dtype=lead.dtype, blocks=boxes)
        self.views, chunk, order = work.views, work.blocks.chunk, work.blocks.order
        self.weight = max(work.weight, work.blocks.elements * reducer.itemsize)
        kept = tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
        self.result_blocks = Blocks(kept, chunk, order)
        # Kept axes slowest, so that the blocks that go together are numbered one after another.
        self.blocks = Blocks(shape, chunk, tuple(sorted(order, key=lambda axis: axis in axes)))
        self.depth = math.prod(self.blocks.counts[axis] for axis in axes)
        self._repeated: dict[Any, S] = {}

    def _constant(self, box: Box, values: list[Array]) -> S:
        shape = box_shape(box)
        key = shape, *[value.tobytes() for value in values]
        state = self._repeated.get(key)
        if state is None:
            state = self.reducer.partial(box, *[np.broadcast_to(x, shape) for x in values])
            if len(self._repeated) < 4:
                self._repeated[key] = state
        return state

    def _state(self, result_block: int, start: int, stop: int) -> S:
        reducer, base = self.reducer, result_block * self.depth
        shortcut = not (reducer.positional or reducer.ordered)
        first, *others = self.views
        state: Any = None
        for index in range(start, stop):
            check_cancelled()
            box = self.blocks[base + index]
            blocks = [first.fetch(box, reducer.narrow), *[view.fetch(box) for view in others]]
            if not all(block.ndim for block in blocks):
                if shortcut and not any(block.ndim for block in blocks):
                    known = self._constant(box, blocks)
                    state = known if index == start else reducer.merge(state, known)
                    continue
                shape = box_shape(box)
                blocks = [x if x.ndim else np.broadcast_to(x, shape) for x in blocks]
            if index == start:
                state = reducer.partial(box, *blocks)
            else:
                state = reducer.accumulate(state, box, *blocks)
            del blocks  # so that the next block can have the same scratch, which is in cache
        result: S = state
        return result

    def run(self, deliver: Callable[[int, S], object]) -> None:
        """Call ``deliver(number, state)`` for every block of the result, on any thread."""
        depth, length = self.depth, run_length(len(self.blocks))
        length = max(length, depth) if self.reducer.ordered else length
        count, start = len(self.result_blocks), functools.partial(run, weight=self.weight)
        merge_in_order(count, depth, length, self._state, self.reducer.merge, deliver, start)


def reduce(views: Sequence[View], reducer: Reducer[Any], dtype: DType) -> View:
    """Reduce operands that broadcast to a shape with elements. The result keeps every axis."""
    if len(views) == 1 and (special := reduce_entries(views[0], reducer, dtype)) is not None:
        return special
    totals = (
        Totals.of(views[0], reducer.axes) if len(views) == 1 and not cuts_chunks(views[0]) else None
    )
    if totals is not None and (state := reducer.of_totals(totals)) is not None:
        return adopt(np.array(reducer.finish(state)).astype(dtype, copy=False), views)
    work = _Reduction(views, reducer)
    blocks = work.result_blocks
    order = iteration_order([views[0].layout.with_ndim(len(blocks.shape))])
    result = empty(blocks.shape, dtype, views, order)
    work.run(lambda number, state: result.write(blocks[number], np.asarray(reducer.finish(state))))
    return result


class _Functions(Reducer[S]):
    def __init__(self, partial: Callable[..., S], merge: Callable[[S, S], S]) -> None:
        self._partial, self._merge = partial, merge

    def partial(self, box: Box, *blocks: Array) -> S:
        return self._partial(*blocks)

    def merge(self, first: S, second: S) -> S:
        return self._merge(first, second)


def fold(
    views: Sequence[View],
    partial: Callable[..., S],
    merge: Callable[[S, S], S],
    *,
    narrow: bool = False,
) -> S:
    """Return ``partial(*blocks)`` merged over all blocks, in storage order.

    The operands broadcast to a shape with elements. `merge` must leave its arguments unchanged.
    """
    reducer = _Functions(partial, merge)
    reducer.axes, reducer.narrow = tuple(range(max(view.ndim for view in views))), narrow
    states: list[S] = []
    _Reduction(views, reducer).run(lambda _, state: states.append(state))
    return states[0]
