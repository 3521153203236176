"""The storage that an array and all of its views share."""

import threading
from typing import Any

from duckdarray._array.table import LATER, complete_table
from duckdarray._engine.convert import convert_buffer
from duckdarray._layout import Layout
from duckdarray._lazy import lazy
from duckdarray._memory import allocator, events
from duckdarray._memory.allocator import Allocator, Scope
from duckdarray._memory.locks import new_lock
from duckdarray._storage import Deferred, DenseStorage, Storage, TileTable, View
from duckdarray._typing import Array


class Cell:
    """Holds the current buffer, which ``store_as`` can swap under every view at once.

    A cell made from an ndarray starts with `root` alone, so that small arrays are cheap to make.
    """

    #: The first array's ndarray, while the storage is dense and has no scope.
    root: Array | None = None
    scope: Scope | None = None

    @lazy
    def lock(self) -> threading.RLock:
        """Held while writing or swapping the buffer. Readers never take it."""
        return new_lock()

    @lazy
    def _first(self) -> View:
        assert self.root is not None
        return View.of(self.root)

    @lazy
    def layout(self) -> Layout:
        """The first array's layout. Every view lies within it."""
        return self._first.layout

    @lazy
    def buffer(self) -> Storage:
        return self._first.buffer

    @staticmethod
    def of(view: View) -> "Cell":
        cell = Cell()
        cell.layout = view.layout
        cell.place(view.buffer, allocator.current.get().stamp())
        return cell

    def place(self, buffer: Storage, scope: Scope | None) -> None:
        """Switch to `buffer`, which has the same bytes at the same offsets."""
        layout = self.layout
        if LATER and buffer.facts.name == "sparse":
            complete_table()  # its own paths hook into the engine, where no lookup would miss
        self.buffer, self.scope = buffer, scope
        fast = type(buffer) is DenseStorage and scope is None
        self.root = View(buffer, layout).memory() if fast else None
        if events.listeners and type(buffer) is DenseStorage:
            events.held(buffer, buffer.facts.nbytes)
        if "_first" in vars(self):
            self._first = View(buffer, layout)  # lets go of the old memory

    @property
    def is_deferred(self) -> bool:
        return self.root is None and getattr(self.buffer, "expression", None) is not None

    def borrowed_from(self) -> Allocator | None:
        """If the contents are deferred or an unwritten copy, return who would hold their tiles."""
        buffer = self.buffer
        if type(buffer) is Deferred and (expression := buffer.expression) is not None:
            return expression.home
        if type(buffer) is TileTable and buffer.is_copy and not buffer.version:
            return None if buffer.codec.lossy else buffer.home
        return None

    def settled(self) -> Storage:
        """Return the buffer, with any deferred work done, as this cell's own."""
        if type(self.buffer) is Deferred:
            with self.lock:
                if type(buffer := self.buffer) is Deferred:
                    self.buffer = buffer.settle()
        return self.buffer

    def store_as(self, storage: str, **settings: Any) -> None:
        with self.lock:
            buffer = self.buffer
            if storage == buffer.facts.name and not settings:
                self.settled()
                return
            converted = convert_buffer(View(buffer, self.layout), storage, **settings)
            self.place(converted, allocator.current.get().stamp())
