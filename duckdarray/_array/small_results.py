"""The option ``small_results="ndarray"``, which acts only where a result leaves this package.

The package calls its own operators and NumPy's functions, and counts on getting DuckArrays. So do
users of its namespace. Hence a result is converted only if the caller is someone else.
"""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from duckdarray._array.conversion import decoded
from duckdarray._array.core import Core, is_scalar, substitute
from duckdarray._array.direct import find, stored_among
from duckdarray._array.table import CREATORS
from duckdarray._base import get_options, scoped

_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow matmul lshift rshift and or xor"
_OTHERS = "lt le gt ge eq ne neg pos abs invert getitem array_ufunc array_function"
#: The methods that can give a new array: operators, protocols, and those that an ndarray has.
_GUARDED = frozenset(
    [f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r")]
    + [f"__{name}__" for name in _OTHERS.split()]
    + [name for name in dir(np.ndarray) if name[0] != "_" and name != "resize"]  # counts references
)


def is_outside(frame: FrameType | None) -> bool:
    """Tell whether the code that runs in `frame`, or for which NumPy runs there, is not ours."""
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "numpy":
            return bool(package != "duckdarray")
        frame = frame.f_back
    return True


def _plain(result: Core, operands: list[Core]) -> Any:
    """Return `result` as an ndarray, unless it is large, or is an operand or a view of one."""
    if any(result._holder is x._holder or result._base is x._owner() for x in operands):
        return result
    if is_scalar(result):
        return np.asarray(result)[()]
    if result.nbytes > get_options().tile_bytes:
        if all(result.nbytes > x._view().tile_bytes for x in stored_among(operands)):
            return result
    if (values := result._shown()) is not None:
        return values
    with scoped(max_dense_bytes=result.nbytes):
        return decoded(result, copy=True)


def guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return `method`, made to honour the option."""
    is_protocol = method.__name__ == "array_function"

    @functools.wraps(method)
    def outer(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        if get_options().small_results != "ndarray" or not is_outside(sys._getframe().f_back):
            return result
        given = [*args, *kwargs.values()]
        if is_protocol:
            if args[1] in CREATORS:  # like= names the type that it wants
                return result
            given += args[4].values()
        operands = find(given, [])
        return substitute(result, lambda array: _plain(array, operands), Core)

    return outer


def guard(*classes: type) -> None:
    """Make each method of the classes that can give a new array honour the option."""
    for owner in classes:
        for name in _GUARDED.intersection(vars(owner)):
            if callable(method := vars(owner)[name]):
                setattr(owner, name, guarded(method))
