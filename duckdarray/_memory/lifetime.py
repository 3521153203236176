"""Staying usable in ``atexit`` handlers.

``weakref.finalize`` will not do for what arrays need: it acts before the handlers that were
registered ahead of it, and never again after that.
"""

import importlib
import os
import sys
import threading
from collections.abc import Callable


class Descriptor:
    """A file descriptor that closes with its last reference, or else with the process."""

    def __init__(self, number: int) -> None:
        self.number = number

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():  # by then objects die in any order, and some still hold arrays
            number, self.number = self.number, -1  # the number will soon be another file's
            os.close(number)


def import_thread_pools() -> None:
    """blosc2, which loads on first use, needs a module that refuses to load while Python exits."""
    name = "concurrent.futures.thread"
    try:
        importlib.import_module(name)
    except RuntimeError:  # it is exiting already, so the module's hook has nothing left to do
        hooks = vars(threading)
        register, hooks["_register_atexit"] = hooks["_register_atexit"], lambda *_: None
        try:
            importlib.import_module(name)
        finally:
            hooks["_register_atexit"] = register
