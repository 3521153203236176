"""Making a DuckArray of data that exists."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, wrap
from duckdarray._array.core import from_ndarray, wrap_values
from duckdarray._array.direct import find
from duckdarray._array.residence import storage_settings
from duckdarray._array.table import CREATORS
from duckdarray._buffers import View, is_streamable
from duckdarray._buffers.mapped import mapped_view
from duckdarray._engine import convert
from duckdarray._layout import copy_order, named_order
from duckdarray._options import get_options
from duckdarray._typing import DType

#: Each gives a View that reads another library's array piecemeal, or None if it is not theirs.
#: The View is only copied from, at once, and may have any order.
IMPORTERS: list[Callable[[Any], View | None]] = [mapped_view]


def check_device(device: Any) -> None:
    if device is not None and device != "cpu":
        raise ValueError(f"the only device is 'cpu', not {device!r}")


def default_storage(storage: str | None, dtype: DType) -> str:
    """Return `storage`, or else the option, which gives way for dtypes that must be dense."""
    if storage is not None:
        return storage
    return get_options().storage if is_streamable(dtype) else "dense"


def _refuse_masked(obj: Any) -> None:
    if hasattr(obj, "_mask") and isinstance(obj, np.ma.MaskedArray) and np.ma.is_masked(obj):
        raise TypeError(
            "a DuckArray has no mask, so this masked array would lose its own; "
            "pass x.filled(value), or x.data to ignore the mask"
        )


def _to_ndarray(obj: Any, dtype: Any, copy: bool | None, order: Any) -> Any:
    if not isinstance(obj, (np.ndarray, np.generic, list, tuple, int, float, complex, str)):
        import array_api_compat

        # Such an array may refuse __array__, but it must offer DLPack.
        if array_api_compat.is_array_api_obj(obj) and hasattr(obj, "__dlpack__"):
            obj = np.from_dlpack(obj)
    return np.asarray(obj, dtype, order, copy=copy)


def _imported(obj: Any) -> View | None:
    if type(obj) is np.ndarray or isinstance(obj, (list, tuple, int, float)):
        return None
    return next(filter(None, (importer(obj) for importer in IMPORTERS)), None)


def _stacked(obj: Any) -> Any:
    """Join the compressed arrays in a sequence without decoding them all at once."""
    if isinstance(obj, (list, tuple)) and any(
        x.storage != "dense" and x.ndim for x in find(obj, [])
    ):
        return np.stack([_stacked(item) for item in obj])
    return obj


def store(
    obj: Any,
    storage: str | None,
    dtype: Any = None,
    copy: bool | None = None,
    order: Any = None,
    codec: str | None = None,
    **parameters: Any,
) -> DuckArray:
    """Return `obj` as an array of `storage`. Without one, a DuckArray keeps its own."""
    _refuse_masked(obj)
    original, obj = obj, _stacked(obj)
    if obj is not original and copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    if not isinstance(obj, DuckArray):
        dense_target = (storage or get_options().storage) == "dense"
        source = None if dense_target and isinstance(obj, np.ndarray) else _imported(obj)
        if source is not None:
            array, copy = wrap(source), _copy_needed(copy)
            storage = default_storage(storage, array.dtype)
        else:
            late = not dense_target and isinstance(obj, np.ndarray)  # cast tile by tile
            values = np.asarray(obj) if late else _to_ndarray(obj, dtype, copy, order)
            # An explicit copy=False outweighs the default storage.
            storage = default_storage(
                "dense" if storage is None and copy is False else storage, values.dtype
            )
            if storage == "dense" and not late and values.flags.owndata and values is not obj:
                storage_settings(storage, values.dtype, codec, parameters)
                return (
                    wrap_values(values)
                    if isinstance(obj, (list, tuple)) or copy
                    else from_ndarray(values.view())
                )
            array = from_ndarray(values.view())
            if storage != "dense" and is_streamable(values.dtype):
                array = wrap(View(array._view().buffer.as_source(), array._view().layout))
                copy = _copy_needed(copy)
        obj = array
    return _restored(obj, storage, dtype, copy, order, codec, parameters)


def _copy_needed(copy: bool | None) -> bool:
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return True


def _restored(
    array: DuckArray,
    storage: str | None,
    dtype: Any,
    copy: bool | None,
    order: Any,
    codec: str | None,
    parameters: dict[str, Any],
) -> DuckArray:
    before = array.storage
    if dtype is not None and np.dtype(dtype) != array.dtype:
        cast = array.astype(dtype, order=named_order(order), copy=False)
        if cast is not array:
            _copy_needed(copy)
            array, copy = cast, None if cast.storage == "dense" else copy
            if storage is None and before in ("dense", "compressed") and is_streamable(cast.dtype):
                storage = before if cast.storage == "dense" else None
    settings = storage_settings(storage or "dense", array.dtype, codec, parameters)
    if not is_streamable(array.dtype):
        values = np.asarray(array._ndarray(), order=order, copy=copy)
        return array if values is array._ndarray() else from_ndarray(values)
    view = array._view()
    axes = copy_order(view.layout, order)
    in_order = named_order(order) in "KA" or view.layout.is_packed(axes)
    if storage in (None, array.storage) and not settings and in_order and not copy:
        return array
    _copy_needed(copy)
    if storage is None:
        storage = "compressed" if array.storage == "file" else array.storage
    if storage == "dense" and view.is_dense:  # a workspace may want it compressed
        return wrap(convert.copy(view, axes))
    return wrap(convert.convert(view, storage, axes, **settings))


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    storage: str | None = None,
) -> DuckArray:
    """Return `obj` as a DuckArray, with no copy where none is needed.

    Parameters
    ----------
    obj : array_like
        A DuckArray, an ndarray, another library's array, a buffer, a sequence or a scalar.
    dtype, order, device, copy
        As for :func:`numpy.asarray`.
    storage : {"dense", "compressed", "sparse"}, optional
        By default a DuckArray keeps its storage, and anything else gets the ``storage`` option.
    """
    check_device(device)
    return store(obj, storage, dtype, copy, order)


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    storage: str | None = None,
) -> DuckArray:
    """Like :func:`asarray`, but it copies by default, as :func:`numpy.array` does."""
    result = store(object, storage, dtype, copy, order)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result  # type: ignore[no-any-return]


def compressed(x: Any, /, codec: str | None = None, **parameters: Any) -> DuckArray:
    """Return a compressed copy of `x`, made tile by tile.

    Parameters
    ----------
    x : array_like
        Memory maps and blosc2, zarr and h5py arrays are read a block at a time.
    codec : str, optional
        By default a compressed `x` keeps its codec and shares its tiles with the copy, and
        anything else gets the ``codec`` option.
    **parameters
        The codec's parameters.
    """
    return store(x, "compressed", None, True, None, codec, **parameters)


def dense(x: Any, /) -> DuckArray:
    """Return `x` with dense storage. One that has it already is not copied."""
    return store(x, "dense")


def frombuffer(
    buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0, *, storage: str | None = None
) -> DuckArray:
    """Return a 1-D array over a buffer's memory, or a copy of it in another `storage`."""
    return store(np.frombuffer(buffer, dtype, count, offset), storage or "dense")


CREATORS.update({np.array: array, np.asarray: asarray, np.frombuffer: frombuffer})
