"""Who provides the memory for new arrays: the heap, the work budget or a workspace."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import Protocol

import numpy as np

from duckdarray._memory import events
from duckdarray._memory.locks import new_lock
from duckdarray._memory.spill import spill
from duckdarray._options import get_options
from duckdarray._typing import Array


class Payload(Protocol):
    """Encoded bytes, or a handle that can fetch them."""

    def __len__(self) -> int: ...
    def __bytes__(self) -> bytes: ...


class Scope(Protocol):
    """Where and when an array was made."""

    def check(self) -> None:
        """Raise ScopeError if the array may no longer be used."""


class Account:
    """A count of bytes in use. Refunds come from finalizers, so they take no lock."""

    def __init__(self) -> None:
        self._used = 0
        self._refunds: deque[int] = deque()
        self._lock = new_lock()

    @property
    def used(self) -> int:
        with self._lock:
            while self._refunds:
                self._used -= self._refunds.popleft()
            return self._used

    def charge(self, nbytes: int, limit: float) -> bool:
        """Count `nbytes` if they fit under `limit`."""
        with self._lock:
            if self.used + nbytes > limit:
                return False
            self._used += nbytes
            return True

    def refund(self, nbytes: int) -> None:
        self._refunds.append(nbytes)


class Charged:
    """Bytes in RAM that count against an account for as long as they live."""

    __slots__ = ("_account", "_payload")

    def __init__(self, payload: bytes, account: Account) -> None:
        self._payload, self._account = payload, account

    def __len__(self) -> int:
        return len(self._payload)

    def __bytes__(self) -> bytes:
        return self._payload

    def __del__(self) -> None:
        self._account.refund(len(self._payload))


class Allocator:
    """The heap, with no limit."""

    def allocate(self, nbytes: int, *, dense_only: bool = False) -> Array | None:
        """Return uninitialised bytes for a dense array, or None if it should be compressed."""
        return np.empty(nbytes, np.uint8)

    def keep(self, payload: bytes, *, overdraw: bool = False) -> Payload:
        """Find a home for a tile. With `overdraw`, a limit may not refuse it."""
        return payload

    def admit(self, nbytes: int) -> None:
        """Raise if a tile of `nbytes` may not be opened for writing, since it could not be kept."""

    def here(self) -> "Allocator":
        """Return the allocator that this one stands for in the running thread or task."""
        return self

    def stamp(self) -> Scope | None:
        """Return the mark for an array that is being made, if arrays here have a scope."""
        return None


class _Intermediates(Allocator):
    """Half of ``work_bytes``, shared by all operations, and then the disk."""

    def __init__(self) -> None:
        self._account = Account()

    def allocate(self, nbytes: int, *, dense_only: bool = False) -> Array | None:
        fits = dense_only or nbytes <= get_options().work_bytes // 4
        return super().allocate(nbytes) if fits else None

    def keep(self, payload: bytes, *, overdraw: bool = False) -> Payload:
        if self._account.charge(len(payload), get_options().work_bytes // 2):
            return Charged(payload, self._account)
        events.count("spill", len(payload))
        return spill(payload)


HEAP = Allocator()
INTERMEDIATES = _Intermediates()
variable: ContextVar[Allocator] = ContextVar("duckdarray_allocator", default=HEAP)


class _Current:
    def get(self) -> Allocator:
        """Return the allocator for new arrays in this thread or task."""
        return variable.get().here()


current = _Current()


def handed_over() -> Context:
    """Return a copy of the context in which the current allocator serves any thread."""
    context = copy_context()
    if variable.get() is not HEAP:
        context.run(variable.set, current.get())
    return context


@contextmanager
def using(allocator: Allocator) -> Iterator[None]:
    token = variable.set(allocator)
    try:
        yield
    finally:
        variable.reset(token)


def intermediate() -> AbstractContextManager[None]:
    """Within this block, new arrays count against the work budget and spill past it."""
    return using(INTERMEDIATES)
