"""Locks that a forked child can take, whichever thread held them in the parent."""

import os
import threading
from collections.abc import Callable

from duckdarray._base.living import Living

_locks: "Living[threading.RLock]" = Living()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _release_all() -> None:
    for lock in _locks:
        lock._at_fork_reinit()  # type: ignore[attr-defined]


after_fork(_release_all)
