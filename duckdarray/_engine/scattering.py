"""The scatter primitive: changing the elements that a selection picks."""

import numpy as np

from duckdarray._base import DType, Shape, get_options
from duckdarray._engine.relayout import in_order
from duckdarray._engine.selection import Records, Selection
from duckdarray._engine.shuffle import Shuffle
from duckdarray._engine.sparse.indexing import scatter_entries
from duckdarray._layout import Layout
from duckdarray._pool import run
from duckdarray._storage import Apply, Picks, View, put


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
    if not scatter_entries(selection, values, apply):
        records = Records(selection)
        with base.buffer.undoing(Layout.of_bytes(*records.reach())):
            _scatter(records, values, apply)


def _scatter(records: Records, values: View, apply: Apply) -> None:
    buffer = records.buffer
    target = View(buffer, Layout.of_bytes(*records.reach()))
    records.terms = [x._replace(indices=x.indices.detached(target)) for x in records.terms]
    values = values.detached(target).transpose(records.axes)
    blocks = records.bands()
    if len(blocks) > 1:
        target.admit(records.layout)
        records.prepare(blocks)
        values = in_order(values, blocks)
    if records.is_local(blocks, writing=True):

        def direct(index: int) -> None:
            box = blocks[index]
            picks = records.picks(box)
            buffer.write(picks, values.read(box).reshape(picks.shape), apply)

        # Blocks may name the same element, so they take turns, and the threads share each one.
        run(direct, len(blocks), serial=True)
        return
    cell = records.lone_cell()
    shuffle = by_place(records, records.inner, values.dtype)

    def route(index: int) -> None:
        box = blocks[index]
        steps = records.steps(box, 0, cell.strides[0])
        shuffle.put(index, steps, np.reshape(values.read(box), (-1, *records.inner)))

    run(route, len(blocks), weight=get_options().band_bytes)
    shuffle.drain(lambda steps, own: buffer.write(Picks.of(cell, 0, steps), own, apply))
