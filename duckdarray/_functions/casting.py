"""Copies, casts, ``where`` and ``clip``."""

from typing import Any

import numpy as np

from duckdarray import _engine
from duckdarray._array import DuckArray, as_operand, as_view, dummy, implements, wrap
from duckdarray._base import NO_VALUE, DType
from duckdarray._engine import cast, elementwise, fold
from duckdarray._layout import copy_order, named_order
from duckdarray._storage import View, streamable


@implements(np.copy, dense="large")
def copy(a: Any, order: str | None = "K", subok: bool = False) -> DuckArray:
    view = as_view(a)
    return wrap(_engine.copy(view, copy_order(view.layout, order)))


def cast_dtype(view: View, dtype: Any, casting: Any) -> DType:
    """Return `dtype` made concrete. The unit of dates parsed from text depends on the text."""
    result: DType = np.empty(0, view.dtype).astype(dtype, casting=casting).dtype
    if view.dtype.kind in "SU" and result.kind == "M" and view.size:
        if np.datetime_data(np.dtype(dtype))[0] == "generic":
            return fold([view], lambda block: block.astype(dtype).dtype, np.promote_types)
    return result


def with_subarray_axes(view: View, dtype: Any) -> View:
    """Repeat each element along new axes, as a cast to a dtype such as ``"(2,)f4"`` does."""
    inner = np.empty(0, dtype).shape[1:] if isinstance(dtype, (str, tuple, np.dtype)) else ()
    return view[(..., *[None] * len(inner))].broadcast_to(view.shape + inner) if inner else view


@implements(np.ndarray.astype, dense="large")
def astype_method(
    a: DuckArray,
    dtype: Any,
    order: str | None = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> DuckArray:
    view = a._view()
    target = streamable(cast_dtype(view, dtype, casting))
    view = with_subarray_axes(view, dtype)
    axes = copy_order(view.layout, order)
    if target != view.dtype:
        if casting != "same_value":
            return wrap(cast(view, target, axes, is_copy=True))
        checked = elementwise(
            lambda block: block.astype(target, casting=casting),
            [view],
            target,
            order=axes,
            eager=True,
        )
        return wrap(checked)
    if (
        not copy
        and view.ndim == a.ndim
        and (named_order(order) == "K" or view.layout.is_packed(axes))
    ):
        return a
    return wrap(_engine.copy(view, axes))


@implements(np.astype, dense="always")
def astype(x: DuckArray, dtype: Any, /, *, copy: bool = True, device: Any = None) -> DuckArray:
    np.astype(np.empty(0), float, device=device)
    return x.astype(dtype, copy=copy)


@implements(np.where, dense="large")
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    operands = [as_view(condition), *map(as_operand, choices)]
    dtype = streamable(np.where(*map(dummy, operands)).dtype)
    return wrap(elementwise(np.where, operands, dtype))


class _Intercept(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc, inputs


@implements(np.clip, dense="large")
def clip(
    a: Any,
    a_min: Any = NO_VALUE,
    a_max: Any = NO_VALUE,
    out: Any = None,
    *,
    min: Any = NO_VALUE,
    max: Any = NO_VALUE,
    **keywords: Any,
) -> Any:
    # NumPy picks clip, minimum, maximum or positive from the bounds, so ask it which.
    if not isinstance(a, DuckArray):
        a = np.asarray(a)
    spy = np.empty(0, a.dtype).view(_Intercept)
    chosen: Any = np.clip._implementation(spy, a_min, a_max, min=min, max=max)  # type: ignore[attr-defined]
    ufunc, (_, *bounds) = chosen
    return ufunc(a, *bounds, **keywords, **({} if out is None else {"out": out}))
