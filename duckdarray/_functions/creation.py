"""New arrays, built tile by tile. Each function takes NumPy's arguments, and a place."""

import math
from collections.abc import Callable
from typing import Any, Literal, Unpack

import numpy as np

from duckdarray._array import (
    CREATORS,
    DuckArray,
    as_view,
    implements,
    own_storage,
    plain,
    refuse_masked,
    wrap,
    wrap_values,
)
from duckdarray._base import Array, Axes, Box, DType, Shape
from duckdarray._base.hints import (
    ArrayLike,
    CodecParameters,
    Device,
    DTypeLike,
    Order,
    ShapeLike,
    StorageChoice,
)
from duckdarray._engine import computed, copy
from duckdarray._functions.conversion import check_device
from duckdarray._functions.placing import Place, place_for
from duckdarray._layout import c_or_f, copy_order, named_order
from duckdarray._memory import allocator
from duckdarray._storage import View, is_streamable


def checked(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """Return the shape and dtype of ``np.empty(shape, dtype)``, or raise as it does."""
    element = np.empty((), dtype)
    shape = np.empty(plain(shape), "V0").shape + element.shape
    if math.prod(shape) * element.itemsize >= 1 << 62:
        raise ValueError(f"array is too big: shape {shape} of {element.dtype} passes 2**62 bytes")
    return shape, element.dtype


def axes_in(shape: Shape, order: Any) -> Axes:
    np.empty(0, order=order)
    return c_or_f(len(shape), named_order(order, "C") == "F")


def _materialised(source: View, place: Place, order: Axes | None = None) -> View:
    """Store a broadcast or computed view as a new array. A full workspace may compress it."""
    storage = None if place.storage == "dense" else place.storage
    return copy(source, order, storage, like=None, **place.settings(source.dtype))


def generate(
    shape: Shape, dtype: DType, compute: Callable[[Box], Array], place: Place
) -> DuckArray:
    """Return a new array whose boxes come from the pure function `compute`."""
    place = place.settled(math.prod(shape), dtype)
    place.settings(dtype)
    return wrap(_materialised(computed(shape, dtype, (), compute), place))


def filled(
    make: Callable[..., Array], shape: Shape, dtype: DType, order: Axes | None, place: Place
) -> DuckArray:
    """Return ``make(shape, dtype)``, where `make` is ``np.zeros`` or the like."""
    place = place.settled(math.prod(shape), dtype)
    codec = place.settings(dtype).get("codec")
    if place.storage == "dense" and (allocator.on_heap() or not is_streamable(dtype)):
        order = order or tuple(range(len(shape)))
        values = make([shape[axis] for axis in order], dtype)
        return wrap_values(values.transpose(np.argsort(order)))
    value = View.of((np.zeros if make is np.empty else make)((), dtype))
    if codec is None or not codec.lossy:
        return wrap(_materialised(value.broadcast_to(shape), place, order))
    value = View.of(_materialised(value, place).read())  # rounded once, and not in every tile
    result = copy(value.broadcast_to(shape), order, "compressed", codec=codec.exact)
    result.buffer.facts = result.facts._replace(codec=codec)
    return wrap(result)


def _full(fill_value: Any, shape: Shape, dtype: DType, order: Axes, place: Place) -> DuckArray:
    refuse_masked((fill_value,))
    if np.ndim(fill_value) == 0:
        value = plain(fill_value)
        return filled(lambda shape, dtype: np.full(shape, value, dtype), shape, dtype, order, place)
    place = place.settled(math.prod(shape), dtype)
    result = filled(np.empty, shape, dtype, order, place.exact())
    result[...] = fill_value if hasattr(fill_value, "dtype") else np.asarray(fill_value)
    return place.rounded(result)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: Literal["C", "F"] | None = "C",
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array with unspecified contents. See :func:`numpy.empty` and :func:`zeros`."""
    place = place_for(storage, codec, parameters, like)
    check_device(device)
    shape, dtype = checked(shape, dtype)
    return filled(np.empty, shape, dtype, axes_in(shape, order), place)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: Literal["C", "F"] | None = "C",
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array of zeros. Every creation function takes these last three arguments.

    Parameters
    ----------
    shape, dtype, order, device, like
        As for :func:`numpy.zeros`.
    storage : {"dense", "compressed", "sparse", "auto"}, optional
        By default, the ``storage`` option. "auto" is dense for a small array, and else compressed.
    codec : str, optional
        It makes the default storage "compressed". A lossy one rounds the first values only.
    **parameters
        The codec's parameters. A name that the function has itself keeps NumPy's meaning.

    Returns
    -------
    DuckArray
        Compressed or sparse zeros take next to no time or memory.

    Raises
    ------
    TypeError
        If the storage takes no codec, or cannot hold the dtype.
    ValueError
        If there is no such storage or codec.

    Examples
    --------
    >>> [dk.zeros((n, n), storage="auto").storage for n in (100, 10_000)]
    ['dense', 'compressed']
    >>> dk.zeros(1000, codec="zstd", level=9).descriptor.codec
    'zstd'
    """
    place = place_for(storage, codec, parameters, like)
    check_device(device)
    shape, dtype = checked(shape, dtype)
    return filled(np.zeros, shape, dtype, axes_in(shape, order), place)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: Literal["C", "F"] | None = "C",
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array of ones. See :func:`numpy.ones` and :func:`zeros`."""
    place = place_for(storage, codec, parameters, like)
    check_device(device)
    shape, dtype = checked(shape, dtype)
    return filled(np.ones, shape, dtype, axes_in(shape, order), place)


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DTypeLike = None,
    order: Literal["C", "F"] | None = "C",
    *,
    device: Device = None,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array filled with `fill_value`. See :func:`numpy.full` and :func:`zeros`."""
    place = place_for(storage, codec, parameters, like)
    check_device(device)
    if dtype is None:
        dtype = fill_value.dtype if hasattr(fill_value, "dtype") else np.asarray(fill_value).dtype
    shape, dtype = checked(shape, dtype)
    return _full(fill_value, shape, dtype, axes_in(shape, order), place)


def _like(
    x: Any, dtype: Any, order: Any, shape: Any, device: Any, place: Place
) -> tuple[Shape, DType, Axes, Place]:
    check_device(device)
    if not isinstance(x, DuckArray):
        x = np.asarray(x)
    shape, dtype = checked(x.shape if shape is None else shape, x.dtype if dtype is None else dtype)
    if place.storage is None and isinstance(x, DuckArray) and is_streamable(dtype):
        place = Place(own_storage(x))
    order = named_order(order)
    if len(shape) != x.ndim or not is_streamable(x.dtype):
        order = "F" if order == "A" and x.flags.fnc else order
        return shape, dtype, axes_in(shape, "F" if order == "F" else "C"), place
    return shape, dtype, copy_order(as_view(x).layout, order), place


def empty_like(
    prototype: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`empty`, with the shape, dtype, order and storage of `prototype`."""
    place = place_for(storage, codec, parameters)
    return filled(np.empty, *_like(prototype, dtype, order, shape, device, place))


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`zeros`, with the shape, dtype, order and storage of `a`."""
    place = place_for(storage, codec, parameters)
    return filled(np.zeros, *_like(a, dtype, order, shape, device, place))


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`ones`, with the shape, dtype, order and storage of `a`."""
    place = place_for(storage, codec, parameters)
    return filled(np.ones, *_like(a, dtype, order, shape, device, place))


def full_like(
    a: ArrayLike,
    fill_value: Any,
    dtype: DTypeLike = None,
    order: Order = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: Device = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`full`, with the shape, dtype, order and storage of `a`."""
    place = place_for(storage, codec, parameters)
    return _full(fill_value, *_like(a, dtype, order, shape, device, place))


for _like_function in empty_like, zeros_like, ones_like, full_like:
    implements(getattr(np, _like_function.__name__))(_like_function)
CREATORS.update({np.empty: empty, np.zeros: zeros, np.ones: ones, np.full: full})
