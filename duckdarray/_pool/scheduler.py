"""One pool of threads for every primitive.

The calling thread works too, and waits only for tasks that have started. So a busy pool slows a
call down but cannot block it.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import Context
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from duckdarray._base import after_fork, get_options
from duckdarray._memory import handed_over, ledger, scratch
from duckdarray._pool.progress import Bar

T = TypeVar("T")


class _Cancelled(BaseException):
    """Unwinds a task whose job has failed elsewhere."""


class _Thread(threading.local):
    job: "_Job[Any] | None" = None


_thread = _Thread()
#: Reentrant locks that tasks may need. A caller that holds one works alone, or they would wait.
needed_locks: list[Any] = []


class _Job(Generic[T]):
    def __init__(
        self,
        task: Callable[[int], T],
        count: int,
        consume: Callable[[T], object] | None,
        window: int,
    ) -> None:
        self._task, self._count, self._consume, self._window = task, count, consume, window
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._started = self._consumed = self._helpers = 0
        self._results: dict[int, T] = {}
        self.stopped = False
        self._error: BaseException | None = None

    def _take(self) -> int | None:
        with self._lock:
            while not self.stopped and self._started < self._count:
                if self._consume is None or self._started - self._consumed < self._window:
                    self._started += 1
                    return self._started - 1
                self._changed.wait()
        return None

    def _deliver(self, index: int, result: T) -> None:
        """Whoever brings the next result in order consumes it, and those waiting behind it."""
        assert self._consume is not None
        with self._lock:
            if index != self._consumed:
                self._results[index] = result
                return
        while True:
            self._consume(result)
            with self._lock:
                self._consumed += 1
                self._changed.notify_all()
                if self.stopped or self._consumed not in self._results:
                    return
                result = self._results.pop(self._consumed)

    def _work(self, bar: Bar | None) -> None:
        while (index := self._take()) is not None:
            if self._consume is None:
                self._task(index)
            else:
                self._deliver(index, self._task(index))
            if bar is not None:
                bar.show(index)

    def help(self) -> None:
        with self._lock:
            if self.stopped or self._started == self._count:
                return
            self._helpers += 1
        _thread.job = self
        try:
            self._work(None)
        except _Cancelled:
            pass
        except BaseException as error:  # the caller raises it
            self._error = self._error or error
            self.stopped = True
        finally:
            _thread.job = None
            scratch.trim()
            with self._lock:
                self._helpers -= 1
                self._changed.notify_all()

    def lead(self, helpers: int, bar: Bar | None) -> None:
        try:
            _thread.job = self
            _pool.ask(self, helpers)
            self._work(bar)
            self._join()
        except _Cancelled:
            pass
        finally:
            _thread.job = None
            self.stopped = True
            self._join()  # nothing may write after we return
            # A helper that has not woken yet still holds this job, but must not hold its arrays.
            del self._task, self._consume
            self._results.clear()
            error, self._error = self._error, None  # its traceback refers to this job
        if error is not None:
            try:
                raise error
            finally:
                del error

    def _join(self) -> None:
        with self._lock:
            self._changed.notify_all()
            while self._helpers:
                self._changed.wait()


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._requests: SimpleQueue[tuple[Context, _Job[Any]]] = SimpleQueue()
        self._size = 0
        _thread.job = None

    def ask(self, job: _Job[Any], helpers: int) -> None:
        while self._size < helpers:
            try:
                threading.Thread(target=self._serve, name="duckdarray", daemon=True).start()
            except RuntimeError:  # Python is exiting, or the system allows no more
                break
            self._size += 1
        for _ in range(min(helpers, self._size)):
            self._requests.put((handed_over(), job))

    def _serve(self) -> None:
        while True:
            context, job = self._requests.get()
            context.run(job.help)
            del context, job


_pool = _Pool()
after_fork(_pool.reset)


def run(
    task: Callable[[int], T],
    count: int,
    consume: Callable[[T], object] | None = None,
    *,
    weight: int = 0,
    serial: bool = False,
) -> None:
    """Call ``task(i)`` for each i below `count`, in the caller's errstate and options.

    `consume` gets the results in order, one at a time, on any thread; few wait for it at once.
    `weight` is the bytes of one task's block, by which the ledger grants threads. The first error
    stops the rest and reaches the caller. Inside a task, `run` is serial. With `serial` the tasks
    take turns, and each may use the pool.
    """
    options, leads = get_options(), _thread.job is None and count > 1
    bar = Bar(count) if options.progress and leads else None
    finished = False
    try:
        alone = leads and any(lock._is_owned() for lock in needed_locks)
        wanted = 1 if alone else min(options.threads, count)
        with ledger.reserve(weight, wanted) if leads and not serial else nullcontext(1) as threads:
            if threads > 1:
                # The results that wait their turn take about four tiles for each thread.
                window = 4 * threads * options.tile_bytes // max(weight, options.tile_bytes)
                _Job(task, count, consume, max(window, threads + 1)).lead(threads - 1, bar)
            else:
                for index in range(count):
                    check_cancelled()
                    consume(task(index)) if consume else task(index)
                    if bar is not None:
                        bar.show(index)
        finished = True
    finally:
        if bar is not None:
            bar.close(finished)


def check_cancelled() -> None:
    """In a long task, call this now and then so that Ctrl-C or an error elsewhere stops it."""
    job = _thread.job
    if job is not None and job.stopped:
        raise _Cancelled


def run_length(count: int) -> int:
    """Return how many neighbouring blocks make one task. It never depends on the threads."""
    return max(1, min(16, count // 32))


def run_each(
    task: Callable[[int], object], count: int, *, weight: int = 0, length: int = 0
) -> None:
    """Like `run`, but a thread takes `length` neighbouring blocks, which often share a tile."""
    length = length or run_length(count)

    def neighbours(index: int) -> None:
        for block in range(index * length, min(count, index * length + length)):
            check_cancelled()
            task(block)

    run(neighbours, -(-count // length), weight=weight)
