"""A sparse array as plain data: what every path that follows the stored elements works on."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from duckdarray._layout import Layout
from duckdarray._storage.sparse.grid import split_last
from duckdarray._storage.sparse.runs import INDEX, Run, differs, raw
from duckdarray._storage.view import View
from duckdarray._typing import Array, DType, Shape


def _trimmed(values: Array) -> Array:
    """Return a copy of a small part of an array, which would keep all of it alive."""
    if isinstance(values.base, np.ndarray) and values.base.nbytes > 2 * values.nbytes:
        return raw(values).copy().view(values.dtype)
    return values


class Entries(NamedTuple):
    """Strictly rising C-order indices into `shape`, their values, and a 0-d fill value.

    Buffers share these arrays, so never change one or hand it to a user.
    """

    shape: Shape
    indices: Array
    values: Array
    fill: Array

    @staticmethod
    def none(shape: Shape, fill: Array) -> "Entries":
        return Entries(shape, np.empty(0, INDEX), np.empty(0, fill.dtype), fill)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nnz(self) -> int:
        return self.indices.size

    @property
    def run(self) -> Run:
        return Run(self.indices, self.values)

    def pruned(self) -> "Entries":
        """Return these entries without those that hold the fill value."""
        kept = Run(self.indices, raw(self.values)).where(differs(self.values, self.fill))
        return Entries(self.shape, kept.indices, kept.values.view(self.fill.dtype), self.fill)

    def view(self) -> View:
        """Return a new C-ordered sparse array. No value may be the fill: see `pruned`."""
        from duckdarray._storage.sparse.storage import SparseStorage  # which gives entries

        shape = checked_shape(self.shape, self.fill.dtype)
        buffer = SparseStorage(self.size, _trimmed(self.indices), _trimmed(self.values), self.fill)
        return View(buffer, Layout.packed(shape, self.fill.dtype))

    def coordinates(self) -> Array:
        """Return a new array with a row for each axis, and a column for each entry."""
        result = np.empty((len(self.shape), self.nnz), INDEX)
        rest = self.indices
        if self.shape and self.nnz:
            for axis in range(len(self.shape) - 1, 0, -1):
                rest, result[axis] = split_last(rest, self.shape[axis])
            result[0] = rest
        return result

    def row_starts(self) -> Array:
        """Return the ``indptr`` of a matrix."""
        rows, columns = self.shape
        starts = np.zeros(rows + 1, INDEX)
        if self.nnz:
            np.cumsum(np.bincount(self.indices // columns, minlength=rows), out=starts[1:])
        return starts


def entries(view: View) -> Entries | None:
    """Return a view's entries, or None if it is not sparse or they cannot be listed cheaply.

    They come with no sorting if the view's axes are in the order of its strides.
    """
    if view.size or view.storage != "sparse":
        return view.form(Entries)
    fill = fill_of(view)
    return Entries.none(view.shape, np.zeros((), view.dtype) if fill is None else fill)


def fill_of(view: View) -> Array | None:
    """Return the fill value of a sparse view, if it has one."""
    fill = getattr(view.buffer, "fill", None)
    return None if fill is None else fill(view.layout)


def checked_shape(shape: Any, dtype: DType) -> Shape:
    """Return `shape` as a tuple, or raise if the offsets in such an array would overflow."""
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"negative dimensions are not allowed, as in shape {lengths}")
    if math.prod(filter(None, lengths)) * dtype.itemsize >= 1 << 62:
        raise ValueError(
            f"array is too big: the size of shape {lengths} of {dtype} passes 2**62 bytes, so its "
            "offsets would overflow int64"
        )
    np.empty(lengths, "V0")  # NumPy's limit on the number of axes
    return lengths
