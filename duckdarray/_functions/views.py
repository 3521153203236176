"""Functions that return views, or facts about shapes and dtypes. They read no element."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from duckdarray import _engine
from duckdarray._array import (
    Core,
    DuckArray,
    as_duck,
    as_view,
    from_ndarray,
    implements,
    stand_ins,
    substitute,
    wrap,
)
from duckdarray._base import Array
from duckdarray._engine import build
from duckdarray._layout import Layout, c_or_f, copy_order, named_order
from duckdarray._storage import Unstreamable, View
from duckdarray._storage.sparse import Entries, fill_of


def _from_phantom(array: DuckArray, phantom: Array) -> DuckArray:
    return array._derive(array._view().layout.from_phantom(phantom), phantom.flags.writeable)


def _register_view(function: Callable[..., Any], parameter: str) -> None:
    """Let NumPy's own `function` work out the new layout, on an array that has no memory."""

    def view(*args: Any, **kwargs: Any) -> Any:
        array, *rest = args or (kwargs.pop(parameter),)
        rest = substitute(rest, np.asarray, Core)
        kwargs = {key: substitute(value, np.asarray, Core) for key, value in kwargs.items()}
        if not isinstance(array, DuckArray):
            return function(array, *rest, **kwargs)
        phantom = array._view().layout.phantom()
        result = function(phantom, *rest, **kwargs)
        if isinstance(result, np.generic):  # flipping no axes picks the element
            return array[()]
        return substitute(result, lambda part: _from_phantom(array, part), np.ndarray)

    implements(function, kind="view")(view)


#: Each function, with the name of its first parameter.
_VIEWS: dict[Callable[..., Any], str] = {
    np.array_split: "ary",
    np.broadcast_to: "array",
    np.diagonal: "a",
    np.dsplit: "ary",
    np.expand_dims: "a",
    np.flip: "m",
    np.fliplr: "m",
    np.flipud: "m",
    np.hsplit: "ary",
    np.lib.stride_tricks.sliding_window_view: "x",
    np.linalg.diagonal: "x",
    np.linalg.matrix_transpose: "x",
    np.matrix_transpose: "x",
    np.moveaxis: "a",
    np.rollaxis: "a",
    np.rot90: "m",
    np.split: "ary",
    np.squeeze: "a",
    np.swapaxes: "a",
    np.transpose: "a",
    np.vsplit: "ary",
}
for _function, _parameter in _VIEWS.items():
    _register_view(_function, _parameter)


@implements(np.unstack, kind="view")
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    if x.ndim == 0:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(np.moveaxis(x, axis, 0))


def _register_at_least(function: Callable[..., Any]) -> None:
    def one(array: Any) -> Any:
        if not isinstance(array, DuckArray):
            return from_ndarray(function(array).view())
        phantom = array._view().layout.phantom()
        result = function(phantom)
        return array if result is phantom else _from_phantom(array, result)

    @implements(function, kind="view")
    def at_least(*arys: Any) -> Any:
        return one(arys[0]) if len(arys) == 1 else tuple(map(one, arys))


for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    _register_at_least(_function)


@implements(np.broadcast_arrays, kind="view", dense="always")
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = list(map(as_duck, args))
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple([x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays])


def _register_fact(function: Callable[..., Any]) -> None:
    @implements(function, kind="view")
    def fact(*args: Any, **kwargs: Any) -> Any:
        return function(*stand_ins(args), **{key: stand_ins(x) for key, x in kwargs.items()})


for _function in (
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isrealobj,
    np.ndim,
    np.result_type,
    np.shape,
    np.size,
):
    _register_fact(_function)


def _reading_order(layout: Layout, order: str | None) -> str:
    """Return "C" or "F" for a reshape's `order`."""
    order = named_order(order, "C")
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if order == "A":
        return "F" if layout.is_fortran() and not layout.is_packed() else "C"
    return order


@implements(np.reshape, kind="view")
def reshape(
    a: DuckArray,
    /,
    shape: Any = None,
    order: str | None = "C",
    *,
    newshape: Any = None,
    copy: bool | None = None,
) -> DuckArray:
    view = a._view()
    if newshape is not None:  # the old name, of which NumPy warns until it refuses it
        names: dict[str, Any] = {"shape": shape, "newshape": substitute(newshape, np.asarray, Core)}
        shape = np.reshape(np.empty(view.shape, "V0"), **names).shape
    order = _reading_order(view.layout, order)
    shape = np.empty(view.shape, "V0").reshape(substitute(shape, np.asarray, Core)).shape
    if not copy:
        if (layout := view.layout.reshaped(shape, order)) is not None:
            return a._derive(layout)
        if copy is not None:
            raise ValueError("Unable to avoid creating a copy while reshaping.")
    packed = _engine.copy(view, c_or_f(view.ndim, order == "F"))
    return wrap(
        View(packed.buffer, Layout.packed(shape, view.dtype, c_or_f(len(shape), order == "F")))
    )


@implements(np.ndarray.flatten)
def flatten(a: DuckArray, order: str | None = "C") -> DuckArray:
    view = a._view()
    packed = _engine.copy(view, copy_order(view.layout, named_order(order, "C")))
    return wrap(View(packed.buffer, Layout.packed((view.size,), view.dtype)))


@implements(np.ravel, kind="view")
def ravel(a: DuckArray, order: str | None = "C") -> DuckArray:
    layout = a._view().layout
    if layout.is_packed(copy_order(layout, named_order(order, "C"))):
        return a._derive(
            Layout(layout.offset, (layout.size,), (layout.dtype.itemsize,), layout.dtype)
        )
    return flatten(a, order)


def _part(array: DuckArray, place: int) -> DuckArray:
    dtype = np.empty(0, array.dtype).real.dtype
    return array._derive(array._view().layout.field(dtype, place * dtype.itemsize))


@implements(np.real, kind="view")
def real(val: DuckArray) -> DuckArray:
    return _part(val, 0) if val.dtype.kind == "c" else val


@implements(np.imag, kind="view")
def imag(val: DuckArray) -> DuckArray:
    if val.dtype.kind == "c":
        return _part(val, 1)
    view = as_view(val)
    zero = np.zeros((), view.dtype)
    if fill_of(view) is None:
        zeros = wrap(build(view.shape, view.dtype, view, lambda box: zero))
    else:
        zeros = wrap(Entries.none(view.shape, zero).view())
    return zeros._derive(zeros._view().layout, writeable=False)


@implements(np.ndarray.view, kind="view")
def view(a: DuckArray, dtype: Any = None, type: Any = None) -> DuckArray:
    layout = a._view().layout
    if dtype is np.ndarray or dtype is DuckArray:
        dtype, type = None, dtype
    if type not in (None, DuckArray) or (hasattr(dtype, "__mro__") and np.ndarray in dtype.__mro__):
        raise Unstreamable
    if dtype is None:
        return a._derive(layout)
    # NumPy checks the last axis, and says what becomes of it, on a model of one row.
    last = layout.shape[-1:]
    gapped = last > (1,) and layout.size and layout.strides[-1] != layout.dtype.itemsize
    target = (
        np.empty(0, layout.dtype).view(dtype).dtype
        if np.dtype(dtype).itemsize == 0
        else np.dtype(dtype)
    )
    if target.itemsize == layout.dtype.itemsize:
        np.empty(0, layout.dtype).view(target)
        return a._derive(layout.field(target, 0))
    if gapped or not last:
        np.empty(4, layout.dtype)[slice(None, None, 2) if gapped else (0, ...)].view(target)
    length = np.empty((0, *last), layout.dtype).view(target).shape[1]
    resized = Layout(
        layout.offset, (*layout.shape[:-1], length), (*layout.strides[:-1], target.itemsize), target
    )
    return a._derive(resized.field(target, 0))


@implements(np.ndarray.getfield, kind="view")
def getfield(a: DuckArray, dtype: Any, offset: int = 0) -> DuckArray:
    field = np.empty((), a.dtype).getfield(dtype, offset)
    part = np.dtype((field.dtype, field.shape)) if field.shape else field.dtype
    return a._derive(a._view().layout.field(part, int(offset)))


def _addresses(layout: Layout) -> Array:
    """Return an ndarray with this layout and no memory, of which NumPy reads only the extent."""
    interface = layout.phantom().__array_interface__ | {"typestr": f"|V{layout.dtype.itemsize}"}
    interface |= {"strides": layout.strides, "descr": [("", interface["typestr"])]}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _may_be_copy(values: Any, array: Any) -> bool:
    """Tell whether `values` could be ``np.asarray(array)``, which a library must copy to write."""
    if not isinstance(values, np.ndarray) or values.flags.writeable or not values.size:
        return False
    owner = values if values.base is None else values.base
    return isinstance(owner, np.ndarray) and bool(owner.size == array.size)


def _register_sharing(function: Callable[..., bool]) -> None:
    @implements(function, kind="view")
    def sharing(a: Any, b: Any, /, *args: Any, **kwargs: Any) -> bool:
        # Dense operands go to NumPy. Copies may share tiles, but a write to one replaces them.
        if isinstance(a, Core) and isinstance(b, Core) and a._holder is b._holder:
            a, b = _addresses(a._view().layout), _addresses(b._view().layout)
        elif function is np.may_share_memory and (_may_be_copy(a, b) or _may_be_copy(b, a)):
            return True
        else:
            a, b = np.empty(0), np.empty(0)
        return function(a, b, *args, **kwargs)


_register_sharing(np.shares_memory)
_register_sharing(np.may_share_memory)
