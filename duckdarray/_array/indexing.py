"""``a[index]`` and ``a[index] = value``. Masks and integer arrays go to the dispatch table."""

import operator
from typing import Any

import numpy as np

from duckdarray._array.core import Core, as_view, from_ndarray, is_scalar, stand_ins, writing
from duckdarray._array.direct import find
from duckdarray._array.dispatch import call, dispatch
from duckdarray._array.masked import assignable
from duckdarray._base import Array, DType
from duckdarray._engine import assign
from duckdarray._layout import Layout
from duckdarray._storage import Unstreamable, View, is_streamable
from duckdarray._storage.sparse import SparseStorage

_BASIC = frozenset({int, slice, type(None), type(...)})
_SCALARS = frozenset({int, float, bool, complex})


def _is_basic(index: Any) -> bool:
    for item in index if type(index) is tuple else (index,):
        if type(item) not in _BASIC and not isinstance(item, np.integer):
            return False
    return True


def _names_fields(index: Any) -> bool:
    if type(index) is list:
        return bool(index) and all(isinstance(name, str) for name in index)
    return isinstance(index, str)


def _selected(view: View, index: Any) -> Layout:
    """Return the layout for a basic index or field names."""
    if _is_basic(index):
        return view.layout.sliced(index) or view[index].layout
    fields = np.empty(0, view.dtype)[index]
    if type(index) is list:
        return view.layout._replace(dtype=fields.dtype)
    return view.field(index).layout


def _converted(value: Any, dtype: DType) -> View:
    """Return the right side of an assignment, converted as NumPy converts it."""
    if isinstance(value, np.generic):
        values = np.empty((), dtype)
        values[...] = value
        return View.of(values)
    return as_view(value, dtype)


def _element(value: Any, dtype: DType) -> Array:
    values = np.empty((), dtype)
    if isinstance(value, Core):
        value = stand_ins(value) if value.size > 1 else np.asarray(value)
    values[()] = value
    return values


def get_item(array: Core, index: Any) -> Any:
    holder = array._holder
    if holder.folded and (own := array._layout or holder.layout).dtype.names and own.point(index):
        holder.unfold()  # a record is a view, which may be written
    if holder.root is None:
        if holder.scope is None:
            if (point := (array._layout or holder.layout).point(index)) is not None:
                return View(holder.buffer, point).item()
    elif type(index) is int and array._layout is None and holder.root.ndim == 1:
        return holder.root[index]
    if holder.scope is None and (holder.root is None or is_streamable(holder.root.dtype)):
        if (layout := (array._layout or holder.layout).sliced(index)) is not None:
            return array._derive(layout) if layout.shape else View(holder.buffer, layout).item()
    if not (_is_basic(index) or _names_fields(index)):
        items = index if type(index) is tuple else (index,)
        if any(map(is_scalar, items)):  # with NumPy's scalar, the result may be a view
            return get_item(array, tuple([get_item(x, ()) if is_scalar(x) else x for x in items]))
        return call(operator.getitem, array, index)
    if (values := array._ndarray()) is not None:
        result = values[index]
        if type(result) is not np.ndarray or (values.dtype.hasobject and result.base is None):
            return result
        view = array._adopt(result)
        return from_ndarray(result) if view is None else view
    whole = array._view()
    if (point := whole.layout.point(index)) is not None:
        return whole.with_layout(point).item()
    return array._derive(_selected(whole, index))


def _put_entry(array: Core, index: Any, number: Any) -> bool:
    """Write one number to a sparse array, which loops do, and which needs nothing settled."""
    holder = array._holder
    if holder.root is not None or holder.scope is not None or not array._writeable:
        return False
    layout, storage = array._layout or holder.layout, holder.buffer
    if type(storage) is not SparseStorage or (dtype := layout.dtype).names:
        return False
    if (offset := layout.offset_of(index)) is None:
        return False
    element = np.empty((), dtype)
    element[()] = number
    return storage.write_one(offset, element)


def set_item(array: Core, index: Any, value: Any) -> None:
    with array._holder.lock:
        if type(value) not in _SCALARS and not isinstance(value, np.number):
            value = assignable(value, array.dtype)
        elif _put_entry(array, index, value):
            return
        if not (_is_basic(index) or _names_fields(index)):
            call(operator.setitem, array, index, value)
        elif (values := array._ndarray()) is not None and not find((value,), []):
            values[index] = value
        else:
            try:
                _assign(array, index, value)
            except Unstreamable:  # Python objects on one side or the other
                dispatch(None, operator.setitem, (array, index, value), {})


def _assign(array: Core, index: Any, value: Any) -> None:
    with writing(array) as whole:
        if (point := whole.layout.point(index)) is not None:
            whole.with_layout(point).write(None, _element(value, whole.dtype))
            return
        layout = _selected(whole, index)
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            value = value.astype(layout.dtype)
        source = _converted(value, layout.dtype)
        if isinstance(value, (list, tuple)) and source.ndim > len(layout.shape):
            raise ValueError("setting an array element with a sequence.")
        assign(whole.with_layout(layout), source)
