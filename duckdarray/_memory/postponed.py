"""Work on workspaces' dense arrays that waits until any array of a workspace is next used."""

from collections import deque
from collections.abc import Callable

from duckdarray._base import new_lock

#: Each fills in one array, and can be called again after an error.
waiting: deque[Callable[[], object]] = deque()
lock = new_lock()


def finish() -> None:
    with lock:
        while waiting:
            (work := waiting[0])()
            if waiting and waiting[0] is work:
                waiting.popleft()
