"""The contract primitive: sums of products of two operands, as matrix products of blocks.

The blocks and the order in which they are added depend on shapes and tiles, never on threads.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, Axes, Box, DType, Labels, Lengths, Read
from duckdarray._engine.contract_kernel import multiply, multiply_constant
from duckdarray._engine.contract_plan import Groups, choose_chunk, grid
from duckdarray._engine.grain import Grain, Like
from duckdarray._engine.mapping import cast
from duckdarray._engine.passes import merge_in_order
from duckdarray._engine.relayout import begin_pass, block_writer, copy_values, is_costly, reader
from duckdarray._engine.results import adopt, build, empty
from duckdarray._engine.sparse.products import contract_entries
from duckdarray._engine.totals import MOST_VECTORS, Totals
from duckdarray._layout import Blocks, Layout, box_shape, inverse, part_of, volume
from duckdarray._memory import Size, allocator, scratch
from duckdarray._pool import check_cancelled, run_blas, run_length
from duckdarray._storage import View


def contract(
    a: View,
    a_labels: Sequence[Hashable],
    b: View,
    b_labels: Sequence[Hashable],
    labels: Sequence[Hashable],
    dtype: DType,
    *,
    order: Axes | None = None,
    conjugate: bool = False,
    like: Like = None,
) -> View:
    """Return the sum of ``a * b``, in the numeric `dtype`, over the labels that `labels` lacks.

    Each axis has a label, which no operand repeats. Axes with one label have one length, except
    that a kept axis of length 1 broadcasts. A summed label is in both operands. The result is
    packed in `order` (default: C). With `conjugate`, `a` is conjugated.
    """
    lengths: Lengths = {}
    for label, length in zip((*a_labels, *b_labels), a.shape + b.shape, strict=True):
        lengths[label] = length if lengths.get(label, 1) == 1 else lengths[label]
    grain = Grain.of(like or [a, b])
    shape = tuple([lengths[label] for label in labels])
    if 0 in lengths.values():
        return build(shape, dtype, grain, lambda box: np.zeros((), dtype), order)
    if special := contract_entries(a, a_labels, b, b_labels, labels, dtype, order, conjugate):
        return special
    for one, other in ((a, a_labels), (b, b_labels)), ((b, b_labels), (a, a_labels)):
        if not conjugate or a.dtype.kind != "c":
            if (values := _with_vectors(*one, *other, labels, dtype)) is not None:
                values = np.asarray(values.transpose(order), dtype, "C")
                return adopt(values.transpose(inverse(order)) if order else values, grain)
    result = empty(shape, dtype, grain, order)
    arrays = [_Labelled(a, a_labels), _Labelled(b, b_labels), _Labelled(result, labels)]
    _Product(arrays, lengths, grain, conjugate and a.dtype.kind == "c").run()
    return result


def _with_vectors(
    large: View,
    own: Sequence[Hashable],
    small: View,
    others: Sequence[Hashable],
    labels: Sequence[Hashable],
    dtype: DType,
) -> Array | None:
    """Return the product of a stored array with a few vectors, if the compiled core can do it."""
    summed = [label for label in own if label not in labels]
    if large.dtype != dtype or large.memory is not None or large.size <= small.size:
        return None
    if len(summed) != 1 or not small.fits_tile or set(own) & set(others) != set(summed):
        return None
    axis, along = own.index(summed[0]), others.index(summed[0])
    totals = Totals.of(large, (axis,))
    if totals is None or small.size > MOST_VECTORS * totals.count or small.dtype.kind == "c":
        return None
    vectors = np.moveaxis(small.read(), along, -1)
    if (sums := totals.product(vectors.reshape(-1, totals.count).astype(dtype))) is None:
        return None
    kept = [label for label in (*others, *own) if label != summed[0]]
    values = np.stack(sums).reshape(
        *vectors.shape[:-1], *large.shape[:axis], *large.shape[axis + 1 :]
    )
    return values.transpose(list(map(kept.index, labels)))


class _Labelled:
    """An array without its axes of length 1, and the labels of the rest in memory order."""

    def __init__(self, view: View, labels: Sequence[Hashable]) -> None:
        self.view = view
        self.axes = {labels[axis]: axis for axis in view.layout.order() if view.shape[axis] > 1}
        self.labels = tuple(self.axes)

    def arranged(self, labels: Labels) -> View:
        return self.view.transpose([self.axes[label] for label in labels])


def _same_values(one: Any, other: Any) -> bool:
    """Tell whether two operands are known to be equal, as ``a - mean`` written twice is."""
    if type(one) is not View or type(other) is not View:
        if type(one) is not type(other):
            return False
        one, other = np.array(one), np.array(other)  # a day and an hour have the same bytes
        return bool(one.dtype == other.dtype and one.tobytes() == other.tobytes())
    if one.layout != other.layout:
        return False
    if one.buffer is other.buffer:
        return True
    if (mine := one.memory) is not None and (theirs := other.memory) is not None:
        return one.fits_tile and mine.tobytes() == theirs.tobytes()
    x, y = one.buffer.expression, other.buffer.expression
    if x is None or y is None or (x.kernel, x.shape, x.dtype) != (y.kernel, y.shape, y.dtype):
        return False
    return len(x.operands) == len(y.operands) and all(map(_same_values, x.operands, y.operands))


def _source(view: View, blocks: Blocks, repeats: int, dtype: DType, work: DType) -> Read:
    """Return a reader of `blocks`, each read `repeats` times, as `work`. A constant one is 0-d."""
    if not np.can_cast(view.dtype, dtype):  # rounding to `dtype` is part of the answer
        with allocator.intermediate():
            view = cast(view, dtype)
    order = view.layout.order()
    memory = view.memory if view.dtype == work and view.layout.is_packed(order) else None
    if memory is None and repeats > 1 and view.size * work.itemsize <= Size.LANE.nbytes // 2:
        layout = Layout.packed(view.shape, work, order)
        copy_values(View.of(memory := layout.over(np.empty(layout.nbytes, BYTE))), view)
    if memory is not None:
        return functools.partial(part_of, memory)
    if is_costly(view, blocks):
        read = reader(view, blocks, once=repeats == 1)
        return lambda box: scratch.as_dtype(read(box), work)
    begin_pass(view)
    stored, back = view.transpose(order), inverse(order)
    narrow = view.dtype != work  # or else decoding widens the values, and sooner than a cast
    if order == tuple(range(view.ndim)):
        return lambda box: scratch.as_dtype(view.fetch(box, narrow), work)

    def fetch(box: Box) -> Array:
        values = scratch.as_dtype(stored.fetch(tuple([box[axis] for axis in order]), narrow), work)
        return values.transpose(back) if values.ndim else values

    return fetch


class _Product:
    """Each block of the result is a sum over the blocks of `terms`."""

    def __init__(
        self, arrays: list[_Labelled], lengths: Lengths, grain: Grain, conjugate: bool
    ) -> None:
        a, b, result = arrays
        ranked = sorted(arrays, key=lambda x: (-x.view.size, x.view.facts.random_access))
        known = dict.fromkeys(label for x in ranked for label in x.labels)
        groups = Groups(
            tuple([x for x in known if x in a.axes and x in b.axes and x in result.axes]),
            tuple([x for x in known if x not in b.axes]),
            tuple([x for x in known if x not in a.axes]),
            tuple([x for x in known if x not in result.axes]),
        )
        first, second = a.arranged(groups.first), b.arranged(groups.second)
        self._target = result.arranged(groups.result)
        dtype = self._target.dtype
        # NumPy too adds half-precision products in single precision.
        work = np.dtype(np.float32) if dtype == np.float16 else dtype.newbyteorder("=")
        parts = groups.first, groups.second, groups.result
        chunk = choose_chunk(lengths, groups, ranked[0].labels, grain, work, False)
        grids = [grid(lengths, chunk, part) for part in parts]
        if any(map(is_costly, (first, second, self._target), grids)):
            chunk = choose_chunk(lengths, groups, ranked[0].labels, grain, work, True)
        self._shared = len(groups.left) == len(groups.right) and _same_values(first, second)
        if self._shared:
            for left, right in zip(groups.left, groups.right, strict=True):
                chunk[left] = chunk[right] = min(chunk[left], chunk[right])
        self._conjugate = conjugate
        self._ends = len(groups.batch), len(groups.batch) + len(groups.left)
        self._result_blocks = grid(lengths, chunk, groups.result)
        self._terms = grid(lengths, chunk, groups.summed)
        self._weight = max(volume(chunk, part) for part in parts) * work.itemsize
        self._tile_bytes = grain.length(work) * work.itemsize
        steps = len(self._result_blocks) * len(self._terms)

        def source(view: View, labels: Labels) -> Read:
            blocks = grid(lengths, chunk, labels)
            return _source(view, blocks, steps // len(blocks), dtype, work)

        self._first = source(first, groups.first)
        self._second = self._first if self._shared else source(second, groups.second)

    def _sum(self, box: Box, start: int, stop: int) -> Array:
        """Return a box's sum over a range of the terms."""
        i, j = self._ends
        shape = box_shape(box)
        count, rows, columns = math.prod(shape[:i]), math.prod(shape[i:j]), math.prod(shape[j:])
        mine, theirs = box[:j], box[:i] + box[j:]
        total: Any = None
        for index in range(start, stop):
            check_cancelled()
            term = self._terms[index]
            x = self._first(mine + term)
            y = x if self._shared and mine == theirs else self._second(theirs + term)
            if self._conjugate:
                x = np.conjugate(x, out=scratch.empty_like(x, x.dtype))
            if x.ndim and y.ndim:
                x, y = x.reshape(count, rows, -1), y.reshape(count, columns, -1)
                part = multiply(x, y)
            else:
                part = multiply_constant(x, y, (count, rows, columns), math.prod(box_shape(term)))
            if total is None:
                total = part
            else:
                total += part
            del x, y, part
        return total.reshape(shape)  # type: ignore[no-any-return]

    def _mirror(self, box: Box) -> Box:
        """Return the box that is the transpose of this one, if the result is symmetric."""
        i, j = self._ends
        return box[:i] + box[j:] + box[i:j] if self._shared and not self._conjugate else box

    def run(self) -> None:
        blocks, depth = self._result_blocks, len(self._terms)
        # Neighbouring steps make one task, unless each is large enough by itself.
        most = run_length(len(blocks) * depth)
        length = min(most, max(1, most * self._tile_bytes // self._weight))

        def partial(number: int, start: int, stop: int) -> Array | None:
            box = blocks[number]
            return None if self._mirror(box) < box else self._sum(box, start, stop)

        def merge(first: Any, second: Any) -> Any:
            return None if first is None else np.add(first, second, out=second)

        def deliver(number: int, values: Array | None) -> None:
            if values is not None:
                put(box := blocks[number], values)
                if (mirror := self._mirror(box)) != box:
                    (i, j), axes = self._ends, tuple(range(values.ndim))
                    put(mirror, values.transpose(axes[:i] + axes[j:] + axes[i:j]))

        start = functools.partial(run_blas, weight=self._weight)
        with block_writer(self._target, blocks) as put:
            merge_in_order(len(blocks), depth, length, partial, merge, deliver, start)
