"""The gather primitive: a new array of the elements that a selection picks."""

import math

import numpy as np

from duckdarray._base import INTP, Array, Axes, Box, get_options
from duckdarray._engine.copying import decode
from duckdarray._engine.grain import Grain, Like, tiles_for
from duckdarray._engine.relayout import copy_values, write_blocks
from duckdarray._engine.results import adopt, build, empty
from duckdarray._engine.scattering import by_place
from duckdarray._engine.selection import Records, Selection
from duckdarray._engine.shuffle import Shuffle
from duckdarray._engine.sparse.indexing import gather_entries
from duckdarray._layout import Blocks, Layout, box_shape, shifted, whole_box
from duckdarray._memory import Size, allocator, scratch
from duckdarray._pool import run
from duckdarray._storage import DenseStorage, Picks, View


def gather(selection: Selection, like: Like, order: Axes | None = None) -> View:
    """Return the selected elements, packed in `order` if that streams and otherwise in C order."""
    shape, dtype = selection.base.shape, selection.base.dtype
    grain = Grain.of(like, dtype)
    if 0 in shape or any(0 in term.shape for term in selection.terms):
        selection.check()
        return empty(shape, dtype, grain)
    if (found := gather_entries(selection, order)) is not None:
        return found
    records = Records(selection)
    axes = records.axes
    if axes == tuple(sorted(axes)):
        return View(_gather(records, grain).buffer, Layout.packed(shape, dtype))
    if order is not None and axes == tuple([axis for axis in order if shape[axis] > 1]):
        return View(_gather(records, grain).buffer, Layout.packed(shape, dtype, order))
    ones = [axis for axis in range(len(shape)) if shape[axis] == 1]
    with allocator.intermediate():
        small = grain._replace(compressed=False)
        buffer = _gather(records, small if len(records.bands()) == 1 else grain).buffer
    result = empty(shape, dtype, grain)
    copy_values(result, View(buffer, Layout.packed(shape, dtype, (*ones, *axes))))
    return result


def _fill(records: Records, box: Box, values: Array) -> Array:
    if math.prod(values.shape[records.first : records.last]) > records.batch():
        # The offsets of narrow elements take many times their room.
        for part in Blocks.flat(values.shape, records.bands().elements):
            _fill(records, shifted(part, box), values[part])
        return values
    picks = records.picks(box)
    records.buffer.read(picks, values.reshape(picks.shape))
    return values


def _gather(records: Records, grain: Grain) -> View:
    """Return the records in C order."""
    shape, dtype = records.shape, records.layout.dtype

    def compute(box: Box) -> Array:
        return _fill(records, box, scratch.empty(box_shape(box), dtype))

    size = math.prod(shape)
    if size <= grain.length(dtype) or (
        not records.buffer.facts.random_access and len(records.bands()) == 1
    ):
        values = _fill(records, whole_box(shape), np.empty(shape, dtype))
        return adopt(values, grain)
    View(records.buffer, records.layout).admit()
    tiles = tiles_for(shape, dtype, grain)
    records.prepare(tiles)
    if records.is_local(tiles) or _hold(records):
        return build(shape, dtype, grain, compute)
    result, bands = empty(shape, dtype, grain), records.bands()
    if records.is_local(bands):
        write_blocks(result, bands, compute, weight=get_options().band_bytes)
    else:
        _shuffle(records, bands, result)
    result.buffer.settle()
    return result


def _hold(records: Records) -> bool:
    """Decode the source, such as a lookup table, if the work budget has room for it."""
    start, stop = records.reach()
    if stop - start > min(Size.LANE.nbytes, get_options().max_dense_bytes):
        return False
    records.buffer = DenseStorage(decode(View(records.buffer, Layout.of_bytes(start, stop))))
    records.layout = records.layout._replace(offset=records.layout.offset - start)
    return True


def _shuffle(records: Records, bands: Blocks, result: View) -> None:
    """Send each request to its part of the source, and each answer to its part of the result."""
    cell, inner, dtype = records.lone_cell(), records.inner, result.dtype
    shape, batch = records.shape[: records.last], records.batch()
    count = math.prod(shape)
    numbering = np.dtype(np.uint32) if count < 1 << 32 else INTP
    requests = by_place(records, (), numbering)
    answers = Shuffle(range(count), batch, inner, dtype, batch)

    def ask(index: int) -> None:
        box = bands[index]
        steps = records.steps(box, 0, cell.strides[0])
        requests.put(index, steps, records.numbers(box, steps.size, numbering))

    def answer(steps: Array, places: Array) -> None:
        values = np.empty((steps.size, *inner), dtype)
        records.buffer.read(Picks.of(cell, 0, steps), values)
        answers.put(0, places, values)

    rows = result.with_layout(Layout.packed((count, *inner), dtype))

    def store(places: Array, values: Array) -> None:
        # A range has one record for each of its places, so all of them come in one batch.
        first = int(places.min())
        ordered = np.empty_like(values)
        ordered[places - first] = values
        rows.write((slice(first, first + places.size), *whole_box(inner)), ordered)

    run(ask, len(bands), weight=get_options().band_bytes)
    requests.drain(answer)
    answers.drain(store)
