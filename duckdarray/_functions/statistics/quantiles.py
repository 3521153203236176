"""Exact medians and quantiles: by selection in passes, by sorted lanes, or by a merge sort."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    Core,
    Trivial,
    as_view,
    deliver,
    implements,
    nontrivial,
    read_all,
    wrap,
)
from duckdarray._base import NO_VALUE, Array, Axes, DType
from duckdarray._engine import Appender, adopt, fold, lanes, reshape
from duckdarray._functions.ordering.merge import Table, flattened, own, sort_in_place, sorted_bands
from duckdarray._functions.ordering.sorting import each_lane
from duckdarray._functions.reductions import reduced_axes
from duckdarray._functions.statistics.estimators import Estimator, Median, Quantiles
from duckdarray._functions.statistics.moments import aligned_weights
from duckdarray._functions.statistics.order_statistics import select
from duckdarray._layout import Blocks
from duckdarray._memory import Size, events
from duckdarray._storage import View

#: Sorting is quicker than selection for a shorter lane, or for more quantiles at once.
_LONG_LANE = 4096
_FEW_IN_MEMORY = 4
_FEW = 16
#: How many values of a block are looked at for ties.
_PROBES = 64
#: What NumPy holds for each weighted element: its place, its weight and their running sums.
_WEIGHTED_BYTES = 40


def _has_nan(dtype: DType) -> bool:
    return dtype.kind in "fcmM"


def _kept(view: View, axes: Axes) -> Axes:
    return tuple([axis for axis in range(view.ndim) if axis not in axes])


def _by_lanes(
    kernel: Callable[..., Array], views: list[View], axes: Axes, size: int, dtype: DType
) -> View:
    """Return `size` answers for each lane, from a kernel whose matrices have a lane in each row."""
    views = [view[None] for view in views]  # the axis of the answers
    axes = (0, *[axis + 1 for axis in axes])
    kept = _kept(views[0], axes)
    lengths = (size,) + (1,) * (len(axes) - 1)

    def on_rows(*blocks: Array) -> Array:
        shape = [blocks[0].shape[axis] if axis in kept else 1 for axis in range(1, blocks[0].ndim)]
        rows = [block.transpose(kept + axes).reshape(math.prod(shape), -1) for block in blocks]
        return kernel(*rows).reshape(size, *shape)

    return lanes(on_rows, views, axes, dtype, lengths, order=axes + kept)


def _partitions_well(rows: Array) -> bool:
    """NumPy's partition beats its sort on long rows of wide numbers, but is far slower on ties."""
    if rows.dtype.kind not in "iuf" or rows.itemsize < 4 or rows.shape[1] < _PROBES:
        return False
    probes = np.sort(rows.reshape(-1)[:: rows.size // _PROBES | 1])
    ties = int(np.count_nonzero(probes[1:] == probes[:-1]))
    return 16 * ties < _PROBES and not np.isnan(rows.min())


def _of_rows(estimator: Estimator, dtype: DType, rows: Array) -> Array:
    rows, counts = own(rows), np.full(len(rows), estimator.length)
    if estimator.size == 1 and _partitions_well(rows):
        lower, upper = estimator.ranks(counts[:1]).ravel()
        rows.partition(upper)
        pair = [rows[:, :upper].max(1) if lower < upper else rows[:, upper], rows[:, upper]]
        return estimator.answers(counts, np.stack(pair)[:, None], dtype)
    sort_in_place(rows)
    if _has_nan(rows.dtype) and np.isnan(rows[:, -1]).any():
        counts -= np.isnan(rows).sum(1)
    return estimator.answers(counts, rows[np.arange(len(rows)), estimator.ranks(counts)], dtype)


def _of_long_lane(estimator: Estimator, dtype: DType, lane: View) -> Array:
    counts = np.array([lane.size])
    if _has_nan(lane.dtype):
        counts -= fold([lane], lambda block: np.count_nonzero(np.isnan(block)), np.add)
    ranks = estimator.ranks(counts)
    values = np.empty(ranks.shape, lane.dtype)

    def pick(table: Table) -> None:
        here = (ranks >= 0) & (ranks < table[0].size)
        values[here] = table[0][ranks[here]]
        ranks[...] -= table[0].size

    sorted_bands([flattened(lane)], lambda table: table, pick)
    return estimator.answers(counts, values, dtype)


def _estimate(view: View, axes: Axes, estimator: Estimator, dtype: DType) -> View:
    """Return the answers, in the C order of the quantiles and then of the lanes."""
    fits, size = view.lane_bytes(axes) <= Size.LANE.nbytes, estimator.size
    selected = None
    if 0 < size <= _FEW and (
        not fits or (size <= _FEW_IN_MEMORY and estimator.length >= _LONG_LANE)
    ):
        selected = select(view, axes, size, estimator.ranks, estimator.skip_nan)
    if selected is not None:
        answers = estimator.answers(*selected, dtype)
    elif fits or view.memory is not None:
        return _by_lanes(partial(_of_rows, estimator, dtype), [view], axes, size, dtype)
    else:
        columns = [_of_long_lane(estimator, dtype, *lane) for lane in each_lane([view], axes)]
        answers = np.concatenate(columns, 1, dtype=dtype)
    return adopt(answers, view)


def _delivered(result: View, view: View, axes: Axes, lead: Any, keepdims: Any, out: Any) -> Any:
    keep = keepdims is not NO_VALUE and bool(keepdims)
    shape = [
        1 if axis in axes else n for axis, n in enumerate(view.shape) if keep or axis not in axes
    ]
    return deliver(reshape(result, (*lead, *shape)), out)


def _result_dtype(
    function: Callable[..., Any], view: View, lead: Any, out: Any, **how: Any
) -> DType:
    """Let NumPy check the call, on one lane of one element."""
    small_out = None if out is None else np.zeros((*lead, 1), out.dtype)
    dtype: DType = function(np.zeros((1, 1), view.dtype), axis=0, out=small_out, **how).dtype
    return view.dtype if dtype.kind in "SU" else dtype


def _register_median(function: Callable[..., Any]) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def median(
        a: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: Any = False,
    ) -> Any:
        """`overwrite_input` only permits a change to `a`, which is never needed."""
        view = nontrivial(a)
        dtype = _result_dtype(function, view, (), out)
        axes = reduced_axes(axis, view.ndim)
        estimator = Median(math.prod(view.shape[i] for i in axes), function is np.nanmedian)
        result = _estimate(view, axes, estimator, dtype)
        if estimator.found_empty:
            events.warn("All-NaN slice encountered")
        return _delivered(result, view, axes, (), keepdims, out)


class _Weighted:
    """The inverse of a weighted distribution function."""

    def __init__(self, function: Callable[..., Any], levels: Array, skip_nan: bool) -> None:
        self._function, self._levels, self._skip_nan = function, levels, skip_nan

    def __call__(self, view: View, weights: View, axes: Axes, dtype: DType) -> View:
        views = [view, weights.broadcast_to(view.shape)]
        length = math.prod(view.shape[axis] for axis in axes)
        if all(x.fits_lane(length * (view.dtype.itemsize + _WEIGHTED_BYTES)) for x in views):
            return _by_lanes(self._of_rows, views, axes, self._levels.size, dtype)
        if np.any(wrap(weights) < 0):
            raise ValueError("Weights must be non-negative.")
        columns = [self._of_long_lane(*lane) for lane in each_lane(views, axes)]
        return adopt(np.stack(columns, 1, dtype=dtype), views)

    def _of_rows(self, rows: Array, weights: Array) -> Array:
        few = Blocks.flat(rows.shape, Size.TILE.nbytes // 8, whole=(1,))
        parts = [self._function(rows[box], axis=1, weights=weights[box]) for box in few]
        return np.concatenate(parts, -1)

    def _of_long_lane(self, lane: View, weights: View) -> Array:
        like, levels = [lane, weights], self._levels.reshape(-1)
        values, sums = (
            Appender(lane.dtype, like, temporary=True),
            Appender(np.dtype(float), like, temporary=True),
        )
        total, missing = 0.0, None

        def accumulate(table: Table) -> None:
            nonlocal total, missing
            band, running = table[0], table[1].astype(float)
            if _has_nan(band.dtype) and np.isnan(band[-1]):
                missing = band[-1]
                if self._skip_nan:
                    band, running = band[~np.isnan(band)], running[~np.isnan(band)]
            if band.size:
                running[0] += total
                total = running.cumsum(out=running)[-1]
                values.append(band)
                sums.append(running)

        sorted_bands([lane, weights], lambda table: table, accumulate)
        ordered = values.finish()
        if ordered.size == 0:
            events.warn("All-NaN slice encountered")
        else:
            self._function(np.zeros(1), weights=[total])  # NumPy's error for a useless total
        if missing is not None and not (self._skip_nan and ordered.size):
            return np.full(levels.shape, missing)

        def count_below(running: Array) -> Array:
            shares = (running / total).astype(levels.dtype if levels.dtype.kind == "f" else float)
            return np.where(shares == 0, -1, shares).searchsorted(levels)

        ranks = fold([sums.finish()], count_below, lambda one, other: one + other)
        ranks = np.minimum(ranks, ordered.size - 1)
        return np.array([ordered[rank].read() for rank in ranks], lane.dtype)


def _register_quantile(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    skip_nan = function is not plain

    @implements(function, dense="large")
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: Any = False,
        *,
        weights: Any = None,
        **older: Any,
    ) -> Any:
        """`older` holds ``interpolation=``, in the releases of NumPy that take it."""
        view = nontrivial(a)
        if view.fits_tile:
            length = math.prod(view.shape[i] for i in reduced_axes(axis, view.ndim))
            if np.size(q) <= length or 8 * np.size(q) * view.size // length <= view.tile_bytes:
                raise Trivial
        q = read_all(as_view(q)) if isinstance(q, Core) else q
        lead = np.shape(q)
        unit = None if weights is None else np.ones((1, 1), as_view(weights).dtype)
        how = {"q": q, "method": method, **older}
        dtype = _result_dtype(function, view, lead, out, weights=unit, **how)
        axes = reduced_axes(axis, view.ndim)
        if weights is not None:
            levels = np.true_divide(q, 100) if plain is np.percentile else q
            weighted = _Weighted(partial(function, **how), np.asarray(levels), skip_nan)
            result = weighted(view, aligned_weights(weights, view, axis), axes, dtype)
        else:
            length, size = math.prod(view.shape[i] for i in axes), math.prod(lead)
            estimator = Quantiles(length, skip_nan, partial(plain, **how), size, view.dtype)
            result = _estimate(view, axes, estimator, dtype)
            if estimator.found_empty:
                events.warn("All-NaN slice encountered")
        return _delivered(result, view, axes, lead, keepdims, out)


_register_median(np.median)
_register_median(np.nanmedian)
_register_quantile(np.quantile, np.quantile)
_register_quantile(np.percentile, np.percentile)
_register_quantile(np.nanquantile, np.quantile)
_register_quantile(np.nanpercentile, np.percentile)
