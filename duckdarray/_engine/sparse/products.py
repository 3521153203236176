"""The contract primitive as one product of two matrices, with SciPy's kernels.

An operand's axes fall in three groups: batch, own and summed. Batches lie along the diagonal of
the sparse matrix, so that one call serves them all.
"""

import importlib.util
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duckdarray._base import Array, Axes, Box, DType, require, working
from duckdarray._engine.copying import copy, decode, reshape
from duckdarray._engine.grain import Grain
from duckdarray._engine.relayout import reader, write_blocks
from duckdarray._engine.results import adopt, build, empty
from duckdarray._engine.sparse.results import pays, stored, summary
from duckdarray._layout import Blocks, Layout, inverse
from duckdarray._memory import Size, allocator, ledger
from duckdarray._storage import View
from duckdarray._storage.sparse import (
    INDEX,
    SMALL,
    Entries,
    SparseStorage,
    affordable,
    entries,
    fill_of,
    firsts,
    split_last,
)

#: How many CSR forms, of different views or dtypes, an array keeps until it is written.
_CACHED = 2


class _Factor(NamedTuple):
    """An operand with its axes in the order batch, own, summed."""

    view: View
    batches: int
    own: int
    summed: int
    conjugate: bool

    def prepared(self, values: Array, dtype: DType) -> Array:
        values = values.astype(dtype, copy=False)
        return values.conj() if self.conjugate else values

    def coordinates(self, listed: Entries) -> tuple[Array, Array]:
        """Return the rows and columns in the matrix that has each batch on its diagonal."""
        rows, columns = split_last(listed.indices, self.summed)
        if self.batches > 1:
            columns += rows // self.own * self.summed
        return rows, columns


class _Csr(NamedTuple):
    matrix: Any
    #: The rows that `matrix` has, if it leaves out the empty ones.
    rows: Array | None
    fill: Array
    finite: bool

    @property
    def nbytes(self) -> int:
        return int(self.matrix.nnz * (INDEX.itemsize + self.matrix.dtype.itemsize))


def _matrix(rows: Array, columns: Array, values: Array, width: int, height: int | None) -> Any:
    """Return a CSR matrix of entries in order. With no `height`, it leaves out the empty rows."""
    if height is None:
        starts = np.append(firsts(rows), rows.size)
    else:
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=height))])
    index = np.int32 if max(width, starts.size, rows.size) < 1 << 31 else np.int64
    parts = values, columns.astype(index), starts.astype(index)
    return require("scipy.sparse", "this product").csr_array(parts, shape=(starts.size - 1, width))


def _is_finite(values: Array) -> bool:
    return values.dtype.kind not in "fc" or bool(np.isfinite(values).all())


def _csr(factor: _Factor, dtype: DType) -> _Csr | None:
    """Return the factor less its fill value. It is kept until the array is written."""
    if (buffer := factor.view.form(SparseStorage)) is None:
        return None
    cache, key = buffer.settled().cache, (factor.view.layout, *factor[1:], dtype)
    known: _Csr | None = cache.get(key)
    if known is None and (listed := entries(factor.view)) is not None:
        values, fill = factor.prepared(listed.values, dtype), factor.prepared(listed.fill, dtype)
        rows, columns = factor.coordinates(listed)
        height, width = factor.batches * factor.own, factor.batches * factor.summed
        tall = height > 4 * listed.nnz + (1 << 16)
        matrix = _matrix(
            rows, columns, values - fill if fill else values, width, None if tall else height
        )
        known = _Csr(matrix, rows[firsts(rows)] if tall else None, fill, _is_finite(values))
        for old in list(cache)[: 1 - _CACHED]:
            cache.pop(old, None)
        cache[key], known.matrix.charge = known, ledger.charge_entries(known.nbytes)
    return known


def _times(csr: _Csr, dense: Array) -> Array:
    """Return ``csr.matrix @ dense``, with NaN where a zero that is left out meets an infinity."""
    product: Array = csr.matrix @ dense
    if not _is_finite(dense):
        wild = ~np.isfinite(dense)
        pattern = csr.matrix.astype(bool).astype(np.intp)
        unmet = pattern @ wild.astype(np.intp) < wild.sum(axis=0)
        product[unmet] = np.nan if dense.dtype.kind == "f" else complex(np.nan, np.nan)
    return product


def _columns(values: Array, factor: _Factor, dtype: DType) -> Array:
    """Return a block of a dense factor, with batch and summed axes whole, as a matrix."""
    stack = factor.prepared(values, dtype).reshape(factor.batches, -1, factor.summed)
    return np.ascontiguousarray(stack.transpose(0, 2, 1)).reshape(-1, stack.shape[1])


def _with_dense(left: _Factor, right: _Factor, dtype: DType) -> View | None:
    """Return a C-ordered matrix: a row for each batch and own element of the sparse `left`."""
    fill = fill_of(left.view)
    assert fill is not None
    wide = working(dtype)
    if fill:  # taking it out costs precision, so it is done only where that saves real work
        if left.view.size <= SMALL or left.batches > 1 or dtype.kind == "b" or not _is_finite(fill):
            return None
        wide = np.promote_types(wide, np.float64) if dtype.kind in "fc" else wide
    csr = _csr(left, wide)
    if csr is None:
        return None
    shape, grain = (left.batches * left.own, right.own), Grain.of(left.view)
    room = max(Size.LANE.nbytes, csr.nbytes)
    is_held = right.view.memory is not None and affordable(right.view.size // 4)
    if right.view.nbytes > room and not is_held:
        return _by_columns(csr, right, shape, dtype, grain, room)
    dense = _columns(decode(right.view, share=True), right, wide)
    if (fill or csr.rows is not None or left.batches > 1) and not _is_finite(dense):
        return None
    rest = csr.fill * dense.sum(axis=0, dtype=wide) if fill else None
    if csr.rows is not None and not fill:
        count = csr.rows.size * right.own
        if pays(count, math.prod(shape), dtype) and affordable(count):
            indices = (csr.rows[:, None] * right.own + np.arange(right.own)).reshape(-1)
            product = _times(csr, dense).astype(dtype, copy=False).reshape(-1)
            return summary(Entries(shape, indices, product, np.zeros((), dtype)))
    if math.prod(shape) * dtype.itemsize <= max(grain.tile_bytes, csr.nbytes + dense.nbytes):
        product = _rows(csr, slice(0, shape[0]), dense, rest).astype(dtype, copy=False)
        return adopt(product, grain._replace(compressed=False))
    left.view.admit(Layout.packed(shape, dtype))

    def compute(box: Box) -> Array:
        return _rows(csr, box[0], dense[:, box[1]], None if rest is None else rest[box[1]])

    return build(shape, dtype, grain, compute)


def _rows(csr: _Csr, rows: slice, dense: Array, rest: Array | None) -> Array:
    """Return some rows of the product. `rest` is what the fill value adds to each."""
    count = rows.stop - rows.start
    if csr.rows is None:
        whole = count == csr.matrix.shape[0]
        product = _times(csr if whole else csr._replace(matrix=csr.matrix[rows]), dense)
    else:
        low, high = csr.rows.searchsorted((rows.start, rows.stop))
        product = np.zeros((count, dense.shape[1]), dense.dtype)
        product[csr.rows[low:high] - rows.start] = csr.matrix[low:high] @ dense
    return product if rest is None else np.add(product, rest, out=product)


def _by_columns(
    csr: _Csr, right: _Factor, shape: tuple[int, int], dtype: DType, grain: Grain, room: int
) -> View | None:
    """Multiply by a matrix that is too large to hold, a band of its columns at a time."""
    wide, view = csr.matrix.dtype, right.view
    tallest = max(shape[0], right.summed)
    if right.batches > 1 or csr.fill or not affordable(tallest // 4):
        return None
    with allocator.intermediate():
        view = reshape(view, (right.own, right.summed))
    width = max(1, room // (2 * tallest * wide.itemsize))
    read = reader(view, Blocks(view.shape, (width, right.summed)), once=True)
    if csr.rows is not None:
        starts = np.zeros(shape[0] + 1, csr.matrix.indptr.dtype if shape[0] < 1 << 31 else INDEX)
        starts[csr.rows + 1] = np.diff(csr.matrix.indptr)
        parts = csr.matrix.data, csr.matrix.indices, np.cumsum(starts, out=starts)
        csr = csr._replace(matrix=type(csr.matrix)(parts, (shape[0], right.summed)), rows=None)

    def compute(box: Box) -> Array:
        return _times(csr, _columns(read((box[1], slice(0, right.summed))), right, wide))

    result = empty(shape, dtype, grain)
    write_blocks(result, Blocks(shape, (shape[0], width)), compute, weight=room)
    return result


def _renumbered(*lists: Array, limit: int) -> tuple[list[Array], Array | None, int]:
    """Number only the values in use, if there are far fewer of them than `limit`.

    Return the lists, the old value of each new one, and the new limit.
    """
    if limit <= 4 * sum(numbers.size for numbers in lists) + (1 << 16):
        return list(lists), None, limit
    used = np.unique(np.concatenate(lists))
    return [used.searchsorted(numbers) for numbers in lists], used, max(1, used.size)


def _with_sparse(left: _Factor, right: _Factor, moved: View, dtype: DType) -> View | None:
    """Like `_with_dense`. `moved` is `right` with its axes in the order batch, summed, own."""
    one, other = entries(left.view), entries(moved)
    if one is None or other is None or not (_is_finite(one.values) and _is_finite(other.values)):
        return None
    wide = working(dtype)
    rows, inner = left.coordinates(one)
    across, columns = split_last(other.indices, right.own)
    (inner, across), _, depth = _renumbered(inner, across, limit=left.batches * left.summed)
    (columns,), names, width = _renumbered(columns, limit=right.own)
    first = _matrix(rows, inner, left.prepared(one.values, wide), depth, None)
    second = _matrix(across, columns, right.prepared(other.values, wide), width, depth)
    terms = int(np.diff(second.indptr)[inner].sum(dtype=INDEX))
    if not affordable(min(terms, first.shape[0] * width)):
        return None
    product = first @ second
    product.sort_indices()
    indices = np.repeat(rows[firsts(rows)] * right.own, np.diff(product.indptr))
    indices += product.indices if names is None else names[product.indices]
    shape, values = (left.batches * left.own, right.own), product.data.astype(dtype, copy=False)
    result = Entries(shape, indices, values, np.zeros((), dtype))
    return summary(result) if 1 in shape else stored(result.pruned())


class _Side(NamedTuple):
    view: View
    labels: list[Hashable]
    conjugate: bool

    def length(self, label: Hashable) -> int:
        return self.view.shape[self.labels.index(label)] if label in self.labels else 1

    def grouped(self, *groups: Sequence[Hashable]) -> View:
        """Return the listed axes. Any other has length 1."""
        return self.view.transpose([self.labels.index(x) for group in groups for x in group])

    def factor(self, *groups: Sequence[Hashable]) -> _Factor:
        batches, own, summed = (math.prod(map(self.length, group)) for group in groups)
        return _Factor(self.grouped(*groups), batches, own, summed, self.conjugate)

    def rank(self) -> tuple[bool, int]:
        """The side of higher rank serves as the sparse matrix."""
        return fill_of(self.view) is not None, self.view.size


def contract_entries(
    a: View,
    a_labels: Sequence[Hashable],
    b: View,
    b_labels: Sequence[Hashable],
    labels: Sequence[Hashable],
    dtype: DType,
    order: Axes | None,
    conjugate: bool,
) -> View | None:
    if fill_of(a) is None and fill_of(b) is None:
        return None
    if max(a.size, b.size) <= SMALL and importlib.util.find_spec("scipy") is None:
        return None
    left = _Side(a, list(a_labels), conjugate and dtype.kind == "c")
    right = _Side(b, list(b_labels), False)
    both = all((fill := fill_of(view)) is not None and not fill for view in (a, b))
    if not both and right.rank() > left.rank():
        left, right = right, left
    if fill_of(left.view) is None or dtype.kind not in "biufc":
        return None
    packed = [labels[axis] for axis in order or range(len(labels))]
    lengths = {x: max(left.length(x), right.length(x)) for x in packed}
    batch = [x for x in packed if left.length(x) > 1 and right.length(x) > 1]
    rows = [x for x in packed if left.length(x) > 1 and x not in batch]
    columns = [x for x in packed if right.length(x) > 1 and x not in batch]
    summed = [x for x in left.labels if x not in labels]
    factors = left.factor(batch, rows, summed), right.factor(batch, columns, summed)
    if both:
        matrix = _with_sparse(*factors, right.grouped(batch, summed, columns), dtype)
    else:
        matrix = _with_dense(*factors, dtype)
    if matrix is None:
        for view in a, b:
            view.admit()
        return None
    made = [*batch, *rows, *columns, *[x for x in packed if lengths[x] == 1]]
    result = reshape(matrix, tuple([lengths[label] for label in made]))
    result = result.transpose([made.index(label) for label in packed])
    if not result.layout.is_packed():
        result = copy(result)
    return result.transpose(inverse(order)) if order else result
