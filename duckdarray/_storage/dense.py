"""An ndarray's memory as a buffer."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from duckdarray._layout import Layout
from duckdarray._layout.layout import address
from duckdarray._lazy import lazy
from duckdarray._options import get_options
from duckdarray._storage.base import Buffer
from duckdarray._typing import Array


class DenseBuffer(Buffer):
    """Bytes in memory that others may also hold."""

    storage = "dense"
    random_access = True

    def __init__(self, memory: Array) -> None:
        self.memory = memory
        self.nbytes = memory.size
        self.writeable = memory.flags.writeable

    @property
    def tile_bytes(self) -> int:  # type: ignore[override]
        return get_options().tile_bytes

    @lazy
    def address(self) -> int:
        return address(self.memory)

    @classmethod
    def around(cls, values: Array) -> tuple["DenseBuffer", Layout]:
        """Return the buffer that spans `values`, and their layout in it. Nothing is copied."""
        layout = Layout(0, values.shape, values.strides, values.dtype)
        if values.flags.c_contiguous and values.nbytes:
            return cls(np.ndarray(values.nbytes, np.uint8, values)), layout
        start, stop = layout.span()
        interface = {
            "version": 3,
            "typestr": "|u1",
            "data": (address(values) + start, not values.flags.writeable),
            "shape": (stop - start,),
        }
        memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=values))
        return cls(memory), layout._replace(offset=-start)

    @property
    def stored_nbytes(self) -> int:
        return self.nbytes

    def read(self, layout: Layout) -> Array:
        values = layout.over(self.memory)
        values.setflags(write=False)
        return values

    def item(self, layout: Layout) -> Any:
        return layout.over(self.memory)[()]

    def write(self, layout: Layout, values: Array) -> None:
        layout.over(self.memory)[...] = values

    def edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        change(self.memory[start:stop])

    def snapshot(self) -> "DenseBuffer":
        return DenseBuffer(self.memory.copy())


class SourceBuffer(DenseBuffer):
    """Memory that is being converted to another storage, and is let go of in the same call.

    It counts as stored, so a cast on the way is fused with the conversion and is never whole.
    """

    storage = "source"

    def snapshot(self) -> "SourceBuffer":
        return self
