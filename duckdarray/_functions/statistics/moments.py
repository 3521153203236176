"""Ranges, weighted means and covariance."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import as_view, deliver, implements, nontrivial, probe, wrap, wrap_values
from duckdarray._base import NO_VALUE, Array, Axes, Box, DType
from duckdarray._engine import Reducer, cast, copy, elementwise
from duckdarray._functions.entry_sums import lane_totals
from duckdarray._functions.reductions import (
    aside_unless_dense,
    given,
    out_probe,
    reduced_axes,
    run_reduction,
)
from duckdarray._memory import allocator, events
from duckdarray._storage import View
from duckdarray._storage.sparse import SortedLanes


class _Range(Reducer[tuple[Array, Array]]):
    """The difference of the greatest and the least, from one decode."""

    narrow = True
    entries = "sorted"

    def __init__(self, axes: Axes, dtype: DType) -> None:
        self.axes, self._dtype = axes, dtype

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Array]:
        least, greatest = (f(blocks[0], self.axes, keepdims=True) for f in (np.min, np.max))
        return least.astype(self._dtype), greatest.astype(self._dtype)

    def of_entries(self, lanes: SortedLanes) -> tuple[Array, Array]:
        given = lanes.converted(self._dtype, self._dtype.newbyteorder("="))
        return lane_totals(lanes, np.minimum, *given), lane_totals(lanes, np.maximum, *given)

    def merge(self, first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])

    def finish(self, state: tuple[Array, Array]) -> Any:
        return state[1] - state[0]


@implements(np.ptp, dense="large", direct_if_small=True)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = NO_VALUE) -> Any:
    view = nontrivial(a)
    dtype = np.ptp(probe(view), axis, out_probe(view, out), keepdims=True).dtype
    reducer = _Range(reduced_axes(axis, view.ndim), view.dtype)
    return run_reduction([view], reducer, dtype, keepdims, out)


def aligned_weights(weights: Any, view: View, axis: Any) -> View:
    """Return weights for all of `view`, or for its `axis`, in a shape that broadcasts to it."""
    own = as_view(weights)
    if own.shape == view.shape:
        return own
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, view.ndim, "axis")
    if own.shape != tuple([view.shape[i] for i in axes]):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    others = [i for i in range(view.ndim) if i not in axes]
    return own.transpose(np.argsort(axes).tolist()).restrided(lambda p: np.expand_dims(p, others))


@implements(np.average, dense="large", direct_if_small=True)
def average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: Any = NO_VALUE,
) -> Any:
    view, keywords = as_view(a), given(keepdims=keepdims)
    if axis is not None:
        axis = normalize_axis_tuple(axis, view.ndim, "axis")
    if weights is None:
        mean = np.mean(wrap(view), axis, **keywords)
        total = mean.dtype.type(view.size / mean.size)
    else:
        spread = aligned_weights(weights, view, axis)
        dtype = np.result_type(view.dtype, spread.dtype, *["f8"] * (view.dtype.kind in "biu"))
        total = np.sum(wrap(spread), axis, dtype, **keywords)
        if np.any(total == 0.0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        with aside_unless_dense(view, spread):
            products = np.multiply(wrap(view), wrap(spread), dtype=dtype)
        mean = products.sum(axis, **keywords) / total
    if not returned:
        return mean
    if total.shape != mean.shape:
        total = wrap(copy(as_view(total).broadcast_to(mean.shape), like=view))
    return mean, total


def _sample_weights(weights: Any, name: str, count: int) -> Any:
    values = wrap(as_view(weights, float)).astype(float, copy=False)
    if name == "fweights" and not np.all(values == np.rint(values)):
        raise TypeError("fweights must be integer")
    if values.ndim > 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if values.shape[0] != count:
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if np.any(values < 0):
        raise ValueError(f"{name} cannot be negative")
    return values


def _as_rows(view: View, dtype: DType, transposed: bool) -> Any:
    view = view.with_ndim(2)
    view = view if view.dtype == dtype else cast(view, dtype)
    return wrap(view.transpose((1, 0)) if transposed else view)


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """Return a matrix with a row for each variable."""
    views = [as_view(x) for x in (m, y) if x is not None]
    for name, view in zip("my", views, strict=False):
        if view.ndim > 2:
            raise ValueError(f"{name} has more than 2 dimensions")
    dtype = np.result_type(*[x.dtype for x in views], float) if dtype is None else np.dtype(dtype)
    # Releases of NumPy differ on whether a matrix of one row is transposed.
    single_row = views[0].shape[:-1] == (1,) and not np.cov([[0, 1]], rowvar=False, ddof=0).ndim
    rows = _as_rows(views[0], dtype, not rowvar and views[0].ndim != 1 and not single_row)
    if y is None or len(rows) == 0:
        return rows
    more = _as_rows(views[1], dtype, not rowvar and views[1].shape[:-1] not in ((), (1,)))
    return np.concatenate([rows, more]) if rowvar else np.concatenate([rows.T, more.T], 1).T


def _centred(values: Array, mean: Array) -> Array:
    return np.subtract(values, mean, out=np.empty_like(values))


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is None:
        ddof = 1 if bias == 0 else 0
    elif ddof != int(ddof):
        raise ValueError("ddof must be integer")
    with allocator.intermediate():
        rows = _variables(m, y, rowvar, dtype)
        variables, count = rows.shape
        if variables == 0:
            return wrap_values(np.empty((0, 0)))
        weights = None if fweights is None else _sample_weights(fweights, "fweights", count)
        if aweights is not None:
            aweights = _sample_weights(aweights, "aweights", count)
            weights = aweights if weights is None else weights * aweights
        mean, total = np.average(rows, 1, weights, returned=True, keepdims=True)
        total = count if weights is None else total[0, 0]
        if aweights is not None and ddof:
            ddof = ddof * np.sum(weights * aweights) / total
        freedom = total - ddof
        if freedom <= 0:
            events.warn("Degrees of freedom <= 0 for slice")
            freedom = 0.0
        _centred(np.empty(0, rows.dtype), np.empty(0, mean.dtype))  # NumPy's casting error
        centred: Any = wrap(elementwise(_centred, [as_view(rows), as_view(mean)], rows.dtype))
        weighted = centred if weights is None else centred * weights
        products = centred @ (np.conj(weighted) if rows.dtype.kind == "c" else weighted).T
    scale = np.true_divide(1, freedom)
    result = elementwise(lambda block: block * scale, [as_view(products)], products.dtype)
    return wrap(result.restrided(np.squeeze))


def _correlation(covariance: Array, down: Array, across: Array) -> Array:
    result: Array = covariance / down / across
    for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
        np.clip(part, -1, 1, out=part)
    return result


@implements(np.corrcoef)
def corrcoef(
    x: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: Any = NO_VALUE,
    ddof: Any = NO_VALUE,
    *,
    dtype: Any = None,
) -> Any:
    if removed := given(bias=bias, ddof=ddof):  # older releases warn that they have no effect
        np.corrcoef([0, 1], **removed)
    with allocator.intermediate():
        covariance = np.cov(wrap(as_view(x)), y, rowvar, dtype=dtype)
        if covariance.ndim == 0:
            return covariance[()] / covariance[()]
        spread = View.of(np.sqrt(np.asarray(np.diagonal(covariance)).real))
    operands = [as_view(covariance), spread[:, None], spread[None, :]]
    return deliver(elementwise(_correlation, operands, covariance.dtype))
