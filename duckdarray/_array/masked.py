"""Masked elements, which are refused or filled wherever NumPy would take them for data."""

import functools
import operator
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from duckdarray._array.sources import is_large_source, lent
from duckdarray._base import DType
from duckdarray._storage.masks import ADVICE, filled, has_mask, holds_arrays, is_masked

#: These leave the work to the masked array's own methods, or read no element.
_MASK_AWARE = frozenset(
    {
        np.all, np.allclose, np.amax, np.amin, np.any, np.argmax, np.argmin, np.argsort, np.around,
        np.array_split, np.astype, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.can_cast,
        np.clip, np.cumprod, np.cumsum, np.diagonal, np.expand_dims, np.flip, np.fliplr, np.flipud,
        np.imag, np.isclose, np.iscomplexobj, np.isrealobj, np.matrix_transpose, np.max,
        np.may_share_memory, np.mean, np.min, np.moveaxis, np.nanmax, np.nanmean, np.nanmin,
        np.nanstd, np.nansum, np.nanvar, np.ndim, np.nonzero, np.prod, np.ravel, np.real,
        np.repeat, np.reshape, np.result_type, np.roll, np.rot90, np.round, np.shape,
        np.shares_memory, np.size, np.sort, np.split, np.squeeze, np.std, np.sum, np.swapaxes,
        np.take, np.tile, np.trace, np.transpose, np.unique, np.var,
        np.ufunc.__call__,
    }
)  # fmt: skip
#: These read no element, so they have no reason to load a source.
_DESCRIBING = frozenset(
    {
        np.can_cast, np.empty_like, np.iscomplexobj, np.isrealobj, np.ndim, np.ones_like,
        np.result_type, np.shape, np.size, np.zeros_like,
    }
)  # fmt: skip
#: Packages whose objects never yield a masked array, and so need not be read to find out.
_MASKLESS = (
    "blosc2.", "builtins.", "duckdarray.", "h5py.", "nibabel.", "numpy.", "scipy.sparse.", "zarr.",
)  # fmt: skip


@functools.lru_cache(256)
def _is_source(kind: type) -> bool:
    """Tell whether reading such an object may give a masked array, as a netCDF variable does."""
    modules = [f"{base.__module__}." for base in kind.__mro__[:-1]]
    if any(module.startswith("dask.array.") for module in modules):
        return hasattr(kind, "__array__")
    # Those with these protocols, such as pandas and xarray, have their own ways with a gap.
    protocols = "__array_function__", "__array_ufunc__", "__dlpack__"
    if any(m.startswith(_MASKLESS) for m in modules) or any(hasattr(kind, p) for p in protocols):
        return False
    return hasattr(kind, "__array__") or hasattr(kind, "__getitem__")


def _loaded(value: Any) -> Any:
    """Return a source's elements with their mask, which ``np.asarray`` would drop; or `value`."""
    kind: type = type(value)
    if not _is_source(kind):
        return value
    found = None
    if hasattr(kind, "__dask_graph__"):
        found = value.compute()
    elif hasattr(value, "shape") and hasattr(value, "dtype"):
        with suppress(LookupError, NotImplementedError, TypeError):  # it may take no slices
            found = value[tuple([slice(None) for _ in value.shape])]
    if not isinstance(found, np.ndarray) and hasattr(kind, "__array__"):
        found = np.asanyarray(value if found is None else found)
    if has_mask(found) and found is np.ma.masked:  # which has no dtype of its own
        return np.ma.array(np.zeros((), getattr(value, "dtype", float)), mask=True)
    return found if isinstance(found, np.ndarray) else value


def unmasked(value: Any, fill: Any = None, dtype: Any = None) -> Any:
    """Return `value`, with any source that may have a mask read, and no element masked.

    `fill` takes the place of masked elements, after a cast to `dtype`. Without it they raise.
    """
    if holds_arrays(value) or (fill is not None and type(value) in (list, tuple)):
        items = [unmasked(item, fill, dtype) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    return filled(_loaded(value), fill, dtype)


def assignable(value: Any, dtype: DType) -> Any:
    """Like `unmasked`, for the right side of an assignment. An element may be the object itself."""
    if not dtype.hasobject and is_large_source(value) and (array := lent(value)) is not None:
        return array
    values = unmasked(value)
    return value if dtype.hasobject else values


def refuse_masked(values: Iterable[Any]) -> None:
    """Raise if any of `values` has masked elements, or yields them when it is read."""
    for value in values:
        unmasked(value)


def check_sources(function: Any, values: Iterable[Any]) -> None:
    """Raise if an argument is a source with masked elements, whose mask no function keeps."""
    for value in values:
        kind: type = type(value)
        if kind is list or kind is tuple:
            if holds_arrays(value):
                check_sources(function, value)
        elif _is_source(kind) and function not in _DESCRIBING:
            unmasked(value)


def check_masks(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raise unless the NumPy function, with its ``out=``, keeps the masks of its arguments."""
    out = kwargs.get("out")
    outputs = out if type(out) is tuple else (out,)
    values = (*args, *kwargs.values())
    if function in _MASK_AWARE and all(x is None or hasattr(x, "_mask") for x in outputs):
        values = tuple([x for x in values if type(x) in (list, tuple)])  # which NumPy joins
    if any(map(is_masked, values)):
        raise TypeError(ADVICE)
