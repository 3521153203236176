"""Loops over columns. Each column visits every block, so its neighbours are decoded with it."""

from collections.abc import Callable, Hashable

import numpy as np

from duckdarray._base import Array
from duckdarray._layout import Layout
from duckdarray._memory import Size, ledger

#: A shorter column's blocks stay in the processor's cache. The fast path hands longer ones over.
LONG = 8192
#: With fewer elements from row to row, a column is read by decoding the rows.
_SPARSE = 32
_PANEL_ROW_BYTES = 256
#: A panel costs a few columns, so it waits until the reads have stepped this many times.
_PATIENCE = 2


def is_column(layout: Layout) -> bool:
    _, shape, strides, dtype = layout
    return (
        len(shape) == 1
        and shape[0] >= LONG
        and strides[0] >= _SPARSE * dtype.itemsize
        and not dtype.names
    )


class Columns:
    """One storage's last few reads of columns. Threads may spoil the count, and never a value."""

    _kind: Hashable = None
    _filled: Hashable = None
    _offset = _steps = 0

    def read(
        self,
        layout: Layout,
        contents: Hashable,
        nbytes: int,
        fill: Callable[[Layout, Array], object],
        *,
        on_disk: bool = False,
    ) -> Array | None:
        """Return a column from a panel, if that pays. `contents` changes with every write."""
        offset, (length,), (stride,), dtype = layout
        size, kind = dtype.itemsize, (contents, length, stride, dtype)
        if kind != self._kind or abs(offset - self._offset) > 4 * size:
            self._steps = 0
        else:
            self._steps += offset != self._offset
        self._kind, self._offset = kind, offset
        width = min(_PANEL_ROW_BYTES, stride, Size.RUN.nbytes // 2 // length) // size
        if width < (2 if on_disk else 8):  # from disk, a panel costs no more than a column
            return None
        place = offset // size % width
        first = offset - place * size
        panel: Array | None = ledger.decoded.get(key := (kind, first, width))
        # One that has been pushed out would be so again.
        if panel is None and self._steps >= _PATIENCE and key != self._filled:
            width = min(width, (nbytes - first - (length - 1) * stride) // size)
            panel, self._filled = np.empty((length, width), dtype), key
            fill(Layout(first, panel.shape, (stride, size), dtype), panel)
            ledger.decoded.put(key, panel, panel.nbytes)
        return None if panel is None else panel[:, place]
