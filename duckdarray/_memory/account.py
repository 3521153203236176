"""Counts of bytes in use."""

import math
from collections import deque
from collections.abc import Callable
from types import MethodType

from duckdarray._base import new_lock


class Charge:
    """Bytes that count against an account for as long as this lives."""

    __slots__ = ("__del__",)

    def __init__(self, nbytes: int, refund: Callable[[int], None]) -> None:
        # A finalizer can run anywhere, so it takes no lock. One in Python would swallow a Ctrl-C.
        self.__del__ = MethodType(refund, nbytes)  # a quarter of the size of a partial


class Account:
    def __init__(self) -> None:
        self._lock = new_lock()
        self.forget()

    def forget(self) -> None:
        """Start again from nothing. Earlier charges no longer count."""
        self._used, self._refunds = 0, deque[int]()
        self._refund = self._refunds.append

    @property
    def used(self) -> int:
        if self._refunds:
            with self._lock:
                while self._refunds:
                    self._used -= self._refunds.popleft()
        return self._used

    def charge(self, nbytes: int, limit: float = math.inf) -> Charge | None:
        """Count `nbytes`, if they fit under `limit`."""
        with self._lock:
            if self.used + nbytes > limit:
                return None
            self._used += nbytes
            return Charge(nbytes, self._refund)
