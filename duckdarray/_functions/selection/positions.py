"""Functions that give indices: of nonzero elements, of triangles, and between flat and nested."""

import math
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_view,
    deliver,
    dummy,
    implements,
    stand_ins,
    wrap,
    wrap_values,
)
from duckdarray._base import BOOL, INTP, Array, Box
from duckdarray._engine import Mask, computed, elementwise, fold, prepare
from duckdarray._layout import Layout
from duckdarray._memory import scratch
from duckdarray._storage import View
from duckdarray._storage.sparse import nonzeros


def _coordinates(box: Box, truth: Array) -> list[Array]:
    """Return ``truth.nonzero()`` counted from the array's corner, more quickly than it would."""
    rest, found = np.flatnonzero(truth), []
    for part, length in zip(box[:0:-1], truth.shape[:0:-1], strict=True):
        above = np.floor_divide(rest, length, out=scratch.empty(rest.shape, INTP))
        rest -= np.multiply(above, length, out=scratch.empty(rest.shape, INTP))
        found.append(np.add(rest, part.start, out=rest) if part.start else rest)
        rest = above
    rest += box[0].start
    return [rest, *found[::-1]]


def _nonzero(view: View) -> tuple[DuckArray, ...]:
    if (found := nonzeros(view)) is not None:
        return tuple(map(wrap_values, found.coordinates()))
    return tuple(map(wrap, Mask(view).collect(_coordinates, [INTP] * view.ndim)))


@implements(np.nonzero)
def nonzero(a: Any) -> Any:
    view = as_view(a)
    return _nonzero(view) if view.ndim else tuple(map(wrap_values, np.nonzero(view.read())))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> DuckArray:
    return wrap(Mask(as_view(a)).positions())


@implements(np.argwhere)
def argwhere(a: Any) -> DuckArray:
    view = as_view(a)
    if view.ndim == 0:
        return wrap_values(np.argwhere(view.read()))
    if (found := nonzeros(view)) is not None:
        return wrap_values(found.coordinates().T)

    def rows(box: Box, truth: Array) -> list[Array]:
        return [np.stack(_coordinates(box, truth), axis=1)]

    (flat,) = Mask(view).collect(rows, [INTP], each=view.ndim)
    return wrap(flat.with_layout(Layout.packed((flat.size // view.ndim, view.ndim), INTP)))


@implements(np.trim_zeros)
def trim_zeros(filt: DuckArray, trim: Any = "fb", axis: Any = None) -> Any:
    view = as_view(filt)
    # On three elements with zeros at both ends, NumPy shows which axes it trims.
    centre = np.zeros((3,) * view.ndim, bool)
    centre[(1,) * view.ndim] = True
    trimmed = [length < 3 for length in np.trim_zeros(centre, trim, axis).shape]
    if not any(trimmed):
        return filt
    order = view.layout.order()
    starts, stops = dict(enumerate(view.shape)), dict.fromkeys(order, 0)

    def extents(box: Box, block: Array) -> list[tuple[int, Array]]:
        truth = Mask.truth(block)
        others = [tuple({*range(view.ndim)} - {k}) for k in range(view.ndim)]
        return [
            (order[k], np.flatnonzero(truth.any(x)) + box[k].start) for k, x in enumerate(others)
        ]

    def widen(found: list[tuple[int, Array]]) -> None:
        for k, places in found:
            if places.size:
                starts[k], stops[k] = min(starts[k], places[0]), max(stops[k], places[-1] + 1)

    prepare([view.transpose(order)]).stream(extents, widen)
    front, back = "f" in trim.lower(), "b" in trim.lower()
    index = [
        slice(starts[k] if front else 0, stops[k] if back else None) if chosen else slice(None)
        for k, chosen in enumerate(trimmed)
    ]
    return filt[tuple(index)]


@implements(np.ix_)
def ix_(*args: Any) -> tuple[DuckArray, ...]:
    result = []
    for axis, given in enumerate(args):
        if not isinstance(given, DuckArray):
            given = wrap_values(np.ix_(given)[0])
        elif given.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        elif given.dtype == bool:
            given = flatnonzero(given)
        result.append(given.reshape([given.size if k == axis else 1 for k in range(len(args))]))
    return tuple(result)


@implements(np.diag_indices_from, kind="view")
def diag_indices_from(arr: DuckArray) -> tuple[DuckArray, ...]:
    return (wrap_values(np.diag_indices_from(stand_ins(arr))[0]),) * arr.ndim


def _triangle(arr: DuckArray, k: Any, compare: np.ufunc) -> tuple[DuckArray, ...]:
    view = as_view(arr)
    np.tril_indices_from(np.empty((0,) * view.ndim), k)
    view.admit()

    def inside(box: Box) -> Array:
        rows, columns = np.ogrid[box]
        result: Array = compare(columns - k, rows)
        return result

    return _nonzero(computed(view.shape, BOOL, view, inside))


@implements(np.tril_indices_from)
def tril_indices_from(arr: DuckArray, k: Any = 0) -> tuple[DuckArray, ...]:
    return _triangle(arr, k, np.less_equal)


@implements(np.triu_indices_from)
def triu_indices_from(arr: DuckArray, k: Any = 0) -> tuple[DuckArray, ...]:
    return _triangle(arr, k, np.greater_equal)


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    def kernel(*blocks: Array) -> Any:
        return np.ravel_multi_index(blocks, dims, mode, order)

    views = [as_view(indices) for indices in multi_index]
    kernel(*map(dummy, views))
    return deliver(elementwise(kernel, views, INTP, eager=True))


def _digit(step: int, length: int, block: Array) -> Array:
    above: Array = block.astype(INTP, copy=False) // step
    result: Array = above - above // length * length
    return result


@implements(np.unravel_index, direct_if_small=True)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[DuckArray, ...]:
    view = as_view(indices)
    np.unravel_index(dummy(view), shape, order)

    def ends(*blocks: Array) -> Array:
        return np.array([min(x.min() for x in blocks), max(x.max() for x in blocks)], view.dtype)

    np.unravel_index(fold([view], ends, ends), shape, order)
    lengths = np.atleast_1d(shape).tolist()
    backwards = np.unravel_index(1, (2, 2), order)[0] == 1
    steps = [math.prod(lengths[:k] if backwards else lengths[k + 1 :]) for k in range(len(lengths))]
    kernels = [partial(_digit, step, n) for step, n in zip(steps, lengths, strict=True)]
    return tuple([wrap(elementwise(kernel, [view], INTP, order="C")) for kernel in kernels])
