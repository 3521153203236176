"""Cutting a shape into boxes."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from duckdarray._base import Array, Axes, Box, Shape

_FIRST = slice(0, 1)
#: A tile has about this many blosc2 blocks, which in a file must divide it evenly.
TILE_PARTS = 16
#: Dense blocks need no decoding, so larger ones cost less in overhead than they lose in cache.
DENSE_TILES = 4


def whole_box(shape: Shape) -> Box:
    return tuple([slice(0, length) for length in shape])


def part_of(values: Array, box: Box) -> Array:
    """Return a box of an ndarray as a view, even if it is 0-d."""
    return values[box] if box else values


def box_shape(box: Box) -> Shape:
    return tuple([part.stop - part.start for part in box])


def clip_box(box: Box, shape: Shape) -> Box:
    """Return the part of an operand of `shape` that broadcasts to `box`."""
    return tuple([_FIRST if n == 1 else part for part, n in zip(box, shape, strict=True)])


def volume(lengths: Mapping[Hashable, int], labels: Sequence[Hashable]) -> int:
    return math.prod([lengths[label] for label in labels])


def replaced(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    """Return a shape or a box with another entry for `axis`."""
    return (*items[:axis], item, *items[axis + 1 :])


def with_range(box: Box, axis: int, start: int, stop: int) -> Box:
    return replaced(box, axis, slice(start, stop))


def tight(shape: Shape) -> str:
    """Return a shape as NumPy's errors print it."""
    return str(shape).replace(" ", "")


def halves(shape: Shape, axis: int) -> list[Box]:
    """Return the two boxes that a cut in the middle of `axis` leaves."""
    whole, middle = whole_box(shape), shape[axis] // 2
    return [with_range(whole, axis, 0, middle), with_range(whole, axis, middle, shape[axis])]


def meet(box: Box, other: Box) -> Box:
    pairs = zip(box, other, strict=True)
    return tuple([slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs])


def within(part: Box, box: Box) -> Box:
    """Return `part` as an index into the values of `box`."""
    pairs = zip(part, box, strict=True)
    return tuple([slice(a.start - b.start, a.stop - b.start) for a, b in pairs])


def shifted(part: Box, box: Box) -> Box:
    """Undo `within`."""
    pairs = zip(part, box, strict=True)
    return tuple([slice(a.start + b.start, a.stop + b.start) for a, b in pairs])


class Blocks:
    """A regular grid of boxes of shape `chunk`, numbered in `order` (slowest axis first)."""

    def __init__(self, shape: Shape, chunk: Shape, order: Axes | None = None) -> None:
        self.shape = shape
        self.chunk = tuple([max(1, min(c, n)) for c, n in zip(chunk, shape, strict=True)])
        self.order = order or tuple(range(len(shape)))
        self.counts = tuple([-(-n // c) for n, c in zip(shape, self.chunk, strict=True)])
        self._length = math.prod(self.counts)
        self._whole = whole_box(shape)
        self._cut = [axis for axis in reversed(self.order) if self.counts[axis] > 1]

    @classmethod
    def flat(
        cls,
        shape: Shape,
        elements: int,
        order: Axes | None = None,
        whole: Axes = (),
        *,
        parts: int = 1,
    ) -> "Blocks":
        """Return boxes of at most `elements`, each a flat run of an array packed in `order`.

        Boxes hold whole rows where rows fit. The axes in `whole` are never cut, whatever that
        costs in size or flatness. A box of many rows gets a number that `parts` divides.
        """
        chunk = [shape[axis] if axis in whole else 1 for axis in range(len(shape))]
        room = elements // max(1, math.prod(chunk))
        free = [axis for axis in order or range(len(shape)) if axis not in whole]
        for axis in reversed(free):
            length = max(1, shape[axis])
            if length > room:
                unit = parts if room >= 4 * parts else 1
                room = max(1, room - room % unit)
                # An inner axis is cut once for each outer index, so avoid short remainders.
                inner = any(shape[outer] > 1 for outer in free[: free.index(axis)])
                chunk[axis] = -(-length // -(-length // room)) if inner else room
                chunk[axis] += -chunk[axis] % unit
                break
            chunk[axis] = length
            room //= length
        return cls(shape, tuple(chunk), order)

    @property
    def elements(self) -> int:
        """The size of a full box."""
        return math.prod(self.chunk)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Box:
        box = list(self._whole)
        for axis in self._cut:
            index, place = divmod(index, self.counts[axis])
            step = self.chunk[axis]
            box[axis] = slice(place * step, min(place * step + step, self.shape[axis]))
        return tuple(box)

    def __iter__(self) -> Iterator[Box]:
        return map(self.__getitem__, range(self._length))

    def touching(self, box: Box) -> Iterator[int]:
        """Yield the numbers of the boxes that meet `box`."""
        ranges = []
        weight = 1
        for axis in self._cut:
            first, last = (
                box[axis].start // self.chunk[axis],
                (box[axis].stop - 1) // self.chunk[axis],
            )
            ranges.append(range(first * weight, (last + 1) * weight, weight))
            weight *= self.counts[axis]
        return map(sum, itertools.product(*ranges))

    def period(self) -> int:
        """For flat boxes, the number of elements after which their lengths repeat."""
        inner = self.order[self.order.index(self._cut[0]) :] if self._cut else self.order
        return math.prod(self.shape[axis] for axis in inner)

    def bounds(self, itemsize: int) -> list[int]:
        """For flat boxes, the byte at which each starts, and then the end of the last."""
        total = math.prod(self.shape) * itemsize
        if total == 0:
            return [0]
        period, step = self.period() * itemsize, self.elements * itemsize
        rows = (range(start, start + period, step) for start in range(0, total, period))
        return [*itertools.chain.from_iterable(rows), total]
