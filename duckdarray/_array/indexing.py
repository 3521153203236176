"""``a[index]`` and ``a[index] = value``. Masks and integer arrays go to the dispatch table."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from duckdarray._array.core import Core, as_view, from_ndarray, writing
from duckdarray._array.direct import find
from duckdarray._array.dispatch import call, dispatch
from duckdarray._array.masked import assignable
from duckdarray._engine.map import assign
from duckdarray._layout import Layout
from duckdarray._storage import Deferred, Unstreamable, View, is_streamable
from duckdarray._typing import Array, DType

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


def _point(layout: Layout, index: Any) -> Layout | None:
    """Return the element that a full set of integers, all in range, picks."""
    offset, shape, strides, dtype = layout
    if type(index) is not tuple:
        index = (index,)
    if len(index) != len(shape):
        return None
    for axis, item in enumerate(index):
        if type(item) is not int:
            if not isinstance(item, np.integer):
                return None
            item = int(item)
        if item < 0:
            item += shape[axis]
        if not 0 <= item < shape[axis]:
            return None
        offset += item * strides[axis]
    return tuple.__new__(Layout, (offset, (), (), dtype))


def _selected(view: View, index: Any) -> Layout | None:
    """Return the layout for a basic index or field names, and None for any other index."""
    dtype = view.dtype
    if _is_basic(index):
        return view.layout.sliced(index) or view[index].layout
    if not _names_fields(index):
        return None
    fields = np.empty(0, dtype)[index]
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
        value = value._stand_in() if value.size > 1 else np.asarray(value)
    values[()] = value
    return values


class Indexing(Core):
    def __getitem__(self, index: Any) -> Any:
        cell = self._cell
        if cell.root is None:
            if cell.scope is None:
                if (point := _point(self._layout or cell.layout, index)) is not None:
                    return View(cell.buffer, point).item()
        elif type(index) is int and self._layout is None and cell.root.ndim == 1:
            return cell.root[index]
        if cell.scope is None and (cell.root is None or is_streamable(cell.root.dtype)):
            if (layout := (self._layout or cell.layout).sliced(index)) is not None:
                return self._derive(layout) if layout.shape else View(cell.buffer, layout).item()
        values = self._ndarray()
        if values is not None:
            if not (_is_basic(index) or _names_fields(index)):
                return call(operator.getitem, self, index)
            result = values[index]
            if type(result) is not np.ndarray or (values.dtype.hasobject and result.base is None):
                return result
            view = self._adopt(result)
            return from_ndarray(result) if view is None else view
        whole = self._view()
        if (point := _point(whole.layout, index)) is not None:
            return whole.with_layout(point).item()
        layout = _selected(whole, index)
        if layout is None:
            return call(operator.getitem, self, index)
        return self._derive(layout)

    def __setitem__(self, index: Any, value: Any) -> None:
        cell = self._cell
        with cell.lock:
            if cell.root is None and cell.scope is None and self._writeable:
                buffer = cell.buffer
                if type(value) in _SCALARS or isinstance(value, np.number):
                    point = _point(self._layout or cell.layout, index)
                    if point is not None and type(buffer) is not Deferred:
                        if buffer.facts.writeable and not point.dtype.names:
                            buffer.write(point, _element(value, point.dtype))
                            return None
            if type(value) not in _SCALARS:
                value = assignable(value, self.dtype)
            if not (_is_basic(index) or _names_fields(index)):
                return call(operator.setitem, self, index, value)  # type: ignore[no-any-return]
            values = self._ndarray()
            if values is not None and not isinstance(value, Core) and not find((value,), []):
                values[index] = value
                return None
            try:
                self._assign(index, value)
            except Unstreamable:  # Python objects on one side or the other
                dispatch(None, operator.setitem, (self, index, value), {})
        return None

    def _assign(self, index: Any, value: Any) -> None:
        with writing(self) as whole:
            if (point := _point(whole.layout, index)) is not None:
                whole.with_layout(point).write(None, _element(value, whole.dtype))
                return
            layout = _selected(whole, index)
            assert layout is not None
            if isinstance(value, np.ndarray) and value.dtype.hasobject:
                value = value.astype(layout.dtype)
            source = _converted(value, layout.dtype)
            if isinstance(value, (list, tuple)) and source.ndim > len(layout.shape):
                raise ValueError("setting an array element with a sequence.")
            assign(whole.with_layout(layout), source)

    def __delitem__(self, index: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))
