"""Appending rows in place. Bytes keep their offsets, so views stay views."""

import sys
import weakref
from typing import Any

import numpy as np

from duckdarray._array.closing import durable
from duckdarray._array.core import Core, as_duck, as_view, from_ndarray, stacked_as, wrap, writing
from duckdarray._array.masked import unmasked
from duckdarray._base import BYTE, Shape
from duckdarray._engine import cast, copy, join, reshape
from duckdarray._layout import Layout
from duckdarray._storage import DenseStorage, Extensible, Storage, View, extensible, is_streamable
from duckdarray._storage.sparse import fill_of

#: For dense storage that has been appended to, all of the memory that it begins.
_rooms: "weakref.WeakKeyDictionary[Storage, Any]" = weakref.WeakKeyDictionary()


def _counted(rows: Any, array: Core) -> tuple[Any, int]:
    """Return what to assign, and how many rows it makes."""
    if not hasattr(rows, "shape"):
        if isinstance(rows, list | tuple) and any(isinstance(x, Core) for x in rows):
            rows = stacked_as(rows, array.dtype)
        else:
            rows = np.asarray(rows, array.dtype)
    shape, inner = tuple(rows.shape), array.shape[1:]
    if shape == inner:
        return rows, 1
    if shape == (0,) or (shape and shape[1:] == inner):
        return rows, shape[0]
    raise ValueError(
        f"an array of shape {array.shape} takes rows of shape {inner}, one or several, and "
        f"cannot append shape {shape}"
    )


def _is_straight(view: View) -> bool:
    """Tell whether more rows would lie just past the end of the storage."""
    buffer = view.buffer
    is_own = not isinstance(buffer, Extensible) or buffer.shape == view.shape
    return view.covers and is_own and (view.memory is not None or view.dtype == view.facts.dtype)


def _straighten(array: Core) -> None:
    if (in_file := array.storage == "file") and not durable(array):
        raise ValueError("appending needs the file to be open with mode='r+', 'w' or 'x'")
    with array._holder.lock:  # another thread may be half way through an append
        if _is_straight(view := array._view()):
            return
    if in_file:
        raise ValueError("only a file in C order, with its own shape and dtype, takes more rows")
    if sys.getrefcount(array._holder) > 2:
        raise ValueError("appending must put this array in C order, which its views cannot follow")
    settings = {"codec": view.codec.exact} if view.codec else {}
    _adopt(array, wrap(copy(view, None, array.storage, **settings)))


def _adopt(array: Core, other: Core) -> None:
    other._holder.attrs = array._holder.attrs
    array._holder, array._layout = other._holder, None


def _dense(view: View, nbytes: int) -> Storage:
    if (room := _rooms.get(view.buffer)) is None or room.size < nbytes:
        room = np.empty(nbytes + view.nbytes // 2, BYTE)
        room[: view.nbytes] = view.with_layout(Layout.of_bytes(0, view.nbytes)).read()
    _rooms[buffer := DenseStorage(room[:nbytes])] = room
    return buffer


def _sparse(array: Any, rows: Any, tail: Layout) -> Storage:
    fill, dtype, rows = array.fill_value, tail.dtype, unmasked(rows)
    piece = copy(cast(reshape(as_view(rows), tail.shape), dtype), None, "sparse", fill_value=fill)
    result = join([view := array._view(), piece], 0, dtype, view, tuple(range(view.ndim)))
    if fill_of(result) is None or not result.covers:
        result = copy(result, None, "sparse", fill_value=fill)
    return result.buffer


def _write(buffer: Storage, tail: Layout, rows: Any, head: int = 0) -> None:
    """Fill the new rows, the first `head` of which complete a tile."""
    target, count = as_duck(View(buffer, tail)), tail.shape[0]
    with writing(target):  # or a loop of appends would have tiles decoded for the fast path
        if 0 < head < count and isinstance(rows, np.ndarray | Core):
            cut: Any = rows
            target[:head] = cut[:head]  # the rest then replaces whole tiles
            target[head:] = cut[head:]
        else:
            target[...] = rows


def append(array: Core, rows: Any) -> None:
    if not array.shape:
        raise ValueError("a 0-d array has no rows to append to")
    if array._base is not None:
        raise ValueError("cannot append to a view: append to its base, or to a copy")
    if not array._is_writeable():
        raise ValueError("cannot append to a read-only array")
    rows, count = _counted(rows, array)
    if not is_streamable(array.dtype):
        values = np.empty((array.shape[0] + count, *array.shape[1:]), array.dtype)
        values[: array.shape[0]] = array._ndarray()
        values[array.shape[0] :] = np.asarray(unmasked(rows)).reshape(count, *array.shape[1:])
        return _adopt(array, from_ndarray(values))
    array._shown()
    _straighten(array)
    with writing(array):
        return _extend(array, rows, count) if count else None


def _extend(array: Core, rows: Any, count: int) -> None:
    holder, view = array._holder, array._view()
    first, buffer = view.shape[0], view.buffer
    shape: Shape = (first + count, *view.shape[1:])
    layout = Layout.packed(shape, view.dtype)
    tail = layout.along(0, first, count)
    if fill_of(view) is not None:
        buffer = _sparse(array, rows, tail)
    elif view.memory is not None:
        _write(buffer := _dense(view, layout.nbytes), tail, rows)
    else:
        holder.buffer = buffer = extensible(buffer, view.shape).with_room(shape)
        _write(buffer, tail, rows, -first % buffer.chunk[0])
        buffer.extend(shape)
    holder.buffer = buffer  # first, since readers take no lock
    holder.layout, array._layout = layout, None
    holder.place(buffer, holder.scope)
