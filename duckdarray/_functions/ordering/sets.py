"""Set operations, on top of ``unique`` and ``sort``."""

from typing import Any

import numpy as np

from duckdarray._array import as_view, implements, wrap
from duckdarray._engine import Appender, Like, prepare
from duckdarray._functions.ordering.searching import isin
from duckdarray._functions.ordering.unique import unique
from duckdarray._memory import allocator


def _flat(array: Any, distinct: bool) -> Any:
    array = wrap(as_view(array))
    return np.ravel(array) if distinct else unique(array)


def _chosen(values: Any, mask: Any, like: Like) -> Any:
    """Return ``values[mask]``, stored as `like` asks whatever became of the temporaries."""
    result = Appender(values.dtype, like)
    work = prepare([as_view(values), as_view(mask)])
    work.stream(lambda _, block, chosen: result.prepare(block[chosen]), result.add)
    return wrap(result.finish())


@implements(np.union1d, direct_if_small=True)
def union1d(ar1: Any, ar2: Any) -> Any:
    with allocator.intermediate():
        both = np.concatenate([wrap(as_view(ar1)), wrap(as_view(ar2))], axis=None)
    return unique(both)


@implements(np.intersect1d, direct_if_small=True)
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    like = [as_view(ar1), as_view(ar2)]
    with allocator.intermediate():
        if return_indices and not assume_unique:
            (one, first), (other, second) = (unique(wrap(as_view(x)), True) for x in (ar1, ar2))
        else:
            one, other = _flat(ar1, assume_unique), _flat(ar2, assume_unique)
        both = np.concatenate([one, other])
        if return_indices:
            places = np.argsort(both, stable=True)
            ordered = both[places]
        else:
            ordered = np.sort(both)
        repeated = ordered[1:] == ordered[:-1]
        if return_indices and assume_unique:
            indices = places[:-1], places[1:] - one.size
        elif return_indices:
            places = np.concatenate([first, second])[places]
            indices = places[:-1], places[1:]
    common = _chosen(ordered[:-1], repeated, like)
    return (common, *[_chosen(x, repeated, like) for x in indices]) if return_indices else common


@implements(np.setxor1d, direct_if_small=True)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    with allocator.intermediate():
        ordered = np.sort(np.concatenate([_flat(x, assume_unique) for x in (ar1, ar2)]))
        changes = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
        alone = (changes[1:] & changes[:-1])[: ordered.size]
    return _chosen(ordered, alone, [as_view(ar1), as_view(ar2)])


@implements(np.setdiff1d, direct_if_small=True)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    with allocator.intermediate():
        values = _flat(ar1, assume_unique)
        absent = isin(values, ar2, invert=True)
    return _chosen(values, absent, [as_view(ar1), as_view(ar2)])
