"""Shrinking a tall matrix to one that LAPACK can take whole.

A matrix with n columns is written as ``Q @ core``, where Q has orthonormal columns. The core is the
first n rows as they are, above the triangular factor of all the other rows. That factor comes from
a QR of each block of rows, and then of the stacked factors, and so on (TSQR).

Any decomposition of the core gives the matrix's own, once Q is applied. Householder's method, with
which LAPACK starts on a tall matrix, sees the rows below the first n only through their inner
products, which the triangular factor keeps. So the signs are NumPy's too.
"""

from collections.abc import Callable

import numpy as np

from duckdarray._base import Array, Box, DType, Read, scoped
from duckdarray._engine import empty, prepare
from duckdarray._functions.algebra.batches import fits, whole, working_dtype
from duckdarray._layout import Blocks, box_shape
from duckdarray._memory import Size, allocator
from duckdarray._pool import run_blas
from duckdarray._storage import Pieces, Unstreamable, View

#: Changes each block of rows in place before it is used.
Change = Callable[[Array], object]

#: NumPy's QR lets go of the GIL only if its stack has more columns than this in all.
_GIL_ELEMENTS = 500


def _row_blocks(rows: int, columns: int, dtype: DType) -> tuple[Blocks, int]:
    """Return blocks of rows, and how many parts of a full one are factored as a stack.

    A part is many times taller than wide if memory allows, and at least twice. NumPy's QR holds
    about five copies of a block, which is why one stays well under the size of a lane.
    """
    row_bytes, parts = columns * dtype.itemsize, _GIL_ELEMENTS // columns + 1
    wanted = max(Size.TILE.nbytes // row_bytes, 16 * columns * parts)
    height = max(2 * columns, min(wanted, Size.LANE.nbytes * 3 // 8 // row_bytes, rows))
    parts = max(1, min(parts, height // (4 * columns))) if height < rows else 1
    return Blocks((rows, columns), (height - height % parts, columns)), parts


class _Level:
    """The QR of each part of each block of rows. The stacked triangles make the next level."""

    def __init__(self, read: Read, blocks: Blocks, parts: int, dtype: DType, keep: bool) -> None:
        self._blocks, self._parts, self._dtype = blocks, parts, dtype
        self._bases = Pieces(blocks, dtype, (0, 1))
        self._weight = blocks.elements * dtype.itemsize
        self._width = width = blocks.shape[1]
        self.triangles = self._temporary(self._stacked(len(blocks) - 1).stop, width)

        def task(index: int) -> None:
            box = blocks[index]
            stack = read(box).reshape(self._count(index), -1, width)
            if keep:
                basis, triangles = np.linalg.qr(stack)
                side = basis.shape[2]
                self._bases.put((box[0], slice(0, side)), basis.reshape(-1, side))
            else:
                triangles = np.asarray(np.linalg.qr(stack, "r"))
            self.triangles.write((self._stacked(index), box[1]), triangles.reshape(-1, width))

        run_blas(task, len(blocks), weight=self._weight)

    def _temporary(self, rows: int, columns: int) -> View:
        with allocator.intermediate(), scoped(codec="fast"):
            return empty((rows, columns), self._dtype, ())

    def _count(self, index: int) -> int:
        """Return a block's number of parts. A short last block is not divided."""
        return self._parts if box_shape(self._blocks[index]) == self._blocks.chunk else 1

    def _stacked(self, index: int) -> slice:
        """Return where the triangles of a block go."""
        rows, start = box_shape(self._blocks[index])[0], index * self._parts * self._width
        return slice(start, start + min(self._count(index) * self._width, rows))

    def lift(self, source: View, target: View | None, conjugate: bool = False) -> View:
        """Multiply `source`, which has the rows of the triangles, by the blocks' Q factors."""
        (rows, _), columns = self._blocks.shape, slice(0, source.shape[1])
        target = target or self._temporary(rows, columns.stop)
        blocks = Blocks(target.shape, (self._blocks.chunk[0], columns.stop))

        def task(index: int) -> None:
            box, count = self._blocks[index], self._count(index)
            factors = source.read((self._stacked(index), columns)).reshape(count, -1, columns.stop)
            bases = self._bases.get(box, last=True).reshape(count, -1, self._width)
            values = (bases[..., : factors.shape[1]] @ factors).reshape(-1, columns.stop)
            put((box[0], columns), np.conjugate(values, out=values) if conjugate else values)

        with prepare([], blocks=blocks, results=[target]).writer(target) as put:
            run_blas(task, len(blocks), weight=self._weight)
        return target


def _side_by_side(views: list[View], blocks: Blocks, dtype: DType, change: Change | None) -> Read:
    """Return a reader of the `blocks` of rows of matrices that are joined by their columns."""
    work = prepare(views, whole=(1,), blocks=blocks)

    def read(box: Box) -> Array:
        parts = work.read(box)
        if len(parts) == 1 and change is None:
            return parts[0].astype(dtype, copy=False)
        values = np.concatenate(parts, axis=1, dtype=dtype)
        if change is not None:
            change(values)
        return values

    return read


class Shrunk:
    """The `core` of tall matrices side by side, in double precision. With `keep`, also its Q."""

    def __init__(self, *views: View, keep: bool = False, change: Change | None = None) -> None:
        dtype, width = working_dtype(*views), sum(view.shape[1] for view in views)
        if not all(fits(view, width * width) for view in views):
            raise Unstreamable
        self._top = width = min(width, views[0].shape[0])
        self.core = np.concatenate([whole(view[:width]) for view in views], axis=1, dtype=dtype)
        if change is not None:
            change(self.core)
        self._levels: list[_Level] = []
        rest = [view[width:] for view in views]
        while rest[0].size:
            blocks, parts = _row_blocks(rest[0].shape[0], width, dtype)
            level = _Level(_side_by_side(rest, blocks, dtype, change), blocks, parts, dtype, keep)
            rest, change = [level.triangles], None
            self._levels += [level] * keep
            if len(blocks) == 1:
                self.core = np.concatenate([self.core, whole(level.triangles)])
                break
        for level in self._levels:
            del level.triangles

    def lift(self, values: Array, target: View, *, conjugate: bool = False) -> None:
        """Store ``Q @ values``, or its conjugate, in `target`. This uses Q up."""
        top = values[: self._top]
        rest = View.of(values[self._top :])
        for level in reversed(self._levels[1:]):
            rest = level.lift(rest, None)
        if self._levels:
            self._levels[0].lift(rest, target[self._top :], conjugate)
        target[: self._top].write(None, top.conj() if conjugate else top)
