"""Who provides the memory for new arrays: the heap, the work budget or a workspace."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from typing import Protocol

import numpy as np

from duckdarray._base import Array
from duckdarray._memory.account import Charge
from duckdarray._memory.ledger import Size, edit_room


class Payload(Protocol):
    """Encoded bytes, or a handle that can fetch them."""

    def __len__(self) -> int: ...
    def __bytes__(self) -> bytes: ...


class Scope(Protocol):
    """Where and when an array was made."""

    def check(self) -> None:
        """Get the array ready for any use: `check_age`, and finish postponed work."""

    def check_age(self) -> None:
        """Raise ScopeError if the array may no longer be used."""


class Allocator:
    """The heap, with no limit but the ledger's."""

    #: Whether its dense arrays may get their values later, which keeps their operands for longer.
    postpones = False
    #: Whether a user's tiles may go to disk far below the ceiling.
    spills_tiles = False

    def allocate(self, nbytes: int, *, dense_only: bool = False) -> Array | None:
        """Return uninitialised bytes for a dense array, or None if it should be compressed."""
        return np.empty(nbytes, np.uint8)

    def keep(self, payload: bytes, *, overdraw: bool = False) -> tuple[Payload, Charge | None]:
        """Find a home for a tile. With `overdraw`, a limit may not refuse it."""
        return payload, None

    def hold(self, values: Array, *, overdraw: bool = False) -> tuple[Array, Charge | None]:
        """Like `keep`, for sparse entries."""
        return values, None

    def admit(self, nbytes: int) -> None:
        """Raise if a tile of `nbytes` may not be opened for writing, since it could not be kept."""

    def edit_room(self) -> int:
        """Return how many bytes of small edits may lie over tiles, before all count as pending."""
        return edit_room() if self is HEAP else 0

    def here(self) -> "Allocator":
        """Return the allocator that this one stands for in the running thread or task."""
        return self

    def stamp(self) -> Scope | None:
        """Return the mark for an array that is being made, if arrays here have a scope."""
        return None


class _Intermediates(Allocator):
    """The ledger counts its tiles against the work budget."""

    def allocate(self, nbytes: int, *, dense_only: bool = False) -> Array | None:
        return super().allocate(nbytes) if dense_only or nbytes <= Size.SPARE.nbytes // 2 else None


HEAP = Allocator()
INTERMEDIATES = _Intermediates()
variable: ContextVar[Allocator] = ContextVar("duckdarray_allocator", default=HEAP)


def current() -> Allocator:
    """Return the allocator for new arrays in this thread or task."""
    return variable.get().here()


def on_heap() -> bool:
    return variable.get().here() is HEAP


def handed_over() -> Context:
    """Return a copy of the context in which the current allocator serves any thread."""
    context = copy_context()
    if variable.get() is not HEAP:
        context.run(variable.set, current())
    return context


@contextmanager
def using(allocator: Allocator) -> Iterator[None]:
    token = variable.set(allocator)
    try:
        yield
    finally:
        variable.reset(token)


def intermediate(wanted: bool = True) -> AbstractContextManager[None]:
    """Within this block, if `wanted`, new arrays count against the work budget and may spill."""
    return using(INTERMEDIATES) if wanted else nullcontext()
