"""Which elements an advanced index picks, in a form that gathers and scatters share.

The element at each place of a selection lies at the sum of a strided offset and of one offset for
each index array. Work goes in the order of the array's memory, where the axes fall in three runs:
outer axes that are slower than any indexed one, the axes along which the indices vary, and inner
axes. The middle run lists the *records*, and the other two make up the cell that each one moves.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from duckdarray._base import INTP, Array, Axes, Box, DType, Shape, get_options
from duckdarray._engine.passes import prepare
from duckdarray._engine.relayout import in_order
from duckdarray._layout import Blocks, Layout, box_shape, clip_box
from duckdarray._pool import check_cancelled
from duckdarray._storage import Picks, View
from duckdarray._storage.sparse import restride

#: Where any element can be read by decoding less than this share of a tile, order is no matter.
_SLIVER = 1 / 16


class Term(NamedTuple):
    """An index array that counts through some axes of an array in C order."""

    indices: View
    shape: Shape
    strides: tuple[int, ...]
    #: The axis that an error names.
    axis: int = 0
    #: "raise", "wrap" or "clip".
    mode: str = "raise"

    @staticmethod
    def over(indices: View, layout: Layout, axis: int = 0, mode: str = "raise") -> "Term":
        """Return the term for all the axes of `layout`, as one axis where they can be."""
        if len(layout.shape) != 1:
            layout = layout.reshaped((layout.size,)) or layout
        pairs = zip(layout.shape, layout.strides, strict=True)
        strides = tuple([stride if length > 1 else 0 for length, stride in pairs])
        return Term(indices, layout.shape, strides, axis, mode)

    def positions(self, block: Array) -> Array:
        """Return a block of the indices counted from the start, or raise IndexError."""
        length = math.prod(self.shape)
        block = block.astype(INTP, copy=False)
        low, high = int(block.min()), int(block.max())
        if low >= 0 and high < length:
            return block
        if self.mode == "clip":
            return np.asarray(block.clip(0, length - 1))
        if self.mode == "raise" and (low < -length or high >= length):
            bad = block[(block < -length) | (block >= length)][0]
            raise IndexError(
                f"index {bad} is out of bounds for axis {self.axis} with size {length}"
            )
        return np.asarray(block - block // length * length)  # several times quicker than %

    def check(self) -> None:
        """Raise IndexError for the first index that is out of bounds."""
        own = self.indices.unbroadcast()
        if self.mode != "raise" or own.size == 0:
            return
        if own.nbytes <= get_options().tile_bytes:
            self.positions(own.read())
        else:
            prepare([own.transpose(own.layout.order())]).stream(lambda _, x: self.positions(x))

    def steps(self, box: Box, unit: int) -> Array:
        """Return the offsets in `box` as multiples of `unit`, with length 1 where they repeat."""
        places = self.positions(self.indices.read(clip_box(box, self.indices.shape)))
        return restride(places, self.shape, tuple([stride // unit for stride in self.strides]))


class Selection(NamedTuple):
    #: The selection's shape, and the strided part of each offset.
    base: View
    #: Each has as many axes as the base, and broadcasts to it.
    terms: Sequence[Term]

    def check(self) -> None:
        for term in self.terms:
            term.check()


class Records:
    """A selection with elements, in the order of memory and without its axes of length 1."""

    def __init__(self, selection: Selection) -> None:
        base, terms = selection
        shape, strides = base.shape, base.layout.strides
        indices = [term.indices.layout.unbroadcast() for term in terms]
        indexed = [abs(stride) for term in terms for stride in term.strides if stride]
        slowest, fastest = max(indexed, default=0), min(indexed, default=0)
        # The sort is stable, and so the indices keep their order and the last write wins.
        axes = sorted(
            [axis for axis, length in enumerate(shape) if length > 1],
            key=lambda axis: (-(abs(strides[axis]) or slowest), strides[axis] != 0),
        )
        steady = [
            0 if any(own.shape[axis] > 1 for own in indices) else abs(strides[axis])
            for axis in axes
        ]
        first, last = 0, len(axes)
        while first < last and steady[first] > slowest:
            first += 1
        while first < last and 0 < steady[last - 1] <= fastest:
            last -= 1
        self.axes: Axes = tuple(axes)
        self.first, self.last = first, last
        self.buffer, self.layout = base.buffer, base.layout.transpose(axes)
        self.shape, self.tile_bytes = self.layout.shape, base.tile_bytes
        self.terms = [
            term._replace(indices=term.indices.with_layout(own.transpose(axes)))
            for term, own in zip(terms, indices, strict=True)
        ]
        self.unit = math.gcd(*indexed, *self.layout.strides[first:last]) or base.dtype.itemsize
        self.inner = self.shape[last:]
        self.cell_bytes = math.prod(self.inner) * base.dtype.itemsize

    def reach(self) -> tuple[int, int]:
        """Return the range of bytes that any indices could reach."""
        shape, strides = self.shape, self.layout.strides
        for term in self.terms:
            shape, strides = shape + term.shape, strides + term.strides
        return Layout(self.layout.offset, shape, strides, self.layout.dtype).span()

    def batch(self) -> int:
        """Return how many records to hold at once, each with its cell and its offset."""
        return max(1, get_options().band_bytes // (self.cell_bytes + INTP.itemsize))

    def bands(self) -> Blocks:
        elements = get_options().band_bytes // self.layout.dtype.itemsize
        if math.prod(self.shape[self.first : self.last]) > self.batch():
            elements = min(elements, self.batch() * math.prod(self.inner))
        return Blocks.flat(self.shape, max(1, elements))

    def prepare(self, blocks: Blocks) -> None:
        """Make the indices cheap to read in the flat `blocks`."""
        for number, term in enumerate(self.terms):
            ready = in_order(term.indices.broadcast_to(self.shape), blocks)
            self.terms[number] = term._replace(indices=ready.unbroadcast())

    def _parts(self, box: Box, first: int, unit: int) -> Iterator[Array]:
        for term in self.terms:
            yield term.steps(box, unit)
        for axis in range(first, self.last):
            if stride := self.layout.strides[axis]:
                steps = np.arange(box[axis].start, box[axis].stop) * (stride // unit)
                yield steps.reshape(-1, *[1] * (len(box) - axis - 1))

    def steps(self, box: Box, first: int, unit: int) -> Array:
        """Return the flat offsets of the records in `box`, whose axes begin at `first`."""
        total, *parts = self._parts(box, first, unit)
        for part in parts:
            total = total + part
        shape = (*[1] * first, *box_shape(box[first : self.last]), *[1] * len(self.inner))
        return (total if total.shape == shape else np.broadcast_to(total, shape)).reshape(-1)

    def numbers(self, box: Box, count: int, dtype: DType) -> Array:
        """Return the places, in C order, of the `count` records in a flat `box`."""
        starts = [part.start for part in box[: self.last]]
        first = np.ravel_multi_index(starts, self.shape[: self.last])
        return np.arange(first, first + count, dtype=dtype)

    def picks(self, box: Box) -> Picks:
        """Return the cells in `box`, with one axis for all of its records."""
        first, last = self.first, self.last
        corner = (*box[:first], *[slice(0, 1)] * (last - first), *box[last:])
        offset, shape, strides, dtype = self.layout.box(corner)
        shape = (*shape[:first], -1, *shape[last:])
        layout = Layout(offset, shape, (*strides[:first], self.unit, *strides[last:]), dtype)
        return Picks.of(layout, first, self.steps(box, first, self.unit))

    def lone_cell(self) -> Layout:
        """Return the cell for records that take in the outer axes too. Its first axis steps."""
        offset, _, strides, dtype = self.layout
        unit = math.gcd(self.unit, *strides[: self.first])
        return Layout(offset, (1, *self.inner), (unit, *strides[self.last :]), dtype)

    def _least_read(self) -> int:
        """Estimate the bytes that a read of one element decodes, where that is most."""
        (start, stop), dtype = self.reach(), self.layout.dtype
        places = range(start, stop - dtype.itemsize + 1, max(1, (stop - start) // 7))
        return int(max(self.buffer.cost(Layout(place, (), (), dtype)) for place in places))

    def is_local(self, blocks: Blocks, *, writing: bool = False) -> bool:
        """Tell whether going through `blocks` one by one would decode each tile about once."""
        if self.buffer.facts.random_access or len(blocks) == 1:
            return True
        tile_bytes = max(self._least_read(), self.tile_bytes if writing else 0)
        most = min(tile_bytes, max(self.tile_bytes, 4 * get_options().band_bytes))
        if tile_bytes < _SLIVER * self.tile_bytes or 4 * self.cell_bytes > most:
            return True
        if blocks.chunk[self.first :] == self.shape[self.first :] and self.first:
            return True
        if tile_bytes > self.tile_bytes:  # the jumps from one block to the next count too
            records = min(
                8 * tile_bytes // self.cell_bytes, get_options().band_bytes // INTP.itemsize
            )
            blocks = Blocks.flat(self.shape, max(blocks.elements, records * math.prod(self.inner)))
        start, stop = self.reach()
        allowed = max(stop - start, self.layout.nbytes) * 3 // 2 + 2 * tile_bytes * len(blocks)
        for box in blocks:
            check_cancelled()
            steps = sum(int(np.ptp(part)) for part in self._parts(box, 0, 1))
            allowed -= min(steps, math.prod(box_shape(box[: self.last])) * tile_bytes)
            if allowed < 0:
                return False
        return True
