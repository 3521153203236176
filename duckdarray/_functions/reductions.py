"""``ufunc.reduce``, and the sums, extremes and moments that users call by name."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import (
    as_operand,
    as_view,
    call,
    call_numpy,
    deliver,
    dummy,
    implements,
    wrap,
)
from duckdarray._array.direct import plain
from duckdarray._engine.map import cast, elementwise
from duckdarray._engine.reduce import Reducer, reduce
from duckdarray._functions.elementwise import NO_VALUE
from duckdarray._functions.reducers import (
    ArgReducer,
    MeanReducer,
    OrderedReducer,
    ProductReducer,
    Summing,
    UfuncReducer,
    VarianceReducer,
)
from duckdarray._functions.sums import without_overflow
from duckdarray._functions.ufuncs import as_mask
from duckdarray._layout import iteration_order
from duckdarray._memory import allocator, events
from duckdarray._storage import Unstreamable, View, is_streamable
from duckdarray._typing import Array, Axes, DType


def reduced_axes(axis: Any, ndim: int) -> Axes:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def model(view: View) -> Array:
    """Return one element with the same axes and dtype, on which NumPy can check a call."""
    return np.zeros((1,) * view.ndim, view.dtype)


def given(**keywords: Any) -> dict[str, Any]:
    """Return the keywords that the caller did not leave out."""
    return {name: value for name, value in keywords.items() if value is not NO_VALUE}


def aside_unless_dense(*views: View) -> AbstractContextManager[Any]:
    """Return the context for a temporary. One of plain dense operands stays dense, as in NumPy."""
    on_heap = allocator.current.get() is allocator.HEAP and all(view.is_dense for view in views)
    return nullcontext() if on_heap else allocator.intermediate()


def _out_dtype(out: Any) -> DType | None:
    out = out[0] if isinstance(out, tuple) else out
    if out is not None and not hasattr(out, "dtype"):
        raise TypeError("output must be an array")
    return None if out is None else out.dtype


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
    if not is_streamable(dtype):
        raise Unstreamable
    result = _reduced([x.broadcast_to(first.shape) for x in views if x is not None], reducer, dtype)
    if keepdims is NO_VALUE or not keepdims:
        result = result.transpose([i for i in range(first.ndim) if i not in reducer.axes])
    return deliver(result, out)


def _trivial(view: View) -> bool:
    return view.size == 0 or view.ndim == 0


def _is_reorderable(ufunc: np.ufunc, dtype: DType) -> bool:
    try:
        with np.errstate(all="ignore"):
            ufunc.reduce(np.zeros((1, 1), dtype), (0, 1))
    except ValueError:
        return False
    return True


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
    view, mask = as_view(array), as_mask(where)
    keywords = given(initial=plain(initial))
    if _trivial(view):
        arguments = {"axis": axis, "dtype": dtype, "out": out, "keepdims": keepdims, "where": where}
        return call_numpy(ufunc.reduce, ufunc.__name__, (array,), arguments | keywords)
    small, wanted = model(view), _out_dtype(out)
    probe_out = None if wanted is None else np.zeros(small.shape, wanted)
    with np.errstate(all="ignore"):
        probe = ufunc.reduce(
            small, axis, dtype, probe_out, keepdims=True, where=mask is None or [False], **keywords
        )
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
    if ufunc is np.multiply and result.kind in "fc":
        reducer = ProductReducer(axes, result, start, iteration_order([view.layout]))
    elif not axes or _is_reorderable(ufunc, result):
        reducer = UfuncReducer(ufunc, axes, result, start).reading(view.dtype)
        if initial is None:
            reducer.without_identity()
    else:
        reducer = OrderedReducer(ufunc, axes, result, start)
    return run_reduction(
        [view, mask], reducer, probe.dtype if wanted is None else result, keepdims, out
    )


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
        return ufunc.reduce(
            a, axis, None, out, **given(keepdims=keepdims, initial=initial, where=where)
        )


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
        view = as_view(a)
        if _trivial(view):
            return call_numpy(function, function.__name__, (a, axis, out), given(keepdims=keepdims))
        small, wanted = model(view), _out_dtype(out)
        function(
            small, axis, None if wanted is None else np.zeros(small.shape, wanted), keepdims=True
        )
        reducer = ArgReducer(function, view.shape, reduced_axes(axis, view.ndim))
        return run_reduction([view], reducer, np.dtype(np.intp), keepdims, out)


_register_arithmetic(np.sum, np.add)
_register_arithmetic(np.prod, np.multiply)
_register_extreme(np.max, np.maximum)
_register_extreme(np.amax, np.maximum)
_register_extreme(np.min, np.minimum)
_register_extreme(np.amin, np.minimum)
_register_logical(np.any, np.logical_or)
_register_logical(np.all, np.logical_and)
_register_arg(np.argmax)
_register_arg(np.argmin)


@implements(np.count_nonzero, dense="large", direct_if_small=True)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    view = as_view(a)
    if view.dtype.kind == "V":
        raise Unstreamable
    truth = a if view.dtype == bool else wrap(cast(view, np.dtype(bool)))
    count = call(np.ufunc.reduce, np.add, truth, axis, np.intp, keepdims=keepdims)
    return type(np.count_nonzero(model(view)))(count) if axis is None and not keepdims else count


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=events.calling_frame()[1])


def _accumulator(view: View, dtype: Any, out: Any) -> DType:
    """Return the dtype in which NumPy would add up the elements for a mean."""
    if dtype is not None:
        return np.add.reduce(model(view), None, dtype, keepdims=True).dtype
    if view.dtype.kind in "biu":
        return np.dtype(np.float64)
    wanted = _out_dtype(out)
    return np.result_type(view.dtype, wanted) if wanted and wanted.kind in "fc" else view.dtype


@implements(np.mean, dense="large", direct_if_small=True)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = NO_VALUE,
    *,
    where: Any = NO_VALUE,
) -> Any:
    view, mask = as_view(a), as_mask(where)
    if _trivial(view):
        return call_numpy(np.mean, "mean", (a, axis, dtype, out, keepdims), given(where=where))
    result = np.mean(model(view), axis, dtype, keepdims=True).dtype
    reducer = MeanReducer(reduced_axes(axis, view.ndim), _accumulator(view, dtype, out))
    reducer.reading(view.dtype)
    answer = run_reduction([view, mask], reducer, _out_dtype(out) or result, keepdims, out)
    if reducer.found_empty:
        warn("Mean of empty slice.")
    return answer


def _squared_distance(values: Array, centre: Array) -> Any:
    distance = values - centre
    return distance.real**2 + distance.imag**2 if distance.dtype.kind == "c" else distance**2


def _register_spread(function: Callable[..., Any]) -> None:
    root = function is np.std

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
        view, mask = as_view(a), as_mask(where)
        keywords = given(where=where, mean=mean, correction=correction)
        if _trivial(view):
            arguments = a, axis, dtype, out, ddof, keepdims
            return call_numpy(function, function.__name__, arguments, keywords)
        if correction is not NO_VALUE:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        centre = None if mean is NO_VALUE or mean is None else as_operand(mean)
        small = (
            {} if centre is None else {"mean": model(centre) if type(centre) is View else centre}
        )
        result = function(model(view), axis, dtype, keepdims=True, **small).dtype
        axes, accumulator = reduced_axes(axis, view.ndim), _accumulator(view, dtype, None)
        if accumulator.kind not in "fc" or (view.dtype.kind == "c" and accumulator.kind != "c"):
            raise Unstreamable  # NumPy rounds the mean to that dtype on the way
        reducer: VarianceReducer | _AboutMean
        if centre is None:
            reducer = VarianceReducer(axes, accumulator, plain(ddof), root)
        else:
            kind = _squared_distance(dummy(view), dummy(centre)).dtype
            view = elementwise(_squared_distance, [view, centre], kind)
            reducer = _AboutMean(axes, result, plain(ddof), root)
        answer = run_reduction([view, mask], reducer, _out_dtype(out) or result, keepdims, out)
        if reducer.found_empty:
            warn("Degrees of freedom <= 0 for slice")
        return answer


class _AboutMean(MeanReducer):
    """The variance about a mean that the caller gave, from the squared distances."""

    def __init__(self, axes: Axes, accumulator: DType, ddof: float, root: bool) -> None:
        super().__init__(axes, accumulator)
        self._ddof, self._root = ddof, root

    def finish(self, state: tuple[Array, Any]) -> Any:
        variance = super().finish((state[0], np.maximum(state[1] - self._ddof, 0)))
        return np.sqrt(variance) if self._root else variance


_register_spread(np.var)
_register_spread(np.std)
