"""``ufunc.accumulate``, and the running sums and products that users call by name."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, deliver, implements
from duckdarray._array.direct import plain
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import elementwise
from duckdarray._engine.scan import scan
from duckdarray._functions.reductions import model
from duckdarray._functions.shaping.mosaic import join
from duckdarray._functions.shaping.parts import c_or_f, raveled, replaced, with_ndim
from duckdarray._memory import allocator
from duckdarray._storage import Unstreamable, View, is_streamable
from duckdarray._typing import Array, DType


def home_for(out: Any) -> AbstractContextManager[None]:
    """Within this block, a result is temporary if it is bound for `out`."""
    return allocator.using(allocator.current.get() if out is None else allocator.INTERMEDIATES)


def axis_and_dtype(
    ufunc: np.ufunc, probe: Callable[..., Array], view: View, axis: Any, dtype: Any, out: Any
) -> tuple[int, DType]:
    """Return the axis and the dtype to compute in, after `probe` has checked them on a model."""
    out, axis = out[0] if isinstance(out, tuple) else out, plain(axis)
    if out is not None and not isinstance(out, (np.ndarray, DuckArray)):
        raise TypeError("output must be an array")
    small = model(view)
    with np.errstate(all="ignore"):
        if out is not None:
            probe(small, axis=axis, dtype=dtype, out=np.zeros(small.shape, out.dtype))
        if out is not None and dtype is None:  # the output takes part in choosing the loop
            types = out.dtype, view.dtype, None
            result = ufunc.resolve_dtypes(types, reduction=True, casting="unsafe")[0]
        else:
            result = probe(small, axis=axis, dtype=dtype).dtype
    if not is_streamable(result):
        raise Unstreamable
    return 0 if axis is None else normalize_axis_tuple(axis, view.ndim)[0], result


def _accumulated(ufunc: np.ufunc, view: View, axis: Any, dtype: Any, out: Any) -> View:
    axis, dtype = axis_and_dtype(ufunc, ufunc.accumulate, view, axis, dtype, out)
    with home_for(out):
        return scan(ufunc, view, axis, dtype)


@implements(np.ufunc.accumulate, dense="large")
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    return deliver(_accumulated(ufunc, as_view(array), axis, dtype, out), out)


def _without_nan(view: View, identity: Any) -> View:
    def kernel(values: Array) -> Array:
        return np.where(np.isnan(values), identity, values)

    with allocator.intermediate():
        return elementwise(kernel, [view], view.dtype) if view.dtype.kind in "fc" else view


def _register_running(function: Callable[..., Any], ufunc: np.ufunc, *, skips_nan: bool) -> None:
    @implements(function, dense="large")
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        view = with_ndim(as_view(a), 1)
        if isinstance(axis, tuple):
            raise TypeError("'tuple' object cannot be interpreted as an integer")
        if axis is None:
            view, axis = raveled(view), 0
        if skips_nan:
            view = _without_nan(view, ufunc.identity)
        return deliver(_accumulated(ufunc, view, axis, dtype, out), out)


_register_running(np.cumsum, np.add, skips_nan=False)
_register_running(np.cumprod, np.multiply, skips_nan=False)
_register_running(np.nancumsum, np.add, skips_nan=True)
_register_running(np.nancumprod, np.multiply, skips_nan=True)


def _register_cumulative(function: Callable[..., Any], ufunc: np.ufunc) -> None:
    @implements(function, dense="large")
    def cumulative(
        x: Any,
        /,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Any:
        view = with_ndim(as_view(x), 1)
        if axis is None and view.ndim > 1:
            raise ValueError(f"{function.__name__} needs an axis for more than one dimension")
        axis, dtype = axis_and_dtype(ufunc, ufunc.accumulate, view, axis, dtype, out)
        # Along the slowest axis the result shares the scan's tiles. Otherwise they are temporary.
        copied = include_initial and axis != view.layout.order()[0]
        with allocator.intermediate() if copied else home_for(out):
            result = scan(ufunc, view, axis, dtype)
        if include_initial:
            initial = View.of(np.full((), ufunc.identity, dtype))
            pieces = [initial.broadcast_to(replaced(view.shape, axis, 1)), result]
            with home_for(out):
                result = join(pieces, axis, dtype, Grain.of(view), c_or_f(result))
        return deliver(result, out)


_register_cumulative(np.cumulative_sum, np.add)
_register_cumulative(np.cumulative_prod, np.multiply)
