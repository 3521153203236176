"""Giving the gaps between tiles back to the system.

Tiles are allocated between larger, short-lived buffers. glibc keeps the gaps resident,
which would add about a fifth to the size of every compressed array.
"""

from duckdarray._base import system

#: The gaps are given back after an eighth of the ceiling has been allocated, within these bounds.
_LEAST, _MOST = 8 << 20, 64 << 20
_since = 0


def grew(nbytes: int, ceiling: int) -> None:
    """Note a tile encoded into RAM. A count that a race loses only delays the next trim."""
    global _since
    _since += nbytes
    if _since >= min(_MOST, max(_LEAST, ceiling // 8)):
        _since = 0
        system.trim_heap()


def shrank(nbytes: int) -> None:
    """Note tiles that left RAM together. A lower ceiling leaves gaps that nothing will fill."""
    if nbytes >= _LEAST:
        system.trim_heap()
