"""Giving the gaps between tiles back to the system.

Encoded tiles are allocated between larger, short-lived buffers, and evicted ones leave gaps that
another thread cannot use. glibc keeps both resident, which would add about a fifth to the size of
every compressed array. Loading leaves no gaps, and would only have to map the pages again.
"""

from collections import Counter
from typing import Literal

from duckdarray._base import get_options, system

#: The gaps are given back after an eighth of the ceiling has come or gone, within these bounds.
_LEAST, _MOST = 8 << 20, 64 << 20
_since = Counter[str]()


def note(kind: Literal["encoded", "evicted"], nbytes: int) -> None:
    """Count bytes of tiles. A count that a race loses only delays the next trim."""
    _since[kind] += nbytes
    if _since[kind] >= _LEAST:
        is_drop = kind == "evicted" and nbytes >= _LEAST  # the ceiling has come down
        if is_drop or _since[kind] >= min(_MOST, get_options().memory_bytes // 8):
            _since.clear()
            system.trim_heap()
