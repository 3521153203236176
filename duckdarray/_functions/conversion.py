"""Making a DuckArray of data that exists."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from duckdarray import _engine
from duckdarray._array import (
    CREATORS,
    DuckArray,
    add_up_to_stored,
    find,
    from_ndarray,
    own_storage,
    source_view,
    stand_ins,
    storage_settings,
    stored_among,
    unlabelled,
    unmasked,
    wrap,
    wrap_values,
)
from duckdarray._base import Array, DType, get_options, scoped
from duckdarray._codecs import Codec
from duckdarray._engine import cast
from duckdarray._functions.casting import cast_dtype, with_subarray_axes
from duckdarray._functions.sparse import sparse_view
from duckdarray._layout import copy_order, named_order
from duckdarray._memory import allocator
from duckdarray._storage import Borrowed, TileTable, View, is_streamable, mapped_view
from duckdarray._storage.masks import is_masked
from duckdarray._storage.sparse import fill_of

_LITERALS = list, tuple, range, int, float, complex, str, np.generic


def check_device(device: Any) -> None:
    if device is not None and device != "cpu":
        raise ValueError(f"the only device is 'cpu', not {device!r}")


def default_storage(storage: str | None, dtype: DType) -> str:
    """Return `storage`, or else the option, which gives way for dtypes that must be dense."""
    if storage is not None:
        return storage
    return get_options().storage if is_streamable(dtype) else "dense"


def storage_like(like: Any, storage: str | None = None) -> str | None:
    """Return `storage`, or else the storage for a new array that is to be like `like`."""
    if storage is not None or like is None:
        return storage
    if not isinstance(like, (DuckArray, np.ndarray)):
        raise TypeError(f"like must be a DuckArray or an ndarray, not {type(like).__name__}")
    return own_storage(like) if isinstance(like, DuckArray) else "dense"


def _storage_for(obj: Any, like: Any, storage: str | None) -> str | None:
    """Like `storage_like`, but one open file is like another as it is."""
    files = all(isinstance(x, DuckArray) and x.storage == "file" for x in (obj, like))
    return storage if files else storage_like(like, storage)


def _to_ndarray(obj: Any, dtype: Any, copy: bool | None, order: Any) -> Array:
    if not isinstance(obj, (np.ndarray, *_LITERALS)):
        import array_api_compat

        # Such an array may refuse __array__, but it must offer DLPack.
        if array_api_compat.is_array_api_obj(obj) and hasattr(obj, "__dlpack__"):
            obj = np.from_dlpack(obj)
        elif isinstance(own := getattr(obj, "dtype", None), np.dtype) and own.shape:
            obj = obj[...]  # h5py cannot fill an ndarray of a dtype that has axes
    return np.asarray(obj, dtype, order, copy=copy)


def imported(obj: Any, masked: Any = None, dtype: Any = None) -> View | None:
    """Return a View that reads another library's array piecemeal, and is copied from at once."""
    if type(obj) in (np.ndarray, DuckArray) or isinstance(obj, _LITERALS):
        return None
    return mapped_view(obj) or sparse_view(obj) or source_view(obj, masked, dtype)


def refuse_container(obj: Any, function: str, kinds: tuple[type, ...] = ()) -> None:
    """Refuse a group, a path or a generator, of which NumPy would keep the keys or the object."""
    is_container = isinstance(obj, (os.PathLike, Iterator, *kinds)) or hasattr(obj, "keys")
    if is_container and not hasattr(obj, "shape"):
        raise TypeError(
            f"{function} takes an array, not a {type(obj).__name__}; read a file with load, pick a "
            "dataset from a group, or assign frames into empty(shape, storage='compressed')"
        )


def _holds_stored(obj: Any) -> bool:
    arrays = find(obj, []) if isinstance(obj, (list, tuple)) else []
    return any(array.ndim for array in stored_among(arrays)) or add_up_to_stored(arrays)


def _stacked(obj: Any) -> Any:
    """Join the compressed arrays in a sequence without decoding them all at once."""
    return np.stack([_stacked(item) for item in obj]) if _holds_stored(obj) else obj


def _must_copy(copy: bool | None) -> None:
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")


class _Request(NamedTuple):
    storage: str | None
    dtype: Any
    copy: bool | None
    order: Any
    codec: str | None
    parameters: dict[str, Any]

    def settings(self, storage: str, dtype: DType, own: Codec | None = None) -> dict[str, Any]:
        return storage_settings(storage, dtype, self.codec, self.parameters, own)

    def needs_references(self) -> bool:
        return self.dtype is not None and np.dtype(self.dtype).hasobject


def store(
    obj: Any,
    storage: str | None,
    dtype: Any = None,
    copy: bool | None = None,
    order: Any = None,
    codec: str | None = None,
    parameters: dict[str, Any] | None = None,
    *,
    masked: Any = None,
) -> DuckArray:
    """Return `obj` as an array of `storage`. Without one, a DuckArray keeps its own."""
    obj = unlabelled(obj)
    shares = isinstance(obj, np.ndarray) or copy is False
    if (storage or get_options().storage) == "dense" and hasattr(obj, "__array__") and not copy:
        shares = shares or not (hasattr(obj, "chunks") or hasattr(obj, "chunking"))
    source = None if shares else imported(obj, masked, dtype)
    if source is None:  # or else it deals with masked elements itself, as it reads them
        if masked is not None and is_masked(obj):
            _must_copy(copy)
        obj = unmasked(obj, masked, dtype)
    if _holds_stored(obj):
        _must_copy(copy)
        obj, copy = _stacked(obj), None
    request = _Request(storage, dtype, copy, order, codec, parameters or {})
    if isinstance(obj, DuckArray):
        return _from_duckarray(obj, request)
    if storage is None and copy is False:  # which outweighs the storage option
        request = request._replace(storage="dense")
    stays_dense = (request.storage or get_options().storage) == "dense"
    if source is None and not (stays_dense and isinstance(obj, np.ndarray)):
        source = imported(obj)
    if source is None:
        return _from_values(obj, request, stays_dense)
    own = None if fill_of(source) is None else "sparse"
    with scoped(threads=1) if source.facts.one_thread else nullcontext():
        return _converted(source, default_storage(request.storage or own, source.dtype), request)


def store_own(values: Array, storage: str | None) -> DuckArray:
    """Like `store`, for an ndarray that was just made and that nobody else holds."""
    storage = default_storage(storage, values.dtype)
    return wrap_values(values) if storage == "dense" else store(values, storage)


def _from_values(obj: Any, request: _Request, stays_dense: bool) -> DuckArray:
    """Convert what NumPy can make an ndarray of."""
    _, dtype, copy, order, _, _ = request
    whole = stays_dense and allocator.on_heap()
    if isinstance(obj, np.ndarray) and not (whole or obj.dtype.hasobject):
        whole = request.needs_references()
    else:
        whole = True
    values = _to_ndarray(obj, dtype, copy, order) if whole else np.asarray(obj)
    storage = default_storage(request.storage, values.dtype)
    request.settings(storage, values.dtype)
    if storage == "dense" and (whole or _is_as_asked(View.of(values), request)):
        is_own = whole and (copy or isinstance(obj, _LITERALS))
        return wrap_values(values) if is_own else from_ndarray(values.view())
    view = View.of(values)
    if storage != "dense":
        view = View(Borrowed.around(values)[0], view.layout)
    return _converted(view, storage, request)


def _is_as_asked(view: View, request: _Request) -> bool:
    same_dtype = request.dtype is None or np.dtype(request.dtype) == view.dtype
    in_order = named_order(request.order) in "KA" or view.layout.is_packed(
        copy_order(view.layout, request.order)
    )
    return same_dtype and in_order and not request.copy


def _from_duckarray(array: DuckArray, request: _Request) -> DuckArray:
    storage, dtype, copy, order, _, _ = request
    if not is_streamable(array.dtype) or request.needs_references():
        own = array._ndarray()
        values = np.asarray(array if own is None else own, dtype, order, copy=copy)
        request.settings(storage or "dense", values.dtype)
        if values is own and storage in (None, "dense"):
            return array
        return store(values if own is not None else values.copy(), storage or "dense")
    view = array._view()
    plain = request.codec is None and not request.parameters
    if storage in (None, array.storage) and plain and _is_as_asked(view, request):
        return array
    return _converted(view, default_storage(storage_like(array, storage), view.dtype), request)


def _converted(view: View, storage: str, request: _Request) -> DuckArray:
    """Return a copy, made a block at a time."""
    _must_copy(request.copy)
    dtype = view.dtype if request.dtype is None else cast_dtype(view, request.dtype, "unsafe")
    view = with_subarray_axes(view, request.dtype)
    settings = request.settings(storage, dtype, view.codec)
    axes = copy_order(view.layout, request.order)
    if storage == "dense" and view.memory is not None:  # the workspace places such a result
        return wrap(_engine.copy(view, axes) if dtype == view.dtype else cast(view, dtype, axes))
    if dtype != view.dtype:
        with allocator.intermediate():
            view = cast(view, dtype, axes)
        if storage == "compressed" and not settings and (table := view.form(TileTable)):
            return wrap(View(table.rehoused(), view.layout))
    return wrap(_engine.copy(view, axes, storage, **settings))


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
    storage: str | None = None,
    masked: Any = None,
) -> DuckArray:
    """Return `obj` as a DuckArray, with no copy where none is needed.

    Parameters
    ----------
    obj : array_like
        A DuckArray, an ndarray, another library's array, a buffer, a sequence or a scalar.
    dtype, order, device, copy, like
        As for :func:`numpy.asarray`.
    storage : {"dense", "compressed", "sparse"}, optional
        By default a DuckArray keeps its storage, and anything else gets the ``storage`` option.
    masked : scalar, optional
        What to put in place of masked elements, such as a netCDF variable's. Without it they
        raise TypeError.
    """
    storage = _storage_for(obj, like, storage)
    check_device(device)
    return store(obj, storage, dtype, copy, order, masked=masked)


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int | None = None,
    like: Any = None,
    storage: str | None = None,
    masked: Any = None,
) -> DuckArray:
    """Like :func:`asarray`, but it copies by default, as :func:`numpy.array` does."""
    storage = _storage_for(object, like, storage)
    if ndmax is not None:
        limit: dict[str, Any] = {"ndmin": ndmin, "ndmax": ndmax}
        if isinstance(object, DuckArray):
            np.array(stand_ins(object), copy=None, **limit)  # NumPy's errors
        else:
            object = unmasked(object, masked, dtype)
            return store(np.array(object, dtype, copy=copy, order=order, **limit), storage)
    result = store(object, storage, dtype, copy, order, masked=masked)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def compressed(
    x: Any,
    /,
    codec: str | None = None,
    *,
    dtype: Any = None,
    order: Any = None,
    masked: Any = None,
    **parameters: Any,
) -> DuckArray:
    """Return a compressed copy of `x`, made tile by tile.

    Parameters
    ----------
    x : array_like
        A memory map, or any other array that can be sliced, is read a block at a time.
    codec : str, optional
        By default a compressed `x` keeps its codec and shares its tiles with the copy, and
        anything else gets the ``codec`` option.
    dtype : dtype, optional
        The elements are cast to it on the way.
    order : {"K", "A", "C", "F"}, optional
        The order of the elements in memory. By default it is as close to that of `x` as can be.
    masked : scalar, optional
        What to put in place of masked elements, such as a netCDF variable's. Without it they
        raise TypeError.
    **parameters
        The codec's parameters.
    """
    refuse_container(x, "compressed", (str,))
    return store(x, "compressed", dtype, True, order, codec, parameters, masked=masked)


def dense(x: Any, /, *, dtype: Any = None, order: Any = None, masked: Any = None) -> DuckArray:
    """Return `x` with dense storage, with no copy where none is needed.

    `dtype`, `order` and `masked` are as for :func:`compressed`.
    """
    return store(x, "dense", dtype, None, order, masked=masked)


def sparse(
    x: Any, /, fill_value: Any = None, *, dtype: Any = None, order: Any = None, masked: Any = None
) -> DuckArray:
    """Return a sparse copy of `x`, which stores only the elements that are not `fill_value`.

    Parameters
    ----------
    x : array_like
        A scipy.sparse or pydata/sparse array is converted entry by entry. A compressed array, a
        file or a memory map is read a block at a time.
    fill_value : scalar, optional
        By default that of a sparse `x`, and otherwise 0. Elements are compared with it by their
        bits, so it can be NaN, and ``-0.0`` is not ``0.0``.
    dtype, order, masked
        As for :func:`compressed`.
    """
    if (view := sparse_view(x)) is not None:
        x = wrap(view)
    if fill_value is None and not (isinstance(x, DuckArray) and x.storage == "sparse"):
        fill_value = 0
    return store(x, "sparse", dtype, True, order, None, {"fill_value": fill_value}, masked=masked)


def frombuffer(
    buffer: Any,
    dtype: Any = float,
    count: int = -1,
    offset: int = 0,
    *,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return a 1-D array over a buffer's memory, or a copy of it in another `storage`."""
    storage = storage_like(like, storage)
    return store(np.frombuffer(buffer, dtype, count, offset), storage or "dense")


CREATORS.update({np.array: array, np.asarray: asarray, np.frombuffer: frombuffer})
