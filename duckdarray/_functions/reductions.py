"""``ufunc.reduce``, and the sums and extremes that users call by name."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import as_view, call, deliver, implements, nontrivial, plain, probe, wrap
from duckdarray._base import BOOL, INTP, NO_VALUE, Array, Axes, DType
from duckdarray._engine import Reducer, cast, elementwise, reduce
from duckdarray._functions.reducers import (
    ArgReducer,
    OrderedReducer,
    ProductReducer,
    Summing,
    UfuncReducer,
)
from duckdarray._functions.sums import without_overflow
from duckdarray._functions.ufuncs import as_mask
from duckdarray._layout import iteration_order
from duckdarray._memory import allocator, events
from duckdarray._storage import Unstreamable, View, streamable
from duckdarray._storage.sparse import fill_of


def reduced_axes(axis: Any, ndim: int) -> Axes:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def given(**keywords: Any) -> dict[str, Any]:
    """Return the keywords that the caller did not leave out."""
    return {name: value for name, value in keywords.items() if value is not NO_VALUE}


def aside_unless_dense(*views: View) -> AbstractContextManager[Any]:
    """Return the context for a temporary. One of plain dense operands stays dense, as in NumPy."""
    on_heap = allocator.on_heap() and all(view.memory is not None for view in views)
    return allocator.intermediate(not on_heap)


def out_dtype(out: Any) -> DType | None:
    out = out[0] if isinstance(out, tuple) else out
    if out is not None and not hasattr(out, "dtype"):
        raise TypeError("output must be an array")
    return None if out is None else out.dtype


def out_probe(view: View, out: Any) -> Any:
    """Return what goes with `probe` as ``out=``, in a call that keeps the axes."""
    return None if (dtype := out_dtype(out)) is None else np.zeros((1,) * view.ndim, dtype)


def _reduced(views: Sequence[View], reducer: Reducer[Any], dtype: DType) -> View:
    if not (isinstance(reducer, Summing) and reducer.can_overflow()):
        return reduce(views, reducer, dtype)

    def attempt(roomy: bool) -> View:
        if roomy:
            reducer.make_room()
        return reduce(views, reducer, dtype)

    return without_overflow(attempt)


def run_reduction(
    views: Sequence[View | None], reducer: Reducer[Any], dtype: DType, keepdims: Any, out: Any
) -> Any:
    """Reduce the first view, and deliver the result. The others broadcast to it, or are None."""
    first = views[0]
    assert first is not None
    operands = [x.broadcast_to(first.shape) for x in views if x is not None]
    result = _reduced(operands, reducer, streamable(dtype))
    if keepdims is NO_VALUE or not keepdims:
        result = result.transpose([i for i in range(first.ndim) if i not in reducer.axes])
    return deliver(result, out)


def _is_reorderable(ufunc: np.ufunc, dtype: DType) -> bool:
    try:
        with np.errstate(all="ignore"):
            ufunc.reduce(np.zeros((1, 1), dtype), (0, 1))
    except ValueError:
        return False
    return True


def _masked(view: View, mask: View, neutral: Any, dtype: DType) -> View:
    """Return `view` with `neutral` for what `mask` leaves out, which keeps a sparse one sparse."""

    def kernel(block: Array, chosen: Array) -> Array:
        result = np.full(np.broadcast(block, chosen).shape, neutral, dtype)
        np.copyto(result, block, "unsafe", chosen)
        return result

    with allocator.intermediate():
        return elementwise(kernel, [view, mask], dtype)


@implements(np.ufunc.reduce, dense="large", direct_if_small=True)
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
    view, mask = nontrivial(array), as_mask(where)
    keywords = given(initial=plain(initial))
    small, wanted = probe(view), out_dtype(out)
    with np.errstate(all="ignore"):
        checks = {"keepdims": True, "where": mask is None or [False]}
        ufunc.reduce(small, axis, dtype, out_probe(view, out), **keywords | checks)
        if wanted is not None and dtype is None:  # the output takes part in choosing the loop
            result = ufunc.resolve_dtypes(
                (wanted, view.dtype, None), reduction=True, casting="unsafe"
            )[0]
        else:
            result = ufunc.reduce(small, axis, dtype, keepdims=True).dtype
    axes = reduced_axes(axis, view.ndim)
    start = None if keywords.get("initial") is None else np.array(keywords["initial"], result)
    if view.dtype.kind == "c" and result.kind in "iuf":
        view = view.with_layout(view.layout.field(small.real.dtype, 0))
    reducer: Reducer[Array]
    reorderable = not axes or _is_reorderable(ufunc, result)
    if mask is not None and reorderable and fill_of(view) is not None:
        neutral = (
            start if ufunc.identity is None else ufunc.reduce(small.ravel()[:0], 0, type(result))
        )
        view, mask = _masked(view, mask.broadcast_to(view.shape), neutral, result), None
    if ufunc is np.multiply and result.kind in "fc":
        reducer = ProductReducer(axes, result, start, iteration_order([view.layout]))
    elif reorderable:
        reducer = UfuncReducer(ufunc, axes, result, start)
        if initial is None:
            reducer.without_identity()
    else:
        reducer = OrderedReducer(ufunc, axes, result, start)
    return run_reduction([view, mask], reducer, result, keepdims, out)


def _register_arithmetic(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def arithmetic(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        initial: Any = NO_VALUE,
        where: Any = NO_VALUE,
    ) -> Any:
        return ufunc.reduce(
            a, axis, dtype, out, **given(keepdims=keepdims, initial=initial, where=where)
        )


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
        if ufunc in (np.fmin, np.fmax) and np.isnan(result).any():
            events.warn("All-NaN slice encountered")
        return result


def _register_logical(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def logical(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = NO_VALUE,
        *,
        where: Any = NO_VALUE,
    ) -> Any:
        return ufunc.reduce(a, axis, bool, out, **given(keepdims=keepdims, where=where))


def _register_arg(function: Callable[..., Any]) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def arg(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
        view = nontrivial(a)
        function(probe(view), axis, out_probe(view, out), keepdims=True)
        reducer = ArgReducer(function, view.shape, reduced_axes(axis, view.ndim))
        return run_reduction([view], reducer, INTP, keepdims, out)


_register_arithmetic(np.sum, np.add)
_register_arithmetic(np.prod, np.multiply)
_register_extreme(np.max, np.maximum)
_register_extreme(np.amax, np.maximum)
_register_extreme(np.min, np.minimum)
_register_extreme(np.amin, np.minimum)
_register_extreme(np.nanmax, np.fmax)
_register_extreme(np.nanmin, np.fmin)
_register_logical(np.any, np.logical_or)
_register_logical(np.all, np.logical_and)
_register_arg(np.argmax)
_register_arg(np.argmin)


@implements(np.count_nonzero, dense="large", direct_if_small=True)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    view = as_view(a)
    if view.dtype.kind == "V":
        raise Unstreamable
    truth = a if view.dtype == bool else wrap(cast(view, BOOL))
    count = call(np.ufunc.reduce, np.add, truth, axis, np.intp, keepdims=keepdims)
    return type(np.count_nonzero(probe(view)))(count) if axis is None and not keepdims else count
