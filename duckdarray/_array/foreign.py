"""Operators whose other operand is left to act by NumPy, and knows no array but an ndarray."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array.core import Core, wrap
from duckdarray._array.direct import fall_back, stored_among
from duckdarray._array.dispatch import is_pandas, is_special
from duckdarray._base import Array
from duckdarray._engine import elementwise


def wants_ndarray(other: Any) -> bool:
    """Tell whether an ndarray would leave an operator to `other`, which has no ufuncs' protocol."""
    if isinstance(other, np.ndarray):  # a subclass may have its own meaning, as matrix has for *
        return is_special(other) and type(other).__array_ufunc__ is np.ndarray.__array_ufunc__
    return (
        not hasattr(type(other), "__array_ufunc__") and getattr(other, "__array_priority__", 0) > 0
    )


def on_ndarrays(operate: Callable[[Any, Any], Any], array: Core, other: Any, swap: bool) -> Any:
    """Return ``operate(array, other)``, or with `swap` the reverse, as an ndarray would get it."""

    def apply(values: Array) -> Any:
        return operate(other, values) if swap else operate(values, other)

    def kernel(block: Array) -> Array:
        return np.reshape(apply(block.reshape(-1)), block.shape)

    is_scalar = is_pandas(other) and not hasattr(other, "__len__")
    if is_scalar and stored_among([array]) and array.ndim and array.size:
        view = array._view()
        first = apply(view.read((slice(0, 1),) * view.ndim).reshape(1))
        # A quotient of integers is left out, since a NaT anywhere makes floats of them all.
        if type(first) is np.ndarray and first.dtype.kind in "bfmM":
            return wrap(elementwise(kernel, [view], first.dtype, eager=True))
    return fall_back(apply, f"an operator with a {type(other).__name__}", (array,), {}, [array])
