"""Python's operators and NumPy's ufuncs."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._array.core import Core, is_scalar, substitute, wrap, wrap_scalar
from duckdarray._array.dispatch import array_ufunc, call
from duckdarray._array.foreign import on_ndarrays, wants_ndarray
from duckdarray._array.postponing import postpone
from duckdarray._array.undispatched import for_caller
from duckdarray._engine import deferred_again
from duckdarray._memory import allocator
from duckdarray._storage import View, is_streamable

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray

Binary = Callable[[Any, Any], "DuckArray"]
Operation = Callable[[Any, Any], Any]


def defers(other: Any) -> bool:
    """Tell whether `other` has asked to handle operators itself, by NumPy's rules."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return wants_ndarray(other)


def _as_array(result: Any) -> Any:
    """Keep the results of 0-d operands arrays, as the Array API asks."""
    if isinstance(result, (np.generic, tuple)):
        return substitute(result, wrap_scalar, np.generic)
    return result


def _again(ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    """Return the result of a plain call that can wait and needs no new plan, or else None."""
    if allocator.variable.get() is not allocator.HEAP:
        if (postponed := postpone(ufunc, inputs)) is not None:
            return postponed
    operands = []
    for value in inputs:
        if isinstance(value, Core):
            if value._holder.root is not None and not is_streamable(value.dtype):
                return None
            value = value._view()
        elif type(value) is np.ndarray and value.dtype.kind in "biufc":
            value = View.of(value)
        operands.append(value)
    result = deferred_again(ufunc, operands)
    return result and wrap(result)


def binary(symbol: Operation, general: Operation, swap: bool = False) -> Binary:
    """`symbol` is Python's own form of the operator, and `general` computes it."""

    def method(self: Core, other: Any) -> Any:
        if (result := _again(general, (other, self) if swap else (self, other))) is not None:
            return result
        if symbol is operator.mul and type(other) in (list, tuple, str) and is_scalar(self):
            return other * np.asarray(self)[()]  # which repeats the sequence
        if wants_ndarray(other):
            return _as_array(on_ndarrays(symbol, self, other, swap))
        if defers(other):
            return NotImplemented
        return _as_array(general(other, self) if swap else general(self, other))

    return method


def in_place(general: Callable[..., Any]) -> Binary:
    def method(self: Core, other: Any) -> Any:
        # Python then makes a new result, as it does for NumPy's scalars.
        if is_scalar(self) or (not isinstance(other, np.ndarray) and wants_ndarray(other)):
            return NotImplemented
        return general(self, other, out=(self,))

    return method


def numeric(symbol: Operation, general: Callable[..., Any]) -> tuple[Binary, Binary, Binary]:
    return binary(symbol, general), binary(symbol, general, swap=True), in_place(general)


def unary(ufunc: np.ufunc) -> Callable[[Any], "DuckArray"]:
    return lambda self: _as_array(ufunc(self))


class _Spy(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc


def power(base: Any, exponent: Any, **keywords: Any) -> Any:
    """``**``, for which NumPy turns some scalar exponents into square, sqrt and the like."""
    if isinstance(base, Core) and isinstance(exponent, (int, float, np.number)):
        ufunc: Any = np.empty(0, base.dtype).view(_Spy) ** exponent
        if isinstance(ufunc, np.ufunc) and ufunc.nin == 1 and ufunc.__name__[0] != "_":
            return ufunc(base, **keywords)
    return np.power(base, exponent, **keywords)


def equality(ufunc: np.ufunc, compare: Callable[[Any, Any], Any]) -> Binary:
    """``==`` and ``!=`` also serve structured dtypes, and dtypes that cannot be compared."""

    def general(array: Core, other: Any) -> Any:
        if array.dtype.kind != "V":
            try:
                return ufunc(array, other)
            except TypeError as error:
                if "NoLoop" not in type(error).__qualname__ + str(type(error).__mro__):
                    raise
        return call(compare, array, other)

    usual = binary(compare, general)

    def method(self: Core, other: Any) -> Any:
        result: Any = usual(self, other)
        if result is NotImplemented and defers(other):
            result = getattr(other, f"__{compare.__name__}__")(self)
            if result is NotImplemented:  # Python would go on to compare identities
                return on_ndarrays(compare, self, other, swap=False)
        return result

    return method


def matmul_in_place(array: Core, other: Any, out: Any) -> Any:
    if np.ndim(other) < 2:
        raise ValueError(
            "inplace matrix multiplication requires the first operand to have at least one and "
            "the second at least two dimensions."
        )
    return np.matmul(array, other, out=out)  # type: ignore[call-overload]


def ufunc_method(array: Core, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """``__array_ufunc__``."""
    if method == "__call__" and not kwargs and (result := _again(ufunc, inputs)) is not None:
        return result
    result = array_ufunc(ufunc, method, inputs, kwargs)
    is_total = method == "reduce" and result is kwargs.get("out", (None,))[0]
    return for_caller(result) if is_total else result


def conjugate(array: Any, out: Any) -> Any:
    if array.dtype.kind in "cO":
        return np.conjugate(array, out=out)
    np.empty(0, array.dtype).conjugate()
    if out is not None:
        np.copyto(out, array)
    return array if out is None else out
