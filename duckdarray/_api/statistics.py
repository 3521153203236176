"""The standard's reductions and scans. Further keywords, such as ``where=``, are NumPy's."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np

from duckdarray._api.entry import array_from, as_array, if_set
from duckdarray._array import DuckArray
from duckdarray._base import NO_VALUE
from duckdarray._base.hints import ArrayLike, Axis, DTypeLike, Masking, Spread
from duckdarray._functions.reductions import given


def _reduce(
    function: Callable[..., Any], a: ArrayLike, axis: Axis, more: Mapping[str, Any], **keywords: Any
) -> DuckArray:
    return array_from(function, a, axis, **if_set(**keywords), **more)


def all(
    a: ArrayLike,
    axis: Axis = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    **keywords: Unpack[Masking],
) -> DuckArray:
    """Tell whether every element along `axis` is true."""
    return _reduce(np.all, a, axis, keywords, out=out, keepdims=keepdims)


def any(
    a: ArrayLike,
    axis: Axis = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    **keywords: Unpack[Masking],
) -> DuckArray:
    """Tell whether some element along `axis` is true."""
    return _reduce(np.any, a, axis, keywords, out=out, keepdims=keepdims)


def argmax(
    a: ArrayLike, axis: int | None = None, out: ArrayLike | None = None, *, keepdims: bool = False
) -> DuckArray:
    """Return the index of the first greatest element along `axis`."""
    return _reduce(np.argmax, a, axis, {}, out=out, keepdims=keepdims)


def argmin(
    a: ArrayLike, axis: int | None = None, out: ArrayLike | None = None, *, keepdims: bool = False
) -> DuckArray:
    """Return the index of the first least element along `axis`."""
    return _reduce(np.argmin, a, axis, {}, out=out, keepdims=keepdims)


def count_nonzero(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> DuckArray:
    """Count the elements along `axis` that are not zero."""
    count: DuckArray = as_array(_reduce(np.count_nonzero, a, axis, {}, keepdims=keepdims))
    return count


def max(
    a: ArrayLike,
    axis: Axis = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = NO_VALUE,
) -> DuckArray:
    """Return the greatest element along `axis`."""
    return _reduce(
        np.max, a, axis, _start(initial) | given(where=where), out=out, keepdims=keepdims
    )


def min(
    a: ArrayLike,
    axis: Axis = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = NO_VALUE,
) -> DuckArray:
    """Return the least element along `axis`."""
    return _reduce(
        np.min, a, axis, _start(initial) | given(where=where), out=out, keepdims=keepdims
    )


def _start(initial: Any) -> dict[str, Any]:
    return {} if initial is None else {"initial": initial}


def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = NO_VALUE,
) -> DuckArray:
    """Return the sum along `axis`."""
    keywords = given(initial=initial, where=where)
    return _reduce(np.sum, a, axis, keywords, dtype=dtype, out=out, keepdims=keepdims)


def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: Any = NO_VALUE,
    where: Any = NO_VALUE,
) -> DuckArray:
    """Return the product along `axis`."""
    keywords = given(initial=initial, where=where)
    return _reduce(np.prod, a, axis, keywords, dtype=dtype, out=out, keepdims=keepdims)


def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    **keywords: Unpack[Masking],
) -> DuckArray:
    """Return the arithmetic mean along `axis`."""
    return _reduce(np.mean, a, axis, keywords, dtype=dtype, out=out, keepdims=keepdims)


def _degrees(ddof: float, correction: float) -> float:
    if ddof and correction:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    return ddof or correction


def std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    **keywords: Unpack[Spread],
) -> DuckArray:
    """Return the standard deviation along `axis`. `ddof` is NumPy's name for `correction`."""
    more = {**keywords, "ddof": _degrees(ddof, correction)}
    return _reduce(np.std, a, axis, more, dtype=dtype, out=out, keepdims=keepdims)


def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
    **keywords: Unpack[Spread],
) -> DuckArray:
    """Return the variance along `axis`. `ddof` is NumPy's name for `correction`."""
    more = {**keywords, "ddof": _degrees(ddof, correction)}
    return _reduce(np.var, a, axis, more, dtype=dtype, out=out, keepdims=keepdims)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    include_initial: bool = False,
) -> DuckArray:
    """Return the running sum along `axis`."""
    return array_from(
        np.cumulative_sum, x, axis=axis, dtype=dtype, out=out, include_initial=include_initial
    )


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    include_initial: bool = False,
) -> DuckArray:
    """Return the running product along `axis`."""
    return array_from(
        np.cumulative_prod, x, axis=axis, dtype=dtype, out=out, include_initial=include_initial
    )


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> DuckArray:
    """Return the `n`-th difference between neighbours along `axis`."""
    ends = {"prepend": prepend, "append": append}
    return array_from(np.diff, a, n, axis, **{k: x for k, x in ends.items() if x is not None})
