"""Choosing how a NumPy call runs: on dense memory, streamed, or through the fallback."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from duckdarray._array.core import Core, substitute
from duckdarray._array.direct import call_numpy, call_on_root, fall_back, find, stored_among
from duckdarray._array.masked import check_masks, check_sources
from duckdarray._array.sources import has_large_source, on_sources
from duckdarray._array.table import CREATORS, Entry, Trivial, entry_for
from duckdarray._base import get_options
from duckdarray._layout import DENSE_TILES
from duckdarray._memory import Size, allocator, events
from duckdarray._storage import Unstreamable

_NDARRAY_UFUNC = np.ndarray.__array_ufunc__
_NDARRAY_FUNCTION = np.ndarray.__array_function__


def _name(key: Any, args: tuple[Any, ...]) -> str:
    if getattr(key, "__objclass__", None) is np.ufunc:
        method = "" if key is np.ufunc.__call__ else f".{key.__name__}"
        return f"numpy.{args[0].__name__}{method}"
    module = getattr(key, "__module__", None) or "numpy"
    return f"{module}.{key.__name__}" if module.startswith("numpy") else str(key.__name__)


def is_special(value: Any) -> bool:
    """Tell whether this is an ndarray that means more than its elements, such as a masked one."""
    if type(value) in (list, tuple):
        return any(isinstance(item, np.ndarray) and is_special(item) for item in value)
    return isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)


def add_up_to_stored(arrays: list[Core]) -> bool:
    """Tell whether these are so many small results of stored arrays that their join is stored."""
    derived = any(array._holder.derived for array in arrays)
    return derived and sum(array.nbytes for array in arrays) > Size.BAND.nbytes


def _takes_dense(entry: Entry, arrays: list[Core]) -> bool:
    if entry.dense == "always":
        return True
    if entry.kind == "view":
        return False
    if not allocator.on_heap():
        return True  # so that the result is made where the workspace wants it
    if entry.dense == "joined":
        return add_up_to_stored(arrays)
    if entry.dense == "large":
        large = DENSE_TILES * get_options().tile_bytes
        for array in arrays:
            if array.nbytes > large:
                return True
    return False


def _all_small(arrays: list[Core], args: Iterable[Any]) -> bool:
    tile_bytes = get_options().tile_bytes
    return all(array._view().fits_tile for array in arrays) and not any(
        type(x) is np.ndarray and x.nbytes > tile_bytes for x in args
    )


def call(key: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the NumPy function `key` as it runs for DuckArrays, and return DuckArrays."""
    return dispatch(key, key, args, kwargs)


def dispatch(
    key: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run the table's entry for `key`. `function` is NumPy's own form of it."""
    entry = entry_for(key)
    if args and isinstance(first := args[0], Core) and first._holder.root is not None:
        if entry is None or not _takes_dense(entry, [first]):
            if allocator.variable.get() is allocator.HEAP:
                result = call_on_root(function, first, args[1:], kwargs)
                if result is not NotImplemented:
                    return result
    everything = (*args, *kwargs.values())
    if has_large_source(everything):
        result = on_sources(lambda *a, **k: dispatch(key, function, a, k), args, kwargs)
        if result is not NotImplemented:
            return result
    arrays = find(everything, [])
    check_sources(key, everything)
    special_operand = any(map(is_special, everything))
    if special_operand:
        check_masks(key, args, kwargs)
    name = _name(key or function, args)
    if not stored_among(arrays) and (entry is None or not _takes_dense(entry, arrays)):
        return call_numpy(function, name, args, kwargs)
    if entry is not None and not special_operand:
        token = events.running.set(events.running.get() or name)
        try:
            if not (entry.direct_if_small and _all_small(arrays, everything)):
                return entry.function(*args, **kwargs)
            return call_numpy(function, name, args, kwargs)
        except Trivial:
            return call_numpy(function, name, args, kwargs)
        except Unstreamable:
            pass
        finally:
            events.running.reset(token)
    return fall_back(function, name, args, kwargs, arrays)


def is_pandas(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "__pandas_priority__") or kind.__module__.partition(".")[0] == "pandas"


def array_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: Any) -> Any:
    """``__array_ufunc__``."""
    foreign = [
        value
        for value in (*inputs, *kwargs.get("out", ()), kwargs.get("where"))
        if not isinstance(value, Core)
        and getattr(type(value), "__array_ufunc__", _NDARRAY_UFUNC) is not _NDARRAY_UFUNC
    ]
    if foreign:
        if not all(map(is_pandas, foreign)):
            return NotImplemented
        # pandas defers to us as we would to it, so one side has to give way.
        if find(kwargs.get("out", ()), []):
            inputs = tuple([np.asarray(x) if is_pandas(x) else x for x in inputs])
            return array_ufunc(ufunc, method, inputs, kwargs)
        inputs, kwargs = substitute(inputs, np.asarray, Core), dict(kwargs)
        if "where" in kwargs:
            kwargs["where"] = np.asarray(kwargs["where"])
        return getattr(ufunc, method)(*inputs, **kwargs)
    if str(type(ufunc).__name__) == "DUFunc":  # numba's, which compiles a loop when called plainly
        if method == "__call__":
            ufunc(
                *[np.empty(0, (x if isinstance(x, Core) else np.asarray(x)).dtype) for x in inputs]
            )
        ufunc = ufunc.ufunc  # type: ignore[attr-defined]
    if ufunc.signature is not None and method == "__call__":
        return dispatch(ufunc, ufunc, inputs, kwargs)
    key = getattr(np.ufunc, method)
    return dispatch(key, key, (ufunc, *inputs), kwargs)


def array_function(
    array: Core,
    function: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """``__array_function__``."""
    for kind in types:
        if not issubclass(kind, Core):
            if getattr(kind, "__array_function__", None) is not _NDARRAY_FUNCTION:
                return NotImplemented
    if (creator := CREATORS.get(function)) is not None:  # reached through like=
        return creator(*args, **kwargs, like=array)
    # Going past NumPy's dispatch keeps an array that `find` cannot see from coming back here.
    return dispatch(function, getattr(function, "_implementation", function), args, kwargs)
