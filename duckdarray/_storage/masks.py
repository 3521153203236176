"""Filling the masked elements of an ndarray."""

from contextlib import suppress
from typing import Any

import numpy as np

from duckdarray._base import Array, DType

ADVICE = (
    "a DuckArray has no mask, so the masked elements would become data; pass masked=value to "
    "open, load, compressed, asarray or save, or else x.filled(value), or use numpy.ma's functions"
)


def has_mask(value: Any) -> bool:
    return isinstance(value, np.ndarray) and hasattr(value, "_mask")


def holds_arrays(value: Any) -> bool:
    return type(value) in (list, tuple) and bool(value) and not np.isscalar(value[0])


def is_masked(value: Any) -> bool:
    """Tell whether this is an array with masked elements, or a sequence of arrays that has one."""
    if holds_arrays(value):
        return any(map(is_masked, value))
    if not has_mask(value):
        return False
    mask = np.ma.getmask(value)
    return bool((np.frombuffer(mask.tobytes(), bool) if mask.dtype.names else mask).any())


def _element(fill: Any, dtype: DType) -> Array:
    """Return `fill` as one element. A float may round, and nothing else may change."""
    with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="raise", under="ignore"):
        element = np.array(fill, dtype)
        if not element.ndim and (dtype.kind not in "biuSU" or element == np.array(fill)):
            return element
    raise ValueError(
        f"masked={fill!r} is not a value of dtype {dtype}; choose another, or convert with dtype="
    )


def filled(array: Any, fill: Any, dtype: Any = None) -> Any:
    """Return `array`, or if it has masked elements a copy of `dtype` with `fill` in their place."""
    if not is_masked(array):
        return array
    if fill is None:
        raise TypeError(ADVICE)
    if array is np.ma.masked and dtype is None:
        return fill
    if dtype is not None:  # what lies under the mask may not survive a cast
        known = array.filled(np.zeros((), array.dtype))
        array = np.ma.array(known.astype(dtype), mask=array.mask)
    return array.filled(_element(fill, array.dtype))
