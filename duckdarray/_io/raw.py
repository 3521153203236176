"""Sending an array's elements, uncompressed and in C order, to a stream."""

from collections.abc import Callable
from typing import Any, Protocol

from duckdarray._engine.evaluate import begin_pass
from duckdarray._engine.grain import Grain
from duckdarray._engine.relayout import in_order
from duckdarray._layout.layout import BYTE
from duckdarray._memory import scratch
from duckdarray._pool import run
from duckdarray._storage import View
from duckdarray._typing import Array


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
    if not view.size:
        return
    blocks = Grain.of(view).blocks(view.shape, view.dtype)
    begin_pass(view)
    source = in_order(view, blocks)

    def task(index: int) -> Array:
        flat = scratch.contiguous(source.read(blocks[index])).reshape(-1)
        return (flat if change is None else change(flat)).view(BYTE)

    weight = blocks.elements * view.dtype.itemsize
    run(task, len(blocks), lambda block: write_all(file, block.data), weight=weight)
