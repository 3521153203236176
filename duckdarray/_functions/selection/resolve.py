"""From an advanced index to a selection, by NumPy's rules and with its errors."""

import operator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import DuckArray, as_view
from duckdarray._base import INTP, Axes, Shape
from duckdarray._engine import Mask, Selection, Term
from duckdarray._layout import Layout, tight
from duckdarray._memory import Size, allocator
from duckdarray._storage import View

_MAX_AXES = 64


def _item(item: Any) -> Any:
    """Return one part of an index as None, an ellipsis, a slice, an int or a View."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, (np.ndarray, DuckArray)):
        if item.dtype.kind not in "biu":
            raise IndexError("arrays used as indices must be of integer (or boolean) type")
        return as_view(item)
    if not isinstance(item, (bool, np.bool_)) and hasattr(item, "__index__"):
        with suppress(TypeError):  # other libraries' arrays have the method whatever their size
            return operator.index(item)
    values = np.asarray(item)
    if values.size == 0:
        values = values.astype(INTP)
    if values.dtype.kind not in "biu":
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
            "boolean arrays are valid indices"
        )
    return View.of(values)


def _width(item: Any) -> int:
    """Return how many axes of the array an item stands for."""
    if type(item) is View:
        return item.ndim if item.dtype.kind == "b" else 1
    return 0 if item is None or item is ... else 1


def _integer(item: View) -> int:
    return int(np.intp(int(item.read())))  # an OverflowError where NumPy gives one


def parse(index: Any, ndim: int) -> list[Any]:
    """Return the items of `index` for an array of `ndim` axes."""
    items: list[Any] = []
    for item in map(_item, index if isinstance(index, tuple) else (index,)):
        if item is ... and any(other is ... for other in items):
            raise IndexError("an index can only have a single ellipsis ('...')")
        if type(item) is View and item.ndim == 0 and item.dtype.kind == "u":
            _integer(item)
        elif type(item) is int and 0 <= item < 1 << 64:
            np.intp(item)  # NumPy's OverflowError, which comes before it looks at the bounds
        items.append(item)
    if (used := sum(map(_width, items))) > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    return items


def as_basic(items: list[Any]) -> tuple[Any, ...] | None:
    """Return the basic index with the same elements, if every array is a 0-d integer."""
    if any(type(x) is View and (x.ndim or x.dtype.kind == "b") for x in items):
        return None
    return tuple([_integer(x) if type(x) is View else x for x in items])


def lone_mask(items: list[Any], shape: Shape) -> View | None:
    """Return the mask, if the index is one that has the array's own shape."""
    rest = [item for item in items if item is not ...] if shape else items
    if len(rest) == 1 and type(mask := rest[0]) is View and mask.dtype.kind == "b":
        return mask if mask.shape == shape else None
    return None


def true_places(mask: View) -> View:
    """Return ``np.flatnonzero(mask)`` as a temporary."""
    if mask.size * INTP.itemsize <= Size.BAND.nbytes:
        return View.of(np.flatnonzero(mask.read()))
    with allocator.intermediate():
        return Mask(mask).positions()


def _mask_term(mask: View, layout: Layout, axis: int) -> Term:
    for number, (length, own) in enumerate(zip(layout.shape, mask.shape, strict=True), axis):
        if own not in (length, 0):
            raise IndexError(
                f"boolean index did not match indexed array along axis {number}; size of axis is "
                f"{length} but size of corresponding boolean axis is {own}"
            )
    return Term.over(true_places(mask), layout, axis)


def common_shape(shapes: list[Shape]) -> Shape:
    """Broadcast the shapes of index arrays, which may have more axes than a ufunc takes."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        ndim = max(map(len, shapes))
        columns = zip(*[(1,) * (ndim - len(shape)) + shape for shape in shapes], strict=True)
        return tuple([np.broadcast_shapes(*column)[0] for column in columns])
    except ValueError:
        listed = " ".join(map(tight, shapes))
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None


class Resolved(NamedTuple):
    selection: Selection
    #: The memory order of NumPy's result.
    order: Axes


def arrange(rest: View, terms: list[Term], place: int) -> Resolved:
    """Return the selection that has the axes of `rest`, and at `place` those of the indices."""
    common = common_shape([term.indices.shape for term in terms])
    offset, shape, strides, dtype = rest.layout
    ndim, after = len(shape) + len(common), len(shape) - place
    if ndim > _MAX_AXES:
        raise IndexError(f"number of dimensions must be within [0, {_MAX_AXES}], not {ndim}")
    shape = (*shape[:place], *common, *shape[place:])
    strides = (*strides[:place], *[0] * len(common), *strides[place:])
    spread = []
    for term in terms if 0 not in common else ():  # indices that select nothing are not checked
        own = term.indices.layout
        own = Layout(own.offset, own.shape + (1,) * after, own.strides + (0,) * after, own.dtype)
        spread.append(term._replace(indices=term.indices.with_layout(own.with_ndim(ndim))))
    others = [axis if axis < place else axis + len(common) for axis in rest.layout.order()]
    base = rest.with_layout(Layout(offset, shape, strides, dtype))
    return Resolved(Selection(base, spread), (*range(place, place + len(common)), *others))


def resolve(view: View, items: list[Any]) -> Resolved:
    """Return what the parsed `items` select. One of them, at least, is an array."""
    offset, lengths, steps, dtype = view.layout
    shape: list[int] = []
    strides: list[int] = []
    terms: list[Term] = []
    advanced: list[int] = []
    axis = place = 0
    for number, item in enumerate(items):
        width = len(lengths) - sum(map(_width, items)) if item is ... else _width(item)
        own = Layout(0, lengths[axis : axis + width], steps[axis : axis + width], dtype)
        if type(item) in (int, View):
            place = place if advanced else len(shape)
            advanced.append(number)
        if type(item) is View and item.ndim == 0 and item.dtype.kind != "b":
            item = _integer(item)
        if type(item) is int:
            if not -own.shape[0] <= item < own.shape[0]:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {own.shape[0]}"
                )
            offset += item % own.shape[0] * own.strides[0]
        elif type(item) is View:
            terms.append((_mask_term if item.dtype.kind == "b" else Term.over)(item, own, axis))
        elif type(item) is slice:
            chosen = range(*item.indices(own.shape[0]))
            offset += chosen.start * own.strides[0] if chosen else 0
            shape.append(len(chosen))
            strides.append(chosen.step * own.strides[0] if len(chosen) > 1 else 0)
        else:
            shape += (1,) if item is None else own.shape
            strides += (0,) if item is None else own.strides
        axis += width
    rest = Layout(offset, (*shape, *lengths[axis:]), (*strides, *steps[axis:]), dtype)
    together = advanced[-1] - advanced[0] == len(advanced) - 1
    return arrange(view.with_layout(rest), terms, place if together else 0)
