"""Ufunc calls that need less than the map primitive's full plan."""

from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_operand,
    as_view,
    dummy,
    wrap,
)
from duckdarray._engine.convert import covers
from duckdarray._engine.dense import in_runs
from duckdarray._engine.grain import Grain, fits_tile
from duckdarray._engine.map import (
    broadcast_shape,
    elementwise,
    views_in,
)
from duckdarray._engine.output import encode
from duckdarray._layout import Layout, copy_order
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._storage import DenseStorage, View, is_streamable
from duckdarray._typing import Box, DType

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


def on_plain_memory(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> DuckArray | None:
    """Return the result if the operands are numbers, and dense C-ordered arrays of one shape."""
    operands: list[Any] = []
    empties: list[Any] = []
    shape = None
    for value in inputs:
        if isinstance(value, DuckArray):
            value = value._ndarray()
        if type(value) is np.ndarray:
            plain = value.flags.c_contiguous and value.size > 64 and value.dtype.kind in "biufc"
            if not plain or value.shape != (shape := shape or value.shape):
                return None
            empties.append(np.empty(0, value.dtype))
        elif isinstance(value, (int, float, complex, np.number)):
            empties.append(value)
        else:
            return None
        operands.append(value)
    if shape is None or not is_streamable(dtype := ufunc(*empties).dtype):
        return None
    layout = Layout.packed(shape, dtype)
    memory = allocator.current.get().allocate(layout.nbytes)
    if memory is None:  # the workspace has no room for it

        def compute(box: Box) -> Any:
            return ufunc(*[x[box] if type(x) is np.ndarray else x for x in operands])

        return wrap(encode(shape, dtype, Grain.fresh(dtype, nbytes=layout.nbytes), compute))
    in_runs(ufunc, operands, layout.over(memory))
    return wrap(View(DenseStorage(memory), layout))


def are_small(values: tuple[Any, ...]) -> bool:
    """Tell whether the operands, and so the result, are too small to be worth a plan."""
    shape = None
    for value in values:
        if isinstance(value, (DuckArray, np.ndarray)):
            view = as_view(value)
            if view.storage == "sparse" or not fits_tile(view) or view.size > _SMALL:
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
    with array._cell.lock:
        view, *others = operands = [as_operand(x) for x in inputs]
        home = array._cell.borrowed_from()
        order = copy_order(view.layout)
        if home is None or view.dtype != getattr(view.buffer, "dtype", None) or fits_tile(view):
            return False
        if not covers(view.transpose(order)) or not all(map(fits_tile, views_in(others))):
            return False
        ufunc(*map(dummy, operands), out=dummy(view))
        if broadcast_shape(operands) != view.shape or fails_on_values(ufunc, operands, view.dtype):
            return False
        with allocator.using(home):
            result = elementwise(ufunc, operands, view.dtype, takes_out=True, order=order)
        if result.storage != "compressed":
            return False
        array._cell.buffer = result.buffer
    return True
