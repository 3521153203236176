"""The reductions that pass over NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import as_view, call_numpy, implements, wrap
from duckdarray._engine.map import elementwise
from duckdarray._functions.elementwise import NO_VALUE
from duckdarray._functions.reducers import ArgReducer, MeanReducer, Moments, VarianceReducer
from duckdarray._functions.reductions import (
    aside_unless_dense,
    given,
    model,
    reduced_axes,
    run_reduction,
    warn,
)
from duckdarray._functions.sums import count_true, float_sum, squared_norm, sum_of_squares
from duckdarray._functions.ufuncs import as_mask
from duckdarray._memory import scratch
from duckdarray._storage import Unstreamable, View
from duckdarray._typing import Array, Axes, Box, DType


def _zeroed(block: Array) -> Array:
    """Return a copy with zeros for NaNs. Unlike ``np.where``, this has no branch to mispredict."""
    if block.dtype.kind == "c":
        return np.where(np.isnan(block), 0, block)
    result: Array = np.fmax(block, 0, out=scratch.empty_like(block, block.dtype))
    result += np.fmin(block, 0, out=scratch.empty_like(block, block.dtype))
    return result


def _replaced(block: Array, value: float) -> Array:
    missing = np.isnan(block)
    if not missing.any():
        return block
    return _zeroed(block) if value == 0 else np.where(missing, block.dtype.type(value), block)


def _present(blocks: tuple[Array, ...]) -> tuple[Array, ...]:
    """Return a block and its ``where=`` mask, with NaNs made zero and masked out."""
    block, *mask = blocks
    missing = np.isnan(block)
    if not missing.any():
        return blocks
    return _zeroed(block), ~missing & mask[0] if mask else ~missing


class _NanMean(MeanReducer):
    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Any]:
        block, *mask = _present(blocks)
        if len(mask) < len(blocks):  # the caller's mask, or none at all
            return super().partial(box, block, *mask)
        return self.sum.partial(box, block), count_true(mask[0], self.axes)

    def finish(self, state: tuple[Array, Any]) -> Any:
        with np.errstate(invalid="ignore", divide="ignore"):
            return super().finish(state)


def _per_freedom(squares: Array, freedom: Any, root: bool) -> Any:
    variance = squares / np.where(freedom > 0, freedom, np.nan)
    return np.sqrt(variance) if root else variance


class _NanVariance(VarianceReducer):
    def partial(self, box: Box, *blocks: Array) -> Moments:
        block, *mask = _present(blocks)
        if len(mask) < len(blocks):
            return super().partial(box, block, *mask)
        # The NaNs are zeros now, which spares the slow masked loops.
        axes, working = self.axes, self._working
        count = count_true(mask[0], axes)
        divisor = np.maximum(count, 1)
        shift = (float_sum(block, axes, working) / divisor).astype(working)
        distances = np.subtract(block, shift, out=scratch.empty_like(block, working))
        distances *= mask[0]
        offset = float_sum(distances, axes, working) / divisor
        squares = sum_of_squares(distances, axes) - count * squared_norm(offset)
        return Moments(count, shift.astype(offset.dtype), offset, squares)

    def finish(self, state: Moments) -> Any:
        freedom = state.count - self._ddof
        if np.any(freedom <= 0):
            self.found_empty = True
        return _per_freedom(np.maximum(state.squares, 0), freedom, self._root)


class _NanAboutMean(MeanReducer):
    """The variance about a given mean, which is the second operand."""

    def __init__(self, axes: Axes, accumulator: DType, ddof: float, root: bool) -> None:
        super().__init__(axes, accumulator)
        self._ddof, self._root = ddof, root

    def partial(self, box: Box, *blocks: Array) -> tuple[Array, Any]:
        block, *mask = _present((blocks[0], *blocks[2:]))
        distances = (block - blocks[1]).astype(block.dtype, copy=False)
        return super().partial(box, (distances * distances.conj()).real, *mask)

    def finish(self, state: tuple[Array, Any]) -> Any:
        freedom = state[1] - self._ddof
        if np.any(freedom <= 0):
            self.found_empty = True
        return _per_freedom(state[0].real, freedom, self._root)


class _NanArg(ArgReducer):
    """The state also tells whether each lane has met a number."""

    def partial(self, box: Box, *blocks: Array) -> Any:
        (block,) = blocks
        worst = -np.inf if self._function is np.argmax else np.inf
        empty = np.isnan(block).all(self.axes, keepdims=True)
        return super().partial(box, _replaced(block, worst)), empty

    def merge(self, first: Any, second: Any) -> Any:
        return super().merge(first[0], second[0]), first[1] & second[1]

    def finish(self, state: Any) -> Array:
        if state[1].any():
            raise ValueError("All-NaN slice encountered")
        return super().finish(state[0])


def _register_total(function: Callable[..., Any], plain: Callable[..., Any], neutral: int) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        initial: Any = NO_VALUE,
        where: Any = NO_VALUE,
    ) -> Any:
        view = as_view(a)
        if view.dtype.kind in "fc":
            with aside_unless_dense(view):
                a = wrap(elementwise(lambda x: _replaced(x, neutral), [view], view.dtype))
        return plain(a, axis, dtype, out, keepdims, initial, where)


def _register_extreme(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        initial: Any = NO_VALUE,
        where: Any = NO_VALUE,
    ) -> Any:
        keywords = given(keepdims=keepdims, initial=initial, where=where)
        result = ufunc.reduce(a, axis, None, out, **keywords)
        if np.isnan(result).any():
            warn("All-NaN slice encountered")
        return result


def _register_arg(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def arg(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
        view = as_view(a)
        if view.dtype.kind not in "fc" or view.size == 0:
            return plain(a, axis, out, keepdims=keepdims)
        if view.ndim == 0:
            return call_numpy(function, function.__name__, (a, axis, out), {"keepdims": keepdims})
        function(model(view), axis, _model_out(view, out), keepdims=True)
        reducer = _NanArg(plain, view.shape, reduced_axes(axis, view.ndim))
        return run_reduction([view], reducer, np.dtype(np.intp), keepdims, out)


def _model_out(view: View, out: Any) -> Any:
    return None if out is None else np.zeros((1,) * view.ndim, out.dtype)


def _accumulator(view: View, dtype: Any, out: Any) -> DType:
    if dtype is not None:
        return np.result_type(dtype)
    return np.result_type(view.dtype, view.dtype if out is None else out.dtype)


@implements(np.nanmean, dense="large", direct_if_small=True)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = NO_VALUE,
    *,
    where: Any = NO_VALUE,
) -> Any:
    view = as_view(a)
    if view.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    if view.size == 0 or view.ndim == 0:
        return call_numpy(np.nanmean, "nanmean", (a, axis, dtype, out, keepdims), {"where": where})
    result = np.nanmean(model(view), axis, dtype, _model_out(view, out), keepdims=True).dtype
    reducer = _NanMean(reduced_axes(axis, view.ndim), _accumulator(view, dtype, out))
    reducer.reading(view.dtype)
    answer = run_reduction([view, as_mask(where)], reducer, result, keepdims, out)
    if reducer.found_empty:
        warn("Mean of empty slice")
    return answer


def _register_spread(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    root = plain is np.std

    @implements(function, dense="large", direct_if_small=True)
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
        view = as_view(a)
        arguments = a, axis, dtype, out, ddof, keepdims
        keywords = given(where=where, mean=mean, correction=correction)
        if view.dtype.kind not in "fc":
            return plain(*arguments, **keywords)
        if view.size == 0 or view.ndim == 0:
            return call_numpy(function, function.__name__, arguments, keywords)
        if correction is not NO_VALUE:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        result = function(model(view), axis, dtype, _model_out(view, out), keepdims=True).dtype
        axes, accumulator = reduced_axes(axis, view.ndim), _accumulator(view, dtype, None)
        if view.dtype.kind == "c" and accumulator.kind != "c":
            raise Unstreamable  # NumPy drops the mean's imaginary part on the way
        reducer: _NanVariance | _NanAboutMean
        if mean is NO_VALUE:
            operands = [view, as_mask(where)]
            reducer = _NanVariance(axes, np.result_type(accumulator, view.dtype), float(ddof), root)
        else:
            operands = [view, as_view(mean), as_mask(where)]
            reducer = _NanAboutMean(axes, accumulator, float(ddof), root)
        answer = run_reduction(operands, reducer, result, keepdims, out)
        if reducer.found_empty:
            warn("Degrees of freedom <= 0 for slice.")
        return answer


_register_total(np.nansum, np.sum, 0)
_register_total(np.nanprod, np.prod, 1)
_register_extreme(np.nanmin, np.fmin)
_register_extreme(np.nanmax, np.fmax)
_register_arg(np.nanargmin, np.argmin)
_register_arg(np.nanargmax, np.argmax)
_register_spread(np.nanvar, np.var)
_register_spread(np.nanstd, np.std)
