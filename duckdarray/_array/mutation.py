"""Changing an array in place: its elements, its shape or its size."""

import math
import operator
import sys
from typing import Any

import numpy as np

from duckdarray._array.closing import check_stays
from duckdarray._array.conversion import lone
from duckdarray._array.core import Core, as_view, from_ndarray, substitute, wrap, writing
from duckdarray._array.direct import call_numpy
from duckdarray._array.dispatch import call
from duckdarray._array.masked import assignable
from duckdarray._base import Shape
from duckdarray._engine import assign, copy, elementwise, join, reshape
from duckdarray._layout import Layout, c_or_f, copy_order
from duckdarray._storage import View, is_streamable


def become(array: Core, view: Core) -> None:
    """Give `array` the layout of a view of it."""
    if is_streamable(array.dtype) and view._holder is array._holder:
        array._layout = view._view().layout
    else:
        array._holder, array._layout = view._holder, view._layout


def set_shape(array: Any, shape: Any) -> None:
    shape = np.empty(array.shape, "V0").reshape(shape).shape
    try:
        become(array, array.reshape(shape, copy=False))
    except ValueError:
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy "
            "with the desired shape."
        ) from None


def fill(array: Core, value: Any) -> None:
    value = substitute(assignable(value, array.dtype), lone, Core)
    if (values := array._ndarray()) is not None:
        values.fill(value)
        return
    with writing(array) as target:
        element = np.empty((), array.dtype)
        element.fill(value)
        assign(target, View.of(element))


def rearrange(array: Core, name: str, *args: Any, axis: Any, **keywords: Any) -> None:
    """Sort or partition."""
    axis = operator.index(axis)
    if array._ndarray() is not None:
        call_numpy(getattr(np.ndarray, name), name, (array, *args, axis), keywords)
        return
    with writing(array, f"{name} array") as target:
        assign(target, as_view(call(getattr(np, name), array, *args, axis, **keywords)))


def byteswap(array: Core, inplace: bool) -> Any:
    swap: Any = np.ndarray.byteswap
    if array._ndarray() is not None:
        return call_numpy(swap, "byteswap", (array, inplace), {})
    if not inplace:
        view = array._view()
        order = copy_order(view.layout, "A")
        return wrap(elementwise(swap, [view], view.dtype, order=order, eager=view.reads_file))
    with writing(array, "array to be byte-swapped") as target:
        elementwise(swap, [target], target.dtype, out=target)
    return array


def _resized(view: View, shape: Shape) -> View:
    """Return the buffer's elements in their own order, cut short or followed by zeros."""
    flat = reshape(view.transpose(copy_order(view.layout, "A")), (view.size,))
    size, zero = math.prod(shape), View.of(np.zeros((), view.dtype))
    pieces = [flat[: min(size, view.size)], zero.broadcast_to((max(0, size - view.size),))]
    result = join(pieces, 0, view.dtype, view, (0,))
    if result.storage != view.storage != "file":
        result = copy(result, None, view.storage)
    order = c_or_f(len(shape), not view.layout.is_packed())
    return View(result.buffer, Layout.packed(shape, view.dtype, order))


def resize(array: Any, new_shape: tuple[Any, ...], refcheck: bool) -> None:
    if not new_shape or (len(new_shape) == 1 and new_shape[0] is None):
        return
    shape = np.empty(new_shape[0] if len(new_shape) == 1 else new_shape, "V0").shape
    if not array.flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    if math.prod(shape) == array.size:
        become(array, array.reshape(shape, order="A"))
        return
    if array._base is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if refcheck and sys.getrefcount(array._holder) > 2:
        raise ValueError(
            "cannot resize an array that is referenced by another array; use numpy.resize, "
            "or refcheck=False"
        )
    check_stays(array, "resize")
    writeable = array._is_writeable()
    if (values := array._shown()) is not None:
        values = values.copy("A")
        values.resize(shape, refcheck=False)
        resized = from_ndarray(values)
    else:
        resized = wrap(_resized(array._view(), shape))
    resized._holder.attrs = array._holder.attrs
    array._holder, array._layout, array._writeable = resized._holder, None, True
    array.setflags(write=writeable)
