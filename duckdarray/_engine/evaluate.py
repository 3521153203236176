"""When a deferred expression is stored."""

from contextlib import suppress

from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._storage import Deferred, Tile, View

_SAMPLES = 3


def begin_pass(view: View) -> None:
    """Announce that all of `view` is about to be read.

    A buffer may refuse. An expression that is read in full for the second time is stored, if it
    fits the work budget.
    """
    buffer = view.buffer
    view.admit()
    if type(buffer) is not Deferred or view.nbytes < view.facts.nbytes:
        return
    buffer.passes += 1
    if buffer.passes == 2 and _estimate(buffer) <= get_options().work_bytes // 2:
        with suppress(MemoryError):  # storing is only an economy
            buffer.store()


def _estimate(buffer: Deferred) -> int:
    program, count = buffer.program(), len(buffer.blocks)
    if program is None or buffer.facts.nbytes <= get_options().work_bytes // 2:
        return 0
    boxes = [buffer.blocks[count * (2 * i + 1) // (2 * _SAMPLES)] for i in range(_SAMPLES)]
    tiles = [Tile.encode(program.run(box), buffer.codec, allocator.HEAP) for box in boxes]
    return count * sum(len(tile.payload) for tile in tiles) // _SAMPLES
