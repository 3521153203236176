"""The one way to start a pass over arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from duckdarray._base import Array, Axes, Box, DType, Read, Shape
from duckdarray._engine.grain import Grain, bands
from duckdarray._engine.relayout import block_writer, in_order, is_costly, reader, write_blocks
from duckdarray._layout import Blocks
from duckdarray._memory import Size
from duckdarray._pool import run
from duckdarray._storage import View, broadcast_shape

S = TypeVar("S")
T = TypeVar("T")


class Pass:
    """A grid of `blocks`, and operands that are cheap to read in it. See `prepare`."""

    def __init__(self, views: Sequence[View], blocks: Blocks, whole: Axes, weight: int) -> None:
        self.blocks, self.weight, self._whole = blocks, weight, whole
        #: The operands. Unless axes are whole, they are broadcast, and serve any block themselves.
        self.views = list(views)
        self._reads: list[Read] = [view.read for view in views]

    def _grid(self, view: View) -> Blocks:
        """Return the blocks as they fall on an array, which has its own length on whole axes."""
        chunk = [n if self._is_whole(i) else self.blocks.chunk[i] for i, n in enumerate(view.shape)]
        order = self.blocks.order
        return Blocks(view.shape, tuple(chunk), order if len(order) == view.ndim else None)

    def _is_whole(self, axis: int) -> bool:
        return axis in self._whole or axis >= len(self.blocks.shape)

    def part(self, box: Box, shape: Shape) -> Box:
        """Return the part of an array of `shape` that goes with `box`."""
        return tuple(
            [slice(0, n) if n == 1 or self._is_whole(i) else box[i] for i, n in enumerate(shape)]
        )

    def read(self, box: Box) -> list[Array]:
        """Return a block of each operand. Where axes are whole, each can be read only once."""
        pairs = zip(self._reads, self.views, strict=True)
        return [read(self.part(box, view.shape) if self._whole else box) for read, view in pairs]

    def run(self, task: Callable[[Box], T], consume: Callable[[T], object] | None = None) -> None:
        """Call ``task(box)`` on the pool, and give `consume` the results in order."""
        run(lambda index: task(self.blocks[index]), len(self.blocks), consume, weight=self.weight)

    def stream(self, task: Callable[..., T], consume: Callable[[T], object] | None = None) -> None:
        """Like `run`, with ``task(box, *blocks)``."""
        self.run(lambda box: task(box, *self.read(box)), consume)

    def write(self, target: View, compute: Callable[..., Array]) -> None:
        """Store ``compute(*blocks)`` in each block of `target`."""
        grid = self._grid(target)
        write_blocks(target, grid, lambda box: compute(*self.read(box)), weight=self.weight)

    @contextmanager
    def writer(self, target: View) -> Iterator[Callable[[Box, Array], object]]:
        """Give a function that stores the part of `target` that goes with a box, on any thread."""
        with block_writer(target, self._grid(target)) as put:
            yield lambda box, values: put(self.part(box, target.shape), values)


def prepare(
    views: Sequence[View],
    *,
    whole: Axes = (),
    order: Axes | None = None,
    holds: Size = Size.TILE,
    dtype: DType | None = None,
    blocks: Blocks | None = None,
    results: Sequence[View] = (),
) -> Pass:
    """Get ready to read all of `views`, which broadcast together on the axes that are not `whole`.

    It refuses an endless visit, stores an expression that is read again, and lays out afresh what
    runs against the grain. Blocks are flat in `order`, and hold a tile or a band of `dtype`, by
    default the widest; or else they are `blocks`. `results` are to be written in the same blocks.
    """
    everything = [*views, *results]
    lead = max(everything, key=lambda view: view.nbytes)
    if not views:
        shape = lead.shape
    elif whole:
        kept = [axis for axis in range(lead.ndim) if axis not in whole]
        lengths = dict(zip(kept, broadcast_shape([x.transpose(kept) for x in views]), strict=True))
        shape = tuple([lengths.get(axis, length) for axis, length in enumerate(lead.shape)])
    else:
        shape = broadcast_shape(views)
    dtype = dtype or max((view.dtype for view in everything), key=lambda kind: kind.itemsize)

    def planned(grid: Blocks) -> Pass:
        return Pass(views, grid, whole, grid.elements * dtype.itemsize)

    if blocks is None and holds is Size.TILE:
        work = planned(Grain.of(views).blocks(shape, dtype, order, whole))
        if whole and any(is_costly(x, work._grid(x)) for x in everything if x.size):
            work = planned(bands(shape, dtype, order, whole))
    else:
        work = planned(blocks or bands(shape, dtype, order, whole))
    for number, view in enumerate(views):
        if not whole:
            work.views[number] = view = in_order(view.broadcast_to(shape), work.blocks)
            work._reads[number] = view.read
        elif view.size:
            is_repeated = any(view.shape[axis] < shape[axis] for axis in kept)
            work._reads[number] = reader(view, work._grid(view), once=not is_repeated)
    return work


def merge_in_order(
    count: int,
    depth: int,
    length: int,
    partial: Callable[[int, int, int], S],
    merge: Callable[[S, S], S],
    deliver: Callable[[int, S], object],
    start: Callable[..., None],
) -> None:
    """Make `count` blocks of a result, each of `depth` steps, in an order that no thread changes.

    ``partial(block, first, stop)`` takes a run of at most `length` steps. ``deliver(block, state)``
    gets each block once its runs are merged. `start` is like `run`.
    """
    group, runs = max(1, length // depth), math.ceil(depth / length)
    total: list[Any] = []

    def whole_blocks(index: int) -> None:
        for block in range(index * group, min(count, index * group + group)):
            deliver(block, partial(block, 0, depth))

    def one_run(index: int) -> tuple[int, S]:
        first = index % runs * length
        return index, partial(index // runs, first, min(depth, first + length))

    def consume(result: tuple[int, S]) -> None:
        index, state = result
        total.append(merge(total.pop(), state) if total else state)
        if index % runs == runs - 1:
            deliver(index // runs, total.pop())

    if runs == 1:
        start(whole_blocks, math.ceil(count / group))
    else:
        start(one_run, count * runs, consume)
