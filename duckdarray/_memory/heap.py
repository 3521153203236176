"""Giving the gaps between tiles back to the system.

Tiles are allocated between blosc2's larger, short-lived buffers. glibc keeps the gaps resident,
which would add about a fifth to the size of every compressed array.
"""

import ctypes
import functools
import sys
from collections.abc import Callable

_EVERY = 64 << 20
_since = 0


@functools.cache
def _trimmer() -> Callable[[int], object] | None:
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def grew(nbytes: int) -> None:
    """Note a tile encoded into RAM. A count that a race loses only delays the next trim."""
    global _since
    _since += nbytes
    if _since >= _EVERY:
        _since = 0
        if (trim := _trimmer()) is not None:
            trim(0)
