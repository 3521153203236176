"""The map primitive on entries: the kernel runs on the stored values, and once on the fill values.

An operand that is dense or broadcast makes the unstored elements differ from each other. Their
values, the *background*, have that operand's small shape. Its commonest value becomes the result's
fill value, and the places of the others become entries.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckdarray._base import Array, Axes, DType, Kernel, Shape, lazy
from duckdarray._engine.copying import decode
from duckdarray._engine.sparse.results import may_grow, pays, stored
from duckdarray._layout import inverse
from duckdarray._memory import Size
from duckdarray._storage import View, broadcast_shape, views_in
from duckdarray._storage.sparse import (
    SMALL,
    Entries,
    SparseStorage,
    affordable,
    differs,
    differs_beyond_sign,
    entries,
    fill_of,
    may_list,
    offsets,
    raw,
    restride,
    source_keys,
    steps,
    union,
)

#: Calls the kernel on scalars and on arrays that broadcast to a shape.
_Apply = Callable[[list[Any], Shape], Array]

_SAMPLE = 101


def _applier(kernel: Kernel, dtype: DType, takes_out: bool) -> _Apply:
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


class _Spread:
    """An operand that is read whole, and broadcast."""

    def __init__(self, view: View) -> None:
        self.values = np.ascontiguousarray(decode(view, share=True))

    def at(self, indices: Array, shape: Shape) -> Array:
        picked: Array = self.values.reshape(-1)[source_keys(indices, shape, self.values.shape)]
        return picked


class _Stored:
    """A sparse operand. If it is broadcast, its entries are repeated only once they are needed."""

    def __init__(self, own: Entries, shape: Shape) -> None:
        self._own, self._shape, self.fill = own, shape, own.fill
        self.count = own.nnz * (math.prod(shape) // own.size)

    @lazy
    def listed(self) -> Entries:
        if self._own.shape == self._shape:
            return self._own
        repeated = entries(self._own.view().broadcast_to(self._shape))
        assert repeated is not None
        return repeated

    def aligned(self, slots: Any, count: int) -> Array:
        """Return `count` values: the entries at `slots`, and the fill value elsewhere."""
        if isinstance(slots, slice):
            values = self.listed.values.view()
            values.setflags(write=False)
            return values
        words = np.full(count, raw(self.fill))
        words[slots] = raw(self.listed.values)
        return words.view(self.fill.dtype)


def _classified(operands: Sequence[Any], shape: Shape) -> list[Any] | None:
    """Return each operand as a scalar, a `_Stored` or a `_Spread`, with at least one `_Stored`."""
    size, result, room = math.prod(shape), list(operands), Size.SPARE.nbytes // 2
    views = {i: x for i, x in enumerate(operands) if type(x) is View and x.size > 1}
    known: dict[Any, _Stored] = {}
    for place, view in sorted(views.items(), key=lambda item: -item[1].size):
        name = view.buffer, view.layout
        wanted = view.shape == shape or not known or view.nbytes > room
        if name not in known and wanted and (own := entries(view)) is not None:
            operand = _Stored(own, shape)
            if view.shape == shape or may_grow(operand.count, 0, size, view.dtype):
                known[name] = operand
        result[place] = known.get(name, view)
    if not known:
        return None
    if spread := [x for x in result if type(x) is View and x.size > 1]:
        count = math.prod(broadcast_shape(spread))
        modest = count <= max(*shape, *[x.count for x in known.values()]) < size
        modest = modest and may_list(count, size)
        if count * max(x.dtype.itemsize for x in spread) > room and not (
            modest and affordable(count)
        ):
            return None
    return [_read(x) if type(x) is View else x for x in result]


def _read(view: View) -> Any:
    return _Spread(view) if view.size > 1 else view.read().reshape(())


def _background(apply: _Apply, operands: list[Any], shape: Shape) -> Array | None:
    """Return the values of the elements that no operand stores, in a shape that broadcasts.

    Return None if there are no such elements and the kernel objects to the fill values.
    """
    spread = [x.values.shape for x in operands if type(x) is _Spread]
    part = np.broadcast_shapes((1,) * len(shape), *spread)
    arguments = [
        np.full(part, x.fill) if type(x) is _Stored else x.values if type(x) is _Spread else x
        for x in operands
    ]
    try:
        with np.errstate(all="raise"):
            return apply(arguments, part)
    except (FloatingPointError, ValueError):
        pass
    # Only a value that shows in the result may warn or raise.
    indices = _merged([x.listed.indices for x in operands if type(x) is _Stored])[0]
    covered = np.bincount(source_keys(indices, shape, part), minlength=math.prod(part))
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


def _mapped(
    apply: _Apply, dtype: DType, views: list[Any], shape: Shape
) -> tuple[Entries, int] | None:
    """Return the result, and the most entries that an operand has. No operand has zero strides."""
    operands = _classified(views, shape)
    if operands is None:
        return None
    sparse = list(dict.fromkeys(x for x in operands if type(x) is _Stored))
    given = max(x.count for x in sparse)
    background = _background(apply, operands, shape)
    fill = np.zeros((), dtype) if background is None else _commonest(background)
    varies = background is not None and background.size > 1
    extra = []
    if background is not None and varies:
        if (exceptions := _exceptions(background, fill, shape, given)) is None:
            return None
        extra = [exceptions] if exceptions.size else []
    indices, slots = _merged([*[x.listed.indices for x in sparse], *extra])
    aligned = {id(x): x.aligned(own, indices.size) for x, own in zip(sparse, slots, strict=False)}
    arguments = [
        x.at(indices, shape) if type(x) is _Spread else aligned.get(id(x), x) for x in operands
    ]
    result = Entries(shape, indices, apply(arguments, indices.shape), fill).pruned()
    # Entries that only keep the sign of a zero do not make a result any less sparse.
    return result, result.nnz if varies and result.size <= SMALL else given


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
    repeated = _Stored(result, shape)
    return (repeated.listed, mapped[1]) if may_grow(repeated.count, 0, size, dtype) else None


def map_entries(
    kernel: Kernel, operands: Sequence[Any], dtype: DType, takes_out: bool, order: Axes
) -> View | None:
    if all(fill_of(view) is None for view in views_in(operands)):
        return None
    shape = broadcast_shape(operands)
    mapped = _mapped_in_order(kernel, operands, dtype, takes_out, shape, order)
    if mapped is not None:
        return stored(*mapped).transpose(inverse(order))
    for view in views_in(operands):
        if view.size == max(x.size for x in views_in(operands)):
            view.admit(view.broadcast_to(shape).layout)
    return None


def _masked(kernel: Kernel, takes_out: bool) -> Kernel:
    def masked(mask: Array, old: Array, *blocks: Any, out: Array) -> None:
        if takes_out:
            kernel(*blocks, out=out)
        else:
            out[...] = kernel(*blocks)
        np.copyto(out, old, where=~mask)

    return masked


def update_entries(
    target: View, kernel: Kernel, operands: Sequence[Any], takes_out: bool, where: View | None
) -> bool:
    if (buffer := target.form(SparseStorage)) is None:
        return False
    order = target.layout.order()
    if where is not None:
        kernel, operands, takes_out = _masked(kernel, takes_out), [where, target, *operands], True
    mapped = _mapped_in_order(kernel, operands, target.dtype, takes_out, target.shape, order)
    if mapped is None:
        return False
    return buffer.replace(target.layout.transpose(order), mapped[0].run, mapped[0].fill)
