"""The standard's functions that search, sort and find distinct values."""

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from duckdarray._api.entry import array_from, arrays_from, as_array, if_set, run
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Fields, SortKind
from duckdarray._functions.descending import descend


class UniqueAllResult(NamedTuple):
    values: DuckArray
    indices: DuckArray
    inverse_indices: DuckArray
    counts: DuckArray


class UniqueCountsResult(NamedTuple):
    values: DuckArray
    counts: DuckArray


class UniqueInverseResult(NamedTuple):
    values: DuckArray
    inverse_indices: DuckArray


def nonzero(a: ArrayLike) -> tuple[DuckArray, ...]:
    """Return, for each axis, the indices of the elements that are not zero."""
    return arrays_from(np.nonzero, a)


def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> DuckArray:
    """Return where each of `v` would go in the sorted vector `a`."""
    return array_from(np.searchsorted, a, v, side=side, **if_set(sorter=sorter))


@overload
def where(condition: ArrayLike, /) -> tuple[DuckArray, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> DuckArray: ...
def where(condition: ArrayLike, x: Any = ..., y: Any = ..., /) -> Any:
    """Choose from `x` where `condition` holds, and from `y` elsewhere. Alone, it is `nonzero`."""
    return run(np.where, condition, *[choice for choice in (x, y) if choice is not ...])


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> DuckArray:
    """Tell, for each element, whether it is among `test_elements`."""
    keywords = if_set(assume_unique=assume_unique, invert=invert, kind=kind)
    return array_from(np.isin, element, test_elements, **keywords)


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """Return the distinct values, their first places, each element's value, and the counts."""
    return UniqueAllResult(*run(np.unique_all, x))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """Return the distinct values, and how often each occurs."""
    return UniqueCountsResult(*run(np.unique_counts, x))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """Return the distinct values, and which of them each element is."""
    return UniqueInverseResult(*run(np.unique_inverse, x))


def unique_values(x: ArrayLike, /) -> DuckArray:
    """Return the distinct values, in ascending order. Every NaN is distinct."""
    return array_from(np.unique, x, equal_nan=False)


def _ties_can_differ(a: Any) -> bool:
    """Tell whether a stable sort could differ from any other, which is several times as fast."""
    if not isinstance(a, DuckArray) or a.dtype.kind in "cVO":
        return True
    return a.dtype.kind == "f" and bool(np.any((a == 0) & np.signbit(a)))


def _method(kind: str | None, order: Any, stable: bool) -> dict[str, Any]:
    return if_set(kind=kind or (stable and "stable"), order=order)


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: SortKind = None,
    order: Fields = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> DuckArray:
    """Return a copy sorted along `axis`. NumPy's `kind` outweighs `stable`."""
    a = as_array(a)
    method = _method(kind, order, stable and not kind and _ties_can_differ(a))
    if not descending:
        return array_from(np.sort, a, axis, **method)
    result: DuckArray = as_array(descend(np.sort, a, axis, **method))
    return result


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: SortKind = None,
    order: Fields = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> DuckArray:
    """Return the indices that sort along `axis`. NumPy's `kind` outweighs `stable`."""
    method = _method(kind, order, stable)
    if not descending:
        return array_from(np.argsort, a, axis, **method)
    result: DuckArray = as_array(descend(np.argsort, as_array(a), axis, **method))
    return result
