"""An ndarray's memory as a storage."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from duckdarray._base import Array, lazy
from duckdarray._layout import Layout, address
from duckdarray._storage import picks
from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.forms import Memory
from duckdarray._storage.where import Apply, Picks


class DenseStorage(Storage):
    """Bytes in memory that others may also hold."""

    _name = "dense"
    #: Counts the memory against a limit, for as long as this lives.
    charge: object = None

    def __init__(self, memory: Array, derived: bool = False) -> None:
        self.memory = memory
        self.facts = Facts(
            self._name,
            memory.size,
            writeable=memory.flags.writeable,
            random_access=True,
            derived=derived,
        )

    @lazy
    def address(self) -> int:
        return address(self.memory)

    @classmethod
    def around(cls, values: Array, derived: bool = False) -> tuple["DenseStorage", Layout]:
        """Return the storage that spans `values`, and their layout in it. Nothing is copied."""
        layout = Layout(0, values.shape, values.strides, values.dtype)
        if values.flags.c_contiguous and values.nbytes:
            return cls(np.ndarray(values.nbytes, np.uint8, values), derived), layout
        start, stop = layout.span()
        interface = {
            "version": 3,
            "typestr": "|u1",
            "data": (address(values) + start, not values.flags.writeable),
            "shape": (stop - start,),
        }
        memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=values))
        return cls(memory, derived), layout._replace(offset=-start)

    def snapshot(self, layout: Layout | None = None) -> Storage | None:
        return None

    def stored_nbytes(self) -> int:
        return self.memory.size

    def _form(self, layout: Layout, kind: type) -> Any:
        return Memory(layout.over(self.memory)) if kind is Memory else None

    def _read(self, layout: Layout) -> Array:
        values = layout.over(self.memory)
        values.setflags(write=False)
        return values

    def _read_picks(self, where: Picks, out: Array) -> None:
        picks.read_span(self, where, out)

    def _write(self, layout: Layout, values: Array) -> None:
        layout.over(self.memory)[...] = values

    def _write_picks(self, where: Picks, values: Array, apply: Apply) -> None:
        apply(where.layout.over(self.memory), where.at(where.steps), values)

    def _write_masked(self, layout: Layout, mask: Array, values: Array) -> None:
        np.copyto(layout.over(self.memory), values, where=mask)


class Borrowed(DenseStorage):
    """Memory that is being converted to another storage, and is let go of in the same call.

    It counts as stored, so a cast on the way is fused with the conversion and is never whole.
    """

    _name = "borrowed"

    def snapshot(self, layout: Layout | None = None) -> Storage:
        return self

    def _form(self, layout: Layout, kind: type) -> Any:
        return None
