"""Vector and matrix norms."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import as_duck, implements, nontrivial, probe
from duckdarray._base import Array, Axes, Box, DType
from duckdarray._engine import cast
from duckdarray._functions.algebra.common import numeric
from duckdarray._functions.entry_sums import lane_sums
from duckdarray._functions.reducers import Summing
from duckdarray._functions.reductions import aside_unless_dense, run_reduction
from duckdarray._functions.sums import sum_of_squares
from duckdarray._memory import scratch
from duckdarray._storage import Unstreamable, View
from duckdarray._storage.sparse import Lanes


class _Length(Summing[Array]):
    """The root of the sum of squares."""

    narrow = True
    entries = "summed"

    def __init__(self, axes: Axes, dtype: DType) -> None:
        self.axes = axes
        self._sum_in(dtype)
        self.itemsize = self._working.itemsize

    def partial(self, box: Box, *blocks: Array) -> Array:
        return sum_of_squares(scratch.as_dtype(blocks[0], self._working), self.axes)

    def of_entries(self, lanes: Lanes) -> Array:
        values, fill = lanes.converted(self._merged, self._merged)
        return lane_sums(lanes, values * values, np.asarray(fill * fill), lanes.missing)

    def merge(self, first: Array, second: Array) -> Array:
        return first + second

    def finish(self, state: Array) -> Array:
        return np.sqrt(state)


def _euclidean(view: View, axes: Axes, dtype: DType) -> Any:
    kept = [axis for axis in range(view.ndim) if axis not in axes]
    if view.dtype.kind == "c":  # as pairs of reals, so that an infinite part gives no NaN
        pair = np.dtype((dtype.newbyteorder(view.dtype.byteorder), (2,)))
        view = view.with_layout(view.layout.field(pair, 0))
    reducer = _Length(tuple([axis for axis in range(view.ndim) if axis not in kept]), dtype)
    return run_reduction([view], reducer, dtype, False, None)


def _magnitudes(view: View, dtype: DType) -> Any:
    with aside_unless_dense(view):
        return np.abs(as_duck(view if view.dtype.kind in "fc" else cast(view, dtype)))


def _vector(view: View, ord: Any, axes: Axes, dtype: DType) -> Any:
    if ord is None or ord == 2:
        return _euclidean(view, axes, dtype)
    if ord == 0:
        return np.count_nonzero(as_duck(view), axes).astype(dtype)
    sizes = _magnitudes(view, dtype)
    if ord in (np.inf, -np.inf, 1):
        return (np.sum if ord == 1 else np.max if ord > 0 else np.min)(sizes, axes)
    with aside_unless_dense(view):
        total = np.power(sizes, ord, dtype=dtype).sum(axes)
    return total ** np.reciprocal(ord, dtype=dtype)


def _matrix(view: View, ord: Any, axes: Axes, dtype: DType) -> Any:
    if ord in (None, "fro", "f"):
        return _euclidean(view, axes, dtype)
    with aside_unless_dense(view):
        if ord in (2, -2, "nuc"):
            values = np.linalg.svdvals(np.moveaxis(as_duck(view), axes, (-2, -1)))
            over: Axes = (-1,)
        else:
            values = _magnitudes(view, dtype).sum(axes[0 if abs(ord) == 1 else 1], keepdims=True)
            over = axes
    return (np.sum if ord == "nuc" else np.max if ord > 0 else np.min)(values, over)


def _norm(function: Any, x: Any, ord: Any, axis: Any, keepdims: Any) -> Any:
    view = nontrivial(x)
    if view.memory is not None and view.dtype.char not in "efF":
        raise Unstreamable  # NumPy's own is as good, and decodes nothing
    dtype = numeric(function(probe(view), ord=ord, axis=axis, keepdims=keepdims).dtype)
    numeric(view.dtype)
    if axis is None:
        axis = tuple(range(view.ndim))
    axes = normalize_axis_tuple(axis if isinstance(axis, tuple) else int(axis), view.ndim)
    is_matrix = function is np.linalg.norm and len(axes) == 2
    result = (_matrix if is_matrix else _vector)(view, ord, axes, dtype)
    if keepdims:
        shape = tuple([1 if axis in axes else n for axis, n in enumerate(view.shape)])
        return as_duck(result).reshape(shape)
    return result


@implements(np.linalg.norm, dense="large", direct_if_small=True)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return _norm(np.linalg.norm, x, ord, axis, keepdims)


@implements(np.linalg.vector_norm, dense="large", direct_if_small=True)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _norm(np.linalg.vector_norm, x, ord, axis, keepdims)


@implements(np.linalg.matrix_norm, dense="large", direct_if_small=True)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(np.linalg.norm, x, ord, (-2, -1), keepdims)
