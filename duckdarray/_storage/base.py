"""The contract that every kind of storage meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._codecs import Codec
from duckdarray._layout import Layout
from duckdarray._typing import Array, DType, Shape


class Buffer(ABC):
    """A flat run of bytes, read and written through layouts.

    Any number of threads may read at once, and may write disjoint bytes at once. The layouts
    given to these methods are never empty.
    """

    #: What ``DuckArray.storage`` reports.
    storage: str
    #: The decoded size.
    nbytes: int
    #: The size of the blocks that this buffer serves best.
    tile_bytes: int
    #: The codec that made the contents, where there is one.
    codec: Codec | None = None
    #: Whether reading any layout costs about its own size. If not, it costs whole tiles.
    random_access = False
    #: Whether arrays over this buffer may be written.
    writeable = True
    #: Whether only the thread that made this buffer may read it. It is only copied from, at once.
    one_thread = False

    @property
    @abstractmethod
    def stored_nbytes(self) -> int:
        """The bytes that the contents occupy."""

    @abstractmethod
    def read(self, layout: Layout) -> Array:
        """Return the elements, with any strides.

        A writeable result is the caller's own. A read-only one may be the buffer's memory.
        """

    @abstractmethod
    def write(self, layout: Layout, values: Array) -> None:
        """Store `values`, which have the layout's shape and dtype, and any strides."""

    @abstractmethod
    def snapshot(self) -> "Buffer":
        """Return a buffer with today's contents, which later writes to this one do not reach.

        Snapshots may be shared, so never write to one.
        """

    def edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        """Let `change` alter a range of bytes in place, given as uint8."""
        layout = Layout.of_bytes(start, stop)
        memory = self.read(layout).copy()
        change(memory)
        self.write(layout, memory)

    def item(self, layout: Layout) -> Any:
        """Return the element of a 0-d layout as a NumPy scalar."""
        values = self.read(layout)
        if layout.dtype.names:  # such a scalar is a view, and a write to it would be lost
            values = values.copy()
            values.setflags(write=False)
        return values[()]

    def write_item(self, layout: Layout, value: Any) -> None:
        """Assign a number to the element of a 0-d layout, as ``ndarray[()] = value`` does."""
        values = np.empty((), layout.dtype)
        values[()] = value
        self.write(layout, values)

    def flush(self) -> None:  # noqa: B027
        """Bring pending writes into their stored form."""

    def admit(self, layout: Layout) -> None:  # noqa: B027
        """Raise if visiting every element of `layout` would take unreasonably long."""

    def take_over(self, layout: Layout, source: "Buffer", source_layout: Layout) -> bool:
        """Copy elements of the same shape and dtype without visiting them, if that can be done."""
        return False

    def constant(self, layout: Layout) -> Array | None:
        """Return a 0-d array if the elements are known, cheaply, to have the same bits."""
        return None

    def fetch_tile(self, start: int, shape: Shape, dtype: DType, narrow: bool) -> Array | None:
        """A shortcut for `View.fetch`, when packed elements from byte `start` are one tile."""
        return None

    def read_into(self, layout: Layout, out: Array) -> None:
        """Do ``out[...] = self.read(layout)``, with no copy between where that can be done."""
        out[...] = self.read(layout)

    def narrow(self, layout: Layout) -> Array | None:
        """Return the elements in a smaller dtype that holds them exactly, if stored that way."""
        return None

    @property
    def locality_bytes(self) -> int:
        """The length of the run that is decoded for a read of any part of it."""
        return self.tile_bytes

    def part_cost(self, layout: Layout) -> float:
        """Estimate a read that goes around the tiles, in bytes decoded. Few buffers have one."""
        return math.inf

    def block_of(self, offsets: Array) -> Array:
        """Return the number of the natural block that holds each byte offset."""
        return offsets // self.tile_bytes
