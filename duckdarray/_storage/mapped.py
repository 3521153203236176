"""Reading a memory map once, without leaving its pages in the process."""

import mmap
from typing import Any

import numpy as np

from duckdarray._base import Array, system
from duckdarray._layout import Layout, address
from duckdarray._storage.dense import Borrowed
from duckdarray._storage.records import is_streamable
from duckdarray._storage.view import View


class _Mapped(Borrowed):
    def __init__(self, memory: Array, mapping: mmap.mmap) -> None:
        super().__init__(memory)
        self._mapping = mapping
        self._start = self.address - address(np.frombuffer(mapping, np.uint8))

    def _read(self, layout: Layout) -> Array:
        values = super()._read(layout).copy("K")
        start, stop = (self._start + place for place in layout.span())
        start -= start % mmap.PAGESIZE
        system.drop_pages(self._mapping, start, stop - start)
        return values


def mapped_view(values: Any) -> View | None:
    """Return a view of a shared ``np.memmap``. A private one would lose its changes."""
    mapping = getattr(values, "_mmap", None) if isinstance(values, np.memmap) else None
    if mapping is None or values.mode == "c":
        return None
    if not is_streamable(values.dtype) or values.size == 0:
        return None
    buffer, layout = Borrowed.around(np.asarray(values))
    return View(_Mapped(buffer.memory, mapping), layout)
