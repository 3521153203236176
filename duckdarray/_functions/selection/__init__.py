"""Advanced indexing, and the functions that select, replace or compare elements."""

from duckdarray._functions.selection import (  # noqa: F401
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
