"""The storage that an array and all of its views share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from duckdarray import _native
from duckdarray._base import Array, get_options, lazy, new_lock, scoped
from duckdarray._codecs import get_codec
from duckdarray._engine import restored
from duckdarray._layout import Layout
from duckdarray._memory import Allocator, Scope, allocator, events, ledger
from duckdarray._storage import Deferred, DenseStorage, Storage, TileTable, View, is_streamable

#: A smaller result is not counted, since a table with its handles would take over half as much.
_COUNTED_BYTES = 7 << 10


class _Home:
    """A holder's fields. The compiled core has its own form of them."""

    #: The first array's ndarray, while the storage is dense and has no scope.
    root: Array | None = None
    scope: Scope | None = None
    #: Whether the contents are dense only because they are a small result. See `Facts.derived`.
    derived = False
    #: Counts the open `exclusive` blocks.
    busy = 0
    _first: Any

    @lazy
    def layout(self) -> Layout:
        """The first array's layout. Every view lies within it."""
        return self._first.layout  # type: ignore[no-any-return]

    @lazy
    def buffer(self) -> Storage:
        return self._first.buffer  # type: ignore[no-any-return]


if not TYPE_CHECKING and _native.core is not None:
    _Home = _native.core.Home


class Holder(_Home):
    """Holds the current buffer, which ``store_as`` can swap under every view at once.

    A holder made from an ndarray starts with `root` alone, so that small arrays are cheap to make.
    """

    #: Whether such a result is kept compressed, since too many are alive. It passes for dense.
    folded = False
    #: Whether the first array is 0-d only because the Array API has no scalars.
    is_scalar = False
    #: What fills in the contents, while they are postponed.
    step: Any = None

    @lazy
    def lock(self) -> threading.RLock:
        """Held while writing or swapping the buffer. Readers never take it."""
        return new_lock()

    @lazy
    def attrs(self) -> dict[str, Any]:
        return {}

    @lazy
    def _first(self) -> View:
        assert self.root is not None
        return View.of(self.root, self.derived)

    @property
    def is_stored(self) -> bool:
        return type(self.buffer) is not DenseStorage

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Within this block no other thread writes, and the fast path keeps no memory."""
        with self.lock:
            self.busy += 1
            try:
                if self.root is None:
                    self.buffer.cool()
                yield
            finally:
                self.busy -= 1

    @staticmethod
    def of(view: View) -> "Holder":
        holder = Holder()
        holder.layout, scope = view.layout, allocator.current().stamp()
        if view.buffer.form(view.layout, Deferred):
            holder.buffer, holder.scope = view.buffer, scope
            return holder
        holder.place(view.buffer, scope)
        if view.facts.derived and holder.root is not None and view.nbytes == view.facts.nbytes:
            holder.count()
        return holder

    def count(self) -> None:
        """Charge a new, small result of stored operands, or fold it if there is no room."""
        self.derived, root = True, self.root
        if root is not None and root.nbytes >= _COUNTED_BYTES:
            if root.nbytes <= get_options().large_tile_bytes and allocator.on_heap():
                self._charge = ledger.charge_small_result(root.nbytes)
                if self._charge is None and is_streamable(root.dtype):
                    self._fold(root.nbytes)

    def _fold(self, nbytes: int) -> None:
        # As one tile, it gets NumPy's own rounding, as it would have while dense.
        with scoped(tile_bytes=max(nbytes, get_options().tile_bytes)):
            self.store_as("compressed", codec=get_codec("fast"))
        self.buffer.facts = self.buffer.facts._replace(derived=True)
        self.folded = True

    def unfold(self) -> None:
        """Give a folded result the memory that a user is about to see."""
        with self.lock:
            if self.folded:
                with allocator.using(allocator.HEAP), scoped(max_dense_bytes=self.layout.nbytes):
                    self.store_as("dense")

    def place(self, buffer: Storage, scope: Scope | None) -> None:
        """Switch to `buffer`, which has the same bytes at the same offsets."""
        view = View(buffer, self.layout)
        self.buffer, self.scope, memory = buffer, scope, view.memory
        self.root, self.folded = memory if scope is None else None, False
        if events.listeners and memory is not None:
            events.held(buffer, buffer.facts.nbytes)
        if "_first" in vars(self):
            self._first = view  # lets go of the old memory

    @property
    def is_deferred(self) -> bool:
        return self.root is None and self.buffer.expression is not None

    def borrowed_from(self) -> Allocator | None:
        """If the contents are deferred or an unwritten copy, return who would hold their tiles."""
        if (expression := self.buffer.expression) is not None:
            return expression.home
        table = self.buffer.form(self.layout, TileTable) if self.layout.size else None
        if table is self.buffer and table.is_copy and not (table.version or table.codec.lossy):
            return table.home
        return None

    def settled(self) -> Storage:
        """Return the buffer, with any deferred work done, as this holder's own."""
        if self.buffer.form(self.layout, Deferred):
            with self.lock:
                self.buffer = self.buffer.settle()
        return self.buffer

    def store_as(self, storage: str, **settings: Any) -> None:
        with self.exclusive():
            if storage == self.buffer.facts.name and not (settings or self.folded):
                self.settled()
            else:
                converted = restored(View(self.buffer, self.layout), storage, **settings)
                self.place(converted, allocator.current().stamp())
