"""The contract that every kind of storage meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from duckdarray._base import BYTE, Array, DType, get_options
from duckdarray._codecs import Codec
from duckdarray._layout import Blocks, Layout, halves
from duckdarray._memory import scratch
from duckdarray._storage import picks
from duckdarray._storage.where import Apply, Masked, Picks, put

if TYPE_CHECKING:
    from duckdarray._storage.expression import Expression

F = TypeVar("F")


class Facts(NamedTuple):
    """What never changes about a storage."""

    #: What ``DuckArray.storage`` reports.
    name: str
    #: The decoded size.
    nbytes: int
    #: The type that the contents were stored as. Layouts may read them as any.
    dtype: DType = BYTE
    #: The size of the blocks that it serves best, or 0 if any will do.
    tile_bytes: int = 0
    #: The size of its first tile, which whole rows may have cut short; 0 if it has no tiles.
    first_tile_bytes: int = 0
    #: The codec that made the contents, where there is one.
    codec: Codec | None = None
    #: Whether arrays over it may be written.
    writeable: bool = True
    #: Whether a copy of it is made on the calling thread alone.
    one_thread: bool = False
    #: The most elements that one operation may visit, unless they would fit in memory.
    visit_limit: float = math.inf
    #: Whether any layout costs about its own size to read and to write. If not, work goes by tiles.
    random_access: bool = False
    #: Whether it is dense, or passes for it, only because it is a small result of stored operands.
    derived: bool = False
    #: Another library's grid of chunks over the contents, each of which is best read whole.
    chunks: Blocks | None = None


class Storage(ABC):
    """A flat run of bytes, read and written through layouts, which are never empty.

    Any number of threads may read at once, and may write disjoint bytes at once. Other layers use
    the facts and the public methods. A subclass fills in the private ones.
    """

    facts: Facts
    #: For the array's compiled methods: the port of a table that they may use. See `hot`.
    fast_path: Any = None
    #: While the contents are deferred, what computes them, and its operations for one element.
    expression: "Expression | None" = None
    depth = 0

    @property
    def version(self) -> int:
        """Changes with every write, in a storage that has no random access."""
        return 0

    def read(self, where: Layout | Picks, out: Array | None = None) -> Array:
        """Return the elements, in `out` if that is given, and otherwise with any strides.

        A writeable result is the caller's own. A read-only one may be the storage's memory.
        """
        if isinstance(where, Picks):
            out = scratch.empty(where.shape, where.layout.dtype) if out is None else out
            self._read_picks(where, out)
        elif out is None:
            return self._read(where)
        else:
            self._read_into(where, out)
        return out

    def write(self, where: Layout | Picks | Masked, values: Any, apply: Apply = put) -> bool:
        """Store `values`, and touch no other byte.

        They are an ndarray of the same shape, with any strides; or, for a layout, a form that
        another storage gave. Return False if that form cannot be taken as it is, so that the
        elements must be visited. Picks take their values in order, through `apply`, and for
        anything but `put` those may have another dtype.
        """
        if isinstance(where, Layout):
            if not isinstance(values, np.ndarray):
                return self._take(where, values)
            self._write(where, values)
        elif isinstance(where, Picks):
            self._write_picks(where, values, apply)
        else:
            self._write_masked(*where, values)
        return True

    def form(self, layout: Layout, *kinds: type[F]) -> F | None:
        """Return the elements in the first of `kinds` that is cheap. None is never wrong."""
        for kind in kinds:
            if (found := self._form(layout, kind)) is not None:
                return found  # type: ignore[no-any-return]
        return None

    def cost(self, layout: Layout) -> float:
        """Estimate the bytes that a read would decode."""
        return layout.nbytes

    @abstractmethod
    def snapshot(self, layout: Layout | None = None) -> "Storage | None":
        """Return today's contents, which later writes do not reach. Never write to a snapshot.

        With a `layout`, it may hold no more than that. None means that others may change the
        contents, so that they must be copied or used at once.
        """

    def keeps(self, layout: Layout) -> int:
        """Return the decoded size of what a snapshot for `layout` would keep in memory."""
        return self.facts.nbytes

    def borrowed(self, layout: Layout, *, exact: bool) -> Array | None:
        """Return the part of a user's ndarray that `layout` reads. Unless `exact`, more will do."""
        return None

    def undoing(self, layout: Layout, *, may_fail: bool = False) -> AbstractContextManager[None]:
        """Return a context for a write in several steps, which is taken back after an error.

        That has a cost, so it is done only if this storage may need the disk, or `may_fail`.
        """
        return nullcontext()

    def cool(self) -> None:  # noqa: B027
        """Take back what the fast path holds decoded."""

    def settle(self) -> "Storage":
        """Finish deferred work and encode pending writes. Return the storage to use from now on."""
        return self

    @abstractmethod
    def stored_nbytes(self) -> int:
        """Return the bytes that the contents occupy."""

    @abstractmethod
    def _read(self, layout: Layout) -> Array: ...

    @abstractmethod
    def _write(self, layout: Layout, values: Array) -> None: ...

    def _form(self, layout: Layout, kind: type) -> Any:
        return None

    def _take(self, layout: Layout, form: Any) -> bool:
        return False

    def _read_into(self, layout: Layout, out: Array) -> None:
        out[...] = self._read(layout)

    def _read_picks(self, where: Picks, out: Array) -> None:
        picks.read(self, where, out)

    def _read_few(self, where: Picks) -> Array | None:
        """Return picks that lie in one tile, if that is cheaper than reading all between them."""
        return None

    def _write_picks(self, where: Picks, values: Array, apply: Apply) -> None:
        picks.change(self, where, values, apply)

    def _edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        """Let `change` alter a range of bytes, given as uint8. It may be called again.

        Within one tile, no other thread's write to that range is lost.
        """
        raise NotImplementedError

    @property
    def _tile_bytes(self) -> int:
        return self.facts.tile_bytes or get_options().tile_bytes

    def _bounds(self) -> Sequence[int]:
        """Return the offset of each tile, and one at or past the end of the last."""
        return range(0, self.facts.nbytes + self._tile_bytes, self._tile_bytes)

    def _write_masked(self, layout: Layout, mask: Array, values: Array) -> None:
        if not mask.any():
            return
        start, stop = layout.span()
        if stop <= picks.tile_around(self, start)[1] or layout.size == 1:
            self._edit(
                start, stop, lambda raw: np.copyto(layout.over(raw, start), values, where=mask)
            )
        else:
            for part in halves(layout.shape, layout.slowest_axis()):
                self._write_masked(layout.box(part), mask[part], values[part])
