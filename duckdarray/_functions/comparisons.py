"""Comparing values that are stored as small integers, with no widening."""

import math
from typing import Any

import numpy as np

from duckdarray._base import Array, Kernel
from duckdarray._storage import View

#: For whole x, ``x > t`` is ``x > floor(t)``, and so on. Equality needs a whole t.
_ROUNDING: dict[np.ufunc, Any] = {
    np.greater: math.floor,
    np.less_equal: math.floor,
    np.less: math.ceil,
    np.greater_equal: math.ceil,
    np.equal: None,
    np.not_equal: None,
}


class NarrowComparison:
    """``ufunc(block, scalar)``, where the block may come in a smaller dtype than its array's."""

    takes_narrow = True

    def __init__(self, ufunc: np.ufunc, value: Any, bound: int) -> None:
        #: `value` has the dtype in which NumPy would compare, so narrowed floats widen to it.
        self._ufunc, self._value, self._bound = ufunc, value, bound

    def __call__(self, block: Array, scalar: Any, out: Array) -> None:
        other = self._bound if block.dtype.kind in "iu" else self._value
        if block.ndim:
            self._ufunc(block, other, out=out)
        else:
            out[...] = self._ufunc(block, other)


def narrow_comparison(ufunc: np.ufunc, operands: list[Any]) -> Kernel | None:
    """Return the kernel for an array of real numbers compared with a finite real scalar."""
    if ufunc not in _ROUNDING:
        return None
    view, scalar = operands
    if type(view) is not View or view.dtype.kind not in "iuf" or view.memory is not None:
        return None
    if type(scalar) is int and scalar.bit_length() > 31:
        return None
    if (
        not isinstance(scalar, (int, float, np.integer, np.floating))
        or not -(2**31) < float(scalar) < 2**31
    ):
        return None
    common = np.result_type(view.dtype, scalar)
    with np.errstate(all="ignore"):
        value = scalar if common.kind != "f" else common.type(scalar)
    rounding = _ROUNDING[ufunc]
    if not np.isfinite(value) or common.itemsize > 8 or (rounding is None and value % 1):
        return None
    return NarrowComparison(ufunc, value, (rounding or int)(value))
