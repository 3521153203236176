"""Reductions of the entries, in which the fill value counts as often as each lane has it."""

import numpy as np

from duckdarray._base import Array, DType
from duckdarray._functions.sums import squared_norm
from duckdarray._storage.sparse import Lanes, SortedLanes, differs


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


def lane_sums(lanes: Lanes, values: Array, fill: Array, missing: Array) -> Array:
    """Add up each lane's `values`, and `missing` times `fill`."""
    totals = lanes.sums(values)
    if np.count_nonzero(fill) and missing.any():
        lacking = _lacking(missing)
        totals[lacking] += _repeated(np.add, fill, missing[lacking])
    return totals


def lane_totals(lanes: SortedLanes, ufunc: np.ufunc, values: Array, fill: Array) -> Array:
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


def lane_products(lanes: SortedLanes, values: Array, fill: Array, start: Array | None) -> Array:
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


def lane_moments(
    lanes: Lanes, dtype: DType, wide: DType, *, skip_nan: bool, spread: bool
) -> tuple[Array, Array]:
    """Return each lane's sum (with `spread`, of squared distances from its mean) and its count."""
    values, fill = lanes.converted(dtype, wide)
    missing, counts = lanes.missing, np.full(lanes.missing.size, lanes.length)
    if skip_nan:
        values = np.where(absent := np.isnan(values), 0, values)
        missing = np.zeros_like(missing) if np.isnan(fill) else missing
        counts = missing + lanes.sums((~absent).astype(np.intp))
    totals = lane_sums(lanes, values, fill, missing)
    if not spread:
        return totals, counts
    with np.errstate(invalid="ignore"):
        means = totals / counts
    distances = values - lanes.spread(means)
    if skip_nan:
        distances[absent] = 0
    squares, lacking = lanes.sums(squared_norm(distances)), _lacking(missing)
    squares[lacking] += missing[lacking] * squared_norm(fill - means[lacking])
    return squares, counts


def lane_extremes(lanes: SortedLanes, ufunc: np.ufunc) -> tuple[Array, Array]:
    """Return each lane's maximum or minimum, and where it first is."""
    values, places = lanes.values.astype(lanes.fill.dtype.newbyteorder("=")), lanes.places()
    best = lanes.reduce(ufunc, values)
    ufunc(best, lanes.fill, out=best, where=lanes.missing > 0)
    winners = (values == lanes.spread(best)) | (values != values)  # NaN and NaT beat all
    answers = lanes.reduce(np.minimum, np.where(winners, places, lanes.length))
    # A lane's first gap comes after the entries whose place is their rank.
    ranks = np.arange(values.size) - lanes.spread(lanes.starts)
    gaps = lanes.sums((places == ranks).astype(np.intp))
    fill_wins = ((best == lanes.fill) | (lanes.fill != lanes.fill)) & (lanes.missing > 0)
    return best, np.minimum(answers, gaps, out=answers, where=fill_wins)
