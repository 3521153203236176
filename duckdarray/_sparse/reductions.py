"""Reductions of the entries, in which the fill value counts as often as each lane has it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import as_view, specialises
from duckdarray._array.direct import plain
from duckdarray._engine.grain import fits_tile
from duckdarray._engine.map import elementwise
from duckdarray._functions.elementwise import NO_VALUE
from duckdarray._functions.reducers import working
from duckdarray._functions.reductions import given, model, reduced_axes, warn
from duckdarray._functions.sums import roomier, squared_norm, widened, without_overflow
from duckdarray._functions.ufuncs import as_mask
from duckdarray._memory import allocator
from duckdarray._sparse.lanes import Lanes, SortedLanes, lanes_to_sum
from duckdarray._storage import View
from duckdarray._storage.sparse.runs import differs
from duckdarray._typing import Array, DType

#: The ufuncs whose operands may be taken in any order.
_REORDERABLE = frozenset(
    {
        *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
        *(np.logical_and, np.logical_or, np.logical_xor),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
        *(np.gcd, np.hypot, np.logaddexp, np.logaddexp2),
    }
)


def _operand(a: Any, kinds: str) -> View | None:
    """Return a sparse operand, unless NumPy may as well have all of it."""
    view = as_view(a)
    usable = view.storage == "sparse" and view.dtype.kind in kinds
    return view if usable and not fits_tile(view) else None


def _takes(out: Any, dtype: DType) -> bool:
    """Tell whether `out` has no say in the dtype that the reduction works in."""
    out = out[0] if isinstance(out, tuple) else out
    return out is None or (hasattr(out, "dtype") and out.dtype == dtype)


def _keeps(keepdims: Any) -> bool:
    return keepdims is not NO_VALUE and bool(keepdims)


def _repeated(ufunc: np.ufunc, value: Array, counts: Array) -> Array:
    """Return the reduction of `value` repeated each of the positive `counts` times."""
    value = value.reshape(1)
    with np.errstate(all="ignore"):
        if not differs(ufunc(value, value), value.reshape(())).any():
            return value
    # A lane lacks few of its elements, so the counts lie close together.
    least = int(counts.min())
    wanted = np.arange(least - 1, int(counts.max()))
    result = value.repeat(wanted.size)
    for bit in range(int(wanted[-1]).bit_length()):
        value = ufunc(value, value) if bit else value
        ufunc(result, value, out=result, where=(wanted >> bit) & 1 == 1)
    picked: Array = result[counts - least]
    return picked


def _lacking(missing: Array) -> Array | slice:
    return slice(None) if missing.all() else np.flatnonzero(missing)


def _sums(lanes: Lanes, values: Array, fill: Array, missing: Array) -> Array:
    """Add up each lane's `values`, and `missing` times `fill`."""
    totals = lanes.sums(values)
    if np.count_nonzero(fill) and missing.any():
        lacking = _lacking(missing)
        totals[lacking] += _repeated(np.add, fill, missing[lacking])
    return totals


def _totals(lanes: SortedLanes, ufunc: np.ufunc, values: Array, fill: Array) -> Array:
    """Reduce each lane's `values` and its repeats of `fill`."""
    if not lanes.missing.any():
        return lanes.reduce(ufunc, values)
    lacking = _lacking(lanes.missing)
    repeats = _repeated(ufunc, fill, lanes.missing[lacking])
    totals = lanes.reduce(ufunc, values)
    totals[lacking] = ufunc(repeats, totals[lacking])
    return totals


def _powers(fill: Array, counts: Array) -> list[Array]:
    """Return factors that take a product where `counts` times the factor `fill` would take it.

    Three finite ones can cross the whole range of floats, and leave a zero or an infinity as it is.
    """
    if fill == 0 or not np.isfinite(fill):
        return [np.where(counts, np.where(counts % 2, fill, fill * fill), 1)]
    limits, thirds = np.finfo(fill.dtype), [(counts + shift) // 3 for shift in range(3)]
    with np.errstate(over="ignore", under="ignore"):
        sizes = [np.clip(abs(fill) ** n, limits.smallest_subnormal, limits.max) for n in thirds]
    return [size * np.sign(fill) ** n for size, n in zip(sizes, thirds, strict=True)]


def _products(lanes: SortedLanes, values: Array, fill: Array, start: Array | None) -> Array:
    """Multiply each lane's floats in order, so that they overflow and vanish where NumPy's do."""
    places = lanes.places()
    gaps = np.diff(places, prepend=0) - 1
    gaps[lanes.starts] = places[lanes.starts]
    factors = np.stack([*_powers(fill, gaps), values], 1, dtype=values.dtype)
    if start is not None:
        factors[lanes.starts, 0] *= start
    totals: Array = np.multiply.reduceat(factors.ravel(), lanes.starts * factors.shape[1])
    for factor in _powers(fill, lanes.length - 1 - lanes.reduce(np.maximum, places)):
        totals *= factor
    return totals


def _wide(dtype: DType, roomy: bool) -> DType:
    return roomier(widened(dtype)) if roomy else widened(dtype)


def _converted(lanes: Lanes, dtype: DType, wide: DType) -> tuple[Array, Array]:
    """Return the values and the fill, rounded to `dtype` and then held in `wide`."""
    fill = lanes.fill if lanes.missing.any() else np.zeros_like(lanes.fill)
    values = lanes.values.astype(dtype, copy=False).astype(wide, copy=False)
    return values, fill.astype(dtype).astype(wide)


@specialises("sparse", np.ufunc.reduce)
def ufunc_reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    view, mask = _operand(array, "biufcmM"), as_mask(where)
    if view is None or ufunc not in _REORDERABLE:
        return NotImplemented
    keywords = given(initial=plain(initial))
    with np.errstate(all="ignore"):
        selected: Any = mask is None or [False]
        kind = ufunc.reduce(
            model(view), axis, dtype, keepdims=True, where=selected, **keywords
        ).dtype
    if not _takes(out, kind) or (view.dtype.kind == "c" and kind.kind in "iuf"):
        return NotImplemented
    start = None
    if keywords.get("initial", ufunc.identity) is not None:
        start = ufunc.reduce(np.empty(0, kind), 0, type(kind), keepdims=True, **keywords)
    if mask is not None:
        assert start is not None  # NumPy has insisted on one
        neutral = start if ufunc.identity is None else ufunc.reduce(start[:0], 0, type(kind))
        view = _masked(view, mask.broadcast_to(view.shape), neutral, kind)
    axes = reduced_axes(axis, view.ndim)
    lanes = lanes_to_sum(view, axes) if ufunc is np.add else SortedLanes.of(view, axes)
    if lanes is None:
        return NotImplemented
    if ufunc is np.add:
        answers = without_overflow(
            lambda roomy: _sums(lanes, *_converted(lanes, kind, _wide(kind, roomy)), lanes.missing)
        )
    elif ufunc is np.multiply and kind.kind in "fc":
        assert isinstance(lanes, SortedLanes)
        answers, start = _products(lanes, *_converted(lanes, kind, working(kind)), start), None
    else:
        assert isinstance(lanes, SortedLanes)
        answers = _totals(lanes, ufunc, *_converted(lanes, kind, kind))
    if start is not None:
        ufunc(start, answers, out=answers)
    return lanes.delivered(answers, kind, _keeps(keepdims), out)


def _masked(view: View, mask: View, neutral: Any, dtype: DType) -> View:
    def kernel(block: Array, chosen: Array) -> Array:
        result = np.full(np.broadcast(block, chosen).shape, neutral, dtype)
        np.copyto(result, block, "unsafe", chosen)
        return result

    with allocator.intermediate():
        return elementwise(kernel, [view, mask], dtype)


@specialises("sparse", np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = NO_VALUE) -> Any:
    if _operand(a, "biufcmM") is None:
        return NotImplemented
    with allocator.intermediate():
        high, low = np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims)
    return np.subtract(high, low, out=out)


class _Moments:
    """Each lane's count and mean, with or without its NaNs, and if asked its `squares`."""

    def __init__(
        self, lanes: Lanes, dtype: DType, skip_nan: bool, spread: bool, roomy: bool
    ) -> None:
        self._lanes = lanes
        self._values, self._fill = _converted(lanes, dtype, _wide(dtype, roomy))
        self._missing, self.counts = lanes.missing, np.full(lanes.missing.size, lanes.length)
        self._absent = np.isnan(self._values) if skip_nan else None
        if self._absent is not None:
            self._values = np.where(self._absent, 0, self._values)
            if np.isnan(self._fill):
                self._missing = np.zeros_like(lanes.missing)
            self.counts = self._missing + lanes.sums((~self._absent).astype(np.intp))
        totals = _sums(lanes, self._values, self._fill, self._missing)
        with np.errstate(invalid="ignore"):
            self.means: Array = totals / self.counts
        if spread:
            self.squares = self._squares()

    def _squares(self) -> Array:
        """Return each lane's sum of squared distances from its mean."""
        distances = self._values - self._lanes.spread(self.means)
        if self._absent is not None:
            distances[self._absent] = 0
        squares = self._lanes.sums(squared_norm(distances))
        lacking = _lacking(self._missing)
        squares[lacking] += self._missing[lacking] * squared_norm(self._fill - self.means[lacking])
        return squares


def _moments(
    function: Callable[..., Any], a: Any, axis: Any, dtype: Any, out: Any, skip_nan: bool
) -> tuple[Lanes, _Moments, DType] | None:
    view = _operand(a, "biufc")
    if view is None:
        return None
    kind = function(model(view), axis, dtype, keepdims=True).dtype
    summed = np.result_type(view.dtype, 1.0) if dtype is None else np.dtype(dtype)
    if summed.kind not in "fc" or (view.dtype.kind == "c" and summed.kind != "c"):
        return None
    lanes = lanes_to_sum(view, reduced_axes(axis, view.ndim)) if _takes(out, kind) else None
    if lanes is None:
        return None
    spread = function not in (np.mean, np.nanmean)
    return lanes, without_overflow(partial(_Moments, lanes, summed, skip_nan, spread)), kind


def _register_mean(function: Callable[..., Any], skip_nan: bool) -> None:
    @specialises("sparse", function)
    def mean(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        *,
        where: Any = NO_VALUE,
    ) -> Any:
        found = None if as_mask(where) else _moments(function, a, axis, dtype, out, skip_nan)
        if found is None:
            return NotImplemented
        lanes, moments, kind = found
        if not moments.counts.all():
            warn("Mean of empty slice")
        return lanes.delivered(moments.means, kind, _keeps(keepdims), out)


def _register_spread(function: Callable[..., Any], skip_nan: bool, root: bool) -> None:
    @specialises("sparse", function)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = NO_VALUE,
        *,
        where: Any = NO_VALUE,
        mean: Any = NO_VALUE,
        correction: Any = NO_VALUE,
    ) -> Any:
        if as_mask(where) or mean is not NO_VALUE or (correction is not NO_VALUE and ddof != 0):
            return NotImplemented
        found = _moments(function, a, axis, dtype, out, skip_nan)
        if found is None:
            return NotImplemented
        lanes, moments, kind = found
        freedom = np.maximum(
            moments.counts - plain(ddof if correction is NO_VALUE else correction), 0
        )
        if not freedom.all():
            warn("Degrees of freedom <= 0 for slice" + "." * skip_nan)
            if skip_nan and as_view(a).dtype.kind in "fc":
                freedom = np.where(freedom > 0, freedom, np.nan)
        variances = moments.squares / freedom
        answers = np.sqrt(variances) if root else variances
        return lanes.delivered(answers, kind, _keeps(keepdims), out)


def _register_arg(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    @specialises("sparse", function)
    def arg(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
        view, kind = _operand(a, "biufmM"), np.dtype(np.intp)
        if view is None or not _takes(out, kind):
            return NotImplemented
        function(model(view), axis)
        lanes = SortedLanes.of(view, reduced_axes(axis, view.ndim), in_order=True)
        if lanes is None:
            return NotImplemented
        values, places, last = lanes.values, lanes.places(), lanes.length
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        best = lanes.reduce(ufunc, values)
        ufunc(best, lanes.fill, out=best, where=lanes.missing > 0)
        winners = (values == lanes.spread(best)) | (values != values)  # NaN and NaT beat all
        answers = lanes.reduce(np.minimum, np.where(winners, places, last))
        # A lane's first gap comes after the entries whose place is their rank.
        ranks = np.arange(values.size) - lanes.spread(lanes.starts)
        gaps = lanes.sums((places == ranks).astype(np.intp))
        fill_wins = ((best == lanes.fill) | (lanes.fill != lanes.fill)) & (lanes.missing > 0)
        np.minimum(answers, gaps, out=answers, where=fill_wins)
        return lanes.delivered(answers, kind, _keeps(keepdims), out)


_register_mean(np.mean, skip_nan=False)
_register_mean(np.nanmean, skip_nan=True)
_register_spread(np.var, skip_nan=False, root=False)
_register_spread(np.std, skip_nan=False, root=True)
_register_spread(np.nanvar, skip_nan=True, root=False)
_register_spread(np.nanstd, skip_nan=True, root=True)
_register_arg(np.argmax, np.maximum)
_register_arg(np.argmin, np.minimum)
