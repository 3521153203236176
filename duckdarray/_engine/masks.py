"""Gathering and scattering by a mask of the array's own shape, in one pass in C order."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from duckdarray._base import BOOL, INTP, Array, Box, DType
from duckdarray._engine.append import Appender, Chunk
from duckdarray._engine.gathering import gather
from duckdarray._engine.grain import Grain
from duckdarray._engine.passes import prepare
from duckdarray._engine.relayout import is_costly
from duckdarray._engine.scattering import scatter
from duckdarray._engine.selection import Selection, Term
from duckdarray._layout import Layout, box_shape
from duckdarray._memory import allocator, scratch
from duckdarray._pool import run_each
from duckdarray._storage import View
from duckdarray._storage.sparse import nonzeros


def _through(view: View, places: View) -> Selection:
    """Return the selection of ``view.flat[places]``."""
    base = Layout(view.layout.offset, places.shape, (0,), view.dtype)
    return Selection(view.with_layout(base), [Term.over(places, view.layout)])


class Mask:
    """The places where an array of any dtype is nonzero."""

    def __init__(self, view: View) -> None:
        self._view, found = view, nonzeros(view)
        self._places = None if found is None else View.of(found.indices)

    @staticmethod
    def truth(block: Array) -> Array:
        """Return where a block of any dtype is nonzero."""
        if block.dtype.kind in "biufc":
            return block if block.dtype.kind == "b" else np.asarray(block != 0)
        truth = np.zeros(block.shape, bool)
        truth.reshape(-1)[np.flatnonzero(block)] = True
        return truth

    def _truth(self, mask: View, box: Box) -> Array | None:
        """Return where a box is nonzero, or None if it is nowhere."""
        truth = self.truth(mask.fetch(box, narrow=True))
        return np.broadcast_to(truth, box_shape(box)) if truth.any() else None

    def collect(
        self,
        pick: Callable[..., Sequence[Array]],
        dtypes: Sequence[DType],
        *sources: View,
        each: int = 1,
    ) -> list[View]:
        """Return 1-D arrays of `dtypes`, joining ``pick(box, truth, *sources)`` over the blocks.

        `each` is the number of elements that one place gives to each array.
        """
        width = each * sum(dtype.itemsize for dtype in dtypes)
        # What a block gives may fill several tiles, since most masks give far less than they could.
        sizing = max(self._view.dtype.itemsize, width // 4)
        sized = sources[0].dtype if sources else np.dtype(f"V{sizing}")
        work = prepare([*sources, self._view], dtype=sized)
        appenders = [Appender(dtype, [*sources, self._view]) for dtype in dtypes]
        work.weight = work.blocks.elements * width

        def task(box: Box) -> list[Chunk]:
            if (truth := self._truth(work.views[-1], box)) is None:
                return []
            parts = pick(box, truth, *work.views[:-1])
            return [x.prepare(part) for x, part in zip(appenders, parts, strict=True)]

        work.run(task, lambda chunks: list(map(Appender.add, appenders, chunks)))
        return [appender.finish() for appender in appenders]

    def select(self, source: View) -> View:
        """Return ``source[mask]``. Tiles in which nothing is selected are not decoded."""
        if self._places is not None:
            return gather(_through(source, self._places), [source, self._view])

        def pick(box: Box, truth: Array, ready: View) -> list[Array]:
            block, count = ready.read_narrow(box).reshape(-1), np.count_nonzero(truth)
            if count == block.size:
                return [block]
            # Indexing by a mask is quick over long runs, and mispredicts for each short one.
            flat = truth.reshape(-1)
            return [block[flat] if 16 * count > 15 * block.size else block.compress(flat)]

        return self.collect(pick, [source.dtype], source)[0]

    def positions(self) -> View:
        """Return ``np.flatnonzero(mask)``."""
        numbering = Layout.packed(self._view.shape, BOOL)

        def pick(box: Box, truth: Array) -> list[Array]:
            places = np.flatnonzero(truth)
            return [np.add(places, numbering.box(box).offset, out=places)]

        return self._places or self.collect(pick, [INTP])[0]

    def fill(self, target: View, values_for: Callable[[int], View]) -> None:
        """Store ``values_for(count)``: an element of the target's dtype for each place."""
        blocks = Grain.written(target, [self._view]).blocks(target.shape, target.dtype)
        if self._places is not None or (target.size and is_costly(target, blocks)):
            with allocator.intermediate():
                places = self.positions()
            scatter(_through(target, places), values_for(places.size))
            return
        work, counts = prepare([self._view.detached(target)], blocks=blocks), list[int]()
        (mask,) = work.views

        def count(box: Box) -> int:
            return 0 if (truth := self._truth(mask, box)) is None else int(np.count_nonzero(truth))

        work.run(count, counts.append)
        starts = [0, *itertools.accumulate(counts)]
        values = values_for(starts[-1]).detached(target)

        def task(index: int) -> None:
            box, share = blocks[index], slice(starts[index], starts[index + 1])
            if counts[index] and (truth := self._truth(mask, box)) is not None:
                block = scratch.empty(truth.shape, target.dtype)
                block.reshape(-1)[np.flatnonzero(truth)] = values.read((share,))
                target.write_where(box, block, truth)

        with target.undoing(mask, values):
            run_each(task, len(blocks), weight=blocks.elements * target.dtype.itemsize)
