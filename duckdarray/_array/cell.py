"""The storage that an array and all of its views share."""

import threading
from typing import Any

from duckdarray._array.table import LATER, complete_table
from duckdarray._engine.convert import convert_buffer
from duckdarray._engine.evaluate import evaluate
from duckdarray._layout import Layout
from duckdarray._lazy import lazy
from duckdarray._memory import allocator, events
from duckdarray._memory.allocator import Allocator, Scope
from duckdarray._memory.locks import new_lock
from duckdarray._storage import Buffer, CompressedBuffer, DeferredBuffer, DenseBuffer, View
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
    def buffer(self) -> Buffer:
        return self._first.buffer

    @staticmethod
    def of(view: View) -> "Cell":
        cell = Cell()
        cell.layout = view.layout
        cell.place(view.buffer, allocator.current.get().stamp())
        return cell

    def place(self, buffer: Buffer, scope: Scope | None) -> None:
        """Switch to `buffer`, which has the same bytes at the same offsets."""
        layout = self.layout
        if LATER and buffer.storage == "sparse":
            complete_table()  # its own paths hook into the engine, where no lookup would miss
        self.buffer, self.scope = buffer, scope
        fast = type(buffer) is DenseBuffer and scope is None
        self.root = View(buffer, layout).memory() if fast else None
        if events.listeners and type(buffer) is DenseBuffer:
            events.held(buffer, buffer.nbytes)
        if "_first" in vars(self):
            self._first = View(buffer, layout)  # lets go of the old memory

    @property
    def is_deferred(self) -> bool:
        return self.root is None and getattr(self.buffer, "expression", None) is not None

    def borrowed_from(self) -> Allocator | None:
        """If the contents are deferred or an unwritten copy, return who would hold their tiles."""
        buffer = self.buffer
        if type(buffer) is DeferredBuffer and (expression := buffer.expression) is not None:
            return expression.context.get(allocator.variable, allocator.HEAP)
        if type(buffer) is CompressedBuffer and buffer.is_untouched_copy and not buffer.codec.lossy:
            return buffer.home
        return None

    def settled(self) -> Buffer:
        """Return the buffer, with any deferred work done, as this cell's own."""
        if type(self.buffer) is DeferredBuffer:
            with self.lock:
                if type(buffer := self.buffer) is DeferredBuffer:
                    stored = evaluate(buffer)
                    with allocator.using(stored.home):
                        self.buffer = stored.copy()
        return self.buffer

    def store_as(self, storage: str, **settings: Any) -> None:
        with self.lock:
            buffer = self.buffer
            if storage == buffer.storage and not settings:
                self.settled()
                return
            converted = convert_buffer(View(buffer, self.layout), storage, **settings)
            self.place(converted, allocator.current.get().stamp())
