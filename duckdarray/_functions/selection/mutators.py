"""Functions that change an array in place. The target may be an ndarray."""

import math
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, dummy, implements, writing
from duckdarray._base import BOOL, INTP, Array, Box, DType, Shape
from duckdarray._engine import Mask, Selection, Term, assign, computed, fold, scatter
from duckdarray._functions.operands import raveled, reshaped
from duckdarray._functions.selection.indexing import converted, spread
from duckdarray._functions.selection.resolve import as_basic, parse, resolve
from duckdarray._functions.selection.taking import along_axis, mode_of, take_term
from duckdarray._functions.ufuncs import as_mask
from duckdarray._layout import Layout, box_shape, tight
from duckdarray._storage import View


def repeated(values: View, shape: Shape, target: View) -> View:
    """Return ``np.resize(values, shape)`` without storing it, out of reach of `target`."""
    length, size = values.size, math.prod(shape)
    values = raveled(values).detached(target)
    if length == 1:
        return values.transpose(()).broadcast_to(shape)
    if length >= size:
        return reshaped(values[:size], shape)
    numbering = Layout.packed(shape, BOOL)

    def compute(box: Box) -> Array:
        start, count = numbering.box(box).offset % length, math.prod(box_shape(box))
        head = values[start : start + count].read()
        period = np.concatenate([head, values[: min(start, count - head.size)].read()])
        return np.tile(period, -(-count // period.size))[:count].reshape(box_shape(box))

    return computed(shape, values.dtype, target, compute)


def _safely(value: Any, dtype: DType) -> View:
    """Return `value` as `dtype`, which must hold an array's elements exactly."""
    if isinstance(value, (np.ndarray, DuckArray)):
        np.empty(0, value.dtype).astype(dtype, casting="safe")
    return converted(value, dtype)


def _mask_for(target: View, mask: Any, name: str) -> View:
    view = converted(mask, BOOL)
    if view.size != target.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    return reshaped(view, target.shape)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    with writing(dst) as target:
        if type(src) in (int, float, complex):
            source = View.of(element := np.empty((), target.dtype))
            np.copyto(element, src, casting)
        else:
            source = as_view(src)
            if source.dtype != target.dtype or casting != "same_kind":
                np.copyto(dummy(target), dummy(source), casting)
        if (mask := as_mask(where)) is not None:
            try:
                mask = mask.broadcast_to(target.shape)
            except ValueError:
                raise ValueError(
                    f"could not broadcast where mask from shape {tight(mask.shape)} into shape "
                    f"{tight(target.shape)}"
                ) from None
        assign(target, source, where=mask)


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    with writing(a, "put: output array") as target:
        mode, indices = mode_of(mode), as_view(ind, INTP)
        np.empty(0).put(dummy(indices), 0)
        if indices.size and not target.size:
            raise IndexError("cannot replace elements of an empty array")
        values = converted(v, target.dtype)
        if values.size and indices.size:
            scatter(take_term(indices, target, None, mode), repeated(values, indices.shape, target))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    with writing(a, "putmask: output array") as target:
        where, source = _mask_for(target, mask, "putmask"), _safely(values, target.dtype)
        if source.size and target.size:
            assign(target, repeated(source, target.shape, target), where=where)


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    with writing(arr, "place: output array") as target:
        where, values = _mask_for(target, mask, "place"), _safely(vals, target.dtype)

        def values_for(count: int) -> View:
            if count and not values.size:
                raise ValueError("Cannot insert from an empty array!")
            return repeated(values, (count,), target)

        if values.size == 1:
            assign(target, values.transpose(()), where=where)
        else:
            Mask(where).fill(target, values_for)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    with writing(arr) as target:
        selection = along_axis(target, indices, axis)
        scatter(selection, spread(converted(values, target.dtype), selection.base.shape))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    with writing(a) as target:
        offset, shape, strides, dtype = target.layout
        if len(shape) < 2:
            raise ValueError("array must be at least 2-d")
        if len(shape) > 2 and len(set(shape)) > 1:
            raise ValueError("All dimensions of input must be of equal length")
        values, side = converted(val, dtype), min(shape)
        if not (values.size and side):
            return
        # In a tall matrix the diagonal may start again, one row below where it ended.
        count = -(-target.size // (side + 1)) if wrap and shape[0] > side else side
        values, (rounds, rest) = repeated(values, (count,), target), divmod(count, side)
        steps = (side + 1) * strides[0], sum(strides)
        diagonals = target.with_layout(Layout(offset, (rounds + 1, side), steps, dtype))
        with target.undoing():
            assign(diagonals[:rounds], reshaped(values[: count - rest], (rounds, side)))
            assign(diagonals[rounds, :rest], values[count - rest :])


def _selection(target: View, index: Any) -> Selection:
    items = parse(index, target.ndim)
    if (basic := as_basic(items)) is None:
        return resolve(target, items).selection
    base = target[basic]
    if base.layout.may_overlap():  # an element that is there twice takes both changes
        return _selection(base, np.indices(base.shape, sparse=True))
    return Selection(base, [Term(View.of(np.zeros((1,) * base.ndim, INTP)), (1,), (0,))])


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, *operands: Any) -> None:
    with writing(a, "output array") as target:
        given = [as_view(operand) for operand in operands]
        ufunc.at(dummy(target), np.empty(0, INTP), *map(dummy, given))
        selection = _selection(target, indices)
        try:
            values = (given[0] if given else View.of(np.empty(()))).broadcast_to(
                selection.base.shape
            )
        except ValueError:
            selection.check()  # NumPy names a bad index first
            raise ValueError("array is not broadcastable to correct shape") from None
        if ufunc is np.power and values.size and values.dtype.kind == "i":
            # Integers refuse a negative exponent, and had better do so before anything is written.
            selection.check()
            ufunc.at(np.ones(1, target.dtype), 0, fold(given, np.min, np.minimum))

        def apply(array: Array, index: Any, block: Array) -> None:
            ufunc.at(array, index, *[block] * len(given))

        scatter(selection, values, apply)
