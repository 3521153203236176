"""``ufunc.accumulate``, and the running sums and products that users call by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, deliver, implements, plain, probe
from duckdarray._base import Array, DType
from duckdarray._engine import elementwise, join, scan
from duckdarray._functions.operands import raveled
from duckdarray._layout import copy_order, replaced
from duckdarray._memory import allocator
from duckdarray._storage import View, streamable


def axis_and_dtype(
    ufunc: np.ufunc, method: Callable[..., Array], view: View, axis: Any, dtype: Any, out: Any
) -> tuple[int, DType]:
    """Return the axis and the dtype to compute in, after `method` has checked them on a probe."""
    out, axis = out[0] if isinstance(out, tuple) else out, plain(axis)
    if out is not None and not isinstance(out, (np.ndarray, DuckArray)):
        raise TypeError("output must be an array")
    small = probe(view)
    with np.errstate(all="ignore"):
        if out is not None:
            method(small, axis=axis, dtype=dtype, out=np.zeros(small.shape, out.dtype))
        if out is not None and dtype is None:  # the output takes part in choosing the loop
            types = out.dtype, view.dtype, None
            result = ufunc.resolve_dtypes(types, reduction=True, casting="unsafe")[0]
        else:
            result = method(small, axis=axis, dtype=dtype).dtype
    return 0 if axis is None else normalize_axis_tuple(axis, view.ndim)[0], streamable(result)


def _accumulated(ufunc: np.ufunc, view: View, axis: Any, dtype: Any, out: Any) -> View:
    axis, dtype = axis_and_dtype(ufunc, ufunc.accumulate, view, axis, dtype, out)
    with allocator.intermediate(out is not None):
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
        view = as_view(a).with_ndim(1)
        if isinstance(axis, tuple):
            raise TypeError("'tuple' object cannot be interpreted as an integer")
        if axis is None:
            view, axis = raveled(view), 0
        dtype = dtype if dtype is None else np.dtype(dtype).type  # unlike a ufunc, it takes any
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
        view = as_view(x).with_ndim(1)
        if axis is None and view.ndim > 1:
            raise ValueError(f"{function.__name__} needs an axis for more than one dimension")
        axis, dtype = axis_and_dtype(ufunc, ufunc.accumulate, view, axis, dtype, out)
        # Along the slowest axis the result shares the scan's tiles. Otherwise they are temporary.
        copied = include_initial and axis != view.layout.order()[0]
        with allocator.intermediate(copied or out is not None):
            result = scan(ufunc, view, axis, dtype)
        if include_initial:
            initial = View.of(np.full((), ufunc.identity, dtype))
            pieces = [initial.broadcast_to(replaced(view.shape, axis, 1)), result]
            with allocator.intermediate(out is not None):
                result = join(pieces, axis, dtype, view, copy_order(result.layout, "A"))
        return deliver(result, out)


_register_cumulative(np.cumulative_sum, np.add)
_register_cumulative(np.cumulative_prod, np.multiply)
