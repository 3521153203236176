"""Which elements a read or a write means, where a layout alone cannot say."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duckdarray._base import Array, Shape
from duckdarray._layout import Layout

#: ``apply(array, index, values)`` changes an ndarray in place, as ``array[index] = values`` does.
Apply = Callable[[Array, Any, Array], object]


def put(array: Array, index: Any, values: Array) -> None:
    array[index] = values


class Picks(NamedTuple):
    """What an index array picks: cells of one shape, a whole number of steps apart.

    Cell ``i`` is what the layout holds at index ``steps[i]`` of `axis`.
    """

    #: Its `axis` is just long enough for the steps, which count from 0.
    layout: Layout
    axis: int
    steps: Array

    @staticmethod
    def of(layout: Layout, axis: int, steps: Array) -> "Picks":
        """The steps may lie outside the layout's own `axis`."""
        low, high = int(steps.min()), int(steps.max())
        steps = np.ascontiguousarray(steps - low if low else steps, np.int64)
        return Picks(layout.along(axis, low, high - low + 1), axis, steps)

    @property
    def shape(self) -> Shape:
        return self.layout.along(self.axis, 0, self.steps.size).shape

    @property
    def cell(self) -> Layout:
        return self.layout.along(self.axis, 0, 1)

    def at(self, index: Array | slice) -> tuple[Any, ...]:
        return (*[slice(None)] * self.axis, index)


class Masked(NamedTuple):
    """The elements of a layout where a mask of the same shape is true."""

    layout: Layout
    mask: Array
