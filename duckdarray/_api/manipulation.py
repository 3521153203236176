"""The standard's functions that rearrange, join and pick elements."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from duckdarray._api.entry import array_from, arrays_from, as_array, if_set, run_ufunc
from duckdarray._array import DuckArray
from duckdarray._base import get_options
from duckdarray._base.hints import ArrayLike, Axis, Joining, UfuncKeywords
from duckdarray._functions.conversion import store
from duckdarray._functions.placing import Place


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[DuckArray, ...]:
    """Return views of the arrays with their common shape."""
    return arrays_from(np.broadcast_arrays, *args, subok=subok)


def broadcast_shapes(*args: int | Sequence[int]) -> tuple[int, ...]:
    """Return the shape to which all of these broadcast."""
    return np.broadcast_shapes(*args)


def broadcast_to(array: ArrayLike, shape: int | Sequence[int], subok: bool = False) -> DuckArray:
    """Return a read-only view with the given shape."""
    return array_from(np.broadcast_to, array, shape, **if_set(subok=subok))


def concat(
    arrays: Sequence[ArrayLike] | ArrayLike,
    /,
    axis: int | None = 0,
    out: ArrayLike | None = None,
    **keywords: Unpack[Joining],
) -> DuckArray:
    """Join arrays along an existing axis, or flattened if `axis` is None."""
    return array_from(np.concatenate, arrays, axis, **if_set(out=out), **keywords)


def stack(
    arrays: Sequence[ArrayLike] | ArrayLike,
    axis: int = 0,
    out: ArrayLike | None = None,
    **keywords: Unpack[Joining],
) -> DuckArray:
    """Join arrays along a new axis."""
    return array_from(np.stack, arrays, axis, **if_set(out=out), **keywords)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[DuckArray, ...]:
    """Return a view for each position along `axis`."""
    moved = moveaxis(x, axis, 0)
    return tuple([moved[index, ...] for index in range(len(moved))])


def expand_dims(a: ArrayLike, axis: int | tuple[int, ...] = 0) -> DuckArray:
    """Return a view with new axes of length one."""
    return array_from(np.expand_dims, a, axis)


def squeeze(a: ArrayLike, axis: Axis = None) -> DuckArray:
    """Return a view without the given axes of length one."""
    return array_from(np.squeeze, a, axis)


def flip(m: ArrayLike, axis: Axis = None) -> DuckArray:
    """Return a view in reverse order along `axis`."""
    return array_from(np.flip, m, axis)


def moveaxis(
    a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]
) -> DuckArray:
    """Return a view with some axes in new places."""
    return array_from(np.moveaxis, a, source, destination)


def permute_dims(a: ArrayLike, axes: Sequence[int] | None = None) -> DuckArray:
    """Return a view with the axes in the given order."""
    return array_from(np.transpose, a, axes)


def matrix_transpose(x: ArrayLike, /) -> DuckArray:
    """Return a view with the last two axes swapped."""
    return array_from(np.matrix_transpose, x)


def reshape(
    a: ArrayLike,
    /,
    shape: int | Sequence[int] | None = None,
    order: Literal["C", "F", "A"] = "C",
    *,
    newshape: int | Sequence[int] | None = None,
    copy: bool | None = None,
) -> DuckArray:
    """Return the elements in a new shape: a view where that is possible.

    `newshape` is an old name for `shape`, in the releases of NumPy that have it.
    """
    given = {"shape": shape, "newshape": newshape, "copy": copy}
    return array_from(
        np.reshape, a, order=order, **{k: x for k, x in given.items() if x is not None}
    )


def repeat(a: ArrayLike, repeats: int | ArrayLike, axis: int | None = None) -> DuckArray:
    """Repeat each element along `axis`."""
    if isinstance(repeats, DuckArray) and repeats.dtype == np.uint64:  # which NumPy cannot cast
        repeats = repeats.astype(np.intp)
    return array_from(np.repeat, a, repeats, axis)


def roll(a: ArrayLike, shift: int | Sequence[int], axis: Axis = None) -> DuckArray:
    """Shift the elements along `axis`. Those that leave one end come back at the other."""
    return array_from(np.roll, a, shift, axis)


def tile(A: ArrayLike, reps: int | Sequence[int]) -> DuckArray:
    """Repeat the whole array along each axis."""
    return array_from(np.tile, A, reps)


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: ArrayLike | None = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> DuckArray:
    """Return the elements at `indices` along `axis`."""
    keywords = if_set(out=out, mode=mode != "raise" and mode)
    return array_from(np.take, a, indices, axis, **keywords)


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> DuckArray:
    """Return, for each lane along `axis`, the elements at that lane's `indices`."""
    return array_from(np.take_along_axis, arr, indices, axis)


def tril(m: ArrayLike, k: int = 0) -> DuckArray:
    """Return a copy with zeros above the `k`-th diagonal."""
    return array_from(np.tril, m, k)


def triu(m: ArrayLike, k: int = 0) -> DuckArray:
    """Return a copy with zeros below the `k`-th diagonal."""
    return array_from(np.triu, m, k)


def meshgrid(
    *xi: ArrayLike, indexing: Literal["xy", "ij"] = "xy", copy: bool = True, sparse: bool = False
) -> tuple[DuckArray, ...]:
    """Return the coordinates of every point of the grid that these vectors span."""
    if (
        copy and not sparse and get_options().storage == "auto"
    ):  # small vectors may span a large grid
        lines: list[Any] = [as_array(x) for x in xi]
        if all(type(x) is DuckArray for x in lines):
            count = math.prod([x.size for x in lines])
            xi = tuple([store(x, Place("auto").settled(count, x.dtype)) for x in lines])
    return arrays_from(np.meshgrid, *xi, indexing=indexing, copy=copy, sparse=sparse)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[Any] = 2) -> DuckArray:
    """Return the sum of products over the given axes."""
    return array_from(np.tensordot, a, b, axes)


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: ArrayLike | None = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    **keywords: Unpack[UfuncKeywords],
) -> DuckArray:
    """Return the dot product of the vectors along `axis`, with the first conjugated."""
    more = if_set(out=out, axis=axis != -1 and axis, keepdims=keepdims)
    result: DuckArray = run_ufunc(np.vecdot, (x1, x2), {**keywords, **more})
    return result
