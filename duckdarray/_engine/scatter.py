"""The scatter primitive: changing the elements that a selection picks."""

from collections.abc import Callable

import numpy as np

from duckdarray._engine.map import detached, prepared
from duckdarray._engine.selection import Records, Selection
from duckdarray._engine.shuffle import Shuffle
from duckdarray._layout import Layout
from duckdarray._options import get_options
from duckdarray._pool import run
from duckdarray._storage import Apply, Picks, View, put
from duckdarray._typing import DType, Shape

#: For each storage, a form of `scatter` that is tried first, and tells whether it did the work.
SCATTERERS: dict[str, Callable[[Selection, View, Apply], bool]] = {}


def by_place(records: Records, shape: Shape, dtype: DType) -> Shuffle:
    """Return a shuffle whose keys are the steps of the records' `lone_cell`."""
    offset, _, (unit, *_), _ = records.lone_cell()
    start, stop = records.reach()
    keys = range((start - offset) // unit, (stop - offset) // unit + 1)
    width = max(records.tile_bytes, records.batch() * records.cell_bytes) // unit
    return Shuffle(keys, max(1, width), shape, dtype, records.batch())


def scatter(selection: Selection, values: View, apply: Apply = put) -> None:
    """Apply `values`, which have the selection's shape, in the order of the indices.

    Indices and values are read as they were at the call. A bad index leaves the target unchanged.
    """
    selection.check()
    base = selection.base
    if base.size == 0:
        return
    special = SCATTERERS.get(base.storage)
    if special is not None and special(selection, values, apply):
        return
    records = Records(selection)
    buffer = records.buffer
    target = View(buffer, Layout.of_bytes(*records.reach()))
    records.terms = [x._replace(indices=detached(x.indices, target)) for x in records.terms]
    values = detached(values, target).transpose(records.axes)
    blocks = records.bands()
    if len(blocks) > 1:
        base.admit()
        records.prepare(blocks)
        values = prepared(values, blocks)
    if records.is_local(blocks, writing=True):

        def direct(index: int) -> None:
            box = blocks[index]
            picks = records.picks(box)
            buffer.write(picks, values.read(box).reshape(picks.shape), apply)

        # Blocks may name the same element, so they take turns, and the threads share each one.
        run(direct, len(blocks), weight=get_options().work_bytes)
        return
    cell = records.lone_cell()
    shuffle = by_place(records, records.inner, values.dtype)

    def route(index: int) -> None:
        box = blocks[index]
        steps = records.steps(box, 0, cell.strides[0])
        shuffle.put(index, steps, np.reshape(values.read(box), (-1, *records.inner)))

    run(route, len(blocks), weight=get_options().band_bytes)
    shuffle.drain(lambda steps, own: buffer.write(Picks.of(cell, 0, steps), own, apply))
