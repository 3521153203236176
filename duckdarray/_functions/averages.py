"""Means, variances and deviations, with their NaNs or without."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import as_operand, dummy, implements, nontrivial, plain, probe
from duckdarray._base import BOOL, NO_VALUE, Array, Box, DType
from duckdarray._engine import elementwise
from duckdarray._functions.reducers import Averaging, MeanReducer, VarianceReducer, count_of
from duckdarray._functions.reductions import out_dtype, out_probe, reduced_axes, run_reduction
from duckdarray._functions.sums import count_true, squared_norm
from duckdarray._functions.ufuncs import as_mask
from duckdarray._memory import allocator, events
from duckdarray._storage import Unstreamable, View


def _accumulator(view: View, dtype: Any, out: Any) -> DType:
    """Return the dtype in which NumPy would add up the elements for a mean."""
    if dtype is not None:
        return np.add.reduce(probe(view), None, dtype, keepdims=True).dtype
    if view.dtype.kind in "biu":
        return np.dtype(np.float64)
    wanted = out_dtype(out)
    return np.result_type(view.dtype, wanted) if wanted and wanted.kind in "fc" else view.dtype


def _register_mean(function: Callable[..., Any]) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def mean(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        *,
        where: Any = NO_VALUE,
    ) -> Any:
        view, mask = nontrivial(a), as_mask(where)
        skip_nan = function is np.nanmean and view.dtype.kind in "fc"
        checked = out_probe(view, out) if skip_nan else None
        result = function(probe(view), axis, dtype, checked, keepdims=True).dtype
        axes, accumulator = reduced_axes(axis, view.ndim), _accumulator(view, dtype, out)
        reducer = MeanReducer(axes, accumulator, skip_nan)
        answer = run_reduction([view, mask], reducer, out_dtype(out) or result, keepdims, out)
        if reducer.found_empty:
            events.warn("Mean of empty slice" + "." * (not skip_nan))
        return answer


def _about(view: View, centre: Any, mask: View | None, skip_nan: bool) -> list[Any]:
    """Return the squared distances from a mean that the caller gave, and which of them count."""

    def squared(values: Array, mean: Array) -> Array:
        return squared_norm((values - mean).astype(view.dtype) if skip_nan else values - mean)

    def counts(values: Array, chosen: Any) -> Any:
        return ~np.isnan(values) & chosen

    with allocator.intermediate():
        squares = elementwise(squared, [view, centre], squared(dummy(view), dummy(centre)).dtype)
        return [squares, elementwise(counts, [view, mask or True], BOOL) if skip_nan else mask]


def _register_spread(function: Callable[..., Any], root: bool) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: Any = NO_VALUE,
        *,
        where: Any = NO_VALUE,
        mean: Any = NO_VALUE,
        correction: Any = NO_VALUE,
    ) -> Any:
        view, mask = nontrivial(a), as_mask(where)
        skip_nan = function in (np.nanvar, np.nanstd) and view.dtype.kind in "fc"
        if correction is not NO_VALUE and ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = plain(ddof if correction is NO_VALUE else correction)
        centre = None if mean is NO_VALUE or mean is None else as_operand(mean)
        small = (
            {} if centre is None else {"mean": probe(centre) if type(centre) is View else centre}
        )
        checked = out_probe(view, out) if skip_nan else None
        result = function(probe(view), axis, dtype, checked, keepdims=True, **small).dtype
        axes, accumulator = reduced_axes(axis, view.ndim), _accumulator(view, dtype, None)
        if accumulator.kind not in "fc" or (view.dtype.kind == "c" and accumulator.kind != "c"):
            raise Unstreamable  # NumPy rounds the mean to that dtype on the way
        reducer: Averaging[Any]
        if centre is None:
            accumulator = np.result_type(accumulator, *[view.dtype] * skip_nan)
            reducer = VarianceReducer(axes, accumulator, skip_nan, ddof, root)
        else:
            view, mask = _about(view, centre, mask, skip_nan)
            real = np.empty(0, accumulator if skip_nan else result).real.dtype
            reducer = _AboutMean(axes, real, skip_nan, ddof, root)
        answer = run_reduction([view, mask], reducer, out_dtype(out) or result, keepdims, out)
        if reducer.found_empty:
            events.warn("Degrees of freedom <= 0 for slice" + "." * skip_nan)
        return answer


class _AboutMean(MeanReducer):
    """The mask alone says what to skip, since a NaN in the given mean must show."""

    def _counted(self, box: Box, block: Array, *mask: Array) -> tuple[Array, Array | None, Any]:
        return block, None, count_true(mask[0], self.axes) if mask else count_of(box, self.axes)


_register_mean(np.mean)
_register_mean(np.nanmean)
_register_spread(np.var, root=False)
_register_spread(np.std, root=True)
_register_spread(np.nanvar, root=False)
_register_spread(np.nanstd, root=True)
