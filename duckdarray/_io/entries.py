"""A sparse array in a file: a 1-D array of records, each a flat index and a value."""

from typing import Any

from duckdarray._buffers import View
from duckdarray._io import seal


def of(view: View) -> tuple[View, seal.Sparse] | None:
    return None


def restore(contents: Any) -> View | None:
    return None
