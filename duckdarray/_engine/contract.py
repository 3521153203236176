"""The contract primitive: sums of products of two operands, as matrix products of blocks.

The blocks and the order in which they are added depend on shapes and tiles, never on threads.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from duckdarray._engine import output
from duckdarray._engine.contract_blas import run_blas
from duckdarray._engine.contract_kernel import as_dtype, multiply, multiply_constant
from duckdarray._engine.contract_plan import Groups, Labels, Lengths, choose_chunk, grid, volume
from duckdarray._engine.evaluate import begin_pass
from duckdarray._engine.grain import Grain, bands
from duckdarray._engine.lanes import lane_limit
from duckdarray._engine.map import cast
from duckdarray._engine.relayout import Pieces, Read, copy_values, is_costly, reader, write_blocks
from duckdarray._layout import Blocks, Layout, box_shape, inverse
from duckdarray._memory import allocator, scratch
from duckdarray._pool import check_cancelled, run_length
from duckdarray._storage import View
from duckdarray._storage.expression import Expression
from duckdarray._typing import Array, Axes, Box, DType

Put = Callable[[Box, Array], object]

#: For each storage, a form of `contract` that is tried first, and may return None.
CONTRACTORS: dict[str, Callable[..., View | None]] = {}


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
    grain: Grain | None = None,
) -> View:
    """Return the sum of ``a * b``, in the numeric `dtype`, over the labels that `labels` lacks.

    Each axis has a label, which no operand repeats. Axes with one label have one length, except
    that a kept axis of length 1 broadcasts. A summed label is in both operands. The result is
    packed in `order` (default: C). With `conjugate`, `a` is conjugated.
    """
    lengths: Lengths = {}
    for label, length in zip((*a_labels, *b_labels), a.shape + b.shape, strict=True):
        lengths[label] = length if lengths.get(label, 1) == 1 else lengths[label]
    grain = grain or Grain.of(a, b)
    shape = tuple([lengths[label] for label in labels])
    if 0 in lengths.values():
        return output.build(shape, dtype, grain, lambda box: np.zeros((), dtype), order)
    for storage in {a.storage, b.storage} & CONTRACTORS.keys():
        special = CONTRACTORS[storage](a, a_labels, b, b_labels, labels, dtype, order, conjugate)
        if special is not None:
            return special
    result = output.empty(shape, dtype, grain, order)
    arrays = [_Labelled(a, a_labels), _Labelled(b, b_labels), _Labelled(result, labels)]
    _Product(arrays, lengths, grain, conjugate and a.dtype.kind == "c").run()
    return result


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
        return type(one) is type(other) and np.array(one).tobytes() == np.array(other).tobytes()
    if one.layout != other.layout:
        return False
    if one.buffer is other.buffer:
        return True
    if one.is_dense and other.is_dense:
        return one.nbytes <= one.tile_bytes and one.read().tobytes() == other.read().tobytes()
    x: Expression | None = getattr(one.buffer, "expression", None)
    y: Expression | None = getattr(other.buffer, "expression", None)
    if x is None or y is None or (x.kernel, x.shape, x.dtype) != (y.kernel, y.shape, y.dtype):
        return False
    return len(x.operands) == len(y.operands) and all(map(_same_values, x.operands, y.operands))


def _source(view: View, blocks: Blocks, repeats: int, dtype: DType, work: DType) -> Read:
    """Return a reader of `blocks`, each read `repeats` times, as `work`. A constant one is 0-d."""
    if not np.can_cast(view.dtype, dtype):  # rounding to `dtype` is part of the answer
        with allocator.intermediate():
            view = cast(view, dtype)
    is_ready = view.is_dense and view.dtype == work and view.layout.is_packed(view.layout.order())
    if repeats > 1 and not is_ready and view.size * work.itemsize <= lane_limit() // 2:
        layout = Layout.packed(view.shape, work, view.layout.order())
        held = View.of(layout.over(np.empty(layout.nbytes, np.uint8)))
        copy_values(held, view)
        view, is_ready = held, True
    if is_ready:
        memory = view.memory()
        return lambda box: memory[box or ...]
    if is_costly(view, blocks):
        read = reader(view, blocks, once=repeats == 1)
        return lambda box: as_dtype(read(box), work)
    begin_pass(view)
    order = view.layout.order()
    stored, back = view.transpose(order), inverse(order)
    narrow = view.dtype != work  # or else decoding widens the values, and sooner than a cast
    if order == tuple(range(view.ndim)):
        return lambda box: as_dtype(view.fetch(box, narrow), work)

    def fetch(box: Box) -> Array:
        values = as_dtype(stored.fetch(tuple([box[axis] for axis in order]), narrow), work)
        return values.transpose(back) if values.ndim else values

    return fetch


@contextmanager
def block_writer(target: View, blocks: Blocks) -> Iterator[Put]:
    """Give a function that stores each of `blocks`, from any thread, encoding tiles once."""
    if not is_costly(target, blocks):
        yield target.write
        return
    natural = bands(target.shape, target.dtype, target.layout.order())
    pieces = Pieces(natural, target.dtype, natural.order)
    yield pieces.put
    write_blocks(target, natural, lambda box: pieces.get(box, last=True))


class _Product:
    """The result's blocks are `cells`. Each is a sum over the blocks of `terms`."""

    def __init__(
        self, arrays: list[_Labelled], lengths: Lengths, grain: Grain, conjugate: bool
    ) -> None:
        a, b, result = arrays
        ranked = sorted(arrays, key=lambda x: (-x.view.size, x.view.is_dense))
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
        self._cells = grid(lengths, chunk, groups.result)
        self._terms = grid(lengths, chunk, groups.summed)
        self._weight = max(volume(chunk, part) for part in parts) * work.itemsize
        self._tile_bytes = grain.length(work) * work.itemsize
        steps = len(self._cells) * len(self._terms)

        def source(view: View, labels: Labels) -> Read:
            blocks = grid(lengths, chunk, labels)
            return _source(view, blocks, steps // len(blocks), dtype, work)

        self._first = source(first, groups.first)
        self._second = self._first if self._shared else source(second, groups.second)

    def _sum(self, cell: Box, start: int, stop: int) -> Array:
        """Return a cell's sum over a range of the terms."""
        i, j = self._ends
        shape = box_shape(cell)
        count, rows, columns = math.prod(shape[:i]), math.prod(shape[i:j]), math.prod(shape[j:])
        mine, theirs = cell[:j], cell[:i] + cell[j:]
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

    def _mirror(self, cell: Box) -> Box:
        """Return the cell that is the transpose of this one, if the result is symmetric."""
        i, j = self._ends
        return cell[:i] + cell[j:] + cell[i:j] if self._shared and not self._conjugate else cell

    def _is_mirrored(self, cell: Box) -> bool:
        return self._shared and self._mirror(cell) < cell

    def _store(self, put: Put, cell: Box, values: Array) -> None:
        put(cell, values)
        if self._shared and (mirror := self._mirror(cell)) != cell:
            (i, j), axes = self._ends, tuple(range(values.ndim))
            put(mirror, values.transpose(axes[:i] + axes[j:] + axes[i:j]))

    def run(self) -> None:
        cells, depth = self._cells, len(self._terms)
        # Neighbouring steps make one task, unless each is large enough by itself.
        length = max(1, run_length(len(cells) * depth) * self._tile_bytes // self._weight)
        length = min(length, run_length(len(cells) * depth))
        group, runs = max(1, length // depth), -(-depth // length)
        total: list[Array] = []

        def whole_cells(index: int) -> None:
            for number in range(index * group, min(len(cells), index * group + group)):
                if not self._is_mirrored(cell := cells[number]):
                    self._store(put, cell, self._sum(cell, 0, depth))

        def one_run(index: int) -> tuple[Box, int, Array] | None:
            cell, start = cells[index // runs], index % runs * length
            stop = min(depth, start + length)
            return None if self._is_mirrored(cell) else (cell, stop, self._sum(cell, start, stop))

        def merge(part: tuple[Box, int, Array] | None) -> None:
            if part is not None:
                cell, stop, values = part
                total.append(np.add(total.pop(), values, out=values) if total else values)
                if stop == depth:
                    self._store(put, cell, total.pop())

        with block_writer(self._target, cells) as put:
            if runs == 1:
                run_blas(whole_cells, -(-len(cells) // group), weight=self._weight)
            else:
                run_blas(one_run, len(cells) * runs, merge, weight=self._weight)
