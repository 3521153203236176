"""Advanced indexing, and the functions that select or replace elements."""

from duckdarray._functions.selection import indexing  # noqa: F401
