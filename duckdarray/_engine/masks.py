"""Gathering and scattering by a mask of the array's own shape, in one pass in C order."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from duckdarray._engine.append import Appender, Chunk
from duckdarray._engine.gather import gather
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import detached, prepared
from duckdarray._engine.relayout import is_costly
from duckdarray._engine.scatter import scatter
from duckdarray._engine.selection import INTP, Selection, Term
from duckdarray._layout import Blocks, Layout, box_shape
from duckdarray._memory import allocator, scratch
from duckdarray._pool import run, run_each
from duckdarray._storage import View
from duckdarray._typing import Array, Box, DType

#: For each storage, a quicker way to ``np.flatnonzero``, which may return None.
FINDERS: dict[str, Callable[[View], Array | None]] = {}


def _known_places(mask: View) -> View | None:
    finder = FINDERS.get(mask.storage)
    places = None if finder is None else finder(mask)
    return None if places is None else View.of(places)


def _through(view: View, places: View) -> Selection:
    """Return the selection of ``view.flat[places]``."""
    base = Layout(view.layout.offset, places.shape, (0,), view.dtype)
    return Selection(view.with_layout(base), [Term.over(places, view.layout)])


def nonzero_in(block: Array) -> Array:
    """Return where a block of any dtype is nonzero."""
    if block.dtype.kind == "b":
        return block
    if block.dtype.kind in "iufc":
        return np.asarray(block != 0)
    truth = np.zeros(block.shape, bool)
    truth.reshape(-1)[np.flatnonzero(block)] = True
    return truth


def _truth(mask: View, box: Box) -> Array | None:
    """Return where a box is nonzero, or None if it is nowhere."""
    if (value := mask.constant(box)) is not None:
        return np.broadcast_to(True, box_shape(box)) if nonzero_in(value) else None
    truth = nonzero_in(mask.read_narrow(box))
    return truth if truth.any() else None


def collect(
    mask: View,
    blocks: Blocks,
    pick: Callable[[Box, Array], Sequence[Array]],
    dtypes: Sequence[DType],
    grain: Grain,
) -> list[View]:
    """Return 1-D arrays of `dtypes`, joining ``pick(box, truth)`` over the blocks that have any."""
    appenders = [Appender(dtype, grain) for dtype in dtypes]
    ready = prepared(mask, blocks) if mask.size else mask

    def task(index: int) -> list[Chunk]:
        box = blocks[index]
        if (truth := _truth(ready, box)) is None:
            return []
        return [x.prepare(part) for x, part in zip(appenders, pick(box, truth), strict=True)]

    def add(chunks: list[Chunk]) -> None:
        for appender, chunk in zip(appenders, chunks, strict=False):
            appender.add(chunk)

    run(task, len(blocks), add, weight=blocks.elements * sum(x.itemsize for x in dtypes))
    return [appender.finish() for appender in appenders]


def select(source: View, mask: View) -> View:
    """Return ``source[mask != 0]``. Tiles in which nothing is selected are not decoded."""
    grain = Grain.of(source, mask)
    if (places := _known_places(mask)) is not None:
        return gather(_through(source, places), grain)
    blocks = grain.blocks(source.shape, source.dtype)
    ready = prepared(source, blocks) if source.size else source

    def pick(box: Box, truth: Array) -> list[Array]:
        block = ready.read_narrow(box).reshape(-1)
        count = np.count_nonzero(truth)
        if count == block.size:
            return [block]
        # Indexing by a mask is quick over long runs, and mispredicts a branch for each short one.
        flat = truth.reshape(-1)
        return [block[flat] if 16 * count > 15 * block.size else block.compress(flat)]

    return collect(mask, blocks, pick, [source.dtype], grain)[0]


def flat_positions(mask: View) -> View:
    """Return ``np.flatnonzero(mask)``."""
    if (known := _known_places(mask)) is not None:
        return known
    grain = Grain.of(mask)
    numbering = Layout.packed(mask.shape, np.dtype(bool))

    def pick(box: Box, truth: Array) -> list[Array]:
        places = np.flatnonzero(truth)
        places += numbering.box(box).offset
        return [places]

    return collect(mask, grain.blocks(mask.shape, mask.dtype), pick, [INTP], grain)[0]


class Filling:
    """The places where `mask` is nonzero in `target`, counted to give each block its share."""

    def __init__(self, target: View, mask: View) -> None:
        self._target = target
        grain = Grain.of(target, mask) if target.is_dense else Grain.of(target)
        self._blocks = blocks = grain.blocks(target.shape, target.dtype)
        self._mask = mask = prepared(detached(mask, target), blocks) if mask.size else mask
        counts: list[int] = []

        def count(index: int) -> int:
            truth = _truth(mask, blocks[index])
            return 0 if truth is None else int(np.count_nonzero(truth))

        run(count, len(blocks), counts.append)
        self._starts = [0, *itertools.accumulate(counts)]
        self.count = self._starts[-1]

    def fill(self, values: View) -> None:
        """Store the 1-D `values`, which are `count` elements of the target's dtype."""
        target, blocks, starts = self._target, self._blocks, self._starts
        if self.count == 0:
            return
        if is_costly(target, blocks):
            with allocator.intermediate():
                places = flat_positions(self._mask)
            scatter(_through(target, places), values)
            return
        values = detached(values, target)

        def task(index: int) -> None:
            box, share = blocks[index], slice(starts[index], starts[index + 1])
            if share.stop > share.start and (truth := _truth(self._mask, box)) is not None:
                block = scratch.empty(truth.shape, target.dtype)
                block.reshape(-1)[np.flatnonzero(truth)] = values.read((share,))
                target.write_where(box, block, truth)

        run_each(task, len(blocks), weight=blocks.elements * target.dtype.itemsize)
