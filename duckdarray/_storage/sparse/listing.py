"""A sparse array as plain data: what every path that follows the stored elements works on."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from duckdarray._base import Array, DType, Shape
from duckdarray._layout import Layout
from duckdarray._storage.sparse.grid import split_last
from duckdarray._storage.sparse.runs import INDEX, Run, differs, raw, stands_for
from duckdarray._storage.view import View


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
    storage = view.buffer
    return storage.fill(view.layout) if storage.facts.name == "sparse" else None  # type: ignore[attr-defined]


def nonzeros(view: View) -> Entries | None:
    """Return the entries that are true, if the fill value is false."""
    fill = fill_of(view)
    if fill is None or view.ndim == 0 or np.count_nonzero(fill) or not (listed := entries(view)):
        return None
    slots = np.flatnonzero(listed.values)  # -0.0 is stored, but is no non-zero
    return Entries(view.shape, listed.indices[slots], listed.values[slots], listed.fill)


def beside(view: View, fill: Array, size: int) -> Entries | None:
    """Return the entries with another `fill`, if that may stand in a result of `size` elements."""
    own = fill_of(view)
    listed = entries(view) if own is not None and stands_for(fill, own, size) else None
    if listed is None or not differs(listed.fill, fill):
        return listed
    return listed._replace(fill=fill).pruned()  # they differ by the sign of a zero


def as_fill(value: Any, dtype: DType) -> Array:
    """Return a user's fill value as a 0-d array. Floats may round, and nothing else may change."""
    fill = np.zeros((), dtype)
    if type(value) is int and value == 0:  # also for text, dates and records
        return fill
    if not dtype.names and np.ndim(value):
        raise ValueError(f"fill_value must be a scalar, not an array of shape {np.shape(value)}")
    problem = f"fill_value {value!r} cannot be held by dtype {dtype}"
    if dtype.kind in "biuf" and np.iscomplexobj(value):
        raise ValueError(problem)
    try:
        with np.errstate(all="raise"):
            fill[()] = value
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{problem}: {error}") from None
    if dtype.kind in "biu" and fill != value:
        raise ValueError(problem)
    if dtype.kind in "SU" and fill != np.array(value, dtype.kind):
        raise ValueError(problem)
    return fill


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
