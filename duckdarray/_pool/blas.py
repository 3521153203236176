"""Keeping BLAS to one thread while the pool supplies the threads.

BLAS splits its sums by its thread count, so this is also what makes results repeatable.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from duckdarray._base import after_fork, new_lock
from duckdarray._pool.scheduler import run

T = TypeVar("T")


@functools.cache
def _controller() -> Any:
    """Finding the libraries takes milliseconds, and NumPy's is loaded before any call here."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _counts() -> list[int]:
    return [library.get_num_threads() for library in _controller().lib_controllers]


def _set(counts: list[int]) -> None:
    # threadpoolctl lets only one thread change OpenBLAS until that thread leaves a limiter, and
    # the caller who restores the counts may not be the one who lowered them. Hence the empty one.
    with _controller().select(user_api=[]).limit():
        for library, count in zip(_controller().lib_controllers, counts, strict=True):
            library.set_num_threads(count)


class _Limit:
    """The first caller in notes the counts, and the last one out restores them."""

    def __init__(self) -> None:
        self._lock = new_lock()
        self._callers = 0
        self._original: list[int] = []

    def lower(self) -> None:
        """Each working thread calls this, since some libraries keep a count for each."""
        if any(count != 1 for count in _counts()):
            with self._lock:
                _set([1] * len(self._original))

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._callers == 0:
                self._original = _counts()
            self._callers += 1
        try:
            self.lower()
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if self._callers == 0:
                    _set(self._original)

    def forget_callers(self) -> None:
        if self._callers:
            self._callers = 0
            _set(self._original)


_limit = _Limit()
after_fork(_limit.forget_callers)

#: Within this block BLAS and LAPACK use one thread. Blocks may nest, and overlap across threads.
single_threaded = _limit.held


def run_blas(
    task: Callable[[int], T],
    count: int,
    consume: Callable[[T], object] | None = None,
    *,
    weight: int = 0,
) -> None:
    """Like `run`, for tasks that call BLAS or LAPACK."""

    def limited(index: int) -> T:
        _limit.lower()
        return task(index)

    with single_threaded():
        run(limited, count, consume, weight=weight)
