"""Ufunc calls that need less than the map primitive's full plan."""

from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_operand, as_view, dummy
from duckdarray._base import DType, get_options
from duckdarray._engine import elementwise
from duckdarray._layout import copy_order
from duckdarray._memory import allocator
from duckdarray._storage import Deferred, TileTable, View, broadcast_shape, views_in
from duckdarray._storage.sparse import fill_of

_SMALL = 1 << 14


def fails_on_values(ufunc: np.ufunc, operands: list[Any], dtype: DType) -> bool:
    """Tell whether some values make the ufunc raise."""
    if any(type(operand) is np.ndarray for operand in operands):  # a Python object
        return True
    if ufunc is np.power:
        exponent = operands[1]
        signed = (
            exponent.dtype.kind == "i" if type(exponent) is View else np.any(np.real(exponent) < 0)
        )
        return bool(dtype.kind in "iu" and signed)
    if (
        getattr(ufunc, "__module__", None) != "numpy"
        and getattr(np, ufunc.__name__, None) is not ufunc
    ):
        return any(view.dtype.kind in "SU" for view in views_in(operands))
    return False


def are_small(values: tuple[Any, ...]) -> bool:
    """Tell whether the operands, and so the result, are too small to be worth a plan."""
    shape = None
    for value in values:
        if isinstance(value, (DuckArray, np.ndarray)):
            view = as_view(value)
            if fill_of(view) is not None or not view.fits_tile or view.size > _SMALL:
                return False
            if view.shape and view.shape != (shape := shape or view.shape):
                return False
        elif not (value is None or isinstance(value, (int, float, complex, np.number))):
            return False
    return True


def updated_later(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> bool:
    """Defer ``x -= row`` where x has no tiles of its own yet, so that it gains none.

    Libraries copy their input and then centre it in place, which would store it all again.
    """
    array = inputs[0]
    if not isinstance(array, DuckArray) or not get_options().fuse or not array._is_writeable():
        return False
    with array._holder.exclusive():
        view, *others = operands = [as_operand(x) for x in inputs]
        home = array._holder.borrowed_from()
        order = copy_order(view.layout)
        if home is None or view.dtype != view.facts.dtype or view.fits_tile:
            return False
        if not view.transpose(order).covers or not all(x.fits_tile for x in views_in(others)):
            return False
        ufunc(*map(dummy, operands), out=dummy(view))
        if broadcast_shape(operands) != view.shape or fails_on_values(ufunc, operands, view.dtype):
            return False
        with allocator.using(home):
            result = elementwise(ufunc, operands, view.dtype, takes_out=True, order=order)
        if result.form(Deferred, TileTable) is None:
            return False
        array._holder.buffer = result.buffer
    return True
