"""A sparse array's entries, grouped by the element of a reduction that they go into."""

import math
from abc import ABC, abstractmethod

import numpy as np

from duckdarray._base import Array, Axes, DType
from duckdarray._storage.sparse.grid import source_keys
from duckdarray._storage.sparse.listing import Entries, entries
from duckdarray._storage.sparse.runs import firsts
from duckdarray._storage.view import View

#: Lanes with this many entries, on average, are found more quickly by searching for their ends.
_LONG = 16


class Lanes(ABC):
    """Each lane has some of `values`, and the fill value `missing` times."""

    values: Array
    missing: Array

    def __init__(self, listed: Entries, order: Axes, axes: Axes) -> None:
        """`listed` has the array's axes in `order`."""
        self.order, self.fill = order, listed.fill
        pairs = zip(order, listed.shape, strict=True)
        self._shape = tuple([1 if axis in axes else length for axis, length in pairs])
        #: The elements in each lane.
        self.length = listed.size // math.prod(self._shape)

    @abstractmethod
    def sums(self, values: Array) -> Array:
        """Add up one value for each entry to one for each lane, in their own dtype."""

    @abstractmethod
    def spread(self, values: Array) -> Array:
        """Repeat one value for each lane to one for each entry."""

    @abstractmethod
    def result(self, answers: Array) -> Entries:
        """Return the array of one answer for each lane, with its axes in `order`."""

    def converted(self, dtype: DType, wide: DType) -> tuple[Array, Array]:
        """Return the values and the fill, rounded to `dtype` and then held in `wide`."""
        fill = self.fill if self.missing.any() else np.zeros_like(self.fill)
        values = self.values.astype(dtype, copy=False).astype(wide, copy=False)
        return values, fill.astype(dtype).astype(wide)


class SortedLanes(Lanes):
    """The lanes that have entries and, if some have none, one more that stands for all of those.

    That last lane is given one entry, which holds the fill value, so that no lane is empty.
    """

    def __init__(self, listed: Entries, order: Axes, axes: Axes) -> None:
        super().__init__(listed, order, axes)
        self.values, self._indices = listed.values, listed.indices
        count = math.prod(self._shape)
        if count * _LONG <= listed.nnz:
            bounds = listed.indices.searchsorted(np.arange(count + 1) * self.length)
            self._keys = np.flatnonzero(np.diff(bounds))
            starts = bounds[self._keys]
        else:
            owners = listed.indices // self.length
            starts = firsts(owners)
            self._keys = owners[starts]
        if starts.size < count:
            starts = np.append(starts, listed.nnz)
            self.values = np.append(self.values, self.fill)
        #: Where each lane's entries begin in `values`.
        self.starts = starts
        self._counts = np.diff(starts, append=self.values.size)
        self.missing = self.length - self._counts

    @staticmethod
    def of(view: View, axes: Axes, *, in_order: bool = False) -> "SortedLanes | None":
        """With `in_order`, each lane's entries come in C order, and not in that of memory."""
        natural = view.layout.order()
        reduced = sorted(axes) if in_order else [axis for axis in natural if axis in axes]
        order = (*[axis for axis in natural if axis not in axes], *reduced)
        listed = entries(view.transpose(order))
        return None if listed is None else SortedLanes(listed, order, axes)

    def places(self) -> Array:
        """Return where each entry is in its lane."""
        places = np.zeros(self.values.size, np.intp)
        places[: self._indices.size] = self._indices % self.length
        return places

    def reduce(self, ufunc: np.ufunc, values: Array) -> Array:
        """Like `sums`, for any ufunc."""
        return ufunc.reduceat(values, self.starts, dtype=type(values.dtype))

    def sums(self, values: Array) -> Array:
        return self.reduce(np.add, values)

    def spread(self, values: Array) -> Array:
        return np.repeat(values, self._counts)

    def result(self, answers: Array) -> Entries:
        count = self._keys.size
        fill = answers[count, ...].copy() if answers.size > count else np.zeros((), answers.dtype)
        return Entries(self._shape, self._keys, answers[:count], fill)


class _MixedLanes(Lanes):
    """Every lane, with the entries left in the order of memory. That saves a sort."""

    def __init__(self, listed: Entries, order: Axes, axes: Axes) -> None:
        super().__init__(listed, order, axes)
        self.values = listed.values
        self._owners = source_keys(listed.indices, listed.shape, self._shape)
        self.missing = self.length - np.bincount(self._owners, minlength=math.prod(self._shape))

    def sums(self, values: Array) -> Array:
        totals = np.zeros(self.missing.size, values.dtype)
        np.add.at(totals, self._owners, values)
        return totals

    def spread(self, values: Array) -> Array:
        spread: Array = values[self._owners]
        return spread

    def result(self, answers: Array) -> Entries:
        emptiest = self.missing.argmax()
        blank = self.missing[emptiest] == self.length
        fill = answers[emptiest, ...].copy() if blank else np.zeros((), answers.dtype)
        return Entries(self._shape, np.arange(answers.size), answers, fill)


def lanes_to_sum(view: View, axes: Axes) -> Lanes | None:
    """Return the lanes in whichever form is the quicker to add up."""
    order = view.layout.order()
    reduced = [axis in axes for axis in order if view.shape[axis] > 1]
    if reduced != sorted(reduced) and (listed := entries(view.transpose(order))) is not None:
        if view.size // math.prod(view.shape[axis] for axis in axes) <= 2 * listed.nnz:
            return _MixedLanes(listed, order, axes)
    return SortedLanes.of(view, axes)
