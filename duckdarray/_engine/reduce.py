"""The reduce primitive: a partial result for each block, merged in a fixed order.

The order depends on the shape and the tiles alone, so the answer never depends on the threads.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from duckdarray._engine import output
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import broadcast_shape, prepared
from duckdarray._layout import Blocks, box_shape, iteration_order
from duckdarray._pool import check_cancelled, run, run_length
from duckdarray._storage import View
from duckdarray._typing import Array, Axes, Box, DType

S = TypeVar("S")
T = TypeVar("T")


class Reducer(ABC, Generic[S]):
    """How to reduce `axes`. States keep those axes, with length 1, and are never changed."""

    axes: Axes
    #: Whether the first block may come in a smaller dtype that holds the same values.
    narrow = False
    #: Whether `partial` looks at where its box is. If not, constant blocks are done once.
    positional = False
    #: Whether blocks must pass through `accumulate` one after another, with no merging.
    ordered = False

    @abstractmethod
    def partial(self, box: Box, *blocks: Array) -> S:
        """Return the state of one block of each operand. The blocks may have any strides."""

    @abstractmethod
    def merge(self, first: S, second: S) -> S: ...

    def accumulate(self, state: S, box: Box, *blocks: Array) -> S:
        return self.merge(state, self.partial(box, *blocks))

    def finish(self, state: S) -> Any:
        """Return the values, which are then cast to the result's dtype."""
        return state


class _Pass(Generic[S]):
    """The blocks of the operands, grouped into cells that share their place in the result."""

    def __init__(self, views: Sequence[View], reducer: Reducer[S]) -> None:
        self.reducer = reducer
        self.shape = shape = broadcast_shape(views)
        views = [view.broadcast_to(shape) for view in views]
        lead = next((view for view in views if not view.is_dense), views[0])
        self.grain = Grain.of(*views)
        blocks = self.grain.blocks(shape, lead.dtype, iteration_order([lead.layout]))
        self.views = [prepared(view, blocks) for view in views]
        self.weight = blocks.elements * lead.dtype.itemsize
        axes = reducer.axes
        self.kept_shape = tuple([1 if axis in axes else n for axis, n in enumerate(shape)])
        self.cells = Blocks(self.kept_shape, blocks.chunk, blocks.order)
        # Kept axes slowest, so that the blocks of a cell are numbered one after another.
        order = sorted(blocks.order, key=lambda axis: axis in axes)
        self.blocks = Blocks(shape, blocks.chunk, tuple(order))
        self.depth = math.prod(blocks.counts[axis] for axis in axes)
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

    def state(self, start: int, stop: int) -> S:
        """Return the state of a range of blocks in one cell."""
        reducer = self.reducer
        shortcut = not (reducer.positional or reducer.ordered)
        first, *others = self.views
        state: Any = None
        for index in range(start, stop):
            check_cancelled()
            box = self.blocks[index]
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

    def each_cell(self, deliver: Callable[[int, S], object]) -> None:
        """Call ``deliver(cell, state)`` for every cell, on any thread."""
        depth, count = self.depth, len(self.cells)
        length = run_length(len(self.blocks))
        if self.reducer.ordered or depth <= length:
            group = max(1, length // depth)

            def whole_cells(index: int) -> None:
                for cell in range(index * group, min(count, index * group + group)):
                    deliver(cell, self.state(cell * depth, cell * depth + depth))

            run(whole_cells, -(-count // group), weight=self.weight)
            return
        runs = -(-depth // length)
        total: list[S] = []

        def one_run(index: int) -> tuple[int, S]:
            cell, place = divmod(index, runs)
            start = cell * depth + place * length
            return index, self.state(start, min(start + length, cell * depth + depth))

        def merge(result: tuple[int, S]) -> None:
            index, state = result
            total.append(self.reducer.merge(total.pop(), state) if total else state)
            if index % runs == runs - 1:
                deliver(index // runs, total.pop())

        run(one_run, count * runs, merge, weight=self.weight)


def reduce(views: Sequence[View], reducer: Reducer[Any], dtype: DType) -> View:
    """Reduce operands that broadcast to a shape with elements. The result keeps every axis."""
    work = _Pass(views, reducer)
    order = iteration_order([views[0].layout.with_ndim(len(work.shape))])
    result = output.empty(work.kept_shape, dtype, work.grain, order)
    work.each_cell(
        lambda cell, state: result.write(work.cells[cell], np.asarray(reducer.finish(state)))
    )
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
    _Pass(views, reducer).each_cell(lambda _, state: states.append(state))
    return states[0]


def stream(
    views: Sequence[View],
    task: Callable[..., T],
    consume: Callable[[T], object] | None = None,
    blocks: Blocks | None = None,
) -> None:
    """Call ``task(box, *blocks)`` on the pool, and give `consume` the results in C order.

    `blocks` replaces the default grid, which is flat and in C order.
    """
    shape = broadcast_shape(views)
    widest = max((view.dtype for view in views), key=lambda dtype: dtype.itemsize)
    grid = blocks or Grain.of(*views).blocks(shape, widest)
    ready = [prepared(view.broadcast_to(shape), grid) for view in views]

    def one(index: int) -> T:
        box = grid[index]
        return task(box, *[view.read(box) for view in ready])

    run(one, len(grid), consume, weight=grid.elements * widest.itemsize)
