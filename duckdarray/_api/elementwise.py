"""The standard's elementwise functions."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from duckdarray._api.entry import array_from, if_set
from duckdarray._api.ufuncs import Binary, Unary
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, CallKeywords, UfuncKeywords


class _SignedZeros(Unary):
    """A function in which NumPy and the standard give some complex zeros different signs.

    The two results compare equal. With ``out=`` or another of NumPy's keywords, it gives NumPy's.
    """

    def __init__(self, ufunc: np.ufunc, resign: Callable[[DuckArray, DuckArray], DuckArray]):
        super().__init__(ufunc)
        self._resign = resign

    def __call__(self, x: ArrayLike, /, *outs: Any, **keywords: Unpack[CallKeywords]) -> DuckArray:
        result = super().__call__(x, *outs, **keywords)
        if outs or keywords or not isinstance(x, DuckArray) or x.dtype.kind != "c":
            return result
        return self._resign(x, result)


def _tanh_zeros(x: DuckArray, result: DuckArray) -> DuckArray:
    """At an infinite real part, the imaginary zero has the sign of ``x.imag``."""
    flipped = isinf(x.real) & (signbit(result.imag) != signbit(x.imag))
    return array_from(np.where, flipped, conj(result), result)


def _expm1_zeros(x: DuckArray, result: DuckArray) -> DuckArray:
    """At zero, the real part is positive."""
    return array_from(np.where, (x == 0) & signbit(result.real), -conj(result), result)


abs = Unary(np.abs)
acos = Unary(np.acos)
acosh = Unary(np.acosh)
add = Binary(np.add)
asin = Unary(np.asin)
asinh = Unary(np.asinh)
atan = Unary(np.atan)
atan2 = Binary(np.atan2)
atanh = Unary(np.atanh)
bitwise_and = Binary(np.bitwise_and)
bitwise_invert = Unary(np.bitwise_invert)
bitwise_left_shift = Binary(np.bitwise_left_shift)
bitwise_or = Binary(np.bitwise_or)
bitwise_right_shift = Binary(np.bitwise_right_shift)
bitwise_xor = Binary(np.bitwise_xor)
ceil = Unary(np.ceil)
conj = Unary(np.conj)
copysign = Binary(np.copysign)
cos = Unary(np.cos)
cosh = Unary(np.cosh)
divide = Binary(np.divide)
equal = Binary(np.equal)
exp = Unary(np.exp)
expm1: Unary = _SignedZeros(np.expm1, _expm1_zeros)
floor = Unary(np.floor)
floor_divide = Binary(np.floor_divide)
greater = Binary(np.greater)
greater_equal = Binary(np.greater_equal)
hypot = Binary(np.hypot)
isfinite = Unary(np.isfinite)
isinf = Unary(np.isinf)
isnan = Unary(np.isnan)
less = Binary(np.less)
less_equal = Binary(np.less_equal)
log = Unary(np.log)
log10 = Unary(np.log10)
log1p = Unary(np.log1p)
log2 = Unary(np.log2)
logaddexp = Binary(np.logaddexp)
logical_and = Binary(np.logical_and)
logical_not = Unary(np.logical_not)
logical_or = Binary(np.logical_or)
logical_xor = Binary(np.logical_xor)
matmul = Binary(np.matmul)
maximum = Binary(np.maximum)
minimum = Binary(np.minimum)
multiply = Binary(np.multiply)
negative = Unary(np.negative)
nextafter = Binary(np.nextafter)
not_equal = Binary(np.not_equal)
positive = Unary(np.positive)
pow = Binary(np.pow)
reciprocal = Unary(np.reciprocal)
remainder = Binary(np.remainder)
sign = Unary(np.sign)
signbit = Unary(np.signbit)
sin = Unary(np.sin)
sinh = Unary(np.sinh)
sqrt = Unary(np.sqrt)
square = Unary(np.square)
subtract = Binary(np.subtract)
tan = Unary(np.tan)
tanh: Unary = _SignedZeros(np.tanh, _tanh_zeros)
trunc = Unary(np.trunc)


def clip(
    a: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: ArrayLike | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    **keywords: Unpack[UfuncKeywords],
) -> DuckArray:
    """Limit the values to an interval. `a_min` and `a_max` are NumPy's names for its ends."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("give each end of the interval once: as min or a_min, and max or a_max")
    low, high = a_min if min is None else min, a_max if max is None else max
    return array_from(np.clip, a, low, high, **if_set(out=out), **keywords)


def imag(val: ArrayLike) -> DuckArray:
    """Return a view of the imaginary part."""
    return array_from(np.imag, val)


def real(val: ArrayLike) -> DuckArray:
    """Return a view of the real part."""
    return array_from(np.real, val)


def round(a: ArrayLike, decimals: int = 0, out: ArrayLike | None = None) -> DuckArray:
    """Round to `decimals` places, with ties going to the even neighbour."""
    return array_from(np.round, a, decimals, **if_set(out=out))
