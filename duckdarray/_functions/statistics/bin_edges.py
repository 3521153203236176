"""Bin edges, and the rules that estimate a bin width from the data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import as_view, plain, wrap
from duckdarray._base import Array
from duckdarray._engine import fold
from duckdarray._memory import allocator, events
from duckdarray._storage import View


class Bins(NamedTuple):
    edges: Array
    even: bool
    #: ``np.histogram``, bound to these bins.
    numpy: Callable[..., Any]


def extremes(view: View) -> Array:
    """Return the least and the greatest element, from one decode."""

    def ends(values: Array) -> Array:
        return np.array([values.min(), values.max()]).astype(view.dtype)

    return fold([view], ends, lambda one, other: ends(np.append(one, other)), narrow=True)


def _distance(low: Any, high: Any) -> Any:
    """Return ``high - low``, which for integers cannot overflow."""
    dtype = np.result_type(low, high)
    if dtype.kind == "i":
        return np.dtype(f"u{dtype.itemsize}").type(int(high) - int(low))
    return np.subtract(high, low, dtype=dtype)


def _freedman_diaconis(x: Any) -> Any:
    upper, lower = np.asarray(np.percentile(x, [75, 25]))
    return 2.0 * (upper - lower) * x.size ** (-1 / 3)


def _doane(x: Any, spread: Any) -> Any:
    count = x.size
    if count <= 2 or not (deviation := np.std(x)) > 0:
        return 0
    skewness = np.mean(((x - np.mean(x)) / deviation) ** 3)
    error = np.sqrt(6.0 * (count - 2) / ((count + 1.0) * (count + 3)))
    return spread / (1.0 + np.log2(count) + np.log2(1.0 + abs(skewness) / error))


def _stone(x: Any, spread: Any, limits: Any) -> Any:
    """Return the width with the least cross-validated squared error."""
    count = x.size
    if count <= 1 or spread == 0:
        return 0
    most = max(100, int(np.sqrt(count)))
    x = np.asarray(x) if x.nbytes <= as_view(x).tile_bytes else x

    def risk(bins: int) -> Any:
        shares = np.asarray(np.histogram(x, bins, limits)[0]) / count
        return (2 - (count + 1) * (shares @ shares)) / (spread / bins)

    best = min(range(1, most + 1), key=risk)
    if best == most:
        events.warn("The number of bins estimated may be suboptimal.")
    return spread / best


def _width(rule: str, x: Any, spread: Any, limits: Any) -> Any:
    by_root, by_log = spread / np.sqrt(x.size), spread / (np.log2(x.size) + 1.0)

    def automatic() -> Any:
        robust = _freedman_diaconis(x)
        if np.lib.NumpyVersion(np.__version__) < "2.3.0":
            return min(robust, by_log) if robust else by_log
        return min(max(robust, by_root / 2), by_log)

    rules: dict[str, Callable[[], Any]] = {
        "auto": automatic,
        "doane": lambda: _doane(x, spread),
        "fd": lambda: _freedman_diaconis(x),
        "rice": lambda: spread / (2.0 * x.size ** (1 / 3)),
        "scott": lambda: (24.0 * np.pi**0.5 / x.size) ** (1 / 3) * np.std(x),
        "sqrt": lambda: by_root,
        "stone": lambda: _stone(x, spread, limits),
        "sturges": lambda: by_log,
    }
    return rules[rule]()


def _estimated(rule: str, view: View, limits: Any, detected: bool) -> int:
    """Return the number of bins that a rule gives for the values within `limits`."""
    x: Any = wrap(view)
    low, high = limits
    ends = limits
    if low == high:
        low, high = low - 0.5, high + 0.5
    with allocator.intermediate():
        if not detected:
            within = (x >= low) & (x <= high)
            x = x if within.all() else x[within]
            if x.size == 0:
                return 1
            ends = extremes(as_view(x))
        width = _width(rule, x, _distance(*ends), (low, high))
    if not width:
        return 1
    return int(np.ceil(_distance(low, high) / (max(width, 1) if x.dtype.kind in "iu" else width)))


def bins_of(view: View, bins: Any, limits: Any, weights: View | None) -> Bins:
    """Return the bins for an array with elements. NumPy checks the arguments and cuts the range."""
    if weights is not None and weights.shape != view.shape:
        raise ValueError("weights should have the same shape as a.")
    bins, limits, nothing = plain(bins), plain(limits), np.empty(0, view.dtype)
    even, detected = np.ndim(bins) == 0, limits is None
    if isinstance(bins, str):
        np.histogram_bin_edges(nothing, bins, limits, None if weights is None else nothing)
    if even and detected:
        ends = extremes(view)
        np.histogram_bin_edges(ends, 1 if isinstance(bins, str) else bins)
        limits = tuple(ends)
    if isinstance(bins, str):
        bins = _estimated(bins, view, limits, detected)
    edges = np.histogram_bin_edges(nothing, bins, limits)
    return Bins(
        edges.copy(), even, partial(np.histogram, bins=bins if even else edges, range=limits)
    )
