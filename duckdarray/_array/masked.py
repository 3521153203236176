"""Refusing the calls in which NumPy would ignore a masked array's mask."""

from collections.abc import Iterable
from typing import Any

import numpy as np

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


def is_masked(value: Any) -> bool:
    """Tell whether this is an array with masked elements, or a sequence of arrays that has one."""
    if type(value) in (list, tuple):
        return bool(value) and not np.isscalar(value[0]) and any(map(is_masked, value))
    return isinstance(value, np.ndarray) and hasattr(value, "_mask") and np.ma.is_masked(value)


def refuse_masked(values: Iterable[Any]) -> None:
    """Raise if any of `values` has masked elements."""
    if any(map(is_masked, values)):
        raise TypeError(
            "a DuckArray has no mask, so this masked array would lose its own; "
            "pass x.filled(value), or x.data to ignore the mask, or use numpy.ma's functions"
        )


def check_masks(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raise unless the NumPy function, with its ``out=``, keeps the masks of its arguments."""
    out = kwargs.get("out")
    outputs = out if type(out) is tuple else (out,)
    values = (*args, *kwargs.values())
    if function in _MASK_AWARE and all(x is None or hasattr(x, "_mask") for x in outputs):
        values = tuple([x for x in values if type(x) in (list, tuple)])  # which NumPy joins
    refuse_masked(values)
