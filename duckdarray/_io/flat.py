"""An array whose elements lie one after another, in a part of a file."""

import numpy as np

from duckdarray._base import BYTE, Array, DType, Shape
from duckdarray._io import limits
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Layout, footprint
from duckdarray._memory import scratch
from duckdarray._storage import OpenArray
from duckdarray._storage.streams import Fill

#: One more read takes as long as copying this many bytes.
_CALL_BYTES = 1 << 16


def bytes_of(file: OpenFile, start: int = 0) -> Fill:
    def fill(offset: int, out: Array) -> int:
        out = out[: max(0, file.size - start - offset)]
        file.read_into(start + offset, out, "the array")
        return out.size

    return fill


class Flat(OpenArray):
    """Elements that lie one after another. With `swap` they are stored in the other byte order."""

    def __init__(
        self, file: OpenFile, fill: Fill, shape: Shape, dtype: DType, swap: bool = False
    ) -> None:
        limits.check_array(file, shape, dtype)
        self.file, self._fill, self._swap, self.dtype = file, fill, swap, dtype
        self.tiles = limits.flat_tiles(shape, dtype)

    def check(self) -> None:
        self.file.check()

    def _load(self, start: int, out: Array) -> None:
        if self._fill(start, out) != out.size:
            raise self.file.corrupt("it ends before its array does")
        if self._swap:
            out.view(self.dtype).byteswap(inplace=True)

    def fill(self, tile: int, out: Array) -> None:
        self._load(self.bounds[tile], out)

    def part_cost(self, layout: Layout) -> float:
        edges = *layout.span(), *layout.strides
        splits = self._swap and any(edge % self.dtype.itemsize for edge in edges)
        return np.inf if splits else footprint(layout, _CALL_BYTES)

    def read_close(self, layout: Layout) -> Array | int:
        start, stop = layout.span()
        if stop - start > footprint(layout, _CALL_BYTES):
            return layout.slowest_axis()
        self._load(start, memory := scratch.empty((stop - start,), BYTE))
        return layout.over(memory, start)
