"""A pass whose blocks come with a margin of their neighbours' elements.

Blocks are near to cubes, which have the least margin. They cut across tiles, so an operand that
cannot be read at any offset is cut into pieces first, and each of its tiles is decoded once.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from duckdarray._base import Array, Axes, Box, Read, Shape, check_dense_size
from duckdarray._engine.grain import bands
from duckdarray._engine.passes import Pass
from duckdarray._engine.relayout import begin_pass, is_costly
from duckdarray._layout import Blocks, box_shape, meet, within
from duckdarray._memory import Size, scratch
from duckdarray._pool import run
from duckdarray._storage import Piece, TileTable, View

#: A block with its margin should be at most this many times the block. Smaller blocks are quicker
#: for each element, and more threads can hold one.
_WASTE = 1.25


class Margin(NamedTuple):
    """How far blocks reach along one axis, and what lies past its ends."""

    depth: int
    #: "reflect", "mirror", "nearest", "wrap" or "constant", as in ``scipy.ndimage``; or "none".
    mode: str

    def around(self, part: slice, length: int) -> slice:
        """Return `part` with the margin, which may lie outside the axis."""
        start, stop = part.start - self.depth, part.stop + self.depth
        if self.mode == "none":
            return slice(max(0, start), min(length, stop))
        return slice(start, stop)

    def runs(self, part: slice, length: int) -> list[tuple[int, slice]]:
        """Return the ranges to read for `part`, each with the place where it starts."""
        wide = self.around(part, length)
        wraps = self.mode == "wrap" and part.stop - part.start < length
        runs = []
        for turn in range(wide.start // length, -(-wide.stop // length)) if wraps else [0]:
            start, stop = wide.start - turn * length, wide.stop - turn * length
            runs.append((max(0, start) - start, slice(max(0, start), min(length, stop))))
        return runs

    def extend(self, values: Array, part: slice, length: int, fill: object) -> None:
        """Fill what `runs` leave out along the first axis of `values`."""
        wide = self.around(part, length)
        if self.mode == "wrap" and part.stop - part.start < length:
            return
        for start, stop in (wide.start, 0), (length, wide.stop):
            if start < stop:
                inner = self._images(np.arange(start, stop), length) - wide.start
                outer = slice(start - wide.start, stop - wide.start)
                values[outer] = fill if self.mode == "constant" else values[inner]

    def _images(self, places: Array, length: int) -> Array:
        if self.mode == "wrap":
            return places % length
        if self.mode == "nearest" or length == 1:
            return places.clip(0, length - 1)
        turn = 2 * length - (1 if self.mode == "reflect" else 2)
        places = places % (turn + (self.mode == "reflect"))
        return np.where(places < length, places, turn - places)


def _widened(chunk: Sequence[int], depths: Shape) -> int:
    return math.prod([length + 2 * depth for length, depth in zip(chunk, depths, strict=True)])


def _chunk(shape: Shape, depths: Shape, order: Axes, whole: Axes, room: int) -> Shape:
    """Return the shape of blocks that hold `room` elements, unless the margins alone are larger."""
    chunk, free = list(shape), [axis for axis in order if axis not in whole]
    # Slow axes that have no margin cost nothing to cut. Fast ones would shorten every read.
    while free and not depths[free[0]]:
        axis = free.pop(0)
        chunk[axis] = max(1, min(shape[axis], room * shape[axis] // _widened(chunk, depths)))
    weights = {axis: depths[axis] or max(depths) for axis in free}
    while _widened(chunk, depths) > room:
        if not (free := [axis for axis in free if chunk[axis] > max(1, depths[axis])]):
            break
        axis = max(free, key=lambda axis: chunk[axis] / weights[axis])
        count = -(-shape[axis] // (chunk[axis] * 15 // 16))
        chunk[axis] = -(-shape[axis] // count)
    return tuple(chunk)


def _is_direct(view: View) -> bool:
    """Tell whether a read costs only the elements that it asks for."""
    table = view.form(TileTable)
    return table is not None and all(tile.checked is not None for tile in table.tiles())


class HaloPass(Pass):
    """Reads each block of `views`, which have one shape, once, with its margins."""

    def __init__(
        self, views: Sequence[View], margins: Sequence[Margin], fill: object, whole: Axes
    ) -> None:
        lead = max(views, key=lambda view: view.unbroadcast().nbytes)
        shape, order, depths = lead.shape, lead.layout.order(), tuple([m.depth for m in margins])
        width = sum(view.dtype.itemsize for view in views)
        width = max(width, 4)  # a filter of narrow integers mostly gives floats
        most = max(Size.RUN.nbytes, Size.BAND.nbytes)
        for nbytes in most // 8, most // 4, most // 2, most:
            chunk = _chunk(shape, depths, order, whole, nbytes // width)
            if _widened(chunk, depths) <= _WASTE * math.prod(chunk):
                break
        weight = _widened(chunk, depths) * width
        if weight > Size.LANE.nbytes:
            check_dense_size(weight, f"a block of shape {chunk} with margins of {depths}")
        super().__init__(views, Blocks(shape, chunk, order), (), weight)
        self._margins, self._fill = margins, fill
        self._reads = [self._reader(view) for view in views]

    def _parts(self, box: Box) -> Iterator[tuple[Box, Box]]:
        """Yield the boxes of an operand that a block needs, each with its place in the block."""
        for runs in itertools.product(*map(Margin.runs, self._margins, box, self.blocks.shape)):
            place = [slice(start, start + part.stop - part.start) for start, part in runs]
            yield tuple([part for _, part in runs]), tuple(place)

    def _reader(self, view: View) -> Read:
        begin_pass(view)
        pieces = self._cut(view) if is_costly(view, self.blocks) and not _is_direct(view) else None

        def read(box: Box) -> Array:
            wide = tuple(map(Margin.around, self._margins, box, view.shape))
            out = scratch.ordered(box_shape(wide), view.dtype, self.blocks.order)
            if pieces is None:
                for part, place in self._parts(box):
                    view.buffer.read(view.layout.box(part), out[place])
            else:
                for place, piece in pieces.pop(next(self.blocks.touching(box))):
                    out[place].transpose(self.blocks.order)[...] = piece.read()
            for axis, margin in enumerate(self._margins):
                margin.extend(out.swapaxes(0, axis), box[axis], view.shape[axis], self._fill)
            return out

        return read

    def _cut(self, view: View) -> dict[int, list[tuple[Box, Piece]]]:
        """Read `view` in its own order, and keep what each block needs."""
        natural = bands(view.shape, view.dtype, view.layout.order())
        wanted: dict[int, list[tuple[int, Box, Box]]] = {}
        for number, box in enumerate(self.blocks):
            for part, place in self._parts(box):
                entry = number, part, place
                for band in natural.touching(part):
                    wanted.setdefault(band, []).append(entry)
        pieces: dict[int, list[tuple[Box, Piece]]] = {}

        def task(band: int) -> None:
            values = view.read(box := natural[band])
            for number, part, place in wanted.pop(band):
                common = meet(part, box)
                piece = Piece(values[within(common, box)].transpose(self.blocks.order))
                pairs = zip(within(common, part), place, strict=True)
                target = tuple([slice(b.start + a.start, b.start + a.stop) for a, b in pairs])
                pieces.setdefault(number, []).append((target, piece))

        run(task, len(natural), weight=natural.elements * view.dtype.itemsize)
        return pieces
