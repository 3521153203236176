"""A progress bar that appears once work has proved long."""

from time import monotonic
from typing import Any

from duckdarray._base import new_lock
from duckdarray._memory import running

DELAY = 0.5  # seconds
_screen = new_lock()


class Bar:
    """Counts finished tasks. Only the thread that made it may call its methods."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._due = monotonic() + DELAY
        self._display: Any = None

    def show(self, done: int) -> None:
        if self._display is not None:
            self._display.update(self._task, completed=done)
        elif monotonic() >= self._due and _screen.acquire(blocking=False):
            self._open(done)

    def _open(self, done: int) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        self._display = Progress(
            console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
        )
        name = escape(running.get() or "duckdarray")
        self._task: int = self._display.add_task(name, total=self._total, completed=done)
        self._display.start()

    def close(self, finished: bool) -> None:
        if self._display is not None:
            if finished:
                self.show(self._total)
            self._display.stop()
            _screen.release()
