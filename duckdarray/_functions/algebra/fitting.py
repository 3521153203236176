"""Least squares, and polynomial fits on top of it."""

from typing import Any

import numpy as np

from duckdarray._array import as_duck, as_view, deliver, implements, probe, wrap_values
from duckdarray._base import Array, Box, DType
from duckdarray._engine import Like, cast, computed, contract
from duckdarray._functions.algebra.batches import fits, whole, working_dtype
from duckdarray._functions.algebra.common import directly
from duckdarray._functions.algebra.tall import Shrunk
from duckdarray._memory import allocator, events
from duckdarray._storage import Unstreamable, View

#: The solution, the residuals, the rank and the singular values.
Fit = tuple[View, View, Any, Array]


def _fit_whole(a: Array, b: Array, rcond: Any) -> Fit:
    x, residuals, rank, values = np.linalg.lstsq(a, b, rcond)
    return View.of(x), View.of(residuals), rank, values


def _fit_tall(a: View, b: View, rcond: Any) -> Fit:
    """Shrink ``[a | b]`` in one pass. That keeps the length of every ``a @ x - b``."""
    width = a.shape[1]
    spoilt = np.zeros(b.shape[1], bool)

    def set_aside(rows: Array) -> None:
        # A NaN would spread to the columns after its own, so its column is set aside.
        bad = np.flatnonzero(~np.isfinite(rows[:, width:]).all(axis=0))
        rows[:, width + bad], spoilt[bad] = 0, True

    core = Shrunk(a, b, change=set_aside).core
    core[:, width + np.flatnonzero(spoilt)] = np.nan
    return _fit_whole(core[:, :width], core[:, width:], rcond)


def _fit_by_svd(a: View, b: View, rcond: Any) -> Fit:
    """For a wide matrix, or very many right-hand sides."""
    work = working_dtype(a, b)
    if not 0 < rcond < 1:  # as LAPACK reads it
        rcond = np.finfo(work).epsneg
    with allocator.intermediate():
        u, s, vh = np.linalg.svd(
            as_duck(a).astype(working_dtype(a), copy=False), full_matrices=False
        )
        values = whole(as_view(s))
        rank = np.count_nonzero(values > rcond * values[0])
        inside = contract(as_view(u)[:, :rank], "ki", b, "kj", "ij", work, conjugate=True)
        scaled = as_view(as_duck(inside) / values[:rank, None])
        residuals: Any = np.empty(0)
        if rank == a.shape[1] < a.shape[0]:
            residuals = np.linalg.vector_norm(as_duck(b) - u @ as_duck(inside), axis=0) ** 2
    x = contract(as_view(vh)[:rank], "ki", scaled, "kj", "ij", work, conjugate=True)
    return x, as_view(residuals), np.int32(rank), values


def _as_result(view: View, dtype: DType, like: Like) -> Any:
    if (memory := view.memory) is not None:
        return wrap_values(memory.astype(dtype, copy=False), like)
    return deliver(view if view.dtype == dtype else cast(view, dtype))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    matrix, sides = as_view(a), as_view(b)
    sample = np.linalg.lstsq(probe(matrix), probe(sides), rcond)
    if matrix.shape[0] != sides.shape[0]:
        raise np.linalg.LinAlgError("Incompatible dimensions")
    columns = sides[:, None] if sides.ndim == 1 else sides
    if matrix.size == 0 and fits(columns):
        return directly(np.linalg.lstsq, a, b, rcond)
    if matrix.size == 0 or (matrix.memory is not None and sides.memory is not None):
        raise Unstreamable
    if rcond is None:
        rcond = np.finfo(float).eps * max(matrix.shape)
    (rows, width), count = matrix.shape, columns.shape[1]
    if fits(matrix) and fits(columns, max(rows, width) * count):
        fit = _fit_whole(whole(matrix), whole(columns), rcond)
    elif count and rows > width and all(fits(x, (width + count) ** 2) for x in (matrix, columns)):
        fit = _fit_tall(matrix, columns, rcond)
    else:
        fit = _fit_by_svd(matrix, columns, rcond)
    x, residuals, rank, values = fit
    like, real = [matrix, sides], sample[3].dtype
    return (
        _as_result(x[:, 0] if sides.ndim == 1 else x, sample[0].dtype, like),
        _as_result(residuals, real, like),
        rank,
        _as_result(View.of(values), real, like),
    )


def _powers(x: View, weights: View | None, count: int, like: Like) -> View:
    """Return the weighted Vandermonde matrix, which is computed as it is read."""
    dtype = np.vander(np.empty(0, x.dtype) + 0.0).dtype

    def compute(box: Box) -> Array:
        values = np.vander(x.read(box[:1]) + 0.0, count)[:, box[1]]
        if weights is not None:
            values *= weights.read(box[:1])[:, None] + 0.0
        return values

    return computed((x.size, count), dtype, like, compute)


def _check_polyfit(x: View, y: View, deg: Any, w: View | None) -> None:
    np.polyfit(probe(x), probe(y), min(deg, 0), full=True, w=None if w is None else probe(w))
    if x.size == 0:
        raise TypeError("expected non-empty vector for x")
    if x.shape[0] != y.shape[0]:
        raise TypeError("expected x and y to have same length")
    if w is not None and w.shape[0] != y.shape[0]:
        raise TypeError("expected w and y to have the same length")


@implements(np.polyfit, direct_if_small=True)
def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    points, targets, weights = as_view(x), as_view(y), None if w is None else as_view(w)
    _check_polyfit(points, targets, deg, weights)
    count, like = int(deg) + 1, [points, targets, weights or points]
    if rcond is None:
        rcond = points.size * np.finfo(np.result_type(points.dtype, 0.0)).eps
    with allocator.intermediate():
        powers = as_duck(_powers(points, weights, count, like))
        sides = as_duck(targets) + 0.0
        if weights is not None:
            sides = np.multiply(sides.T, as_duck(weights) + 0.0, dtype=sides.dtype).T
        scale = np.sqrt(whole(as_view(np.einsum("ij,ij->j", powers, powers))))
        powers = powers / scale
        coefficients, residuals, rank, values = lstsq(powers, sides, rcond)
    coefficients = (coefficients.T / scale).T
    if full:
        return coefficients, residuals, rank, values, rcond
    if rank != count:
        message = "Polyfit may be poorly conditioned"
        events.warn(message, np.exceptions.RankWarning)
    if not cov:
        return coefficients
    covariance = np.linalg.inv(powers.T @ powers) / np.outer(scale, scale)
    if targets.ndim == 2:
        covariance = covariance[:, :, None]
    if cov == "unscaled":
        return coefficients, covariance
    if points.size <= count:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    return coefficients, covariance * (residuals / (points.size - count))
