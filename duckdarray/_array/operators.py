"""Python's operators and NumPy's ufuncs. Small dense operands skip the dispatcher."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._array.core import Core, from_ndarray, substitute, wrap_values
from duckdarray._array.dispatch import array_ufunc, call
from duckdarray._array.foreign import on_ndarrays, wants_ndarray
from duckdarray._array.holder import Holder
from duckdarray._memory import allocator, events

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray

Binary = Callable[[Any, Any], "DuckArray"]
Operation = Callable[[Any, Any], Any]

#: Below this size the threads could gain nothing.
_SMALL = 1 << 16
_NUMBERS = frozenset({int, float, bool, complex, np.float64, np.float32, np.int64})
_new, _ndarray, _heap, _allocator = (
    object.__new__,
    np.ndarray,
    allocator.HEAP,
    allocator.variable.get,
)
_listeners = events.listeners


def defers(other: Any) -> bool:
    """Tell whether `other` has asked to handle operators itself, by NumPy's rules."""
    if hasattr(type(other), "__array_ufunc__"):
        return type(other).__array_ufunc__ is None
    return wants_ndarray(other)


def _as_array(result: Any) -> Any:
    """Keep the results of 0-d operands arrays, as the Array API asks."""
    if isinstance(result, (np.generic, tuple)):
        return substitute(result, lambda scalar: wrap_values(np.array(scalar)), np.generic)
    return result


def binary(symbol: Operation, general: Operation, quick: Any = None, swap: bool = False) -> Binary:
    """`symbol` is Python's own form of the operator. `general` and `quick` compute it."""
    quick = quick or general

    def method(self: Core, other: Any) -> Any:
        mine = self._holder.root
        if mine is not None and self._layout is None and mine.size < _SMALL:
            if type(other) is type(self):
                theirs = other._holder.root if other._layout is None else None
                if theirs is not None and theirs.size >= _SMALL:
                    theirs = None
            else:
                theirs = other if type(other) in _NUMBERS else None
            if theirs is not None and _allocator() is _heap and not _listeners:
                values = quick(theirs, mine) if swap else quick(mine, theirs)
                if type(values) is not _ndarray:
                    return substitute(_as_array(values), wrap_values, _ndarray)
                if self._holder.derived or (theirs is not other and other._holder.derived):
                    return from_ndarray(values, True)
                holder, array = _new(Holder), _new(type(self))
                holder.root = values
                array._holder = holder
                return array
        if wants_ndarray(other):
            return _as_array(on_ndarrays(symbol, self, other, swap))
        if defers(other):
            return NotImplemented
        return _as_array(general(other, self) if swap else general(self, other))

    return method


def in_place(general: Callable[..., Any]) -> Binary:
    def method(self: Core, other: Any) -> Any:
        if not isinstance(other, np.ndarray) and wants_ndarray(other):
            return NotImplemented
        return general(self, other, out=(self,))

    return method


def numeric(
    symbol: Operation, general: Callable[..., Any], quick: Any = None
) -> tuple[Binary, Binary, Binary]:
    forward, reflected = (binary(symbol, general, quick, swap) for swap in (False, True))
    return forward, reflected, in_place(general)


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

    usual = binary(compare, general, compare)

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


def _small_memory(value: Any) -> Any:
    """Return what NumPy can take as it is for a small dense operand or a number, or else None."""
    if isinstance(value, Core):
        value = value._ndarray()
    if type(value) is _ndarray:
        return value if value.size < _SMALL else None
    return value if type(value) in _NUMBERS else None


def _broadcast_size(operands: list[Any]) -> float:
    try:
        return np.broadcast(*operands, 0).size
    except ValueError:  # the ufunc has its own words for that
        return 0


def ufunc_method(array: Core, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """``__array_ufunc__``."""
    if method == "__call__" and ufunc.nout == 1:
        operands = []
        for value in inputs:
            if (value := _small_memory(value)) is None:
                break
            operands.append(value)
        else:
            # In a workspace, copying a small result costs less than planning it.
            if not kwargs and (
                _allocator() is _heap
                or (ufunc.signature is None and _broadcast_size(operands) < _SMALL)
            ):
                if type(result := ufunc(*operands)) is not _ndarray:
                    return result
                if _allocator() is _heap:
                    return from_ndarray(result, array._holder.derived)
                return wrap_values(result)
            if len(kwargs) == 1 and kwargs.get("out", (None,))[0] is inputs[0]:
                ufunc(*operands, operands[0])
                return inputs[0]
    return array_ufunc(ufunc, method, inputs, kwargs)


def conjugate(array: Any, out: Any) -> Any:
    if array.dtype.kind in "cO":
        return np.conjugate(array, out=out)
    np.empty(0, array.dtype).conjugate()
    if out is not None:
        np.copyto(out, array)
    return array if out is None else out
