"""Where the non-zeros are: ``nonzero``, sparse masks, triangles and diagonal matrices."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, specialises, wrap, wrap_values
from duckdarray._engine.masks import FINDERS
from duckdarray._storage import View
from duckdarray._storage.sparse.entries import Entries, entries, fill_of
from duckdarray._storage.sparse.grid import split_last
from duckdarray._storage.sparse.runs import differs, raw, stands_for
from duckdarray._typing import Array


def _nonzeros(view: View) -> Entries | None:
    """Return the entries that are true, if the fill value is false."""
    fill = fill_of(view)
    if fill is None or view.ndim == 0 or np.count_nonzero(fill):
        return None
    listed = entries(view)
    if listed is None:
        return None
    slots = np.flatnonzero(listed.values)  # -0.0 is stored, but is no non-zero
    return Entries(view.shape, listed.indices[slots], listed.values[slots], listed.fill)


def _flat_places(view: View) -> Array | None:
    found = _nonzeros(view)
    return None if found is None else found.indices


@specialises("sparse", np.nonzero)
def nonzero(a: Any) -> Any:
    found = _nonzeros(as_view(a))
    return NotImplemented if found is None else tuple(map(wrap_values, found.coordinates()))


@specialises("sparse", np.argwhere)
def argwhere(a: Any) -> Any:
    found = _nonzeros(as_view(a))
    return NotImplemented if found is None else wrap_values(found.coordinates().T)


@specialises("sparse", operator.setitem)
def setitem(a: DuckArray, index: Any, value: Any) -> Any:
    """``a[mask] = value``, for a sparse mask of the array's own shape."""
    is_mask = isinstance(index, DuckArray) and index.dtype == bool and index.shape == a.shape
    found = _nonzeros(as_view(index)) if is_mask and np.ndim(value) <= 1 else None
    if found is None or np.size(value) not in (1, found.nnz):
        return NotImplemented
    a[tuple(found.coordinates())] = value
    return None


def _zero_filled(view: View, size: int) -> Entries | None:
    """Return the entries, if zero can be the fill value of a result of `size` elements."""
    fill, zero = fill_of(view), np.zeros((), view.dtype)
    listed = entries(view) if fill is not None and stands_for(zero, fill, size) else None
    if listed is None or not differs(listed.fill, zero):
        return listed
    return listed._replace(fill=zero).pruned()


def _register_triangle(function: Callable[..., Any], keeps: np.ufunc) -> None:
    @specialises("sparse", function)
    def triangle(m: Any, k: Any = 0) -> Any:
        view = as_view(m)
        listed = _zero_filled(view, view.size) if view.ndim > 1 and view.size else None
        if listed is None or not isinstance(k, (int, np.integer)) or not view.dtype.isnative:
            return NotImplemented
        rest, columns = split_last(listed.indices, view.shape[-1])
        slots = np.flatnonzero(keeps(columns - split_last(rest, view.shape[-2])[1], k))
        values = raw(listed.values)[slots].view(view.dtype)
        return wrap(Entries(view.shape, listed.indices[slots], values, listed.fill).view())


@specialises("sparse", np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    view = as_view(v)
    if view.ndim != 1 or not isinstance(k, (int, np.integer)):
        return NotImplemented
    side = view.size + abs(int(k))
    listed = _zero_filled(view, side * side)
    if listed is None:
        return NotImplemented
    indices = listed.indices * (side + 1) + (int(k) if k >= 0 else -int(k) * side)
    return wrap(Entries((side, side), indices, listed.values, listed.fill).view())


_register_triangle(np.tril, np.less_equal)
_register_triangle(np.triu, np.greater_equal)
FINDERS["sparse"] = _flat_places
