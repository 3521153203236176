"""Histograms of one and several variables, ``bincount`` and ``digitize``."""

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckdarray._array import (
    Trivial,
    as_view,
    deliver,
    dummy,
    implements,
    nontrivial,
    plain,
    wrap,
    wrap_values,
)
from duckdarray._base import INTP, Array, Box
from duckdarray._engine import build, elementwise, fold, prepare, tile_length
from duckdarray._functions.operands import as_dtype
from duckdarray._functions.ordering.counting import add_counts, count_codes, is_countable
from duckdarray._functions.statistics.bin_edges import bins_of, extremes
from duckdarray._functions.statistics.binning import Histogram
from duckdarray._functions.sums import widened
from duckdarray._memory import Size, events
from duckdarray._storage import Unstreamable, View


def _numbers(a: Any) -> View:
    view = nontrivial(a)
    if view.dtype != bool:
        return view
    events.warn(f"Converting input from bool to {np.uint8} for compatibility.")
    return as_dtype(view, np.dtype(np.uint8))


def _optional(value: Any) -> View | None:
    return None if value is None else as_view(value)


@implements(np.histogram_bin_edges, direct_if_small=True)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    view = _numbers(a)
    return wrap_values(bins_of(view, bins, range, _optional(weights)).edges, view)


@implements(np.histogram, dense="large", direct_if_small=True)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    view, factors = _numbers(a), _optional(weights)
    edges, even, numpy = bins_of(view, bins, range, factors)
    if factors is None:
        counts = Histogram(numpy, edges, even, view.dtype).count(view)
    else:
        wide = widened(factors.dtype)
        counts = fold(
            [view, factors], lambda x, w: numpy(x, weights=w)[0].astype(wide), np.add
        ).astype(factors.dtype)
    if density:
        counts = counts / np.diff(edges).astype(float) / counts.sum()
    return wrap_values(counts, view), wrap_values(edges, view)


def _add_up(
    total: Array, views: Sequence[View], places: Callable[..., Array], weights: View | None
) -> None:
    """Add each row's weight, or 1, to `total` at ``places(*blocks)``. The operands are matrices.

    Weights are added one after another, so that they round as in NumPy.
    """
    operands = [*views] if weights is None else [*views, weights[:, None]]

    def task(box: Box, *parts: Array) -> tuple[Any, Any]:
        found = places(*parts[: len(views)])
        if weights is not None:
            return found, parts[-1][:, 0].astype(float)
        if total.size > found.size:
            return found, total.dtype.type(1)
        return None, np.bincount(found, minlength=total.size)

    def add(part: tuple[Any, Any]) -> None:
        if part[0] is None:
            total[...] += part[1]
        else:
            np.add.at(total, *part)

    prepare(operands, whole=(1,), dtype=INTP).stream(task, add)


def _check_weights(weights: View | None, length: int) -> None:
    if weights is not None:
        np.bincount([0], np.zeros((1,) * weights.ndim, weights.dtype))
        if weights.size != length:
            raise ValueError("The weights and list don't have the same length.")


def _count_small(block: Array) -> Array:
    """Count a block of non-negative integers, in a table only as long as it needs."""
    if not any(block.strides):
        return np.bincount(block[:1]) * block.size
    if block.dtype.kind == "u" and is_countable(block):
        return count_codes(block)
    return np.bincount(block)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    view, factors = nontrivial(x), _optional(weights)
    np.bincount(np.zeros((1,) * view.ndim, view.dtype), minlength=min(operator.index(minlength), 0))
    _check_weights(factors, view.size)
    ends = extremes(view).astype(np.intp)
    if ends.min() < 0:
        raise ValueError("'list' argument must have no negative elements")
    like = [view, factors or view]
    length, dtype = max(int(ends[1]) + 1, minlength), INTP if factors is None else np.dtype(float)
    if length * dtype.itemsize > Size.LANE.nbytes:
        result = wrap(build((length,), dtype, like, lambda _: np.zeros((), dtype)))
        places = wrap(as_dtype(view, INTP))
        np.add.at(result, places, 1 if factors is None else wrap(factors))
        return result
    total = np.zeros(length, dtype)
    if factors is None and ends[1] < tile_length(view.dtype, like):
        total[: ends[1] + 1] = fold([view], _count_small, add_counts, narrow=True)
    else:
        _add_up(total, [view[:, None]], lambda block: block[:, 0].astype(np.intp), factors)
    return wrap_values(total, like)


def _variables(sample: Any) -> list[View]:
    """Return matrices whose columns, side by side, are the variables."""
    if len(getattr(sample, "shape", ())) == 2:
        return [as_view(sample)]
    if hasattr(sample, "shape") or not any(np.ndim(item) for item in sample):
        sample = [sample]
    views = [as_view(item) for item in sample]
    if len({view.shape for view in views}) > 1 or views[0].ndim > 1:
        raise ValueError("the sample must be a matrix, or a sequence of vectors of one length")
    return [view.with_ndim(1)[:, None] for view in views]


def _cells(edges: list[Array], columns: list[Array]) -> Array:
    """Return each row's flat bin. Outliers get the number after the last."""
    cells, outside = np.zeros(len(columns[0]), np.intp), np.zeros(len(columns[0]), bool)
    for own, column in zip(edges, columns, strict=True):
        bins = own.searchsorted(column, "right") - 1 - (column == own[-1])
        outside |= (bins < 0) | (bins >= own.size - 1)
        cells *= own.size - 1
        cells += bins
    cells[outside] = math.prod(own.size - 1 for own in edges)
    return cells


def _each_edges(ends: Array, bins: Any, limits: Any) -> list[Array]:
    """Ask NumPy about one variable at a time, since it makes the whole grid to answer."""
    count = ends.shape[1]
    each: Any = bins if np.iterable(bins) else [bins] * count
    pairs: Any = [None] * count if limits is None else limits
    if len(each) != count or len(pairs) != count:
        np.histogramdd(ends, bins, limits)  # raises
    return [np.histogramdd(ends[:, [i]], [each[i]], [pairs[i]])[1][0].copy() for i in range(count)]


@implements(np.histogramdd, dense="large", direct_if_small=True)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    views, factors = _variables(sample), _optional(weights)
    if views[0].size == 0:
        raise Trivial
    dtype, limits = np.result_type(*[view.dtype for view in views]), plain(range)
    if limits is None or any(pair is None for pair in limits):
        ends = np.stack(
            [extremes(x[:, i]) for x in views for i in builtins.range(x.shape[1])], 1, dtype=dtype
        )
    else:
        ends = np.empty((0, sum(view.shape[1] for view in views)), dtype)
    edges = _each_edges(ends, plain(bins), limits)
    _check_weights(factors, views[0].shape[0])

    def places(*blocks: Array) -> Array:
        return _cells(edges, [x for block in blocks for x in block.astype(dtype, copy=False).T])

    shape = [own.size - 1 for own in edges]
    total = np.zeros(math.prod(shape) + 1)
    _add_up(total, views, places, factors)
    counts = total[:-1].reshape(shape)
    if density:
        everything = counts.sum()
        for widths in np.ix_(*map(np.diff, edges)):
            counts /= widths
        counts /= everything
    like = views
    return wrap_values(counts, like), [wrap_values(own, like) for own in edges]


@implements(np.histogram2d, dense="large", direct_if_small=True)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    bins = plain(bins)
    if hasattr(bins, "__len__") and len(bins) not in (1, 2):  # edges, for both variables
        bins = [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges


@implements(np.digitize, dense="large", direct_if_small=True)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    view, edges, right = as_view(x), np.array(plain(bins)), bool(right)
    if edges.dtype.hasobject:
        raise Unstreamable
    np.digitize(dummy(view), edges, right)
    result = elementwise(lambda block: np.digitize(block, edges, right), [view], INTP, order="C")
    return deliver(result)
