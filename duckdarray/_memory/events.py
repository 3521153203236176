"""What the engine reports to running profiles. With none running, a report is one test."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from types import FrameType
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Listener(Protocol):
    def counted(self, kind: str, nbytes: int, seconds: float) -> None: ...
    def created(self, array: Any, view: bool) -> None: ...
    def held(self, holder: object, nbytes: int) -> None: ...
    def fell_back(self, function: str, nbytes: int) -> None: ...


listeners: list[Listener] = []
#: The name of the NumPy function whose streamed form is running.
running: ContextVar[str | None] = ContextVar("duckdarray_running", default=None)


def count(kind: str, nbytes: int, seconds: float = 0.0) -> None:
    for listener in listeners:
        listener.counted(kind, nbytes, seconds)


def created(array: Any, *, view: bool) -> None:
    for listener in listeners:
        listener.created(array, view)


def held(holder: object, nbytes: int) -> None:
    """Report storage that takes `nbytes` of RAM for as long as `holder` lives."""
    for listener in listeners:
        listener.held(holder, nbytes)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Within this block, errors and the progress bar speak of `name`, unless of an outer one."""
    token = running.set(running.get() or name)
    try:
        yield
    finally:
        running.reset(token)


def fell_back(function: str, nbytes: int) -> None:
    for listener in listeners:
        listener.fell_back(function, nbytes)


def timed(kind: str, nbytes: int, work: Callable[..., T], *args: Any) -> T:
    """Call ``work(*args)``, and report how long it took over `nbytes`."""
    if not listeners:
        return work(*args)
    start = perf_counter()
    result = work(*args)
    count(kind, nbytes, perf_counter() - start)
    return result


def calling_frame() -> tuple[FrameType, int]:
    """Return the nearest frame outside this package, and its ``stacklevel`` for our caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warn from the nearest line outside this package."""
    warnings.warn(message, category, stacklevel=calling_frame()[1])


def calling_line() -> str:
    frame = calling_frame()[0]
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
