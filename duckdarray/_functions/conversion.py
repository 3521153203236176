"""Making a DuckArray of data that exists."""

import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, Unpack

import numpy as np

from duckdarray import _engine
from duckdarray._array import (
    CREATORS,
    DuckArray,
    add_up_to_stored,
    find,
    from_ndarray,
    is_scalar,
    own_storage,
    source_view,
    stacked_as,
    stand_ins,
    stored_among,
    unlabelled,
    unmasked,
    wrap,
    wrap_values,
)
from duckdarray._base import Array, get_options, scoped
from duckdarray._base.hints import (
    ArrayLike,
    CodecParameters,
    Device,
    DTypeLike,
    Order,
    Shaped,
    StorageChoice,
)
from duckdarray._engine import cast
from duckdarray._functions.casting import cast_dtype, with_subarray_axes
from duckdarray._functions.placing import ANYWHERE, DENSE, Place, place_for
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


def _place_for(
    obj: Any, like: Any, storage: str | None, codec: str | None, parameters: Mapping[str, Any]
) -> Place:
    """Like `place_for`, but one open file is like another as it is."""
    files = like is not None and all(
        isinstance(x, DuckArray) and x.storage == "file" for x in (obj, like)
    )
    return place_for(storage, codec, parameters, None if files else like)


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


def _stacked(obj: Any, dtype: Any) -> Any:
    """Join the compressed arrays in a sequence without decoding them all at once."""
    if not _holds_stored(obj):
        return obj
    items = [_stacked(item, dtype) for item in obj]
    return np.stack(items) if dtype is None or np.dtype(dtype).shape else stacked_as(items, dtype)


def _wraps_memory(obj: Any) -> bool:
    """Tell whether ``np.asarray(obj)`` may be the object's own memory, as it has no chunks."""
    return hasattr(obj, "__array__") and not (hasattr(obj, "chunks") or hasattr(obj, "chunking"))


def _must_copy(copy: bool | None) -> None:
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")


class _Request(NamedTuple):
    place: Place
    dtype: Any
    copy: bool | None
    order: Any

    def needs_references(self) -> bool:
        return self.dtype is not None and np.dtype(self.dtype).hasobject

    def settled(self, source: Array | View) -> "_Request":
        """Choose the storage. A dtype such as ``str`` has no size until the cast."""
        if self.place is DENSE:
            return self
        dtype = source.dtype if self.dtype is None else np.dtype(self.dtype)
        if not dtype.itemsize or source.dtype.hasobject:
            dtype = source.dtype
        return _Request(self.place.settled(source.size, dtype), self.dtype, self.copy, self.order)


def store(
    obj: Any,
    storage: Place | str | None,
    dtype: Any = None,
    copy: bool | None = None,
    order: Any = None,
    *,
    masked: Any = None,
) -> DuckArray:
    """Return `obj` as an array of `storage`. Without one, a DuckArray keeps its own."""
    obj = unlabelled(obj)
    place = storage if isinstance(storage, Place) else place_for(storage, None, {})
    may_share = not copy and (place.storage or get_options().storage) == "dense"
    is_wrapper = may_share and _wraps_memory(obj)
    shares = isinstance(obj, np.ndarray) or copy is False or is_wrapper
    source = None if shares else imported(obj, masked, dtype)
    if source is None:  # or else it deals with masked elements itself, as it reads them
        if masked is not None and is_masked(obj):
            _must_copy(copy)
        obj = unmasked(obj, masked, dtype)
    if _holds_stored(obj):
        _must_copy(copy)
        obj, copy = _stacked(obj, dtype), None
    if copy is False and place.storage in (None, "auto"):  # which outweighs a default
        place = ANYWHERE if isinstance(obj, DuckArray) else DENSE
    request = _Request(place, dtype, copy, order)
    if isinstance(obj, DuckArray):
        return _from_duckarray(obj, request)
    if isinstance(obj, np.ndarray):
        request = request.settled(obj)
    stays_dense = (request.place.storage or get_options().storage) == "dense"
    if source is None and not (stays_dense and isinstance(obj, np.ndarray)):
        source = sparse_view(obj) if is_wrapper else imported(obj)
    if source is None:
        return _from_values(obj, request, stays_dense)
    if fill_of(source) is not None and place in (ANYWHERE, Place("auto")):
        request = request._replace(place=Place("sparse"))
    with scoped(threads=1) if source.facts.one_thread else nullcontext():
        return _converted(source, request.settled(source))


def store_own(values: Array, place: Place) -> DuckArray:
    """Like `store`, for an ndarray that was just made and that nobody else holds."""
    place = place.settled(values.size, values.dtype)
    return wrap_values(values) if place == DENSE else store(values, place)


def _from_values(obj: Any, request: _Request, stays_dense: bool) -> DuckArray:
    """Convert what NumPy can make an ndarray of."""
    _, dtype, copy, order = request
    whole = stays_dense and allocator.on_heap()
    if isinstance(obj, np.ndarray) and not (whole or obj.dtype.hasobject):
        whole = request.needs_references()
    else:
        whole = True
    values = _to_ndarray(obj, dtype, copy, order) if whole else np.asarray(obj)
    request = request.settled(values)
    request.place.settings(values.dtype)
    storage = request.place.storage
    if storage == "dense" and (whole or _is_as_asked(View.of(values), request)):
        is_own = whole and (copy or isinstance(obj, _LITERALS))
        return wrap_values(values) if is_own else from_ndarray(values.view())
    view = View.of(values)
    if storage != "dense":
        view = View(Borrowed.around(values)[0], view.layout)
    return _converted(view, request)


def _is_as_asked(view: View, request: _Request) -> bool:
    same_dtype = request.dtype is None or np.dtype(request.dtype) == view.dtype
    in_order = named_order(request.order) in "KA" or view.layout.is_packed(
        copy_order(view.layout, request.order)
    )
    return same_dtype and in_order and not request.copy


def _from_duckarray(array: DuckArray, request: _Request) -> DuckArray:
    place, dtype, copy, order = request
    if not is_streamable(array.dtype) or request.needs_references():
        own = array._ndarray()
        values = np.asarray(array if own is None else own, dtype, order, copy=copy)
        place = place.settled(values.size, values.dtype) if place.storage else DENSE
        place.settings(values.dtype)
        if values is own and place == DENSE:
            return array
        return store(values if own is not None else values.copy(), place)
    view = array._view()
    if place == Place("auto") and array._shown() is None:  # only a small one moves
        is_small = fill_of(view) is None and request.settled(view).place == DENSE
        place = DENSE if is_small else ANYWHERE
    elif place.storage == "auto":
        place = request.settled(view).place
    if place in (ANYWHERE, Place(array.storage)) and _is_as_asked(view, request):
        if copy is False or not is_scalar(array):  # or else it would go on acting as a scalar
            return array
    place = place if place.storage else Place(own_storage(array))
    return _converted(view, request._replace(place=place))


def _converted(view: View, request: _Request) -> DuckArray:
    """Return a copy, made a block at a time."""
    _must_copy(request.copy)
    dtype = view.dtype if request.dtype is None else cast_dtype(view, request.dtype, "unsafe")
    view = with_subarray_axes(view, request.dtype)
    storage, settings = request.place.storage, request.place.settings(dtype, view.codec)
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
    obj: object,
    /,
    dtype: DTypeLike = None,
    order: Order = None,
    *,
    device: Device = None,
    copy: bool | None = None,
    like: ArrayLike | None = None,
    masked: object = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return `obj` as a DuckArray, with no copy where none is needed.

    Parameters
    ----------
    obj : array_like
        A DuckArray, an ndarray, another library's array, a buffer, a sequence or a scalar.
    dtype, order, device, copy, like : optional
        As for :func:`numpy.asarray`.
    masked : scalar, optional
        What to put in place of masked elements, such as a netCDF variable's.
    storage : {"dense", "compressed", "sparse", "auto"}, optional
        By default a DuckArray keeps its storage, and anything else gets the ``storage`` option.
    codec : str, optional
        As for :func:`zeros`.
    **parameters
        The codec's parameters.

    Returns
    -------
    DuckArray
        `obj` itself, an array over its memory, or a copy.

    Raises
    ------
    TypeError
        If elements are masked and `masked` is not given, or the storage cannot hold the dtype.
    ValueError
        If `copy` is False and a copy is needed.

    Examples
    --------
    >>> x = np.arange(3)
    >>> dk.asarray(x)[0] = 7
    >>> x
    array([7, 1, 2])
    >>> dk.asarray(x, codec="zstd").storage
    'compressed'
    """
    place = _place_for(obj, like, storage, codec, parameters)
    check_device(device)
    return store(obj, place, dtype, copy, order, masked=masked)


def array(
    object: object,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int | None = None,
    like: ArrayLike | None = None,
    masked: object = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`asarray`, but it copies by default, as :func:`numpy.array` does."""
    place = _place_for(object, like, storage, codec, parameters)
    if ndmax is not None:
        limit: dict[str, Any] = {"ndmin": ndmin, "ndmax": ndmax}
        if isinstance(object, DuckArray):
            np.array(stand_ins(object), copy=None, **limit)  # NumPy's errors
        else:
            object = unmasked(object, masked, dtype)
            return store(np.array(object, dtype, copy=copy, order=order, **limit), place)
    result = store(object, place, dtype, copy, order, masked=masked)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def compressed(
    x: ArrayLike | Shaped,
    /,
    codec: str | None = None,
    *,
    dtype: DTypeLike = None,
    order: Order = None,
    masked: object = None,
    **parameters: Unpack[CodecParameters],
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
        What to put in place of masked elements, such as a netCDF variable's.
    **parameters
        The codec's parameters.

    Returns
    -------
    DuckArray
        Later writes to `x` do not reach it.

    Raises
    ------
    TypeError
        If `x` is a path or a group, holds Python objects, or has masked elements and `masked` is
        not given; or if the codec does not take the dtype or a parameter.
    ValueError
        If there is no such codec.

    Examples
    --------
    >>> dk.compressed(np.arange(100_000) % 7).compression_ratio > 10
    True
    >>> dk.compressed([0.1, 2.0], "float16").tolist()
    [0.0999755859375, 2.0]
    """
    refuse_container(x, "compressed", (str,))
    return store(x, Place("compressed", codec, parameters), dtype, True, order, masked=masked)


def dense(
    x: ArrayLike | Shaped, /, *, dtype: DTypeLike = None, order: Order = None, masked: object = None
) -> DuckArray:
    """Return `x` with dense storage, with no copy where none is needed.

    Parameters
    ----------
    x : array_like
        Shared if it is dense already, and otherwise decoded.
    dtype, order, masked : optional
        As for :func:`compressed`.

    Returns
    -------
    DuckArray
        ``np.asarray`` of it is a view that can be written.

    Raises
    ------
    DensifyError
        If it would decode more than ``max_dense_bytes``.

    Examples
    --------
    >>> dk.dense(dk.compressed([1, 2, 3])).storage
    'dense'
    """
    return store(x, DENSE, dtype, None, order, masked=masked)


def sparse(
    x: ArrayLike | Shaped,
    /,
    fill_value: object = None,
    *,
    dtype: DTypeLike = None,
    order: Order = None,
    masked: object = None,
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
    dtype, order, masked : optional
        As for :func:`compressed`.

    Returns
    -------
    DuckArray
        Later writes to `x` do not reach it.

    Raises
    ------
    TypeError
        If `x` holds Python objects.

    Examples
    --------
    >>> dk.sparse([np.nan, 2.0, np.nan], fill_value=np.nan).nnz
    1
    """
    if (view := sparse_view(x)) is not None:
        x = wrap(view)
    if fill_value is None and not (isinstance(x, DuckArray) and hasattr(x, "fill_value")):
        fill_value = 0
    place = Place("sparse", None, {"fill_value": fill_value})
    return store(x, place, dtype, True, order, masked=masked)


def frombuffer(
    buffer: Any,
    dtype: DTypeLike = float,
    count: int = -1,
    offset: int = 0,
    *,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Any,
) -> DuckArray:
    """Return a 1-D array over a buffer's memory, or a copy of it in another `storage`."""
    place = place_for(storage, codec, parameters, like)
    return store(np.frombuffer(buffer, dtype, count, offset), place if place.storage else DENSE)


CREATORS.update({np.array: array, np.asarray: asarray, np.frombuffer: frombuffer})
