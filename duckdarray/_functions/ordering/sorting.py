"""Sorts and partitions: by lanes where a lane fits in memory, and by merging where it does not."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import DuckArray, as_view, implements, nontrivial, probe, read_all, wrap
from duckdarray._base import INTP, NO_VALUE, Array, Axes
from duckdarray._engine import Appender, cast, copy, lanes, prepare, reshape, tile_length
from duckdarray._functions.descending import descend
from duckdarray._functions.ordering.merge import append_sorted, own, sort_in_place
from duckdarray._functions.reductions import given
from duckdarray._layout import copy_order, inverse
from duckdarray._memory import Size, allocator
from duckdarray._storage import View

#: A sort takes at least this many keys at once, and NumPy spends this many bytes on each.
_FEW_KEYS, _KEY_BYTES = 8, 4096


def each_lane(views: Sequence[View], axes: Axes) -> list[list[View]]:
    """Return the lanes of arrays of one shape, in C order, each cheap to read by itself."""
    kept = [axis for axis in range(views[0].ndim) if axis not in axes]
    moved = [view.transpose([*kept, *axes]) for view in views]
    if kept:
        moved = [prepare([view]).views[0] for view in moved]
    return [[view[index] for view in moved] for index in np.ndindex(moved[0].shape[: len(kept)])]


def _along(
    kernel: Callable[..., Array],
    keys: Sequence[View],
    axis: int | None,
    *,
    positions: bool,
    stable: bool,
) -> View:
    """Arrange each lane by `keys`, and return the last key's values, or their old positions.

    `kernel` does so along the last axis of blocks that it may change. Lanes too long for it are
    fully sorted. An `axis` of None makes one lane of everything.
    """
    first, like = keys[0], keys
    dtype = INTP if positions else first.dtype
    axes = tuple(range(first.ndim)) if axis is None else (axis,)
    order = tuple(range(first.ndim)) if positions or axis is None else copy_order(first.layout)
    length = first.size if axis is None else first.shape[axis]
    width = sum(key.dtype.itemsize for key in keys) + positions * INTP.itemsize
    if length * width <= Size.LANE.nbytes or first.size == 0:

        def arrange(*blocks: Array) -> Array:
            if axis is None:
                return kernel(*[own(x).reshape(-1) for x in blocks]).reshape(first.shape)
            return kernel(*[own(x.swapaxes(axis, -1)) for x in blocks]).swapaxes(axis, -1)

        result = lanes(arrange, keys, axes, dtype, order=order)
    else:
        moved = (*[i for i in range(first.ndim) if i not in axes], *axes)
        final = moved == order
        joined = Appender(dtype, like, temporary=not final)
        for lane in each_lane(keys, axes):
            append_sorted(joined, lane, keys=len(keys), positions=positions, stable=stable)
        result = reshape(joined.finish(), first.transpose(moved).shape)
        result = result.transpose(inverse(moved))
        if not final:
            result = copy(result, order, like=like)
    return reshape(result, (first.size,)) if axis is None else result


def _by_fields(view: View, order: Any) -> View:
    """Return records with the fields that `order` names first, since those compare first."""
    if order is None:
        return view
    first = [order] if isinstance(order, str) else list(order)
    names = first + [name for name in view.dtype.names or () if name not in first]
    return view.with_layout(view.layout._replace(dtype=view.dtype[names]))


def _arranged(
    kernel: Callable[[Array], Array],
    view: View,
    axis: Any,
    order: Any,
    *,
    positions: bool,
    stable: bool = False,
) -> DuckArray:
    if view.ndim == 0:
        view, axis = view[None], None
    axis = None if axis is None else normalize_axis_index(axis, view.ndim)
    result = _along(kernel, [_by_fields(view, order)], axis, positions=positions, stable=stable)
    return wrap(
        result if positions else result.with_layout(result.layout._replace(dtype=view.dtype))
    )


def _is_stable(kind: Any, stable: Any) -> bool:
    return bool(stable) if kind is None else kind[:1].lower() in ("s", "m", b"s", b"m")


def _sort(
    function: Callable[..., Any],
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = NO_VALUE,
) -> Any:
    view, positions = as_view(a), function is np.argsort
    function(probe(view), axis, kind, order, stable=stable, **given(descending=descending))
    if descending is not NO_VALUE and descending:
        return descend(function, wrap(view), axis, order=order, stable=stable)
    is_radix = positions and view.dtype.kind in "biu" and view.dtype.itemsize <= 2
    keep = _is_stable(kind, stable) or is_radix
    kernel = partial(np.ndarray.argsort if positions else sort_in_place, stable=keep)
    return _arranged(kernel, view, axis, order, positions=positions, stable=keep)


sort = implements(np.sort, direct_if_small=True)(partial(_sort, np.sort))
implements(np.argsort, direct_if_small=True)(partial(_sort, np.argsort))


def _register_partition(function: Callable[..., Any]) -> None:
    @implements(function, direct_if_small=True)
    def partition(
        a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
    ) -> Any:
        view, places = nontrivial(a), read_all(as_view(kth))
        function(probe(view), np.zeros_like(places), axis, kind, order)
        length = view.size if axis is None else view.shape[axis]
        for place in places[(places < -length) | (places >= length)][:1]:
            raise ValueError(f"kth(={place}) out of bounds ({length})")
        positions = function is np.argpartition
        return _arranged(lambda x: function(x, places), view, axis, order, positions=positions)


_register_partition(np.partition)
_register_partition(np.argpartition)


@implements(np.sort_complex, direct_if_small=True)
def sort_complex(a: Any) -> Any:
    view = as_view(a)
    dtype = np.sort_complex(np.empty((0,) * view.ndim, view.dtype)).dtype
    if dtype == view.dtype:
        return sort(a)
    with allocator.intermediate():
        ordered = as_view(sort(a))
    return wrap(cast(ordered, dtype))


@implements(np.lexsort, direct_if_small=True)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    if isinstance(keys, DuckArray) and keys.ndim > 1:  # they may be the columns of a table
        (whole,) = prepare([as_view(keys)]).views
        views = [whole[number] for number in range(whole.shape[0])]
    else:
        views = [as_view(key) for key in keys]
    if len({view.shape for view in views}) > 1:
        raise ValueError("all keys need to be the same shape")
    small = np.lexsort([probe(view) for view in views], axis)
    if views[0].ndim == 0:
        return small
    axis = normalize_axis_index(axis, views[0].ndim)

    def order(some: list[View]) -> View:
        return _along(lambda *x: np.lexsort(x[::-1]), some[::-1], axis, positions=True, stable=True)

    # Many keys go a few at a time: the ranks by the lesser ones stand in for all of those.
    block = max(views[0].shape[axis], min(views[0].size, tile_length(views[0].dtype, views)))
    widest = max(INTP.itemsize, *[view.dtype.itemsize for view in views])
    most = max(_FEW_KEYS, Size.LANE.nbytes // max(block * widest, _KEY_BYTES) - 2)
    least: list[View] = []
    *earlier, last = [views[start : start + most] for start in range(0, len(views), most)]
    for some in earlier:
        with allocator.intermediate():
            positions = [order(least + some)]
            least = [_along(np.argsort, positions, axis, positions=True, stable=False)]
    return wrap(order(least + last))
