"""New arrays, built tile by tile. Each function takes NumPy's arguments, and ``storage=``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import (
    CREATORS,
    DuckArray,
    as_view,
    implements,
    plain,
    refuse_masked,
    storage_settings,
    wrap,
    wrap_values,
)
from duckdarray._base import Array, Axes, Box, DType, Shape
from duckdarray._engine import computed, copy
from duckdarray._functions.conversion import check_device, default_storage, storage_like
from duckdarray._layout import c_or_f, copy_order, named_order
from duckdarray._memory import allocator
from duckdarray._storage import View, is_streamable


def _checked(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """Return the shape and dtype of ``np.empty(shape, dtype)``, or raise as it does."""
    element = np.empty((), dtype)
    shape = np.empty(plain(shape), "V0").shape + element.shape
    if math.prod(shape) * element.itemsize >= 1 << 62:
        raise ValueError(f"array is too big: shape {shape} of {element.dtype} passes 2**62 bytes")
    return shape, element.dtype


def _axes(shape: Shape, order: Any) -> Axes:
    np.empty(0, order=order)
    return c_or_f(len(shape), named_order(order, "C") == "F")


def materialise(source: View, storage: str, order: Axes | None = None) -> DuckArray:
    """Store a broadcast or computed view as a new array. A full workspace may compress it."""
    return wrap(copy(source, order, None if storage == "dense" else storage, like=None))


def generate(
    shape: Shape, dtype: DType, compute: Callable[[Box], Array], storage: str | None
) -> DuckArray:
    """Return a new array whose boxes come from the pure function `compute`."""
    storage = default_storage(storage, dtype)
    storage_settings(storage, dtype, None, {})
    return materialise(computed(shape, dtype, (), compute), storage)


def _filled(
    make: Callable[..., Array], shape: Shape, dtype: DType, order: Axes, storage: str | None
) -> DuckArray:
    """Return ``make(shape, dtype)``, where `make` is ``np.zeros`` or the like."""
    storage = default_storage(storage, dtype)
    storage_settings(storage, dtype, None, {})
    on_heap = allocator.on_heap()
    if storage == "dense" and (on_heap or not is_streamable(dtype)):
        values = make([shape[axis] for axis in order], dtype)
        return wrap_values(values.transpose(np.argsort(order)))
    value = (np.zeros if make is np.empty else make)((), dtype)
    return materialise(View.of(value).broadcast_to(shape), storage, order)


def _full(
    fill_value: Any, shape: Shape, dtype: DType, order: Axes, storage: str | None
) -> DuckArray:
    refuse_masked((fill_value,))
    if np.ndim(fill_value) == 0:
        value = plain(fill_value)
        return _filled(
            lambda shape, dtype: np.full(shape, value, dtype), shape, dtype, order, storage
        )
    result = _filled(np.empty, shape, dtype, order, storage)
    result[...] = fill_value if hasattr(fill_value, "dtype") else np.asarray(fill_value)
    return result


def empty(
    shape: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return an array with unspecified contents. See :func:`numpy.empty`."""
    storage = storage_like(like, storage)
    check_device(device)
    shape, dtype = _checked(shape, dtype)
    return _filled(np.empty, shape, dtype, _axes(shape, order), storage)


def zeros(
    shape: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return an array of zeros. See :func:`numpy.zeros`."""
    storage = storage_like(like, storage)
    check_device(device)
    shape, dtype = _checked(shape, dtype)
    return _filled(np.zeros, shape, dtype, _axes(shape, order), storage)


def ones(
    shape: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return an array of ones. See :func:`numpy.ones`."""
    storage = storage_like(like, storage)
    check_device(device)
    shape, dtype = _checked(shape, dtype)
    return _filled(np.ones, shape, dtype, _axes(shape, order), storage)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Return an array filled with `fill_value`. See :func:`numpy.full`."""
    storage = storage_like(like, storage)
    check_device(device)
    if dtype is None:
        dtype = fill_value.dtype if hasattr(fill_value, "dtype") else np.asarray(fill_value).dtype
    shape, dtype = _checked(shape, dtype)
    return _full(fill_value, shape, dtype, _axes(shape, order), storage)


def _like(
    x: Any, dtype: Any, order: Any, shape: Any, device: Any, storage: str | None
) -> tuple[Shape, DType, Axes, str | None]:
    check_device(device)
    if not isinstance(x, DuckArray):
        x = np.asarray(x)
    shape, dtype = _checked(
        x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    )
    if isinstance(x, DuckArray) and is_streamable(dtype):
        storage = storage_like(x, storage)
    order = named_order(order)
    if len(shape) != x.ndim or not is_streamable(x.dtype):
        return shape, dtype, _axes(shape, "F" if order == "F" else "C"), storage
    return shape, dtype, copy_order(as_view(x).layout, order), storage


def empty_like(
    prototype: Any,
    /,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Like :func:`empty`, with the shape, dtype, order and storage of `prototype`."""
    return _filled(np.empty, *_like(prototype, dtype, order, shape, device, storage))


def zeros_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Like :func:`zeros`, with the shape, dtype, order and storage of `a`."""
    return _filled(np.zeros, *_like(a, dtype, order, shape, device, storage))


def ones_like(
    a: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Like :func:`ones`, with the shape, dtype, order and storage of `a`."""
    return _filled(np.ones, *_like(a, dtype, order, shape, device, storage))


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
    storage: str | None = None,
) -> DuckArray:
    """Like :func:`full`, with the shape, dtype, order and storage of `a`."""
    return _full(fill_value, *_like(a, dtype, order, shape, device, storage))


for _like_function in empty_like, zeros_like, ones_like, full_like:
    implements(getattr(np, _like_function.__name__))(_like_function)
CREATORS.update({np.empty: empty, np.zeros: zeros, np.ones: ones, np.full: full})
