"""The namespace's way in to the dispatch table, which ``np.f(a)`` reaches through NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    FAST_FUNCTIONS,
    DuckArray,
    call,
    call_numpy,
    check_masks,
    check_sources,
    find,
    from_ndarray,
    has_large_source,
    on_sources,
    refuse_masked,
    substitute,
    wrap_scalar,
    wrap_values,
)
from duckdarray._functions.conversion import store

_NUMBERS = frozenset({int, float, complex, bool})
_ORDINARY = _NUMBERS | {DuckArray, np.ndarray, list, tuple, str, type(None), type}
#: An argument of such a type has no mask, holds no array and needs no conversion.
_READY = _NUMBERS | {DuckArray, type(None), np.float32, np.float64, np.int32, np.int64}
#: Their first argument is a sequence of arrays, where any other function's is one array.
_JOINERS = frozenset(
    {
        np.block,
        np.column_stack,
        np.concatenate,
        np.dstack,
        np.histogramdd,
        np.hstack,
        np.lexsort,
        np.linalg.multi_dot,
        np.ravel_multi_index,
        np.select,
        np.stack,
        np.vstack,
    }
)
_FAST = FAST_FUNCTIONS.keys() - _JOINERS


def _is_foreign(value: Any) -> bool:
    """Tell whether `value` answers NumPy's calls itself, as pandas, xarray, dask and pint do."""
    kind = type(value)
    return kind not in _ORDINARY and any(
        getattr(kind, name, theirs) is not theirs
        for name in ("__array_ufunc__", "__array_function__")
        for theirs in [getattr(np.ndarray, name)]
    )


def _adopted(value: Any) -> Any:
    if type(value) is np.ndarray or type(value) is np.memmap:
        return from_ndarray(value.view(np.ndarray))
    return value


def as_array(value: Any) -> Any:
    """Return a sequence, a scalar or an ndarray as a DuckArray. Other arrays stay as they are."""
    if isinstance(value, (list, tuple)):
        refuse_masked(value)
        if any(map(_is_foreign, value)) or not find(value, []):
            return wrap_values(np.array(value))
        return store(value, None)
    if type(value) in _NUMBERS or isinstance(value, np.generic):
        return wrap_values(np.array(value))
    return _adopted(value)


def _zero_d(scalar: np.generic) -> Any:
    return scalar if isinstance(scalar, np.flexible) else wrap_scalar(scalar)


def _finished(result: Any, args: tuple[Any, ...]) -> Any:
    """Turn NumPy's scalars into 0-d arrays, unless the call had only Python numbers to work on."""
    if type(result) is DuckArray or (args and type(args[0]) in _NUMBERS and _all_numbers(args)):
        return result
    if isinstance(result, np.generic):
        return _zero_d(result)
    return substitute(result, _zero_d, np.generic)


def _all_numbers(args: tuple[Any, ...]) -> bool:
    return all(x is None or type(x) in _NUMBERS for x in args)


def _are_ready(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return _READY.issuperset(map(type, (*args, *kwargs.values())))


def _run_foreign(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    return substitute(function(*args, **kwargs), _adopted, np.ndarray)


def _on_plain(function: Any, streamed: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
    """Call `function` on arguments with no DuckArray, or `streamed` on their large sources."""
    everything = (*args, *kwargs.values())
    if has_large_source(everything):
        if (result := on_sources(streamed, args, kwargs)) is not NotImplemented:
            return result
    check_sources(function, everything)
    return call_numpy(function, function.__name__, args, kwargs)


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a NumPy function on anything that it takes, and return DuckArrays."""
    if args and type(args[0]) is DuckArray and function in _FAST and _are_ready(args, kwargs):
        return _finished(function(*args, **kwargs), args)
    check_masks(function, args, kwargs)
    listed = bool(args) and isinstance(args[0], (list, tuple))
    joined = args[0] if listed and function in _JOINERS else ()
    if any(map(_is_foreign, (*args, *kwargs.values(), *joined))):
        return _run_foreign(function, args, kwargs)
    given = tuple(map(_adopted, args))
    kwargs = {key: x if key == "out" else _adopted(x) for key, x in kwargs.items()}
    if not find((*given, *kwargs.values()), []):
        return _finished(_on_plain(function, partial(run, function), given, kwargs), args)
    if listed and function not in _JOINERS:
        given = (as_array(given[0]), *given[1:])
    return _finished(call(function, *given, **kwargs), args)


def run_ufunc(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Like `run`, for a ufunc or one of its methods."""
    elementwise = isinstance(method, np.ufunc) and method.signature is None
    if elementwise and not kwargs and _are_ready(args, kwargs):
        return _finished(method(*args), args)
    check_masks(np.ufunc.__call__ if elementwise else method, args, kwargs)
    if any(map(_is_foreign, args)):
        return _run_foreign(method, args, kwargs)
    given = tuple(map(_adopted, args))
    if method.__name__ != "at":  # whose sequences are indices
        given = tuple([as_array(x) if type(x) is list and find(x, []) else x for x in given])
        if given and type(given[0]) is tuple:
            given = (as_array(given[0]), *given[1:])
    if any(type(x) is DuckArray for x in given) or find(kwargs.values(), []):
        return _finished(method(*given, **kwargs), args)
    return _finished(_on_plain(method, method, given, kwargs), args)


def array_from(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> DuckArray:
    """`run`, for a function that gives one array."""
    result: DuckArray = run(function, *args, **kwargs)
    return result


def arrays_from(
    function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[DuckArray, ...]:
    """`run`, for a function that gives several."""
    return tuple(run(function, *args, **kwargs))


def if_set(**keywords: Any) -> dict[str, Any]:
    """Return the keywords that are not None or False.

    NumPy hands what it is given to the methods of other types, which may not know it.
    """
    return {key: x for key, x in keywords.items() if x is not None and x is not False}
