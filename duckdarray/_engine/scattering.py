"""The scatter primitive: changing the elements that a selection picks."""

import math

import numpy as np

from duckdarray._base import INTP, Array, DType, Shape, get_options
from duckdarray._engine.relayout import in_order
from duckdarray._engine.selection import Records, Selection
from duckdarray._engine.shuffle import Shuffle
from duckdarray._engine.sparse.indexing import scatter_entries
from duckdarray._layout import Layout
from duckdarray._memory import ledger
from duckdarray._pool import run
from duckdarray._storage import Apply, Picks, TileTable, View, put

#: Finding a shorter cell takes longer than moving it.
_LONG_CELL = 256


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
        # Several bands read their operands between writes, and may set values aside on disk.
        may_fail = len(records.bands()) > 1
        with base.buffer.undoing(Layout.of_bytes(*records.reach()), may_fail=may_fail):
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
    cell, rows = records.lone_cell(), _as_rows(values, records)
    shuffle = by_place(records, *(((), INTP) if rows else (records.inner, values.dtype)))

    def route(index: int) -> None:
        box = blocks[index]
        steps = records.steps(box, 0, cell.strides[0])
        if rows is None:
            shuffle.put(index, steps, np.reshape(values.read(box), (-1, *records.inner)))
        else:
            shuffle.put(index, steps, records.numbers(box, steps.size, INTP))

    def store(steps: Array, own: Array) -> None:
        own = own if rows is None else values.buffer.read(Picks.of(rows, 0, own))
        buffer.write(Picks.of(cell, 0, steps), own, apply)

    run(route, len(blocks), weight=get_options().band_bytes)
    shuffle.drain(store)


def _as_rows(values: View, records: Records) -> Layout | None:
    """Return a row for each record, if any is so cheap to read that only its number need travel."""
    rows = values.layout.reshaped((math.prod(records.shape[: records.last]), *records.inner))
    if rows is None or records.cell_bytes < _LONG_CELL or values.form(TileTable) is None:
        return None
    if ledger.is_near_ceiling(2 * values.nbytes):  # its tiles may go to disk meanwhile
        return None
    places = range(0, rows.shape[0], max(1, rows.shape[0] // 7))
    cost = max(values.buffer.cost(rows.along(0, place, 1)) for place in places)
    return rows if cost <= 8 * records.cell_bytes else None
