"""Sums, extremes, moments and products with vectors, in the compiled core's strips.

The array is seen as tables of rows and columns, in the order of its memory, and the rows are
reduced. The order of the additions follows from the shape and the tiles, and from nothing else.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import Array, Axes, DType
from duckdarray._engine.passes import prepare
from duckdarray._layout import inverse, iteration_order
from duckdarray._memory import Size
from duckdarray._pool import run, run_length
from duckdarray._storage import Program, Strips, View, inner_expression, is_real, loop_types
from duckdarray._storage.sparse import SparseStorage

#: Rows of fewer columns are laid side by side, until they are about `_WIDE`.
_NARROW, _WIDE = 64, 512
#: A product with more vectors is quicker through BLAS.
MOST_VECTORS = 3
_DOUBLE = np.dtype(np.float64)


class Totals:
    """A reduction that the core can do. Each method returns an array that keeps every axis."""

    def __init__(self, view: View, axes: Axes, order: Axes, sizes: list[int]) -> None:
        self._view, self._order = view.transpose(order), order
        self._tables, self._rows, self._columns = sizes
        self.dtype, self.count = view.dtype, self._rows
        self._kept = tuple([1 if axis in axes else view.shape[axis] for axis in order])

    @staticmethod
    def of(view: View, axes: Axes) -> "Totals | None":
        if not is_real(view.dtype) or view.form(SparseStorage) is not None:
            return None
        order, sizes, part = iteration_order([view.layout]), [1, 1, 1], 0
        for axis in order:
            if view.shape[axis] > 1:
                part += (axis in axes) != (part == 1)
                if part > 2 or not view.layout.strides[axis]:
                    return None
                sizes[part] *= view.shape[axis]
        tables, rows, columns = sizes
        if rows == 1 or (tables > 1 and 1 < columns < _NARROW):
            return None
        # Each task has totals of its own for a whole row.
        if 8 * columns > 2 * view.tile_bytes or 8 * tables * columns > Size.BAND.nbytes:
            return None
        return Totals(view, axes, order, sizes)

    def _each(
        self,
        start: Callable[[int, int], Array],
        sink: Callable[..., Any],
        consume: Callable[[int, Array], object],
        name: str = "reduce",
    ) -> None:
        """For each run of blocks, feed ``sink(run, start(first, stop), first)`` those tables."""
        work = prepare([self._view])
        (view,), blocks = work.views, work.blocks
        inner = inner_expression(view, view.shape)
        strips = (inner and Program(inner).strips) or Strips.reading(view)
        edges, each = blocks.bounds(1), self._rows * self._columns
        length = run_length(len(blocks))

        def task(index: int) -> tuple[int, Array]:
            own = edges[index * length : index * length + length + 1]
            first = own[0] // each
            state = start(first, (own[-1] - 1) // each + 1)
            strips.feed(blocks, own, index * length, lambda run: sink(run, state, first), name)
            return first, state

        run(task, -(-len(blocks) // length), lambda found: consume(*found), weight=work.weight)

    def _reduce(
        self,
        ufunc: np.ufunc,
        neutral: Array,
        method: str,
        detail: Any,
        vectors: int = 1,
        name: str = "reduce",
    ) -> Array:
        """Return totals with the axes vectors, tables and columns."""
        rows, columns, repeats = self._rows, self._columns, 1
        if 1 < columns < _NARROW and not isinstance(detail, np.ndarray):
            repeats = _WIDE // columns
            rows, columns = -(-rows // repeats), columns * repeats
        totals = np.full((vectors, self._tables, columns), neutral)

        def consume(first: int, state: Array) -> None:
            own = totals[:, first : first + state.shape[1]]
            ufunc(own, state, out=own)

        self._each(
            lambda first, stop: np.full((vectors, stop - first, columns), neutral),
            lambda run, state, first: getattr(run, method)(state, (rows, columns, first), detail),
            consume,
            name,
        )
        if repeats > 1:
            totals = ufunc.reduce(totals.reshape(1, repeats, -1), 1, keepdims=True)
        return totals

    def _shaped(self, totals: Array) -> Array:
        return totals.reshape(self._kept).transpose(inverse(self._order))

    def sum(self, dtype: DType) -> Array | None:
        """Add up in `dtype`, if that is a double or an integer."""
        if dtype != _DOUBLE and (dtype.kind not in "iu" or self.dtype.kind == "f"):
            return None
        zero = np.zeros((), _DOUBLE if dtype.kind == "f" else np.int64)
        return self._shaped(self._reduce(np.add, zero, "sum", None)).astype(dtype, copy=False)

    def extreme(self, ufunc: np.ufunc) -> Array | None:
        """Reduce in the array's own dtype, if the ufunc finds the largest or the least."""
        dtype, neutrals = self.dtype, dict[np.ufunc, Any]()
        if dtype.kind == "b":
            neutrals = {np.logical_or: False, np.logical_and: True}
        elif dtype.kind == "f":
            neutrals = {np.maximum: -np.inf, np.minimum: np.inf, np.fmax: np.nan, np.fmin: np.nan}
        else:
            neutrals = {np.maximum: np.iinfo(dtype).min, np.minimum: np.iinfo(dtype).max}
        if ufunc not in neutrals or loop_types(ufunc, (dtype, dtype)) != (dtype,) * 3:
            return None
        return self._shaped(self._reduce(ufunc, np.array(neutrals[ufunc], dtype), "extreme", ufunc))

    def moments(self, consume: Callable[[int, Array, Array, Array], object]) -> bool:
        """If all elements are reduced, give runs of them, in order, as in `Moments`."""
        if self._tables * self._columns > 1:
            return False
        self._each(
            lambda first, stop: np.zeros(4),
            lambda run, state, first: run.moments(state),
            lambda first, state: consume(int(state[0]), *map(self._shaped, state[1:, None])),
        )
        return True

    def product(self, vectors: Array) -> list[Array] | None:
        """Return the sums weighted by each row of `vectors`, which have the array's dtype."""
        if self.dtype.kind != "f" or 1 < self._columns < _NARROW or self._rows < 16:
            return None
        if not np.isfinite(vectors).all():  # zeros could not be skipped
            return None
        weights = np.array(vectors, order="C")
        totals = self._reduce(np.add, np.zeros(()), "sum", weights, len(vectors), "matmul")
        return list(map(self._shaped, totals))
