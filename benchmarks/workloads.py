"""The NumPy code that every backend runs. A workload names the operands that it needs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

Workload = Callable[..., Any]


def total(a: Any) -> Any:
    return a.sum()


def std(a: Any) -> Any:
    return a.std()


def column_means(a: Any) -> Any:
    return a.mean(axis=0)


def arithmetic(a: Any, b: Any) -> Any:
    return a * b + 2 * a - 1


def distance(a: Any, b: Any) -> Any:
    return np.sqrt(((a - b) ** 2).sum())


def count(a: Any, b: Any, t: float) -> Any:
    return ((a > t) & (b < t)).sum()


def histogram(a: Any, limits: tuple[float, float]) -> Any:
    return np.histogram(a, bins=64, range=limits)[0]


def column_medians(a: Any) -> Any:
    return np.median(a, axis=0)


def row_cumsum(a: Any) -> Any:
    return np.cumsum(a, axis=1)


def matvec(a: Any, v: np.ndarray) -> Any:
    return a @ v


WORKLOADS: dict[str, Workload] = {
    "sum": total,
    "std": std,
    "mean": column_means,
    "arithmetic": arithmetic,
    "distance": distance,
    "count": count,
    "histogram": histogram,
    "median": column_medians,
    "cumsum": row_cumsum,
    "matvec": matvec,
}

#: The sets of workloads that are summed up by a geometric mean.
GROUPS = {
    "three expressions": ["arithmetic", "distance", "count"],
    "first six": list(WORKLOADS)[:6],
    "nine without matvec": list(WORKLOADS)[:9],
    "all ten": list(WORKLOADS),
}


def small_operands(values: np.ndarray, columns: int) -> dict[str, Any]:
    """The operands beside the matrices `a` and `b`, the same for every backend."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return {
        "t": high / 2,
        "limits": (low // 1, high // 1 + 1),  # whole, so that bin edges are exact in any dtype
        "v": np.linspace(0, 1, columns, dtype=values.dtype),
    }


@functools.cache
def needs(workload: Workload) -> tuple[str, ...]:
    """The names of a workload's operands, in order."""
    return tuple(inspect.signature(workload).parameters)
