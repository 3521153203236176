"""Advanced indexing, and the functions that select, replace or compare elements."""

from duckdarray._functions.selection import (
    bits,
    choosing,
    comparing,
    indexing,
    mutators,
    pointwise,
    positions,
    strings,
    taking,
)
