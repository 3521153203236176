"""The map primitive on entries: the kernel runs on the stored values, and once on the fill values.

An operand that is dense or broadcast makes the unstored elements differ from each other. Their
values, the *background*, have that operand's small shape. Its commonest value becomes the result's
fill value, and the places of the others become entries.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckdarray._buffers import View
from duckdarray._buffers.sparse import SparseBuffer
from duckdarray._buffers.sparse_entries import Entries, entries
from duckdarray._buffers.sparse_grid import offsets, restride, steps
from duckdarray._buffers.sparse_runs import (
    SMALL,
    affordable,
    differs,
    differs_beyond_sign,
    raw,
    union,
)
from duckdarray._engine.convert import decode
from duckdarray._engine.map import MAPPERS, UPDATERS, Kernel, broadcast_shape, views_in
from duckdarray._layout import inverse
from duckdarray._options import get_options
from duckdarray._sparse.results import may_grow, pays, stored
from duckdarray._typing import Array, Axes, DType, Shape

#: Calls the kernel on scalars and on arrays that broadcast to a shape.
Apply = Callable[[list[Any], Shape], Array]

_SAMPLE = 101


def _applier(kernel: Kernel, dtype: DType, takes_out: bool) -> Apply:
    def apply(arguments: list[Any], shape: Shape) -> Array:
        if math.prod(shape) == 1:  # NumPy takes a lone element for a scalar, with another loop
            pairs = [x.reshape(1).repeat(2) if np.ndim(x) else x for x in arguments]
            return apply(pairs, (2,))[:1].reshape(shape)
        out = np.zeros(shape, dtype)
        if out.size and takes_out:
            kernel(*arguments, out=out)
        elif out.size:
            out[...] = kernel(*arguments)
        return out

    return apply


def _keys(indices: Array, shape: Shape, part: Shape) -> Array:
    """Return which element of an array of shape `part` is broadcast to each index."""
    weights = tuple([step if n > 1 else 0 for n, step in zip(part, steps(part), strict=True)])
    return restride(indices, shape, weights)


class _Spread:
    """An operand that is read whole, and broadcast."""

    def __init__(self, view: View) -> None:
        self.values = np.ascontiguousarray(view.read() if view.is_dense else decode(view))

    def at(self, indices: Array, shape: Shape) -> Array:
        picked: Array = self.values.reshape(-1)[_keys(indices, shape, self.values.shape)]
        return picked


def _classified(operands: Sequence[Any], shape: Shape) -> list[Any] | None:
    """Return each operand as a scalar, as Entries of `shape`, or as a `_Spread`."""
    size, result = math.prod(shape), list(operands)
    views = {i: x for i, x in enumerate(operands) if type(x) is View and x.size > 1}
    room, given = get_options().work_bytes // 4, 0
    listed: dict[Any, Entries] = {}
    for place, view in sorted(views.items(), key=lambda item: -item[1].size):
        name = view.buffer, view.layout
        if name not in listed and (view.shape == shape or not listed or view.nbytes > room):
            found = entries(view)
            if found is not None and view.shape != shape:
                grows = may_grow(found.nnz * (size // view.size), 0, size, view.dtype)
                found = entries(view.broadcast_to(shape)) if grows else None
            if found is not None:
                listed[name], given = found, max(given, found.nnz)
        result[place] = listed.get(name, view)
    spread = [x for x in result if type(x) is View and x.size > 1]
    if not listed:
        return None
    if spread:
        widest = max(view.dtype.itemsize for view in spread)
        count = math.prod(broadcast_shape(spread))
        if count * widest > room and not (count <= max(given, *shape) < size and affordable(count)):
            return None
    return [_read(x) if type(x) is View else x for x in result]


def _read(view: View) -> Any:
    return _Spread(view) if view.size > 1 else view.read().reshape(())


def _background(apply: Apply, operands: list[Any], indices: Array, shape: Shape) -> Array | None:
    """Return the values of the elements outside `indices`, in a shape that broadcasts to them.

    Return None if there are no such elements and the kernel objects to the fill values.
    """
    spread = [x.values.shape for x in operands if type(x) is _Spread]
    part = np.broadcast_shapes((1,) * len(shape), *spread)
    arguments = [
        np.full(part, x.fill) if type(x) is Entries else x.values if type(x) is _Spread else x
        for x in operands
    ]
    try:
        with np.errstate(all="raise"):
            return apply(arguments, part)
    except (FloatingPointError, ValueError):
        pass
    # Only a value that shows in the result may warn or raise.
    covered = np.bincount(_keys(indices, shape, part), minlength=math.prod(part))
    shown = (covered < math.prod(shape) // covered.size).reshape(part)
    if not shown.any():
        return None
    arguments = [np.broadcast_to(x, part)[shown] if np.ndim(x) else x for x in arguments]
    values = apply(arguments, (int(np.count_nonzero(shown)),))
    background = np.full(part, _commonest(values))
    background[shown] = values
    return background


def _commonest(values: Array) -> Array:
    """Return the value that most of a sample has, if there is one. Of two zeros, it is 0.0."""
    flat = values.reshape(-1)
    if flat.size == 1:
        return flat.reshape(())
    sample = flat[np.linspace(0, flat.size - 1, min(flat.size, _SAMPLE)).astype(np.intp)]
    zero = np.zeros((), flat.dtype)
    if differs_beyond_sign(sample, zero).mean() <= 0.5 and not differs(sample, zero).all():
        return zero
    return np.sort(raw(sample)).view(flat.dtype)[sample.size // 2, ...]


def _exceptions(background: Array, fill: Array, shape: Shape, given: int) -> Array | None:
    """Return the indices at which the background is not `fill`, unless there are too many."""
    size = math.prod(shape)
    unlike = differs_beyond_sign(background, fill)
    count = int(np.count_nonzero(unlike)) * (size // background.size)
    if count and not (pays(count + given, size, fill.dtype) and affordable(count + given)):
        return None
    keys = np.flatnonzero(differs(background, fill) if size <= SMALL else unlike)
    if keys.size == 0:
        return keys
    repeats = tuple([n // m for n, m in zip(shape, background.shape, strict=True)])
    corners = restride(keys, background.shape, steps(shape))
    return np.sort(corners[:, None] + offsets(0, repeats, steps(shape)), axis=None)


def _merged(lists: list[Array]) -> tuple[Array, list[Any]]:
    """Return the union of rising indices, and where each list's are in it."""
    indices, slots = lists[0], [slice(None)]
    for other in lists[1:]:
        indices, moved, new = union(indices, other)
        if not isinstance(moved, slice):
            slots = [moved[old] for old in slots]
        slots.append(new)
    return indices, slots


def _aligned(operand: Entries, slots: Any, count: int) -> Array:
    if isinstance(slots, slice):
        values = operand.values.view()
        values.setflags(write=False)
        return values
    words = np.full(count, raw(operand.fill))
    words[slots] = raw(operand.values)
    return words.view(operand.fill.dtype)


def _mapped(
    apply: Apply, dtype: DType, views: list[Any], shape: Shape
) -> tuple[Entries, int] | None:
    """Return the result, and the most entries that an operand has. No operand has zero strides."""
    operands = _classified(views, shape)
    if operands is None:
        return None
    listed = list({id(x): x for x in operands if type(x) is Entries}.values())
    indices, slots = _merged([x.indices for x in listed])
    background = _background(apply, operands, indices, shape)
    fill = np.zeros((), dtype) if background is None else _commonest(background)
    if background is not None and background.size > 1:
        extra = _exceptions(background, fill, shape, indices.size)
        if extra is None:
            return None
        if extra.size:
            indices, slots = _merged([*[x.indices for x in listed], extra])
    aligned = {id(x): _aligned(x, own, indices.size) for x, own in zip(listed, slots, strict=False)}
    arguments = [
        x.at(indices, shape) if type(x) is _Spread else aligned.get(id(x), x) for x in operands
    ]
    result = Entries(shape, indices, apply(arguments, indices.shape), fill).pruned()
    exact = background is not None and background.size > 1 and result.size <= SMALL
    # Entries that only keep the sign of a zero do not make a result any less sparse.
    return result, result.nnz if exact else max(x.nnz for x in listed)


def _mapped_in_order(
    kernel: Kernel,
    operands: Sequence[Any],
    dtype: DType,
    takes_out: bool,
    shape: Shape,
    order: Axes,
) -> tuple[Entries, int] | None:
    """Like `_mapped`, for operands that broadcast to `shape`, and with the axes in `order`."""
    shape = tuple([shape[axis] for axis in order])
    own = [
        x.with_layout(x.layout.with_ndim(len(shape)).transpose(order).unbroadcast())
        if type(x) is View
        else x
        for x in operands
    ]
    if math.prod(shape) <= 1 or not views_in(own):
        return None
    core = broadcast_shape(own)
    mapped = _mapped(_applier(kernel, dtype, takes_out), dtype, own, core)
    if mapped is None or core == shape:
        return mapped
    result, size = mapped[0], math.prod(shape)
    if not may_grow(result.nnz * (size // result.size), 0, size, dtype):
        return None
    repeated = entries(result.view().broadcast_to(shape))
    return None if repeated is None else (repeated, mapped[1])


def _map(
    kernel: Kernel, operands: Sequence[Any], dtype: DType, takes_out: bool, order: Axes
) -> View | None:
    shape = broadcast_shape(operands)
    mapped = _mapped_in_order(kernel, operands, dtype, takes_out, shape, order)
    if mapped is not None:
        return stored(*mapped).transpose(inverse(order))
    for view in views_in(operands):
        if view.buffer.storage == "sparse" and view.size == max(x.size for x in views_in(operands)):
            view.buffer.admit(view.broadcast_to(shape).layout)
    return None


def _masked(kernel: Kernel, takes_out: bool) -> Kernel:
    def masked(mask: Array, old: Array, *blocks: Any, out: Array) -> None:
        if takes_out:
            kernel(*blocks, out=out)
        else:
            out[...] = kernel(*blocks)
        np.copyto(out, old, where=~mask)

    return masked


def _update(
    target: View, kernel: Kernel, operands: Sequence[Any], takes_out: bool, where: View | None
) -> bool:
    buffer, order = target.buffer, target.layout.order()
    assert isinstance(buffer, SparseBuffer)
    if where is not None:
        kernel, operands, takes_out = _masked(kernel, takes_out), [where, target, *operands], True
    mapped = _mapped_in_order(kernel, operands, target.dtype, takes_out, target.shape, order)
    if mapped is None:
        return False
    return buffer.replace(target.layout.transpose(order), mapped[0].run, mapped[0].fill)


MAPPERS["sparse"] = _map
UPDATERS["sparse"] = _update
