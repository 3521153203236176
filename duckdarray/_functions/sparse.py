"""Making sparse arrays: from coordinates, from CSR, and from other libraries' own."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, storage_settings, unmasked, wrap
from duckdarray._base import Array, Shape
from duckdarray._base.hints import ArrayLike, ShapeLike
from duckdarray._storage import View
from duckdarray._storage.sparse import (
    INDEX,
    Entries,
    as_fill,
    checked_shape,
    firsts,
    sorting,
    steps,
)


def _integers(value: Any, name: str) -> Array:
    numbers = np.asarray(unmasked(value))
    if numbers.ndim != 1:
        raise ValueError(f"{name} must have one axis, not shape {numbers.shape}")
    if numbers.size and numbers.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers that fit in int64, not {numbers.dtype}")
    return numbers


def _in_range(numbers: Array, axis: int, length: int) -> Array:
    if numbers.size and (numbers.min() < 0 or int(numbers.max()) >= length):
        entry = int(np.argmax((numbers < 0) | (numbers >= length)))
        raise ValueError(
            f"coordinate {numbers[entry]} of entry {entry} is out of range for axis {axis} with "
            f"length {length}"
        )
    return numbers.astype(INDEX, copy=False)


def _values(values: Any, name: str) -> Array:
    own = np.array(unmasked(values))
    storage_settings("sparse", own.dtype, None, {})
    if own.ndim > 1:
        raise ValueError(f"{name} must have one axis, not shape {own.shape}")
    return own


def _assembled(shape: Shape, indices: Array, values: Array, fill_value: Any) -> View:
    """Sort entries, which are the caller's own, and add up those that share an index."""
    result = Entries.none(shape, as_fill(fill_value, values.dtype))
    indices, order = sorting(indices, result.size)
    values = values[order]
    if (starts := firsts(indices)).size < indices.size:
        if values.dtype.kind not in "biufcm":
            raise ValueError(f"some coordinates repeat, and {values.dtype} cannot be summed")
        sums = np.add.reduceat(values, starts, dtype=type(values.dtype))
        indices, values = indices[starts], sums.astype(values.dtype, copy=False)
    return result._replace(indices=indices, values=values).pruned().view()


def _from_coo(coords: Any, values: Any, shape: Any, fill_value: Any) -> View:
    values = _values(values, "values")
    shape = checked_shape(shape, values.dtype)
    if not isinstance(coords, (list, tuple)):
        coords = np.asarray(coords)
        if coords.ndim == 0:
            raise ValueError(f"coords must have a row for each axis, not be {coords}")
    if len(shape) == 1 and (len(coords) == 0 or np.ndim(coords[0]) == 0):
        coords = [coords]
    if len(coords) != len(shape):
        raise ValueError(
            f"coords has {len(coords)} rows, but shape {shape} needs {len(shape)}: a row for each "
            "axis, and a column for each entry"
        )
    rows = [_integers(row, "each row of coords") for row in coords]
    lengths = [row.size for row in rows]
    if len(set(lengths)) > 1:
        raise ValueError(f"the rows of coords have mismatched lengths: {lengths}")
    count = lengths[0] if lengths else values.size
    if values.ndim and values.size != count:
        raise ValueError(f"mismatched lengths: {count} coordinates, but {values.size} values")
    indices = np.zeros(count, INDEX)
    for axis, (row, step) in enumerate(zip(rows, steps(shape), strict=True)):
        indices += _in_range(row, axis, shape[axis]) * step
    return _assembled(shape, indices, values if values.ndim else np.full(count, values), fill_value)


def from_coo(
    coords: ArrayLike, values: ArrayLike, shape: ShapeLike, *, fill_value: object = 0
) -> DuckArray:
    """Return a sparse array with `values` at `coords`. Nothing is shared with the arguments.

    Parameters
    ----------
    coords : array_like of int
        A row for each axis and a column for each entry, as :func:`numpy.nonzero` gives them. The
        entries may be in any order, and those that share their coordinates are summed.
    values : array_like
        A value for each entry, or one for all.
    shape : int or tuple of int
        The array's shape.
    fill_value : scalar
        The value of every other element.

    Raises
    ------
    ValueError
        If lengths do not match, or a coordinate is out of range.
    TypeError
        If the coordinates are not integers.

    Examples
    --------
    >>> dk.from_coo([[0, 1, 1], [2, 0, 0]], [5, 1, 1], (2, 3)).tolist()
    [[0, 0, 5], [2, 0, 0]]
    """
    return wrap(_from_coo(coords, values, shape, fill_value))


def from_csr(
    data: ArrayLike,
    indices: ArrayLike,
    indptr: ArrayLike,
    shape: Sequence[int],
    *,
    fill_value: object = 0,
) -> DuckArray:
    """Return a sparse matrix from its compressed rows. Nothing is shared with the arguments.

    Parameters
    ----------
    data, indices : array_like
        The values, and their columns. A row's may be in any order, and repeats are summed.
    indptr : array_like of int
        Row ``i`` has ``data[indptr[i]:indptr[i + 1]]``.
    shape : (int, int)
        The matrix's shape.
    fill_value : scalar
        The value of every other element.

    Raises
    ------
    ValueError
        If lengths do not match, or `indptr` decreases, or a column is out of range.
    TypeError
        If `indices` or `indptr` are not integers.

    Examples
    --------
    >>> dk.from_csr([5, 2], [2, 0], [0, 1, 2], (2, 3)).tolist()
    [[0, 0, 5], [2, 0, 0]]
    """
    data = _values(data, "data")
    shape = checked_shape(shape, data.dtype)
    if len(shape) != 2:
        raise ValueError(f"CSR needs a shape with 2 axes, not {shape}; use from_coo")
    indices, indptr = _integers(indices, "indices"), _integers(indptr, "indptr")
    if data.shape != indices.shape:
        raise ValueError(
            f"mismatched lengths: data has shape {data.shape}, indices {indices.shape}"
        )
    if indptr.size != shape[0] + 1:
        raise ValueError(
            f"mismatched lengths: indptr has {indptr.size} items, but {shape[0]} rows need "
            f"{shape[0] + 1}"
        )
    if (falls := np.flatnonzero(indptr[1:] < indptr[:-1])).size:
        row = falls[0]
        raise ValueError(
            f"indptr must never decrease, but is decreasing at row {row}, from {indptr[row]} to "
            f"{indptr[row + 1]}"
        )
    if indptr[0] != 0 or indptr[-1] != data.size:
        raise ValueError(
            f"indptr must run from 0 to the length of data, {data.size}, not from {indptr[0]} to "
            f"{indptr[-1]}"
        )
    counts: Any = np.diff(indptr.astype(INDEX, copy=False))
    flat = np.repeat(np.arange(shape[0]) * shape[1], counts)
    flat += _in_range(indices, 1, shape[1])
    return wrap(_assembled(shape, flat, data, fill_value))


def sparse_view(x: Any) -> View | None:
    """Return a copy of a scipy.sparse or pydata/sparse array, or None for anything else."""
    if (scipy := sys.modules.get("scipy.sparse")) is not None and scipy.issparse(x):
        coo = x.tocoo(copy=False)
        return _from_coo(coo.coords, coo.data, coo.shape, 0)
    if issubclass(type(x), getattr(sys.modules.get("sparse"), "SparseArray", ())):
        coo = x.asformat("coo")
        return _from_coo(coo.coords, coo.data, coo.shape, coo.fill_value)
    return None
