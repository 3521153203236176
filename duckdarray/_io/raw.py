"""Sending an array's elements, uncompressed and in C order, to a stream."""

from collections.abc import Callable
from typing import Any, Protocol

from duckdarray._base import BYTE, Array, Box
from duckdarray._engine import prepare
from duckdarray._memory import scratch
from duckdarray._storage import View


class Writable(Protocol):
    def write(self, data: Any, /) -> Any: ...


def write_all(file: Writable, data: bytes | memoryview) -> None:
    """An unbuffered file may take only part of what it is given."""
    rest = memoryview(data)
    while rest:
        count = file.write(rest)
        rest = rest[count if isinstance(count, int) else len(rest) :]


def write_elements(
    file: Writable, view: View, change: Callable[[Array], Array] | None = None
) -> None:
    """Write every block, after `change` if there is one."""

    def task(box: Box, block: Array) -> Array:
        flat = scratch.contiguous(block).reshape(-1)
        return (flat if change is None else change(flat)).view(BYTE)

    prepare([view]).stream(task, lambda block: write_all(file, block.data))
