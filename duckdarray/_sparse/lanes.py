"""A sparse array's entries, grouped by the element of a reduction that they go into."""

import math
from typing import Any

import numpy as np

from duckdarray._array import deliver
from duckdarray._buffers import View
from duckdarray._buffers.sparse_entries import Entries, entries
from duckdarray._buffers.sparse_runs import firsts
from duckdarray._layout import inverse
from duckdarray._sparse.results import summary
from duckdarray._typing import Array, Axes, DType


class Lanes:
    """The lanes that have entries and, if some have none, one more that stands for all of those.

    That last lane is given one entry, which holds the fill value, so that no lane is empty.
    """

    def __init__(self, listed: Entries, order: Axes, kept: int) -> None:
        self._order, self._kept, self._shape = order, kept, listed.shape[:kept]
        #: The elements in each lane.
        self.length = math.prod(listed.shape[kept:])
        self.fill, self.values, self._indices = listed.fill, listed.values, listed.indices
        if self.length == listed.size:
            self._keys = starts = np.zeros(min(1, listed.nnz), np.intp)
        else:
            owners = listed.indices // self.length
            starts = firsts(owners)
            self._keys = owners[starts]
        if starts.size < math.prod(self._shape):
            starts = np.append(starts, listed.nnz)
            self.values = np.append(self.values, self.fill)
        #: Where each lane's entries begin in `values`.
        self.starts = starts
        self.counts = np.diff(starts, append=self.values.size)
        #: How many more times each lane has the fill value.
        self.missing = self.length - self.counts

    @staticmethod
    def of(view: View, axes: Axes, *, in_order: bool = False) -> "Lanes | None":
        """With `in_order`, each lane's entries come in C order, and not in that of memory."""
        natural = view.layout.order()
        kept = [axis for axis in natural if axis not in axes]
        order = (*kept, *[axis for axis in (sorted(axes) if in_order else natural) if axis in axes])
        listed = entries(view.transpose(order))
        return None if listed is None else Lanes(listed, order, len(kept))

    def places(self) -> Array:
        """Return where each entry is in its lane."""
        places = np.zeros(self.values.size, np.intp)
        places[: self._indices.size] = self._indices % self.length
        return places

    def reduce(self, ufunc: np.ufunc, values: Array) -> Array:
        """Reduce one value for each entry to one for each lane, in their own dtype."""
        return ufunc.reduceat(values, self.starts, dtype=type(values.dtype))

    def spread(self, values: Array) -> Array:
        """Repeat one value for each lane to one for each entry."""
        return np.repeat(values, self.counts)

    def delivered(self, answers: Array, dtype: DType, keepdims: Any, out: Any) -> Any:
        """Return the result that has one answer for each lane, as NumPy would."""
        answers, count = answers.astype(dtype, copy=False), self._keys.size
        fill = answers[count, ...].copy() if answers.size > count else np.zeros((), dtype)
        shape = self._shape + (1,) * (len(self._order) - self._kept)
        result = summary(Entries(shape, self._keys, answers[:count], fill).pruned())
        back = inverse(self._order)
        return deliver(result.transpose([i for i in back if keepdims or i < self._kept]), out)
