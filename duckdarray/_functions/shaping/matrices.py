"""Triangles, diagonal matrices and Vandermonde matrices."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, implements, plain, wrap
from duckdarray._base import BOOL, Array, Box
from duckdarray._engine import Like, build, prepare
from duckdarray._functions.operands import raveled, with_axis
from duckdarray._layout import Layout, box_shape, iteration_order
from duckdarray._storage import View, streamable
from duckdarray._storage.sparse import Entries, beside, split_last


def _register_triangle(function: Callable[..., Any]) -> None:
    lower = function is np.tril

    @implements(function)
    def triangle(m: Any, k: Any = 0) -> DuckArray:
        view, k = as_view(m), operator.index(k)
        zero = np.zeros((), function(np.zeros((1,) * view.ndim, view.dtype)).dtype)
        if view.ndim > 1 and view.size and (listed := beside(view, zero, view.size)) is not None:
            rest, columns = split_last(listed.indices, view.shape[-1])
            diagonals = columns - split_last(rest, view.shape[-2])[1]
            slots = np.flatnonzero(diagonals <= k if lower else diagonals >= k)
            values = listed.values[slots].astype(zero.dtype)
            return wrap(Entries(view.shape, listed.indices[slots], values, zero).view())
        source = with_axis(view, 0, view.size) if view.ndim == 1 else view
        # NumPy chooses by a mask of the last two axes, which has a say in the order.
        mask = Layout.packed(source.shape[-2:], BOOL).with_ndim(source.ndim)
        order = iteration_order([mask, source.layout])
        (source,) = prepare([source], order=order).views

        def compute(box: Box) -> Array:
            rows, columns = box[-2:]
            # The lowest and the highest diagonal that the box meets.
            low, high = columns.start - rows.stop + 1, columns.stop - 1 - rows.start
            if low > k if lower else high < k:
                return zero
            if high <= k if lower else low >= k:
                return source.read(box)
            values: Array = function(source.read(box), k + rows.start - columns.start)
            return values

        return wrap(build(source.shape, zero.dtype, view, compute, order))


_register_triangle(np.tril)
_register_triangle(np.triu)


def _diagonal_matrix(vector: View, k: int, like: Like) -> DuckArray:
    size, zero = vector.size + abs(k), np.zeros((), vector.dtype)
    top, left = max(0, -k), max(0, k)
    if (listed := beside(vector, zero, size * size)) is not None:
        indices = listed.indices * (size + 1) + top * size + left
        return wrap(Entries((size, size), indices, listed.values, listed.fill).view())

    def compute(box: Box) -> Array:
        rows, columns = box
        start = max(0, rows.start - top, columns.start - left)
        stop = min(vector.size, rows.stop - top, columns.stop - left)
        if start >= stop:
            return zero
        values, places = np.zeros(box_shape(box), vector.dtype), np.arange(start, stop)
        elements = vector.read((slice(start, stop),))
        values[places + (top - rows.start), places + (left - columns.start)] = elements
        return values

    return wrap(build((size, size), vector.dtype, like, compute))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    view = as_view(v)
    if view.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    k = operator.index(k)
    return _diagonal_matrix(view, k, view) if view.ndim == 1 else np.diagonal(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> DuckArray:
    view = as_view(v)
    return _diagonal_matrix(raveled(view), operator.index(k), view)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> DuckArray:
    view = as_view(x)
    count = view.size if N is None else plain(N)
    dtype = streamable(np.vander(np.empty((0,) * view.ndim, view.dtype), min(count, 2)).dtype)

    def compute(box: Box) -> Array:
        return np.vander(view.read(box[:1]), count, increasing)[:, box[1]]

    return wrap(build((view.size, operator.index(count)), dtype, view, compute))
